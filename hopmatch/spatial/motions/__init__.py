"""The models of motion. To add one, write a `Motion` in a file of its own and list it here."""

from typing import Literal

from hopmatch.spatial.motions.affine import Affine
from hopmatch.spatial.motions.base import Motion
from hopmatch.spatial.motions.epipolar import Epipolar
from hopmatch.spatial.motions.homography import Homography
from hopmatch.spatial.motions.rigid import Rigid
from hopmatch.spatial.motions.similarity import Similarity
from hopmatch.spatial.motions.smooth import Smooth
from hopmatch.spatial.motions.translation import Translation

MotionName = Literal["auto", "translation", "rigid", "similarity", "affine", "homography", "epipolar", "smooth"]

_SIMPLEST_FIRST = Translation(), Rigid(), Similarity(), Affine(), Homography(), Epipolar(), Smooth()
MOTIONS: dict[str, Motion] = {motion.name: motion for motion in _SIMPLEST_FIRST}
