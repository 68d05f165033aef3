"""Rotations in the plane and in space."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize


def determinant(matrix: Tensor) -> Tensor:
    """(...) of small matrices (..., D, D), without the wait that a factorisation costs on a GPU."""
    if matrix.shape[-1] == 2:
        return matrix[..., 0, 0] * matrix[..., 1, 1] - matrix[..., 0, 1] * matrix[..., 1, 0]
    return (torch.linalg.cross(matrix[..., 0, :], matrix[..., 1, :]) * matrix[..., 2, :]).sum(-1)


def nearest_rotation(matrix: Tensor, like: Tensor | None = None) -> Tensor:
    """The rotations that agree most with finite matrices (..., D, D). They mirror where the matrices `like` do."""
    sign = 1.0 if like is None else determinant(like).sign()
    if matrix.shape[-1] == 2:
        along = matrix[..., 0, 0] + sign * matrix[..., 1, 1]
        across = matrix[..., 1, 0] - sign * matrix[..., 0, 1]
        cosine, sine = normalize(torch.stack([along, across], -1), dim=-1, eps=1e-30).unbind(-1)
        return torch.stack([cosine, -sine * sign, sine, cosine * sign], -1).unflatten(-1, (2, 2))
    left, _, right = torch.linalg.svd(matrix)
    left[..., -1] *= (determinant(left @ right).sign() * sign)[..., None]
    return left @ right


def turning(factor: Tensor) -> Tensor:
    """(..., 2, 2) the matrices that act on the plane as complex factors (...) do."""
    return torch.stack([factor.real, -factor.imag, factor.imag, factor.real], -1).unflatten(-1, (2, 2))


def angle_of(rotation: Tensor) -> Tensor:
    """(...) radians, for rotations (..., 3, 3)."""
    return ((rotation.diagonal(0, -2, -1).sum(-1) - 1) / 2).clamp(-1, 1).acos()


def cross_matrix(vector: Tensor) -> Tensor:
    """(..., 3, 3) which takes x to `vector` (..., 3) cross x."""
    identity = torch.eye(3, dtype=vector.dtype, device=vector.device)
    return torch.linalg.cross(identity.expand(*vector.shape, 3), vector[..., None, :])


def turn_by(vector: Tensor) -> Tensor:
    """(..., 3, 3) the rotations with the vectors (..., 3), by Rodrigues' formula."""
    half_turns = vector.norm(dim=-1)[..., None, None] / math.pi
    cross = cross_matrix(vector)
    rotation = half_turns.sinc() * cross + (half_turns / 2).sinc().square() / 2 * cross @ cross
    rotation.diagonal(0, -2, -1).add_(1)
    return rotation
