"""Reads the lowest of a pixel's totals on the CPU."""

import numpy as np

from hopmatch_kernels.numba_tools import Array, helper, inline
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import BYTES, WORDS
from hopmatch_kernels.paths import FRACTIONS, RIVAL_DISTANCE
from hopmatch_kernels.volume import ABSENT


def slope_mask(depth: int) -> Array:
    """From index `depth - z` on: ABSENT on the labels that lie on the slope of a winner z, else 0."""
    mask = np.zeros(2 * depth + RIVAL_DISTANCE, np.uint8)
    mask[depth + 1 - RIVAL_DISTANCE : depth + RIVAL_DISTANCE] = ABSENT
    return mask


@helper
def measure(total: Array, label: Array, own_slope: Array, around: Array, position: Array, margin: Array) -> None:
    """Fill `position` and `margin` for a row of totals (width, depth). `around` is scratch for three rows."""
    width, depth = total.shape
    for x in range(width):
        z, row = np.int64(label[x]), total[x]
        rivals = v.splat(np.uint8(ABSENT), BYTES)
        for block in range(0, depth, BYTES):
            rivals = v.minimum(rivals, v.load(row, block, BYTES) | v.load(own_slope, depth - z + block, BYTES))
        margin[x] = v.lowest(rivals) - row[np.uint64(z)]
        around[0, x] = row[np.uint64(z - 1)] if z > 0 else ABSENT
        around[1, x] = row[np.uint64(z)]
        around[2, x] = row[np.uint64(z + 1)] if z + 1 < depth else ABSENT
    for x in range(0, width, WORDS):
        before, after = v.load_floats(around[0], x), v.load_floats(around[2], x)
        least = v.load_floats(around[1], x)
        steeper = v.maximum(before, after)
        slope = v.maximum(steeper - least + v.distance(before, after) * 2, 1)
        fraction = v.cast((before - after) * (3 * FRACTIONS // 2) / slope, np.int32)
        offset = v.where(steeper < ABSENT, v.cast(fraction, np.float32) * (1 / FRACTIONS), 0)
        v.store_clipped(position, x, v.load_floats(label, x) + offset)


@inline
def first_lowest(values: Array, start: int, count: int) -> int:
    """Where the smallest of `count` values from `start` on first occurs. `count` is a multiple of BYTES."""
    lowest = v.load(values, start, BYTES)
    for block in range(BYTES, count, BYTES):
        lowest = v.minimum(lowest, v.load(values, start + block, BYTES))
    least, place = v.lowest(lowest), count
    for block in range(0, count, BYTES):  # No early exit: its branch could not be predicted.
        found = v.bits(v.load(values, start + block, BYTES) == least)
        place = min(place, block + v.first_bit(found) + (found == 0) * count)
    return place
