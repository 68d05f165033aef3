"""The row offsets of a large pair: a fit for each block of the right view, blended into its neighbours'.

The blocks depend only on the pair's size, so any two tiles find the same offsets where they meet.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from hopmatch.stereo.correction import measure, plain_views
from hopmatch.stereo.offsets import nodes_around
from hopmatch.stereo.pair import Pair
from hopmatch.stereo.shrinking import cut, in_groups, span
from hopmatch_kernels.calibrate import Lattice
from hopmatch_kernels.resample import SPACING, Field

_SIDE = 768  # Pixels, about. One quadratic holds over that many, even with a satellite's jitter.
_BLANK = 0.02  # The weight of a block that shows no field. It counts as 0, so that the blend stays smooth.
Read = Callable[[range, range, range], Pair]  # From rows, left columns and right columns to those windows.


class _Block(NamedTuple):
    """Along one axis."""

    pixels: range
    nodes: range  # Those that it bears on, out to the middles of its neighbours.
    middle: float
    side: float


def field_of(pair: Pair) -> Field:
    """Over the whole of a pair that is in memory."""
    height, width = pair.left.shape[2:]

    def over(group: Pair) -> Tensor:
        def read(rows: range, left: range, right: range) -> Pair:
            return replace(group, left=cut(group.left, rows, left), right=cut(group.right, rows, right))

        return field_over(read, (height, width), pair.disparities, range(height), range(width)).nodes

    return Field(torch.cat([over(group) for group in in_groups(pair)]), 0, 0)


def field_over(read: Read, size: tuple[int, int], disparities: tuple[int, int], rows: range, columns: range) -> Field:
    """Over some rows and columns of the right view of a pair of `size`, in that view's own coordinates."""
    wanted = nodes_around(rows), nodes_around(columns)
    totals = None
    for down, across in product(_blocks(size[0], wanted[0]), _blocks(size[1], wanted[1])):
        part = _weighted(read, size[1], disparities, down, across)
        if totals is None:
            totals = part.new_zeros((*part.shape[:2], *map(len, wanted)))
        top = down.nodes.start - wanted[0].start
        side = across.nodes.start - wanted[1].start
        totals[..., top : top + len(down.nodes), side : side + len(across.nodes)] += part
    assert totals is not None
    return Field((totals[0] / totals[1]).round().int(), wanted[0].start * SPACING, wanted[1].start * SPACING)


def _blocks(size: int, wanted: range) -> Iterator[_Block]:
    count = max(1, round(size / _SIDE))
    side = size / count
    for index in range(count):
        middle = (index + 0.5) * side
        first = math.floor((middle - side) / SPACING) + 1
        stop = math.ceil((middle + side) / SPACING) if index < count - 1 else wanted.stop
        if nodes := range(max(first, wanted.start), min(stop, wanted.stop)):
            yield _Block(range(round(index * side), round((index + 1) * side)), nodes, middle, side)


def _weighted(read: Read, width: int, disparities: tuple[int, int], down: _Block, across: _Block) -> Tensor:
    """(2, B, rows, columns) float64: a block's offsets times its weights, and its weights."""
    low, high = disparities
    spread = high - low
    right = span(across.pixels.start - spread // 2, min(len(across.pixels) + spread, width), width)
    start = max(0, min(right.start + low + spread // 2, width - len(right)))
    pair = read(down.pixels, range(start, start + len(right)), right)
    pair = replace(pair, low=low - start + right.start, labels=spread + 1)

    origin = down.nodes.start * SPACING - down.pixels.start, across.nodes.start * SPACING - right.start
    lattice = Lattice(len(down.pixels), len(right), *origin, len(down.nodes), len(across.nodes))
    found = measure(pair, *plain_views(pair), lattice)
    weights = _tent(down, pair.boundary.device)[:, None] * _tent(across, pair.boundary.device)
    if found is None:
        return torch.stack([weights * 0, weights])[:, None].expand(-1, len(pair.left), -1, -1)
    weights = weights * found.found.double().clamp(min=_BLANK)[:, None, None]
    return torch.stack([weights * found.nodes, weights])


def _tent(block: _Block, device: torch.device) -> Tensor:
    """It stays above 0 for the node that lies past a small image."""
    places = torch.arange(block.nodes.start, block.nodes.stop, device=device).double() * SPACING
    return (1 - (places - block.middle).abs() / block.side).clamp(min=torch.finfo().eps)
