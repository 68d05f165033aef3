import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch._arrays import Floats
from hopmatch.spatial.items import Items
from hopmatch.spatial.motions.base import Motion, Pairs, multiplied, or_previous

_LEAST_DEPTH = 1e-3  # Beside that of the first set's centre. Points beyond the horizon go far away, and not around.


class Homography(Motion):
    """Two views of a plane, or of anything from one place."""

    name = "homography"
    axes = (2,)
    is_affine = False
    steps = 2

    def freedoms(self, axes: int) -> float:
        return 8

    def apply(self, matrix: Tensor, features: Tensor) -> Tensor:
        mapped = multiplied(matrix, features)
        return mapped[..., :2] / mapped[..., 2:].clamp(min=_LEAST_DEPTH)

    def restated(self, matrix: Floats, first: Items, second: Items) -> Floats:
        """With a last entry of 1, as OpenCV gives it, unless the origin lies on the horizon."""
        matrix = super().restated(matrix, first, second)
        return matrix / np.where(np.abs(matrix[:, 2:, 2:]) > 1e-9, matrix[:, 2:, 2:], 1)

    def fit(self, pairs: Pairs, previous: Tensor) -> Tensor:
        """A damped step of the direct linear transformation, each pair weighted by its depth under `previous`."""
        features = pairs.sources.features
        mapped = multiplied(previous, features)
        depth = mapped[..., 2:].clamp(min=_LEAST_DEPTH)
        identity = torch.eye(2, dtype=features.dtype, device=features.device).expand(*pairs.target.shape, 2)
        rows = torch.cat([identity, -pairs.target[..., None]], 4)  # Of each equation, on the matrix's three rows.
        jacobian = (rows[..., None] * features[:, None, :, None, None]).flatten(4)[..., :8]
        weighted = (jacobian * (pairs.weight[..., None] / depth.square())[..., None]).flatten(2, 3).mT
        error = (pairs.target * mapped[..., 2:] - mapped[..., :2]).flatten(2)[..., None]
        gram = weighted @ jacobian.flatten(2, 3)
        gram.diagonal(0, 2, 3).add_(pairs.sources.ridge.repeat(1, 1, 3)[..., :8])
        step = torch.linalg.solve_ex(gram, weighted @ error).result
        return or_previous(previous + pad(step[..., 0], (0, 1)).view_as(previous), previous)
