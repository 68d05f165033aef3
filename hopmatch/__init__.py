"""hopmatch finds correspondences by lowering an energy on an array of neurons."""

from hopmatch.assignment.linear import Assignment, Status, linear_assignment
from hopmatch.assignment.scipy_compatible import linear_sum_assignment
from hopmatch.components.from_regions import describe_regions
from hopmatch.components.match import ComponentMatch, match_components
from hopmatch.components.net import Component, Relation, SemanticNet
from hopmatch.energies.grid import GridEnergy
from hopmatch.energies.matching import MatchingEnergy
from hopmatch.geometry.transform import Transform
from hopmatch.io.nets import read_net
from hopmatch.solvers.hopfield import Hopfield
from hopmatch.solvers.loop import minimize
from hopmatch.solvers.mean_field import MeanField
from hopmatch.solvers.solution import Solution, Trace
from hopmatch.stereo.match import StereoMatch, match_stereo
from hopmatch.surfaces.match import SurfaceMatch, match_surfaces
from hopmatch.surfaces.regions import Regions

__version__ = "0.1.0"

__all__ = [
    "Assignment",
    "Component",
    "ComponentMatch",
    "GridEnergy",
    "Hopfield",
    "MatchingEnergy",
    "MeanField",
    "Regions",
    "Relation",
    "SemanticNet",
    "Solution",
    "Status",
    "StereoMatch",
    "SurfaceMatch",
    "Trace",
    "Transform",
    "describe_regions",
    "linear_assignment",
    "linear_sum_assignment",
    "match_components",
    "match_stereo",
    "match_surfaces",
    "minimize",
    "read_net",
]
