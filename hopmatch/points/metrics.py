"""The two published measures of how alike two configurations are (Stefanidis et al., 2002)."""

from typing import Any, overload

import torch
from numpy.typing import NDArray
from torch import Tensor

from hopmatch._arrays import Array, Boundary, Floats
from hopmatch._calls import public
from hopmatch._memory import require_memory
from hopmatch.spatial.kinds import Nested


@overload
def distance_ratio_similarity(first: NDArray[Any] | Nested, second: NDArray[Any] | Nested) -> Floats: ...


@overload
def distance_ratio_similarity(first: Tensor, second: Array | Nested) -> Tensor: ...


@overload
def distance_ratio_similarity(first: Array | Nested, second: Tensor) -> Tensor: ...


@public
def distance_ratio_similarity(first: Array | Nested, second: Array | Nested) -> Array:
    """Say how alike two configurations are in the ratios of their distances.

    A baseline is the segment between two points. Each configuration gives the matrix of the ratios of the lengths of
    every two baselines, and the correlation r of the two matrices is reported as (1 + r) / 2.

    Args:
        first: (..., n, 2) points.
        second: (..., n, 2) the corresponding points, in the same order. The batch axes broadcast.

    Returns:
        (...) float64 from 0 to 1. A copy at any scale and rotation scores 1, and so does its mirror image.

    Raises:
        ValueError: Unless both have the same n of at least 3.

    Example:
        >>> import numpy as np
        >>> import hopmatch as hm
        >>> points = np.array([[0, 0], [4, 0], [0, 3], [5, 6]])
        >>> round(float(hm.distance_ratio_similarity(points, points * [2, -2])), 6)
        1.0
    """
    boundary, *both = _take(first, second)
    lengths, other_lengths = (_baselines(points).norm(dim=-1) for points in both)

    mean = _mean_ratio(lengths)
    other_mean = _mean_ratio(other_lengths)
    covariance = _mean_ratio(lengths * other_lengths) - mean * other_mean
    variance = _mean_ratio(lengths**2) - mean**2
    other_variance = _mean_ratio(other_lengths**2) - other_mean**2
    return boundary.give(_scaled(covariance, variance, other_variance, level=1.0))


@overload
def position_relation_similarity(first: NDArray[Any] | Nested, second: NDArray[Any] | Nested) -> Floats: ...


@overload
def position_relation_similarity(first: Tensor, second: Array | Nested) -> Tensor: ...


@overload
def position_relation_similarity(first: Array | Nested, second: Tensor) -> Tensor: ...


@public
def position_relation_similarity(first: Array | Nested, second: Array | Nested) -> Array:
    """Say how alike two configurations are in what lies to the left and to the right.

    A baseline is the segment between two points. Each configuration gives the matrix of the side of each baseline that
    each other point is on, and the correlation r of the two matrices is reported as (1 + r) / 2.

    Args:
        first: (..., n, 2) points.
        second: (..., n, 2) the corresponding points, in the same order. The batch axes broadcast.

    Returns:
        (...) float64 from 0 to 1. A copy at any scale and rotation scores 1, and its mirror image 0.

    Raises:
        ValueError: Unless both have the same n of at least 3.
        MemoryError: If the matrices, which grow with the cube of n, would not fit.

    Example:
        >>> import numpy as np
        >>> import hopmatch as hm
        >>> points = np.array([[0, 0], [4, 0], [0, 3], [5, 6]])
        >>> round(float(hm.position_relation_similarity(points, points * [2, -2])), 6)
        0.0
    """
    boundary, points, other_points = _take(first, second)
    needed = 24 * max(points.numel(), other_points.numel()) * points.shape[-2] ** 2
    require_memory(needed, boundary.device, "That matrix", "Use fewer points.")
    sides = _sides(points)
    other_sides = _sides(other_points)

    mean = sides.mean(-1)
    other_mean = other_sides.mean(-1)
    covariance = (sides * other_sides).mean(-1) - mean * other_mean
    variance = sides.square().mean(-1) - mean**2
    other_variance = other_sides.square().mean(-1) - other_mean**2
    agreement = (sides == other_sides).double().mean(-1)
    return boundary.give(_scaled(covariance, variance, other_variance, level=agreement))


def _take(first: Array | Nested, second: Array | Nested) -> tuple[Boundary, Tensor, Tensor]:
    boundary = Boundary.of(first, second, device=None, work=0)
    points = boundary.take(first, "first").double()
    others = boundary.take(second, "second").double()
    if points.ndim < 2 or points.shape[-2:] != others.shape[-2:] or points.shape[-1] != 2 or points.shape[-2] < 3:
        raise ValueError(
            f"Both must be (..., n, 2) with the same n >= 3, got {tuple(points.shape)} and {tuple(others.shape)}."
        )
    return boundary, points, others


def _mean_ratio(lengths: Tensor) -> Tensor:
    """Of every two lengths (..., k), without building their matrix."""
    return lengths.mean(-1) * lengths.reciprocal().mean(-1)


def _baselines(points: Tensor) -> Tensor:
    start, end = torch.triu_indices(points.shape[-2], points.shape[-2], 1, device=points.device)
    return points[..., end, :] - points[..., start, :]


def _sides(points: Tensor) -> Tensor:
    count = points.shape[-2]
    start, end = torch.triu_indices(count, count, 1, device=points.device)[..., None]
    along = _baselines(points)[..., None, :]
    offset = points[..., None, :, :] - points[..., start, :]
    side = (along[..., 0] * offset[..., 1] - along[..., 1] * offset[..., 0]).sign()
    third = torch.arange(count, device=points.device)
    return side[..., (third != start) & (third != end)]


def _scaled(covariance: Tensor, first: Tensor, second: Tensor, level: Tensor | float) -> Tensor:
    """The correlation coefficient mapped to [0, 1]. Two level matrices have none, and score `level`."""
    correlation = (covariance / (first * second).clamp(min=1e-24).sqrt()).clamp(-1, 1).nan_to_num(-1)
    return torch.where((first < 1e-12) & (second < 1e-12), level, (1 + correlation) / 2)
