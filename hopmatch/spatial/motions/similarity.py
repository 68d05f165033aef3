from torch import Tensor

from hopmatch.spatial.motions.base import Motion, Pairs, homogeneous, or_previous
from hopmatch.spatial.motions.rigid import best_turn

_LEAST_SPREAD = 1e-11  # A little above the rounding of the squares of float32 coordinates.


class Similarity(Motion):
    """A turn, a scale and a shift."""

    name = "similarity"

    def freedoms(self, axes: int) -> float:
        return axes * (axes + 1) / 2 + 1

    def fit(self, pairs: Pairs, previous: Tensor) -> Tensor:
        moments = pairs.moments
        turn = best_turn(pairs, previous)
        scale = (turn * moments.cross).sum((2, 3)) / moments.spread
        scale = scale.where((moments.spread > _LEAST_SPREAD) & (scale > 0), self.magnification(previous))
        return or_previous(homogeneous(turn * scale[..., None, None], moments.source, moments.target), previous)
