"""Where the matching costs of the presets "fast" and "accurate" come from."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from hopmatch.energies.grid.energy import GridEnergy
from hopmatch.energies.grid.terms import GridTerms
from hopmatch.stereo.pair import Pair
from hopmatch.stereo.view import View
from hopmatch_kernels import paths
from hopmatch_kernels.sweep import Offsets
from hopmatch_kernels.volume import Census, volume

CELL = 2  # Messages pass between squares of this many pixels, at full resolution in disparity.
BLIND = 11  # The cost where a view has no data: a little below that of a wrong match.
_GRADIENT_CAP = 7
_NEURONS_AT_ONCE = {"cpu": 2**25, "cuda": 2**30}  # A batch's coarse volumes are built in parts of about this size.


class Costs(ABC):
    """What it costs to give a pixel a label, on the scale of census bits."""

    @abstractmethod
    def of_cells(self) -> Tensor:
        """(B, h, w, at least the labels) uint8 for the left view: the sum over each cell's diagonal."""

    @abstractmethod
    def semi_global(self, guides: tuple[Tensor, Tensor], penalties: paths.Penalties) -> tuple[paths.Peaks, Tensor]:
        """Semi-global matching over the cells of both views: the left one's peaks, and the right one's labels."""

    @abstractmethod
    def energy(self, pair: Pair, guide: Tensor, offsets: Offsets, truncation: int) -> GridEnergy:
        """The left view's volume, with links at `offsets` that the guide weakens."""


class CensusCosts(Costs):
    """Differences between census codes and between gradients. They are computed where needed, and never all stored."""

    def __init__(self, pair: Pair, left: View, right: View) -> None:
        self._census = Census(left.codes, right.codes, -1, pair.low, pair.labels, _GRADIENT_CAP, BLIND)

    def of_cells(self) -> Tensor:
        return volume(self._census, CELL)

    def semi_global(self, guides: tuple[Tensor, Tensor], penalties: paths.Penalties) -> tuple[paths.Peaks, Tensor]:
        census, (left, right) = self._census, guides
        batch, height, width = census.base.shape
        items, parts = items_at_once(height * width * census.labels, left.device), []
        if items >= batch:
            return paths.strongest_in_both_views(census, guides, CELL, penalties)
        for first in range(0, batch, items):
            some = slice(first, first + items)
            part = census._replace(base=census.base[some], other=census.other[some])
            peaks, right_labels = paths.strongest_in_both_views(part, (left[some], right[some]), CELL, penalties)
            parts.append((*peaks, right_labels))
        whole = tuple(map(torch.cat, zip(*parts, strict=True)))
        return paths.Peaks(*whole[:3]), whole[3]

    def energy(self, pair: Pair, guide: Tensor, offsets: Offsets, truncation: int) -> GridEnergy:
        terms = GridTerms.of_census(self._census, guide, offsets, truncation)
        return GridEnergy.of(terms, pair.boundary, pair.batch_shape)


def items_at_once(neurons: int, device: torch.device) -> int:
    """How many items of a batch, each of that many neurons, go through semi-global matching together."""
    return max(1, _NEURONS_AT_ONCE.get(device.type, 2**28) // neurons)
