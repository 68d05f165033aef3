"""The terms of a grid energy, and how they are made from checked arguments or from census codes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from hopmatch._arrays import Boundary, shape_of
from hopmatch._checks import whole_number
from hopmatch.energies.base import flatten_batch
from hopmatch.energies.grid.costs import CensusVolume, CostSource, StoredVolume, require_volumes
from hopmatch_kernels.sweep import Coupling, Offsets
from hopmatch_kernels.volume import Census

MOST_LABELS = 8192
GUIDED_WEIGHT = 6  # With a guide, link weights are sixths.
_MOST_REACH = 15  # Pixels. A window that wide already has 960 links.
_LINE_WEIGHT = 1.5  # The default price of a unit of boundary between unlike labels, in typical gaps. A rough choice.

Window = int | Sequence[tuple[int, int]]


@dataclass(frozen=True, eq=False)
class GridTerms:
    """The costs of B grids, and the links between their pixels.

    Attributes:
        costs: Of each label at each pixel.
        offsets: The (dy, dx) at which pixels are linked, each with its opposite.
        truncation: The difference in label beyond which the price of a link stops growing.
        guide: (B, C, H, W) uint8. With no channels, all links weigh the same.
        given_smoothness: (B,) float64. A plain number saves making a tensor, but needs costs whose unit is 1.
    """

    costs: CostSource
    offsets: Offsets
    truncation: int
    guide: Tensor
    given_smoothness: Tensor | float

    @staticmethod
    def of_census(census: Census, guide: Tensor, offsets: Offsets, truncation: int) -> "GridTerms":
        """With the smoothness GUIDED_WEIGHT, at which a sixth of a link costs one bit. This computes nothing."""
        batch, _, height, width = guide.shape
        costs = CensusVolume(census, (batch, height, width), guide.device)
        return GridTerms(costs, offsets, truncation, guide, GUIDED_WEIGHT)

    @staticmethod
    def take(
        boundary: Boundary,
        cost: ArrayLike,
        smoothness: ArrayLike | None,
        truncation: int = 2,
        window: Window = 3,
        guide: ArrayLike | None = None,
    ) -> "GridTerms":
        """Check the arguments of `GridEnergy`."""
        shape = shape_of(cost, "cost")
        costs = _take_costs(boundary, cost, shape)
        truncation = min(whole_number(truncation, "truncation", 1), shape[-1])
        offsets = _take_window(window)
        image = _take_guide(boundary, guide, shape[:-1])
        if smoothness is None:
            weight = costs.scale().double() * (_LINE_WEIGHT / (links_cut(offsets) * truncation))
        else:
            weight = _take_smoothness(boundary, smoothness, shape[:-3])
        return GridTerms(costs, offsets, truncation, image, weight)

    @property
    def smoothness(self) -> Tensor:
        """(B,) float64."""
        if isinstance(self.given_smoothness, Tensor):
            return self.given_smoothness
        return self._for_each_item(self.given_smoothness, torch.float64)

    @cached_property
    def coupling(self) -> Coupling:
        """The links as the kernels take them, in the unit of the costs."""
        full_weight = GUIDED_WEIGHT if self.guide.shape[1] else 1
        if isinstance(self.given_smoothness, Tensor):
            price = (self.given_smoothness.detach() / self.costs.unit / full_weight).float().contiguous()
        else:
            price = self._for_each_item(self.given_smoothness / full_weight, torch.float32)
        return Coupling(self.offsets, self.truncation, price, self.guide, full_weight)

    def for_winners(self) -> tuple[Tensor | Census, Coupling]:
        """The costs and the links that a sweep with no potentials reads."""
        cost = self.costs.for_winners()
        if isinstance(cost, Tensor):
            return cost, self.coupling
        unread = self.guide.new_empty(len(self.guide), dtype=torch.float32)  # To fill it would take a launch.
        return cost, Coupling(self.offsets, self.truncation, unread, self.guide, GUIDED_WEIGHT)

    def _for_each_item(self, value: float, dtype: torch.dtype) -> Tensor:
        return torch.full(self.costs.shape[:1], value, dtype=dtype, device=self.costs.device)


def with_opposites(offsets: Sequence[tuple[int, int]]) -> Offsets:
    """The offsets and their opposites, once each and without (0, 0)."""
    both_ways = {(sign * int(dy), sign * int(dx)) for dy, dx in offsets for sign in (1, -1)}
    return tuple(sorted(both_ways - {(0, 0)}))


def links_cut(offsets: Offsets) -> float:
    """The links that a straight boundary cuts per pixel of its length."""
    return sum(abs(dy) + abs(dx) for dy, dx in offsets) / 4


def _take_costs(boundary: Boundary, cost: ArrayLike, shape: tuple[int, ...]) -> StoredVolume:
    if len(shape) < 3 or 0 in shape[-3:] or shape[-1] > MOST_LABELS:
        raise ValueError(
            f"`cost` must be (..., H, W, Z) with labels last, no empty axis and at most {MOST_LABELS} labels, "
            f"got {shape}."
        )
    require_volumes(2, shape, boundary.device)
    costs = StoredVolume(flatten_batch(boundary.take(cost, "cost"), 3))
    if not costs.volume().amin(-1).isfinite().all():
        raise ValueError("`cost` holds NaN or -inf, or forbids every label of a pixel. Use +inf only to forbid.")
    return costs


def _take_window(window: Window) -> Offsets:
    given = np.asarray(window)
    if given.dtype.kind in "iu":
        if given.ndim == 0 and given % 2 and 3 <= given <= 2 * _MOST_REACH + 1:
            reach = int(given) // 2
            return with_opposites([(dy, dx) for dy in range(reach + 1) for dx in range(-reach, reach + 1)])
        if given.shape[1:] == (2,) and 1 <= abs(given).max() <= _MOST_REACH:
            return with_opposites(given.tolist())
    raise ValueError(
        f"`window` must be an odd width from 3 to {2 * _MOST_REACH + 1}, or a list of (dy, dx) within {_MOST_REACH} "
        f"pixels, got {window!r}."
    )


def _take_guide(boundary: Boundary, guide: ArrayLike | None, shape: tuple[int, ...]) -> Tensor:
    """(B, C, H, W) uint8 for pixels of the shape (..., H, W)."""
    if guide is None:
        image = torch.empty((*shape, 0), dtype=torch.uint8, device=boundary.device)
    else:
        image = boundary.take(guide, "guide").detach()
        if image.shape == shape:
            image = image[..., None]
        elif image.shape[:-1] != shape or image.shape[-1] == 0:
            raise ValueError(f"`guide` must be {shape}, or that with channels last, got {tuple(image.shape)}.")
    image = flatten_batch(image, 3)
    if image.dtype != torch.uint8:
        image = _stretched_to_bytes(image.double())
    return image.movedim(3, 1).contiguous()


def _stretched_to_bytes(image: Tensor) -> Tensor:
    if not image.isfinite().all():
        raise ValueError("`guide` holds NaN or infinity. Replace those pixels with any finite value.")
    image = image - image.amin((1, 2, 3), keepdim=True)
    image = image * 255 / image.amax((1, 2, 3), keepdim=True)
    return image.nan_to_num(0).round().to(torch.uint8)


def _take_smoothness(boundary: Boundary, smoothness: ArrayLike, batch_shape: tuple[int, ...]) -> Tensor:
    given = boundary.take(smoothness, "smoothness").double()
    if given.shape not in ((), batch_shape) or not ((given >= 0) & given.isfinite()).all():
        raise ValueError(f"`smoothness` must be finite and at least 0: one number, or {batch_shape} of them.")
    return given.expand(batch_shape).reshape(-1)
