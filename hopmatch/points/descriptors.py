"""Lists the points whose descriptors are nearest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch._arrays import Array, Boundary
from hopmatch_kernels.links import SLOTS


@dataclass(frozen=True, eq=False)
class Given:
    first: Array
    second: Array

    def checked(self, rows: int, columns: int, boundary: Boundary) -> tuple[Tensor, Tensor]:
        own, other = (boundary.take(part, "descriptors").detach().double() for part in (self.first, self.second))
        own, other = (part[:, None] if part.ndim == 1 else part for part in (own, other))
        if (
            own.ndim != 2
            or not own.numel()
            or (own.shape, other.shape) != ((rows, own.shape[1]), (columns, own.shape[1]))
        ):
            raise ValueError(
                f"`descriptors` must be ({rows}, F) and ({columns}, F) with F > 0, got {tuple(own.shape)} and {tuple(other.shape)}."
            )
        if not (own.isfinite().all() and other.isfinite().all()):
            raise ValueError("`descriptors` hold NaN or infinity. Leave those points out.")
        return own, other


def take_descriptors(descriptors: Any, count: int, is_list: bool) -> list[Given | None]:
    if descriptors is None:
        return [None] * count
    return [Given(*pair) for pair in zip(*descriptors, strict=True)] if is_list else [Given(*descriptors)]


def most_alike(pairs: Sequence[Any], rows: int) -> Tensor:
    lists = []
    for own, other in pairs:
        index = torch.cdist(own, other).topk(min(SLOTS, len(other)), largest=False).indices.int()
        lists.append(pad(index, (0, SLOTS - index.shape[1], 0, rows - len(own)), value=-1))
    return torch.stack(lists)
