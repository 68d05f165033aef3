"""Rotations as matrices and as vectors."""

import math

import torch
from torch import Tensor


def angle_of(rotation: Tensor) -> Tensor:
    """(...) radians, for rotations (..., 3, 3)."""
    return ((rotation.diagonal(0, -2, -1).sum(-1) - 1) / 2).clamp(-1, 1).acos()


def cross_matrix(vector: Tensor) -> Tensor:
    """(H, 3, 3) which takes x to `vector` (H, 3) cross x."""
    return torch.linalg.cross(torch.eye(3).to(vector)[None], vector[:, None])


def turn_by(vector: Tensor) -> Tensor:
    """(H, 3, 3) by Rodrigues' formula."""
    angle = vector.norm(dim=1)[:, None, None] / math.pi
    cross = cross_matrix(vector)
    return torch.eye(3).to(vector) + angle.sinc() * cross + (angle / 2).sinc().square() / 2 * cross @ cross
