"""Message passing that streams through a volume twice and stores a quarter of a byte per neuron.

A work item is half of the rows of one view. First the halves pass their vertical messages inwards, to the middle, and
note the beliefs that enter each band of rows. Then each takes up the other's beliefs and works outwards, where a band
gets all four messages and is read off while it is still in the cache.
"""

import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.numba_tools import Array, draw, empty, helper, inline, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import BYTES, WORDS, Lanes
from hopmatch_kernels.paths import Peaks, Penalties
from hopmatch_kernels.paths.peaks import first_lowest, measure, slope_mask
from hopmatch_kernels.volume import ABSENT, Census
from hopmatch_kernels.volume.cpu import Terms, volume_row

_ROWS = 4  # Of a band. Each step along a row waits for the one before, so this many advance side by side.
_SHADES = BYTES // 2
Source = tuple[Array, Array, Array, Terms, int]  # Stored costs or none, both views' codes, the terms and the cell.
Walk = tuple[int, int, int, int, int]  # In cells: the first one, (count, stride) of lines, (count, stride) of steps.


def strongest(cost: Tensor, guide: Tensor, penalties: Penalties) -> Peaks:
    no_codes, shades = np.empty((0, 0, 0), np.int32), np.ascontiguousarray(guide.numpy()[:, None])
    source = np.ascontiguousarray(cost.numpy()), no_codes, no_codes, (0, 0, cost.shape[3], 0, 0), 1
    return _run(source, (shades, shades), 1, penalties)[0]


def strongest_in_both_views(
    left: Census, guides: tuple[Tensor, Tensor], cell: int, penalties: Penalties
) -> tuple[Peaks, Tensor]:
    source = np.empty((0, 0, 0, 0), np.uint8), left.own.numpy(), left.other.numpy(), left[2:], cell
    return _run(source, (guides[0].numpy(), guides[1].numpy()), 2, penalties)


def _run(source: Source, guides: tuple[Array, Array], views: int, penalties: Penalties) -> tuple[Peaks, Tensor]:
    (batch, _, *pixels), depth = guides[0].shape, v.round_up(source[3][2], BYTES)
    height, width = (-(-size // source[4]) for size in pixels)
    # The beliefs of a row of cells are followed by the least of each. Two more rows hold what the halves hand over.
    notes = empty((views, batch, height // _ROWS + 4, v.round_up(width * (depth + 1), BYTES)), np.uint8)
    label = empty((views, batch, height, width), np.int16)
    position, margin = empty(label.shape[1:], np.float32), empty(label.shape[1:], np.uint8)
    arguments = source, guides, tuple(penalties), notes, slope_mask(depth), (label, position, margin)
    for inwards in True, False:
        run_parallel(_pass_halves, 2 * views * batch, label.size * depth / 8, inwards, *arguments)
    return Peaks(*map(torch.from_numpy, (label[0], position, margin))), torch.from_numpy(label[-1])


@kernel
def _pass_halves(
    queue: Array, inwards: bool, source: Source, guides: tuple[Array, Array], penalties: tuple[int, int, int],
    notes: Array, own_slope: Array, peaks: tuple[Array, Array, Array],
) -> None:  # fmt: skip
    (views, _, height, width), depth = peaks[0].shape, -(-source[3][2] // BYTES) * BYTES
    cost = v.aligned_bytes(_ROWS * width * depth).reshape(_ROWS, width, depth)
    total = v.aligned_bytes(_ROWS * width * depth).reshape(_ROWS, width, depth)
    caps = np.empty((2, (_ROWS + 1) * width), np.uint8)
    planes = np.empty((2, 3, source[1].shape[2] + depth + WORDS), np.uint8)
    along, around = v.aligned_bytes(_ROWS * (depth + 1)), np.empty((3, width + WORDS), np.uint8)
    for item in draw(queue):
        view, lower, b = item % views, item // views % 2, item // views // 2
        first, last = (height // 2, height) if lower else (0, height // 2)
        down, bands = np.int64(inwards != (lower == 1)), -(-(last - first) // _ROWS)
        beliefs, guide = notes[view, b, down], guides[view][b, guides[view].shape[1] // 2]
        if inwards:
            _forget(beliefs)
        for done in range(bands):
            number = done if down else bands - 1 - done
            top, note = first + number * _ROWS, notes[view, b, -1 - number if lower else 2 + number]
            rows = min(_ROWS, last - top)
            _set_caps(guide, source[4], top, rows, penalties, caps)
            for row in range(rows):
                _cost_row(source, view, b, top + row, planes, cost[row])
            if inwards:
                _copy(beliefs, note)
                _pass_vertically(cost, caps[0], penalties[0], rows, down, beliefs, cost, total[:0])
                continue
            _pass_vertically(cost, caps[0], penalties[0], rows, down, beliefs, cost, total)
            _pass_vertically(cost, caps[0], penalties[0], rows, 1 - down, note, total, total)
            for back in range(2):
                _forget(along)
                walk = back * (width - 1), rows, width, width, 1 - 2 * back
                _pass(cost, caps[1, back:], penalties[0], walk, along, total, total)
            for y in range(top, top + rows):
                label = peaks[0][view, b, y]
                for x in range(width):
                    label[x] = first_lowest(total[y - top], x * depth, depth)
                if view == 0:
                    measure(total[y - top], label, own_slope, around, peaks[1][b, y], peaks[2][b, y])


@helper
def _cost_row(source: Source, view: int, b: int, y: int, planes: Array, out: Array) -> None:
    stored, left, right, terms, cell = source
    if len(stored):
        for x in range(len(out)):
            for z in range(0, out.shape[1], BYTES):
                v.store(out[x], z, v.load_padded(stored[b, y, x], z, BYTES, ABSENT))
    else:
        own, other = (right, left) if view else (left, right)
        signed = 2 * view - 1, terms[1], terms[2], terms[3], terms[4]
        volume_row(own[b], other[b], signed, cell, y * cell, planes, out)


@inline
def _copy(source: Array, target: Array) -> None:
    for at in range(0, len(source), BYTES):
        v.store(target, at, v.load(source, at, BYTES))


@helper
def _forget(beliefs: Array) -> None:
    """Equal beliefs send nothing, so they start a line."""
    for at in range(len(beliefs)):
        beliefs[at] = 0


@helper
def _set_caps(guide: Array, cell: int, top: int, rows: int, penalties: tuple[int, int, int], caps: Array) -> None:
    """The price of a jump into each cell of a band and of the row below it: from above, and from the left."""
    (_, jump, edge_jump), width = penalties, caps.shape[1] // (_ROWS + 1)
    for row in range(rows + 1):
        here, above = guide[min((top + row) * cell, len(guide) - 1)], guide[max(top + row - 1, 0) * cell]
        for x in range(0, width, _SHADES):
            shade = _shades(here, x, cell)
            vertical = v.distance(shade, _shades(above, x, cell))
            lateral = v.distance(shade, _shades(here, x - 1, cell))
            v.store_clipped(caps[0], row * width + x, v.maximum(v.subtract_saturated(jump, vertical), edge_jump))
            v.store_clipped(caps[1], row * width + x, v.maximum(v.subtract_saturated(jump, lateral), edge_jump))


@inline
def _shades(row: Array, x: int, cell: int) -> Lanes:
    if cell == 2:
        return v.pick(v.load_padded(row, 2 * x, BYTES, 0), 0, 2, _SHADES)
    return v.load_padded(row, x, _SHADES, 0)


@inline
def _pass_vertically(
    cost: Array, caps: Array, step: int, rows: int, down: int, beliefs: Array, source: Array, total: Array
) -> None:
    width, up = cost.shape[1], 1 - down
    walk = up * (rows - 1) * width, width, np.int64(1), rows, (down - up) * width
    _pass(cost, caps[up * width :], step, walk, beliefs, source, total)


@helper
def _pass(cost: Array, caps: Array, step: int, walk: Walk, beliefs: Array, source: Array, total: Array) -> None:
    """Set `total`, unless it is empty, to `source` plus the messages. `beliefs` are those of each line's last cell."""
    first, lines, line_stride, steps, stride = walk
    depth, absent, leasts = cost.shape[2], v.splat(np.uint8(ABSENT), BYTES), beliefs[lines * cost.shape[2] :]
    for position in range(steps):
        for line in range(lines):
            pixel, own = first + position * stride + line * line_stride, line * depth
            cap, least = caps[np.uint64(pixel)], leasts[np.uint64(line)]
            before, here, lowest = absent, v.load(beliefs, own, BYTES), absent
            z = 0
            while z < depth:
                after = v.load(beliefs, own + z + BYTES, BYTES) if z + BYTES < depth else absent
                nearby = v.add_saturated(v.minimum(v.lanes_before(before, here), v.lanes_after(here, after)), step)
                message = v.minimum(v.minimum(here, nearby) - least, cap)
                at = pixel * depth + z
                belief = v.add_saturated(v.load(cost, at, BYTES), message)
                if len(total):
                    v.store(total, at, v.add_saturated(v.load(source, at, BYTES), message))
                v.store(beliefs, own + z, belief)
                lowest = v.minimum(lowest, belief)
                before, here = here, after
                z += BYTES
            leasts[np.uint64(line)] = v.lowest(lowest)
