"""Lists the points whose descriptors are nearest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch._arrays import Array, Boundary
from hopmatch_kernels import proximity
from hopmatch_kernels.links import SLOTS

_AT_ONCE = 2**20  # Distances, which then stay in the cache of a CPU. A GPU takes 64 times as many.
_MOST_COMPARED = 3 * 10**8  # Pairs, beyond which a CPU compares only those that are near the same pivots.

# The inverted file. Rough choices, with which about a tenth of the pairs are compared.
_PIVOTS = 128
_PROBED = 12  # Cells that each column is listed in.
_LLOYD_STEPS = 2


@dataclass(frozen=True, eq=False)
class Descriptors:
    """Those of one pair of sets: (n, F) and (m, F) float32, centred and scaled alike."""

    first: Tensor
    second: Tensor

    @staticmethod
    def of(first: Array, second: Array, counts: tuple[int, int], boundary: Boundary) -> "Descriptors":
        rows, columns = (boundary.take(part, "descriptors").detach() for part in (first, second))
        rows, columns = (part[:, None] if part.ndim == 1 else part for part in (rows, columns))
        features = rows.shape[1] if rows.ndim == 2 else 0
        if not features or rows.shape != (counts[0], features) or columns.shape != (counts[1], features):
            raise ValueError(
                f"`descriptors` must be ({counts[0]}, F) and ({counts[1]}, F) with F > 0, "
                f"got {tuple(rows.shape)} and {tuple(columns.shape)}."
            )
        both = torch.cat([rows, columns])
        both = both if both.dtype == torch.float64 else both.float()
        both -= both[0].clone()
        largest = both.abs().max()
        if not largest.isfinite():
            raise ValueError("`descriptors` hold NaN or infinity. Leave those points out.")
        return Descriptors(*both.div_(largest.clamp(min=1e-30)).float().split(counts))

    def nearest(self) -> tuple[Tensor, Tensor]:
        """(n, SLOTS) each: every row's nearest columns in int32, padded with -1, and the distances to them."""
        is_large = len(self.first) * len(self.second) > _MOST_COMPARED and self.first.is_cpu
        return self._nearest_by_cells() if is_large else self._nearest_of_all()

    def _nearest_by_cells(self) -> tuple[Tensor, Tensor]:
        """An inverted file: rows that share their nearest pivot are compared with the columns that are near it too."""
        drawn = np.random.default_rng(0).choice(len(self.first), min(_PIVOTS, len(self.first)), replace=False)
        pivots = self.first[drawn]
        for _ in range(_LLOYD_STEPS):
            cell = _squared_distances(self.first, pivots).argmin(1)
            members = 1 + cell.bincount(minlength=len(pivots))  # With the pivot itself, so that no cell is empty.
            pivots = pivots.index_add(0, cell, self.first) / members[:, None]
        cell = _squared_distances(self.first, pivots).argmin(1)
        to_columns = _squared_distances(self.second, pivots)
        farthest_probed = to_columns.topk(_PROBED, largest=False).values[:, -1:]
        is_probed = (to_columns <= farthest_probed).T.contiguous()
        index = cell.new_empty((len(cell), SLOTS), dtype=torch.int32)
        distance = pivots.new_empty(index.shape)
        for at, rows in enumerate(cell.argsort().split(cell.bincount().tolist())):
            columns = is_probed[at].nonzero()[:, 0]
            columns = columns if len(columns) >= SLOTS else torch.arange(len(self.second))
            if len(rows):
                places, distance[rows] = Descriptors(self.first[rows], self.second[columns])._nearest_of_all()
                index[rows] = columns[places].int()
        return index, distance

    def _nearest_of_all(self) -> tuple[Tensor, Tensor]:
        row_squares, column_squares = (part.square().sum(1) for part in (self.first, self.second))
        at_once = _AT_ONCE if self.first.is_cpu else 64 * _AT_ONCE
        blocks = self.first.split(max(1, at_once // len(self.second)))
        parts = [proximity.smallest(_squared_distances(rows, self.second, column_squares)) for rows in blocks]
        count = min(SLOTS, len(self.second))
        index, values = (torch.cat(pieces)[:, :count] for pieces in zip(*parts, strict=True))
        distance = values.add_(row_squares[:, None]).clamp_(min=1e-12).sqrt_()
        missing = 0, SLOTS - index.shape[1]
        return pad(index, missing, value=-1), pad(distance, missing, mode="replicate")


def _squared_distances(points: Tensor, others: Tensor, squares: Tensor | None = None) -> Tensor:
    """(n, m), less each point's own squared length. `squares` are those of the others, if they are at hand."""
    return torch.addmm(others.square().sum(1) if squares is None else squares, points, others.T, alpha=-2)


def take_descriptors(
    descriptors: Any, counts: Sequence[tuple[int, int]], are_lists: tuple[bool, bool], boundary: Boundary
) -> list[Descriptors]:
    """Those of each pair of sets with so many points. A side's descriptors are a list if its points are."""
    if not hasattr(descriptors, "__len__") or len(descriptors) != 2:
        raise ValueError("`descriptors` must be a pair: those of `first`, and those of `second`.")
    sides = [given if is_list else [given] * len(counts) for given, is_list in zip(descriptors, are_lists, strict=True)]
    if any(len(side) != len(counts) for side in sides):
        raise ValueError(f"Where the points are a list of {len(counts)} sets, their `descriptors` must be one too.")
    return [Descriptors.of(first, second, count, boundary) for first, second, count in zip(*sides, counts, strict=True)]
