"""The two published measures of how alike two configurations are (Stefanidis et al., 2002).

Points are (..., n, 2), and the two configurations list them in corresponding order.
"""

import torch
from torch import Tensor

from hopmatch._arrays import Array, Boundary
from hopmatch._calls import public
from hopmatch._memory import require_memory


@public
def distance_ratio_similarity(first: Array, second: Array) -> Array:
    """(...) in [0, 1]: the correlation of the matrices s_a / s_b over all baselines. A mirror image scores 1."""
    boundary, own, other = _take(first, second)
    own, other = (_baselines(points).norm(dim=-1) for points in (own, other))

    def mean(lengths: Tensor) -> Tensor:  # Of all ratios of the lengths, without building their matrix.
        return lengths.mean(-1) * lengths.reciprocal().mean(-1)

    means = mean(own), mean(other)
    moments = mean(own * other) - means[0] * means[1], mean(own**2) - means[0] ** 2, mean(other**2) - means[1] ** 2
    return boundary.give(_scaled(*moments, level=1.0))


@public
def position_relation_similarity(first: Array, second: Array) -> Array:
    """(...) in [0, 1]: the correlation of the matrices of the side of each baseline that each other point is on."""
    boundary, own, other = _take(first, second)
    require_memory(
        24 * max(own.numel(), other.numel()) * own.shape[-2] ** 2, boundary.device, "That matrix", "Use fewer points."
    )
    own, other = _sides(own), _sides(other)
    means = own.mean(-1), other.mean(-1)
    variances = (sides.square().mean(-1) - mean**2 for sides, mean in zip((own, other), means, strict=True))
    covariance, agreement = (own * other).mean(-1) - means[0] * means[1], (own == other).double().mean(-1)
    return boundary.give(_scaled(covariance, next(variances), next(variances), agreement))


def _take(first: Array, second: Array) -> tuple[Boundary, Tensor, Tensor]:
    boundary = Boundary.of(first, second, device=None, work=0)
    own, other = boundary.take(first, "first").double(), boundary.take(second, "second").double()
    if own.ndim < 2 or own.shape[-2:] != other.shape[-2:] or own.shape[-1] != 2 or own.shape[-2] < 3:
        raise ValueError(
            f"Both must be (..., n, 2) with the same n >= 3, got {tuple(own.shape)} and {tuple(other.shape)}."
        )
    return boundary, own, other


def _baselines(points: Tensor) -> Tensor:
    start, end = torch.triu_indices(points.shape[-2], points.shape[-2], 1, device=points.device)
    return points[..., end, :] - points[..., start, :]


def _sides(points: Tensor) -> Tensor:
    count = points.shape[-2]
    start, end = torch.triu_indices(count, count, 1, device=points.device)[..., None]
    along, offset = _baselines(points)[..., None, :], points[..., None, :, :] - points[..., start, :]
    third = torch.arange(count, device=points.device)
    return (along[..., 0] * offset[..., 1] - along[..., 1] * offset[..., 0]).sign()[
        ..., (third != start) & (third != end)
    ]


def _scaled(covariance: Tensor, first: Tensor, second: Tensor, level: Tensor | float) -> Tensor:
    """The correlation coefficient mapped to [0, 1]. Two level matrices have none, and score `level`."""
    correlation = (covariance / (first * second).clamp(min=1e-24).sqrt()).clamp(-1, 1).nan_to_num(-1)
    return torch.where((first < 1e-12) & (second < 1e-12), level, (1 + correlation) / 2)
