"""From disparity to points in space, by the Q matrix of OpenCV's `stereoRectify`."""

from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hopmatch._arrays import ArrayT, Floats

# On half of 17 public scenes this keeps 78% of the pixels, 1.0% of them off by over 2, against 7.1% of all.
LEAST_CONFIDENCE = 0.5
_LEAST_PARALLAX = 1.0  # Pixels: one label of the matcher. With less, a KITTI street has points 13 km away.


def q_matrix(focal: float, baseline: float, centre: tuple[float, float], offset: float) -> Floats:
    """The matrix that takes (x, y, disparity, 1) to a point at the depth focal * baseline / (disparity + offset)."""
    inverse = 1 / baseline
    return np.array([[1, 0, 0, -centre[0]], [0, 1, 0, -centre[1]], [0, 0, 0, focal], [0, 0, inverse, offset * inverse]])


def check_confidence(least: float, name: str) -> None:
    if not isinstance(least, Real) or not 0 <= least <= 1:
        raise ValueError(f"{name} must be from 0 to 1, got {least!r}.")


def measured(matrix: Floats, disparity: ArrayT, valid: ArrayT, confidence: ArrayT, least: float) -> ArrayT:
    """The disparity, with NaN where it was inferred, has less than the `least` confidence, or may be of infinity."""
    check_confidence(least, "`min_confidence`")
    has_parallax = abs(disparity + float(matrix[3, 3] / matrix[3, 2])) >= _LEAST_PARALLAX
    where: Any = torch.where if isinstance(disparity, Tensor) else np.where
    return where(valid & (confidence >= least) & has_parallax, disparity, torch.nan)


def coordinates(matrix: Floats, disparity: Tensor, axes: tuple[int, ...]) -> list[Tensor]:
    """(..., H, W) float32 for each of `axes`. NaN where there is no point in front at a finite depth."""
    height, width = disparity.shape[-2:]
    x = torch.arange(width, device=disparity.device)
    y = torch.arange(height, device=disparity.device)[:, None]
    disparity = disparity.float()

    def row(axis: int) -> Tensor:
        """Most factors are 0, and leaving them out keeps the sum smaller than the image."""
        *factors, constant = matrix[axis].tolist()
        terms = (values * factor for values, factor in zip((x, y, disparity), factors, strict=True) if factor)
        return sum(terms, disparity.new_tensor(constant))

    scale = row(3).reciprocal()
    is_in_front = (row(2) * scale).nan_to_num(0, 0, 0) > 0
    scale = scale.masked_fill(~is_in_front, torch.nan)
    return [row(axis) * scale for axis in axes]


def lies_behind(matrix: Floats, disparity: Tensor) -> bool:
    """Whether more of the disparities stand for points behind the cameras than in front."""
    inverse_depth = (disparity * matrix[3, 2] + matrix[3, 3]) * matrix[2, 3]
    return bool(inverse_depth.nan_to_num(0, 0, 0).sign().sum() < 0)


def facing(matrix: Floats, disparity: Tensor) -> Floats:
    """Q, with its baseline reversed if that is negative and puts the scene behind the cameras.

    Such a Q comes from a T of the other sign, or from cameras in the other order. Without a disparity offset both
    mean the same. With one, they disagree about its sign.
    """
    if matrix[3, 2] * matrix[2, 3] >= 0 or not lies_behind(matrix, disparity):
        return matrix
    if matrix[3, 3] or min(matrix[0, 0] * matrix[2, 3], matrix[1, 1] * matrix[2, 3]) <= 0:
        raise ValueError(
            "This Q puts the scene behind the cameras, since its baseline has the other sign, and its other entries "
            "leave open what was meant. Give the views in the order in which they were calibrated, or negate Q's "
            "last row if only T had the wrong sign."
        )
    return matrix * [[1], [1], [1], [-1]]
