from functools import lru_cache
from itertools import product

import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.numba_tools import Array, draw, helper, inline, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import BYTES, WORDS, Lanes
from hopmatch_kernels.paths.peaks import first_lowest
from hopmatch_kernels.sweep import CONTRAST_SHIFT, Coupling, colour_period
from hopmatch_kernels.volume import Census
from hopmatch_kernels.volume.cpu import Terms, absent_lanes, costs, unpack

_ROWS = 8  # Per work item.
_SPAN = BYTES // 2  # Pixels that are surveyed together: a register of winners.
Colour = tuple[int, int, int, int]  # The first row and column, and the period of each.
Links = tuple[Array, Array, int, int]  # Offsets, guide, full weight and dissent.


def sweep(
    cost: Tensor | Census, coupling: Coupling, state: Tensor, potential: Tensor | None, step: float, dissent: int
) -> Tensor:
    batch, height, _ = state.shape
    if isinstance(cost, Census):
        run = _sweep_census
        labels = cost.labels
        dtype = np.uint8
        source: tuple = cost.base.numpy(), cost.other.numpy(), cost[2:]
    else:
        run = _sweep_dense
        labels = cost.shape[3]
        dtype = np.float32
        potentials = cost[:0] if potential is None else potential
        source = cost.numpy(), coupling.smoothness.numpy(), potentials.numpy(), np.float32(1 - step), np.float32(step)
    table = _link_costs(coupling.truncation, coupling.full_weight, v.round_up(labels, BYTES), dtype)
    links = np.array(coupling.offsets, np.int64).reshape(-1, 2), coupling.guide.numpy(), coupling.full_weight, dissent
    can_move = np.zeros(batch, bool)
    rows, columns = colour_period(coupling.offsets)
    work = state.numel() * (4 + labels * table.itemsize / 8) / (rows * columns)
    for y, x in product(range(rows), range(columns)):
        items = batch * -(-len(range(y, height, rows)) // _ROWS)
        run_parallel(run, items, work, *source, links, table, (y, x, rows, columns), state.numpy(), can_move)
    return torch.from_numpy(can_move)


@lru_cache(maxsize=8)
def _link_costs(truncation: int, full_weight: int, depth: int, dtype: type) -> Array:
    """Row w holds, from column `depth - k` on, what a link of weight w to the winner k adds to each label."""
    return np.outer(np.arange(full_weight + 1), np.minimum(abs(np.arange(-depth, depth)), truncation)).astype(dtype)


@inline
def _rows_of(item: int, colour: Colour, height: int) -> tuple[int, range]:
    first, _, period, _ = colour
    bands = -(-(height - first) // (period * _ROWS))
    top = first + item % bands * period * _ROWS
    return item // bands, range(top, min(top + period * _ROWS, height), period)


@helper
def _survey(state: Array, links: Links, colour: Colour, b: int, y: int, x: int, depth: int, starts: Array) -> int:
    """Find the pixels to update among _SPAN from (y, x), as bits, and where their links start in the table."""
    offsets, guide, full_weight, dissent = links
    height = state.shape[1]
    present = v.load_padded(state[b, y], x, _SPAN, -1)
    dissenters = v.splat(np.int16(0), _SPAN)
    for link in range(len(offsets)):
        if 0 <= y + offsets[link, 0] < height:
            other = v.load_padded(state[b, y + offsets[link, 0]], x + offsets[link, 1], _SPAN, -1)
            dissenters += v.cast((v.distance(present, other) > 1) & (other >= 0), np.int16)
    active = v.bits((dissenters >= dissent) & (present >= 0))
    if colour[3] > 1:
        same_colour = 0
        for lane in range((colour[1] - x) % colour[3], _SPAN, colour[3]):
            same_colour |= 1 << lane
        active &= same_colour
    for link in range(len(offsets) if active else 0):
        row, column = y + offsets[link, 0], x + offsets[link, 1]
        start = v.splat(np.int32(0), _SPAN)
        if 0 <= row < height:
            contrast = v.splat(np.uint8(0), _SPAN)
            for band in range(guide.shape[1]):
                here = v.load_padded(guide[b, band, y], x, _SPAN, 0)
                contrast = v.maximum(contrast, v.distance(here, v.load_padded(guide[b, band, row], column, _SPAN, 0)))
            weight = v.cast(v.maximum(v.subtract_saturated(full_weight, contrast >> CONTRAST_SHIFT), 1), np.int32)
            winner = v.cast(v.load_padded(state[b, row], column, _SPAN, -1), np.int32)
            start = v.where(winner >= 0, weight * (2 * depth) + depth - winner, start)
        v.store(starts, link * _SPAN, start)
    return active


@kernel
def _sweep_census(
    queue: Array, base: Array, other: Array, terms: Terms, links: Links, table: Array, colour: Colour,
    state: Array, can_move: Array,
) -> None:  # fmt: skip
    height, width = state.shape[1:]
    depth = table.shape[1] // 2
    planes = np.empty((3, width + depth + WORDS), np.uint8)
    starts = np.empty((len(links[0]), _SPAN), np.int32)
    fields = v.aligned_bytes(_SPAN * depth)
    for item in draw(queue):
        b, rows = _rows_of(item, colour, height)
        changed = False
        for y in rows:
            unpack(other[b, y], terms, planes)
            for x in range(0, width, _SPAN):
                active = _survey(state, links, colour, b, y, x, depth, starts)
                if active:
                    changed |= _update_census(base[b, y], planes, terms, table, starts, x, active, fields, state[b, y])
        if changed:  # Once per item, since all threads write to the same cache line.
            can_move[b] = True


@helper
def _update_census(
    base: Array, planes: Array, terms: Terms, table: Array, starts: Array, x: int, active: int, fields: Array,
    state: Array,
) -> bool:  # fmt: skip
    depth = table.shape[1] // 2
    changed = False
    for z in range(0, depth, BYTES):
        padding = absent_lanes(terms, z)
        waiting = active
        while waiting:
            lane = v.first_bit(waiting)
            waiting = waiting & (waiting - 1)
            field = costs(base, planes, terms, x + lane, z)
            for link in range(len(starts)):
                field += v.load(table, starts[link, np.uint64(lane)] + z, BYTES)
            v.store(fields, lane * depth + z, field | padding)
    while active:
        lane = v.first_bit(active)
        active = active & (active - 1)
        best = first_lowest(fields, lane * depth, depth)
        present = state[np.uint64(x + lane)]
        lower = fields[np.uint64(lane * depth + best)] < fields[np.uint64(lane * depth + present)]
        state[np.uint64(x + lane)] = present + lower * (best - present)
        changed |= lower
    return changed


@kernel
def _sweep_dense(
    queue: Array, cost: Array, smoothness: Array, potential: Array, keep: float, step: float,
    links: Links, table: Array, colour: Colour, state: Array, can_move: Array,
) -> None:  # fmt: skip
    height, width = state.shape[1:]
    depth = table.shape[1] // 2
    starts = np.empty((len(links[0]), _SPAN), np.int32)
    scratch = np.empty((2, depth), np.float32)
    for item in draw(queue):
        b, rows = _rows_of(item, colour, height)
        changed = False
        for y in rows:
            potentials = potential[b, y] if len(potential) else cost[b, y, :0]
            neurons = cost[b, y], smoothness[b], potentials, keep, step
            for x in range(0, width, _SPAN):
                active = _survey(state, links, colour, b, y, x, depth, starts)
                if active:
                    changed |= _update_dense(neurons, table, starts, x, active, scratch, state[b, y])
        if changed:
            can_move[b] = True


@helper
def _update_dense(
    neurons: tuple[Array, float, Array, float, float], table: Array, starts: Array, x: int, active: int,
    scratch: Array, state: Array,
) -> bool:  # fmt: skip
    cost, smoothness, potential, keep, step = neurons
    fields = scratch[0]
    drives = scratch[1]
    can_move = False
    while active:
        lane = v.first_bit(active)
        active = active & (active - 1)
        lowest_field = lowest_drive = v.splat(np.float32(np.inf), WORDS)
        for z in range(0, cost.shape[1], WORDS):
            pull: Lanes = v.splat(np.float32(0), WORDS)
            for link in range(len(starts)):
                pull += v.load(table, starts[link, np.uint64(lane)] + z, WORDS)
            drive = field = v.load_padded(cost[x + lane], z, WORDS, np.inf) + pull * smoothness
            if len(potential):
                drive = v.load_padded(potential[x + lane], z, WORDS, np.inf) * keep + field * step
                v.store_clipped(potential[x + lane], z, drive)
            v.store(fields, z, field)
            v.store(drives, z, drive)
            lowest_field = v.minimum(lowest_field, field)
            lowest_drive = v.minimum(lowest_drive, drive)
        present = fields[state[x + lane]]
        if v.lowest(lowest_field) < present:
            can_move = True
            least = v.lowest(lowest_drive)
            best = 0
            while drives[best] > least:
                best += 1
            if fields[best] < present:
                state[x + lane] = best
    return can_move
