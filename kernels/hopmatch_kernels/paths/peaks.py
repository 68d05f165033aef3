"""Reads the lowest of a pixel's totals on the CPU."""

import numpy as np

from hopmatch_kernels.numba_tools import Array, helper, inline
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import BYTES, WORDS, Lanes
from hopmatch_kernels.paths import FRACTIONS, RIVAL_DISTANCE, quads
from hopmatch_kernels.paths.quads import CELLS
from hopmatch_kernels.volume import ABSENT

_STRETCH = 128  # Labels that are numbered in bytes, from the stretch's first.


@helper
def find_labels(total: Array, labels: Array) -> None:
    """Set `labels` (columns, CELLS) to the first of the lowest in a band of quads (columns, depth)."""
    columns, depth = total.shape
    for x in range(columns):
        least = quads.filled(ABSENT)
        z = 0
        while z < v.opaque(depth):
            least = v.minimum(least, quads.load(total, x * depth + z))
            z += WORDS
        least = quads.lowest(least)
        found = v.splat(np.int16(depth), CELLS)
        for start in range(0, depth, _STRETCH):
            first = quads.filled(_STRETCH)
            numbers = quads.label_numbers()
            z = start
            while z < v.opaque(min(start + _STRETCH, depth)):
                first = v.where(quads.load(total, x * depth + z) == least, v.minimum(first, numbers), first)
                numbers += WORDS
                z += WORDS
            place = v.cast(v.pick(quads.lowest(first), 0, 1, CELLS), np.int16)
            found = v.where(place < _STRETCH, v.minimum(found, place + start), found)
        v.store(labels, x * CELLS, found)


@helper
def find_rivals(total: Array, labels: Array, rivals: Array) -> None:
    """Set `rivals` (columns, CELLS) to the lowest totals that do not lie on the slope of their cell's label."""
    columns, depth = total.shape
    for x in range(columns):
        least = quads.filled(ABSENT)
        for start in range(0, depth, _STRETCH):
            slope = v.load(labels, x * CELLS, CELLS) - (start + RIVAL_DISTANCE - 1)
            slope = v.minimum(v.maximum(slope, -2 * RIVAL_DISTANCE), _STRETCH)
            past = quads.label_numbers() - quads.from_cells(v.cast(slope, np.uint8))  # Those before it wrap round.
            z = start
            while z < v.opaque(min(start + _STRETCH, depth)):
                lower = v.minimum(least, quads.load(total, x * depth + z))
                least = v.where(past < 2 * RIVAL_DISTANCE - 1, least, lower)
                past += WORDS
                z += WORDS
        v.store(rivals, x * CELLS, v.pick(quads.lowest(least), 0, 1, CELLS))


@helper
def measure(total: Array, row: int, label: Array, rivals: Array, around: Array, position: Array, margin: Array) -> None:
    """Fill `position` and `margin` for a row of a band (columns, depth, CELLS). `around` is scratch for three rows."""
    depth = total.shape[1]
    cell = np.uint64(row)
    for at in range(np.uint64(len(label))):
        z = np.int64(label[at])
        least = total[at, np.uint64(z), cell]
        margin[at] = rivals[at, cell] - least
        around[0, at] = total[at, np.uint64(z - 1), cell] if z > 0 else ABSENT
        around[1, at] = least
        around[2, at] = total[at, np.uint64(z + 1), cell] if z + 1 < depth else ABSENT
    for x in range(0, len(label), WORDS):
        before, after = v.load_floats(around[0], x), v.load_floats(around[2], x)
        best: Lanes = v.load_floats(around[1], x)
        steeper = v.maximum(before, after)
        slope = v.maximum(steeper - best + v.distance(before, after) * 2, 1)
        fraction = v.cast((before - after) * (3 * FRACTIONS // 2) / slope, np.int32)
        offset = v.where(steeper < ABSENT, v.cast(fraction, np.float32) * (1 / FRACTIONS), 0)
        v.store_clipped(position, x, v.load_floats(label, x) + offset)


@inline
def first_lowest(values: Array, start: int, count: int) -> int:
    """Where the smallest of `count` values from `start` on first occurs. `count` is a multiple of BYTES."""
    lowest = v.load(values, start, BYTES)
    for block in range(BYTES, count, BYTES):
        lowest = v.minimum(lowest, v.load(values, start + block, BYTES))
    least = v.lowest(lowest)
    place = count
    for block in range(0, count, BYTES):  # No early exit: its branch could not be predicted.
        found = v.bits(v.load(values, start + block, BYTES) == least)
        place = min(place, block + v.first_bit(found) + (found == 0) * count)
    return place
