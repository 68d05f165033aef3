"""Costs from feature maps that the caller computed, and may be training."""

import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from hopmatch._arrays import Array, Boundary, Device
from hopmatch._calls import public
from hopmatch._memory import require_memory
from hopmatch.energies.base import flatten_batch
from hopmatch.energies.grid.energy import GridEnergy
from hopmatch.energies.grid.terms import GUIDED_WEIGHT, GridTerms
from hopmatch.stereo.costs import BLIND, CELL, Costs
from hopmatch.stereo.pair import Pair, check_range
from hopmatch_kernels import paths
from hopmatch_kernels.resample import Field, resample
from hopmatch_kernels.sweep import Offsets

_SMOOTHNESS = 0.08  # Suits costs from -1 to 1.
_RUN = 32  # Pixels per matrix product. Longer runs compute more that is thrown away.
_BEST, _WRONG, _WORST = 2, 12, 23  # The census costs of a typical best match, a typical wrong one, and the worst.
_SAMPLED_ROWS = 32  # From which those are measured.


@public
def stereo_energy(
    left: Array,
    right: Array,
    disparities: tuple[int, int],
    *,
    smoothness: float | Array = _SMOOTHNESS,
    device: Device = None,
) -> GridEnergy:
    """The grid energy whose cost is minus the cosine between two feature maps. Gradients flow through `relax`.

    Args:
        left: A tensor (..., C, H, W), or a NumPy array (..., H, W, C).
        right: The same for the other view.
        disparities: (low, high). Label z stands for the disparity low + z.
        smoothness: As for GridEnergy.
        device: Where to compute.

    Returns:
        An energy over (..., H, W) pixels with a label for each disparity. Costs are 0 outside the right view.

    Raises:
        ValueError: If the maps differ in shape, or the range is empty.
        MemoryError: If the cost volume cannot fit.

    Example:
        >>> import numpy as np
        >>> import hopmatch as hm
        >>> left = np.random.default_rng(0).normal(size=(8, 40, 16))
        >>> energy = hm.stereo_energy(left, np.roll(left, -3, 1), (0, 7))
        >>> int(hm.minimize(energy).state[4, 20])
        3
    """
    (low, high), boundary = check_range(disparities), Boundary.of(left, right, device=device, work=0)
    first, second = _take(boundary, left, right)
    cost = _costs(first, second, -1, low, high - low + 1)
    return GridEnergy.of(GridTerms.take(boundary, cost, smoothness), boundary, tuple(cost.shape[:-3]))


class FeatureCosts(Costs):
    """The cosines between the caller's feature maps, brought to the scale of census costs and stored."""

    def __init__(self, features: tuple[Array, Array], pair: Pair, field: Field | None) -> None:
        left, right = (flatten_batch(maps.detach().float(), 3) for maps in _take(pair.boundary, *features))
        if pair.vertical:
            left, right = left.mT, right.mT
        size = len(pair.left), *pair.left.shape[2:]
        if (len(left), *left.shape[2:]) != size:
            raise ValueError("`features` must have the images' batch and size. Upsample them first.")
        if field is not None:
            unblurred = torch.zeros(len(right), dtype=torch.int32, device=right.device)
            right = normalize(resample(right.contiguous(), unblurred, field), dim=1)
        self._maps, self._pair = (left, right), pair

    def cosines(self, sign: int) -> Tensor:
        """(B, H, W, Z) for the left view (-1) or the right. They are 0 outside the other view, and for NaN."""
        view, other = self._maps[::-sign]
        return _costs(view, other, sign, self._pair.low, self._pair.labels).nan_to_num(0).neg_()

    def of_cells(self) -> Tensor:
        return _over_cells(self._left)

    def semi_global(self, guides: tuple[Tensor, Tensor], penalties: paths.Penalties) -> tuple[paths.Peaks, Tensor]:
        left, right = (
            paths.strongest(_over_cells(cost), paths.cell_guide(guide, CELL), penalties)
            for cost, guide in zip((self._left, self._in_bits(1)), guides, strict=True)
        )
        return left, right.label

    def energy(self, pair: Pair, guide: Tensor, offsets: Offsets, truncation: int) -> GridEnergy:
        terms = GridTerms.take(pair.boundary, self._left, GUIDED_WEIGHT, truncation, offsets, guide.movedim(1, -1))
        return GridEnergy.of(terms, pair.boundary, pair.batch_shape)

    @cached_property
    def _left(self) -> Tensor:
        return self._in_bits(-1)

    def _in_bits(self, sign: int) -> Tensor:
        """(B, H, W, Z) uint8, in which typical best and wrong matches cost what they do in census bits."""
        cosine, pair = self.cosines(sign), self._pair
        x, label = (torch.arange(size, device=cosine.device) for size in cosine.shape[2:])
        landing = x[:, None] + sign * (pair.low + label)
        is_outside = (landing < 0) | (landing >= len(x))
        sample = cosine[:, :: cosine.shape[1] // _SAMPLED_ROWS | 1].masked_fill(is_outside, torch.nan)
        wrong = sample.nanmean((1, 2, 3), keepdim=True)
        best = sample.nan_to_num(-torch.inf).amax(3, keepdim=True)
        best = best.where(best >= -1, torch.nan).nanmean((1, 2), keepdim=True)
        gain = (_WRONG - _BEST) / (best - wrong).clamp(min=1e-6)
        bits = cosine.sub_(best).mul_(-gain).add_(_BEST).round_().clamp_(0, _WORST)
        return bits.nan_to_num_(BLIND).masked_fill_(is_outside, BLIND).byte()


def _over_cells(cost: Tensor) -> Tensor:
    """The sums over the diagonals of the cells of (B, H, W, Z). Edge pixels repeat to fill a cell."""
    rows, columns = (
        torch.arange(1, size + 1, CELL, device=cost.device).clamp(max=size - 1) for size in cost.shape[1:3]
    )
    return cost[:, ::CELL, ::CELL] + cost[:, rows[:, None], columns]


def _take(boundary: Boundary, left: Array, right: Array) -> tuple[Tensor, Tensor]:
    if np.shape(left) != np.shape(right) or len(np.shape(left)) < 3:
        raise ValueError(
            f"Feature maps must both be (..., C, H, W), got {tuple(np.shape(left))} and {tuple(np.shape(right))}."
        )
    maps = [
        boundary.take(given, "features").movedim(-3 if isinstance(given, Tensor) else -1, -3) for given in (left, right)
    ]
    dtype = torch.float64 if torch.float64 in (maps[0].dtype, maps[1].dtype) else torch.float32
    first, second = (normalize(features.to(dtype), dim=-3) for features in maps)
    return first, second


def _costs(view: Tensor, other: Tensor, sign: int, low: int, labels: int) -> Tensor:
    """(..., H, W, Z), and 0 outside the other view."""
    require_memory(16 * labels * view[..., 0, :, :].numel(), view.device, "That cost volume", "Narrow the range.")
    if sign < 0:
        return _costs(view.flip(-1), other.flip(-1), 1, low, labels).flip(-2)
    # Each run of pixels is multiplied with all that it can reach in the other view, and a band of that is kept.
    width = view.shape[-1]
    run = min(labels, _RUN)
    runs = math.ceil(width / run)
    shift = max(-width - labels, min(width, low))  # A larger one, too, would only leave the image.
    view = pad(view, (0, runs * run - width)).movedim(-3, -1).unflatten(-2, (runs, run))
    other = pad(pad(other, (max(0, -shift), 0))[..., max(0, shift) :], (0, run + labels + width))
    reached = other[..., : runs * run + labels - 1].movedim(-3, -1).unfold(-2, run + labels - 1, run)
    products = view.neg() @ reached
    return products.flatten(-2).unfold(-1, labels, run + labels).flatten(-3, -2)[..., :width, :]
