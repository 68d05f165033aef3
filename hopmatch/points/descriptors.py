"""Lists the points whose descriptors are nearest."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch._arrays import Array, Boundary
from hopmatch_kernels.links import SLOTS


def take_descriptors(
    descriptors: Any, counts: Sequence[tuple[int, int]], are_lists: tuple[bool, bool], boundary: Boundary
) -> list[tuple[Tensor, Tensor]]:
    """Those of each pair of sets with so many points. A side's descriptors are a list if its points are."""
    if not hasattr(descriptors, "__len__") or len(descriptors) != 2:
        raise ValueError("`descriptors` must be a pair: those of `first`, and those of `second`.")
    sides = [own if is_list else [own] * len(counts) for own, is_list in zip(descriptors, are_lists, strict=True)]
    if any(len(side) != len(counts) for side in sides):
        raise ValueError(f"Where the points are a list of {len(counts)} sets, their `descriptors` must be one too.")
    return [_take_pair(*pair, boundary) for pair in zip(*sides, counts, strict=True)]


def _take_pair(first: Array, second: Array, counts: tuple[int, int], boundary: Boundary) -> tuple[Tensor, Tensor]:
    own, other = (boundary.take(part, "descriptors").detach().double() for part in (first, second))
    own, other = (part[:, None] if part.ndim == 1 else part for part in (own, other))
    if own.ndim != 2 or not own.numel() or [own.shape, other.shape] != [(count, own.shape[1]) for count in counts]:
        raise ValueError(
            f"`descriptors` must be ({counts[0]}, F) and ({counts[1]}, F) with F > 0, "
            f"got {tuple(own.shape)} and {tuple(other.shape)}."
        )
    if not (own.isfinite().all() and other.isfinite().all()):
        raise ValueError("`descriptors` hold NaN or infinity. Leave those points out.")
    return own, other


def most_alike(pairs: Sequence[tuple[Tensor, Tensor]], rows: int) -> Tensor:
    """(B, rows, SLOTS) int32: the columns with the nearest descriptors, in order, padded with -1."""
    lists = []
    for own, other in pairs:
        index = torch.cdist(own, other).topk(min(SLOTS, len(other)), largest=False).indices.int()
        lists.append(pad(index, (0, SLOTS - index.shape[1], 0, rows - len(own)), value=-1))
    return torch.stack(lists)
