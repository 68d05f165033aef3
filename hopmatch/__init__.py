"""hopmatch finds correspondences by lowering an energy on an array of neurons."""

from hopmatch.energies.grid import GridEnergy
from hopmatch.energies.matching import MatchingEnergy
from hopmatch.geometry.transform import Transform
from hopmatch.solvers.hopfield import Hopfield
from hopmatch.solvers.loop import minimize
from hopmatch.solvers.mean_field import MeanField
from hopmatch.solvers.solution import Solution, Trace
from hopmatch.stereo.match import StereoMatch, match_stereo
from hopmatch.surfaces.match import SurfaceMatch, match_surfaces
from hopmatch.surfaces.regions import Regions

__version__ = "0.1.0"

__all__ = [
    "GridEnergy",
    "Hopfield",
    "MatchingEnergy",
    "MeanField",
    "Regions",
    "Solution",
    "StereoMatch",
    "SurfaceMatch",
    "Trace",
    "Transform",
    "match_stereo",
    "match_surfaces",
    "minimize",
]
