import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch.spatial.motions.base import Motion, Pairs
from hopmatch.spatial.rotations import nearest_rotation, turn_by


class Rotation(Motion):
    """A turn of bearings: unit vectors, whose Items were neither moved nor scaled."""

    name = "rotation"
    axes = (3,)

    def freedoms(self, axes: int) -> float:
        return 3

    def least_pairs(self, axes: int) -> float:
        return 2

    def fit(self, pairs: Pairs, previous: Tensor) -> Tensor:
        """In float64, since the bearings of a long lens are nearly parallel."""
        weighted = pairs.target.double() * pairs.weight[..., None]
        cross = weighted.mT @ pairs.sources.features[:, None, :, :3].double()
        return as_matrix(nearest_rotation(cross + 1e-12 * previous[..., :3, :3]).to(previous.dtype))

    def shifted(self, matrix: Tensor, shift: Tensor) -> Tensor:
        """It moves the bearing along z by about `shift`."""
        rotation = matrix[..., :3, :3]
        return as_matrix(turn_by(torch.linalg.cross(rotation[..., 2], shift)) @ rotation)


def as_matrix(rotation: Tensor) -> Tensor:
    """Homogeneous matrices (..., 4, 4) of rotations (..., 3, 3)."""
    matrix = pad(rotation, (0, 1, 0, 1))
    matrix[..., 3, 3].fill_(1)
    return matrix
