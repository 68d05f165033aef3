"""Similarity transforms, and their least-squares fit."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hopmatch._arrays import Array, Boundary


@dataclass(frozen=True, eq=False)
class Transform:
    """The map x -> scale * rotation @ x + translation, from the first argument's coordinates to the second's."""

    matrix: Array  # (D + 1, D + 1) float64, homogeneous

    def __call__(self, points: Array) -> Array:
        """Map points (..., D)."""
        boundary = Boundary.of(points, device=None, work=0)
        return boundary.give(apply(boundary.take(self.matrix, "matrix"), boundary.take(points, "points").double()))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.matrix.tolist(), dtype)

    @property
    def scale(self) -> float:
        return math.hypot(*self.matrix[:-1, 0].tolist())

    @property
    def rotation(self) -> Array:
        """(D, D). Its determinant is -1 only if a mirror image was allowed and found."""
        return self.matrix[:-1, :-1] / self.scale

    @property
    def translation(self) -> Array:
        return self.matrix[:-1, -1]

    @property
    def angle(self) -> float:
        """Radians by which the x axis turns towards the y axis. In space, about the rotation's own axis."""
        if len(self.matrix) == 4:
            return math.acos(min(1, max(-1, (float(self.rotation.trace()) - 1) / 2)))
        return math.atan2(float(self.matrix[1, 0]), float(self.matrix[0, 0]))


def apply(matrix: Tensor, points: Tensor) -> Tensor:
    """Map points (..., n, D) by homogeneous matrices (..., D + 1, D + 1)."""
    shift = matrix[..., :-1, -1]
    return points @ matrix[..., :-1, :-1].mT + (shift if matrix.ndim == 2 else shift[..., None, :])


def scale_of(matrix: Tensor) -> Tensor:
    """(...) the scale of similarity matrices (..., D + 1, D + 1)."""
    return matrix[..., :-1, 0].norm(dim=-1)


def turning(factor: Tensor) -> Tensor:
    """(..., 2, 2) the matrices that act on the plane as complex factors (...) do."""
    return torch.stack([factor.real, -factor.imag, factor.imag, factor.real], -1).unflatten(-1, (2, 2))


def homogeneous(linear: Tensor, source: Tensor, target: Tensor) -> Tensor:
    """The matrices with the linear parts (..., D, D) that take the points `source` to `target`, both (..., D)."""
    matrix = torch.nn.functional.pad(linear, (0, 1, 0, 1))
    matrix[..., :-1, -1] = target - (linear @ source[..., None])[..., 0]
    matrix[..., -1, -1] = 1
    return matrix


def fit(source: Tensor, target: Tensor, weight: Tensor, fallback: Tensor, keep_scale: bool = False) -> Tensor:
    """The similarities, without reflection, that minimise sum weight * |T(source) - target|^2.

    Args:
        source: (..., n, D), for D of 2 or 3.
        target: (..., n, D).
        weight: (..., n).
        fallback: (..., D + 1, D + 1), returned where the points do not determine a transform.
        keep_scale: Take the scale of `fallback`, as for a rigid motion.
    """
    weight = (weight / weight.sum(-1, keepdim=True)).nan_to_num(0)[..., None]
    source_mean, target_mean = (source * weight).sum(-2), (target * weight).sum(-2)
    centred = source - source_mean[..., None, :]
    weighted = centred * weight
    covariance, spread = (target - target_mean[..., None, :]).mT @ weighted, (centred * weighted).sum((-2, -1))
    rotation = nearest_rotation(covariance)
    agreement = (rotation * covariance).sum((-2, -1))
    scale = scale_of(fallback) if keep_scale else agreement / spread
    determined = (spread > 1e-20) & (agreement > 1e-10 * spread)
    matrix = homogeneous(rotation * scale[..., None, None], source_mean, target_mean)
    return torch.where(determined[..., None, None], matrix, fallback)


def nearest_rotation(matrix: Tensor) -> Tensor:
    """The rotations that agree most with matrices (..., D, D)."""
    if matrix.shape[-1] == 2:
        return turning(
            torch.complex(matrix[..., 0, 0] + matrix[..., 1, 1], matrix[..., 1, 0] - matrix[..., 0, 1]).sgn()
        )
    left, _, right = torch.linalg.svd(matrix)
    left[..., -1] *= (left @ right).det().sign()[..., None]
    return left @ right
