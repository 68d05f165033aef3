"""Packs sites into tiles of neighbours, so that a search on the CPU can pass over those that are too far to matter.

The results are those of brute force, but for the order among sites that are equally far.
"""

import math
from typing import Any

import numpy as np

from hopmatch_kernels.numba_tools import Array, inline
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import WORDS, Lanes

TILE = 32  # Sites.
# With fewer of either, sorting takes longer than it saves.
_LEAST_SITES = 400
_LEAST_QUERIES = 200


def tiled(table: Array, axes: int, queries: int) -> tuple[Array, Array, Array, Array]:
    """Sort-tile-recursive packing of a table (B, R, m), whose first rows are the sites' places along so many axes.

    Returns:
        The table in its new order, (B, m) int32 each site's old place, and (B, R, tiles) the least and the greatest
        values in each tile. Where packing does not pay, the table is as it was and the others are empty.
    """
    batch, _, count = table.shape
    if count < _LEAST_SITES or queries < _LEAST_QUERIES:
        bounds = np.empty((*table.shape[:2], 0), np.float32)
        return table, np.empty((batch, 0), np.int32), bounds, bounds
    cuts = math.ceil((count / TILE) ** (1 / axes))
    order = np.tile(np.arange(count, dtype=np.int32), (batch, 1))
    for axis in range(axes):
        place = np.take_along_axis(table[:, axis], order, 1).astype(np.float64)
        slab = np.arange(count) // (TILE * cuts ** (axes - axis))
        order = np.take_along_axis(order, np.argsort(4 * slab + np.arctan(place), 1), 1)
    table = np.ascontiguousarray(np.take_along_axis(table, order[:, None], 2))
    starts = np.arange(0, count, TILE)
    return table, order, np.fmin.reduceat(table, starts, 2), np.fmax.reduceat(table, starts, 2)


@inline
def padded_count(low: Array) -> int:
    """The number of tiles, rounded up to whole vectors."""
    return -(-low.shape[2] // WORDS) * WORDS


@inline
def gaps(query: Array, low: Array, high: Array, first: int) -> Lanes:
    """The squared distances to the boxes around WORDS tiles, and infinity past the last."""
    total = v.splat(np.float32(0), WORDS)
    for axis in range(len(query)):
        below = v.load_padded(low[axis], first, WORDS, np.inf) - query[axis]
        gap = v.maximum(v.maximum(query[axis] - v.load_padded(high[axis], first, WORDS, 0), below), 0)
        total += gap * gap
    return total


@inline
def first_tile(bounds: Array) -> int:
    """The one with the least of the `bounds`, which are padded to whole vectors. 0 without any."""
    least = np.float32(np.inf)
    tile = 0
    for first in range(0, len(bounds), WORDS):
        chunk = v.load(bounds, first, WORDS)
        if v.bits(chunk < least):
            least = v.lowest(v.minimum(chunk, least))
            tile = first + v.first_bit(v.bits(chunk == least))
    return tile


@inline
def next_tile(bounds: Any, limits: Any, tile: int, after: int, count: int) -> int:
    """Close `tile`, and give the first from about `after` on in which one of the `bounds` is below its limit, or -1.

    Without bounds, it is simply the next of those that `count` sites fill.
    """
    if not len(bounds[0]):
        return tile + 1 if (tile + 1) * TILE < count else -1
    for kind in range(len(bounds)):
        bounds[kind][tile] = np.inf
    for first in range(after - after % WORDS, len(bounds[0]), WORDS):
        is_open = 0
        for kind in range(len(bounds)):
            is_open |= v.bits(v.load(bounds[kind], first, WORDS) < limits[kind])
        if is_open:
            return first + v.first_bit(is_open)
    return -1


@inline
def restore(places: Array, order: Array) -> None:
    """Turn places in the packed table, or -1, into those in the given one."""
    for at in range(len(places) if len(order) else 0):
        places[at] = order[places[at]] if places[at] >= 0 else -1
