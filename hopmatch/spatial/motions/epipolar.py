import numpy as np
import torch
from torch import Tensor

from hopmatch._arrays import Floats
from hopmatch.spatial.items import Items
from hopmatch.spatial.motions.base import Motion, Pairs, multiplied


class Epipolar(Motion):
    """Two views of a scene with depth. The fundamental matrix takes a point to the line on which its partner lies."""

    name = "epipolar"
    axes = (2,)
    maps_points = False
    is_affine = False

    def freedoms(self, axes: int) -> float:
        return 7

    def fit(self, pairs: Pairs, previous: Tensor) -> Tensor:
        """The eight-point algorithm. Both sets are normalised already."""
        terms = (self.lift(pairs.target)[..., None] * pairs.sources.features[:, None, :, None]).flatten(3)
        least = torch.linalg.eigh((terms.mT * pairs.weight[:, :, None]) @ terms).eigenvectors[..., 0]
        left, values, right = torch.linalg.svd(least.view_as(previous))
        return (left[..., :2] * values[..., None, :2]) @ right[..., :2, :]

    def restated(self, matrix: Floats, first: Items, second: Items) -> Floats:
        matrix = second.normaliser().mT @ matrix @ first.normaliser()
        return matrix / np.linalg.norm(matrix, axis=(1, 2), keepdims=True)

    def residuals(self, matrix: Tensor, pairs: Pairs) -> Tensor:
        """Sampson's distance, scaled to be the distance from the line where both views have the same scale."""
        target = self.lift(pairs.target)
        line = multiplied(matrix, pairs.sources.features)
        slope = (line[..., :2].square() + (target @ matrix[..., :2]).square()).sum(3, keepdim=True) / 2
        return (line * target).sum(3, keepdim=True) / slope.sqrt().clamp(min=1e-30)
