"""hopmatch finds correspondences by lowering an energy on an array of neurons."""

from hopmatch.assignment.linear import Assignment, Status, linear_assignment
from hopmatch.assignment.scipy_compatible import linear_sum_assignment
from hopmatch.cameras.rig import StereoRig
from hopmatch.components.from_regions import describe_regions
from hopmatch.components.match import ComponentMatch, match_components
from hopmatch.components.net import Component, Relation, SemanticNet
from hopmatch.energies.binary import BinaryEnergy
from hopmatch.energies.grid.energy import GridEnergy
from hopmatch.energies.matching.energy import MatchingEnergy
from hopmatch.energies.matching.graphs import Graph
from hopmatch.io.calibrations.read import read_rig
from hopmatch.io.clouds import write_cloud
from hopmatch.io.energies import read_energy
from hopmatch.io.nets import read_net
from hopmatch.points.locate import locate
from hopmatch.points.location import Location, Place
from hopmatch.points.match import match_points
from hopmatch.points.metrics import distance_ratio_similarity, position_relation_similarity
from hopmatch.points.panorama import locate_in_panorama
from hopmatch.points.verify import VerifiedMatches, verify_matches
from hopmatch.pose.match import Pose, PoseMatch, match_pose
from hopmatch.pose.prior import PosePrior
from hopmatch.rasters.heights import HeightModel, measure_heights
from hopmatch.solvers.annealing import Annealing
from hopmatch.solvers.hopfield import Hopfield
from hopmatch.solvers.loop import minimize
from hopmatch.solvers.mean_field import MeanField
from hopmatch.solvers.relax import relax
from hopmatch.solvers.solution import Solution, Trace
from hopmatch.spatial.match import Match
from hopmatch.spatial.transform import Transform
from hopmatch.stereo.diagnosis import StereoWarning
from hopmatch.stereo.learned import stereo_energy
from hopmatch.stereo.match import StereoMatch, check_stereo, match_stereo
from hopmatch.surfaces.match import match_surfaces
from hopmatch.surfaces.recognize import Recognition, ViewMatch, recognize
from hopmatch.surfaces.regions import Regions
from hopmatch.surfaces.result import SurfaceMatch
from hopmatch.surfaces.vertices import VertexMatch, match_vertices

__version__ = "0.3.0"

__all__ = [
    "Annealing",
    "Assignment",
    "BinaryEnergy",
    "Component",
    "ComponentMatch",
    "Graph",
    "GridEnergy",
    "HeightModel",
    "Hopfield",
    "Location",
    "Match",
    "MatchingEnergy",
    "MeanField",
    "Place",
    "Pose",
    "PoseMatch",
    "PosePrior",
    "Recognition",
    "Regions",
    "Relation",
    "SemanticNet",
    "Solution",
    "Status",
    "StereoMatch",
    "StereoRig",
    "StereoWarning",
    "SurfaceMatch",
    "Trace",
    "Transform",
    "VerifiedMatches",
    "VertexMatch",
    "ViewMatch",
    "check_stereo",
    "describe_regions",
    "distance_ratio_similarity",
    "linear_assignment",
    "linear_sum_assignment",
    "locate",
    "locate_in_panorama",
    "match_components",
    "match_points",
    "match_pose",
    "match_stereo",
    "match_surfaces",
    "match_vertices",
    "measure_heights",
    "minimize",
    "position_relation_similarity",
    "read_energy",
    "read_net",
    "read_rig",
    "recognize",
    "relax",
    "stereo_energy",
    "verify_matches",
    "write_cloud",
]
