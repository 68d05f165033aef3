"""Message passing that streams through a volume twice and stores one byte per neuron.

A work item is half of the rows of one view. First the halves pass their vertical messages inwards, to the middle, and
store the sums. Then each takes up the other's beliefs and works outwards, where a row gets its three other messages
and is read off while it is still in the cache.
"""

import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.numba_tools import Array, draw, empty, helper, inline, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import BYTES, WORDS
from hopmatch_kernels.paths import FRACTIONS, RIVAL_DISTANCE, Peaks, Penalties
from hopmatch_kernels.volume import ABSENT, Census
from hopmatch_kernels.volume.cpu import Terms, volume_row

_ROWS = 4  # Each step along a row waits for the one before, so this many rows advance side by side.
Source = tuple[Array, Array, Array, Terms, int]  # Stored costs or none, both views' codes, the terms and the cell.
Walk = tuple[int, int, int, int, int]  # In pixels: the first one, (count, stride) of lines, (count, stride) of steps.


def strongest(cost: Tensor, guide: Tensor, penalties: Penalties) -> Peaks:
    no_codes = np.empty((0, 0, 0), np.int32)
    source = np.ascontiguousarray(cost.numpy()), no_codes, no_codes, (0, 0, cost.shape[3], 0, 0), 0
    return _run(source, [guide], penalties)[0]


def strongest_in_both_views(
    left: Census, guides: tuple[Tensor, Tensor], cell: int, penalties: Penalties
) -> tuple[Peaks, Tensor]:
    source = np.empty((0, 0, 0, 0), np.uint8), left.own.numpy(), left.other.numpy(), left[2:], cell
    return _run(source, list(guides), penalties)


def _run(source: Source, guides: list[Tensor], penalties: Penalties) -> tuple[Peaks, Tensor]:
    guide = np.stack([view.numpy() for view in guides])
    views, batch, _, width = guide.shape
    depth = v.round_up(source[3][2], BYTES)
    sums = empty((*guide.shape, depth), np.uint8)
    handover = empty((views, batch, 2, width * (depth + 1)), np.uint8)
    label, position, margin = empty(guide.shape, np.int16), *(empty(guide.shape[1:], t) for t in (np.float32, np.uint8))
    for inwards in True, False:
        arguments = inwards, source, guide, tuple(penalties), sums, handover, (label, position, margin)
        run_parallel(_pass_halves, 2 * views * batch, sums.size / 8, *arguments)
    return Peaks(*map(torch.from_numpy, (label[0], position, margin))), torch.from_numpy(label[-1])


@kernel
def _pass_halves(
    queue: Array, inwards: bool, source: Source, guide: Array, penalties: tuple[int, int, int], sums: Array,
    handover: Array, peaks: tuple[Array, Array, Array],
) -> None:  # fmt: skip
    views, _, height, width, depth = sums.shape
    cost = v.aligned_bytes(_ROWS * width * depth).reshape(_ROWS, width, depth)
    total = v.aligned_bytes(_ROWS * width * depth).reshape(_ROWS, width, depth)
    planes = np.empty((2, 3, source[1].shape[2] + depth + WORDS), np.uint8)
    caps = np.empty((_ROWS, width), np.uint8)
    along = v.aligned_bytes(_ROWS * (depth + 1))
    around = np.empty((3, width + WORDS), np.uint8)
    own_slope = np.zeros(2 * depth + RIVAL_DISTANCE, np.uint8)
    for z in range(depth + 1 - RIVAL_DISTANCE, depth + RIVAL_DISTANCE):
        own_slope[z] = ABSENT

    for item in draw(queue):
        view, lower, b = item % views, item // views % 2, item // views // 2
        first, last = (height // 2, height) if lower else (0, height // 2)
        down = np.int64(inwards != (lower == 1))
        dy, beliefs = 2 * down - 1, handover[view, b, down]
        if inwards:
            _forget(beliefs)
        for done in range(0, last - first, _ROWS):
            rows = min(_ROWS, last - first - done)
            top = first + done if down else last - done - rows
            stored = sums[view, b, top : top + rows]
            for row in range(rows):
                _cost_row(source, view, b, top + row, planes, cost[row], stored[row])
            _set_caps(guide[view, b], top, rows, dy, np.int64(0), penalties, caps)
            walk = (0 if down else (rows - 1) * width, width, 1, rows, dy * width)
            _pass(cost, caps, penalties[0], walk, beliefs, cost if inwards else stored, stored if inwards else total)
            if inwards:
                continue
            for dx in range(-1, 2, 2):
                _forget(along)
                _set_caps(guide[view, b], top, rows, np.int64(0), dx, penalties, caps)
                _pass(
                    cost, caps, penalties[0], (0 if dx > 0 else width - 1, rows, width, width, dx), along, total, total
                )
            for row in range(rows):
                label = peaks[0][view, b, top + row]
                for x in range(width):
                    label[x] = first_lowest(total[row], x * depth, depth)
                if view == 0:
                    _measure(total[row], label, own_slope, around, peaks[1][b, top + row], peaks[2][b, top + row])


@helper
def _cost_row(source: Source, view: int, b: int, y: int, planes: Array, out: Array, wanted: Array) -> None:
    stored, left, right, terms, cell = source
    if len(stored):
        for x in range(len(out)):
            for z in range(0, out.shape[1], BYTES):
                v.store(out[x], z, v.load_padded(stored[b, y, x], z, BYTES, ABSENT))
    else:
        own, other = (right, left) if view else (left, right)
        signed = 2 * view - 1, terms[1], terms[2], terms[3], terms[4]
        volume_row(own[b], other[b], signed, cell, y * cell, planes, out, wanted)


@helper
def _forget(beliefs: Array) -> None:
    """Equal beliefs send nothing, so they start a line."""
    for at in range(len(beliefs)):
        beliefs[at] = 0


@helper
def _set_caps(
    guide: Array, top: int, rows: int, dy: int, dx: int, penalties: tuple[int, int, int], caps: Array
) -> None:
    """The price of a jump on the step (dy, dx) into each pixel of some rows."""
    _, jump, edge_jump = penalties
    for row in range(rows):
        here, before = guide[top + row], guide[min(max(top + row - dy, 0), len(guide) - 1)]
        for x in range(0, len(here), BYTES):
            contrast = v.distance(v.load_padded(here, x, BYTES, 0), v.load_padded(before, x - dx, BYTES, 0))
            v.store_clipped(caps[row], x, v.maximum(v.subtract_saturated(jump, contrast), edge_jump))


@helper
def _pass(cost: Array, caps: Array, step: int, walk: Walk, beliefs: Array, source: Array, total: Array) -> None:
    """Set `total` to `source` plus the messages. `beliefs` holds each line's last pixel, and then each one's least."""
    first, lines, line_stride, steps, stride = walk
    depth = cost.shape[2]
    absent = v.splat(np.uint8(ABSENT), BYTES)
    for position in range(steps):
        for line in range(lines):
            pixel, own, least_at = first + position * stride + line * line_stride, line * depth, lines * depth + line
            cap, least = caps.flat[np.uint64(pixel)], beliefs[np.uint64(least_at)]
            before, here, lowest = absent, v.load(beliefs, own, BYTES), absent
            z = 0
            while z < depth:
                after = v.load(beliefs, own + z + BYTES, BYTES) if z + BYTES < depth else absent
                nearby = v.add_saturated(v.minimum(v.lanes_before(before, here), v.lanes_after(here, after)), step)
                message = v.minimum(v.minimum(here, nearby) - least, cap)
                at = pixel * depth + z
                belief = v.add_saturated(v.load(cost, at, BYTES), message)
                v.store(total, at, v.add_saturated(v.load(source, at, BYTES), message))
                v.store(beliefs, own + z, belief)
                lowest = v.minimum(lowest, belief)
                before, here = here, after
                z += BYTES
            beliefs[np.uint64(least_at)] = v.lowest(lowest)


@helper
def _measure(total: Array, label: Array, own_slope: Array, around: Array, position: Array, margin: Array) -> None:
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
