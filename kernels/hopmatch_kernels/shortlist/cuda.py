import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels.exchange.cuda import FAR
from hopmatch_kernels.shortlist import LENGTH, Shortlists
from hopmatch_kernels.triton_tools import INF, kernel, launch, value_at

_SLOTS, _BLOCK = 16, 256


def sweep(lists: Shortlists, state: Tensor, tolerance: float) -> tuple[Tensor, Tensor]:
    (batch, columns, axes), (rows, slots) = lists.position.shape, lists.neighbour.shape
    holder, restless = state.new_empty((batch, columns)), state.new_empty(batch, dtype=torch.bool)
    arguments = *lists, state, holder, restless, tolerance, rows, columns, slots
    launch(_sweep_lists, batch, *arguments, AXES=axes, LENGTH=LENGTH, SLOTS=_SLOTS, BLOCK=_BLOCK)
    return state, restless


@triton.jit
def _field(
    item: tl.tuple, row: tl.tensor, k: tl.tensor, moved: tl.tensor, moved_to: tl.tensor,
    AXES: tl.constexpr, LENGTH: tl.constexpr, SLOTS: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """For a row and a column in each lane: its cost beside the winners, were the row `moved` in `moved_to`."""
    column, cost, neighbour, offset, sharpness, position, state, slots = item
    exists = (row >= 0) & (k >= 0)
    row, k, at = tl.maximum(row, 0)[:, None], k[:, None], tl.arange(0, LENGTH)[None, :]
    total = tl.min(tl.where(tl.load(column + row * LENGTH + at) == k, tl.load(cost + row * LENGTH + at), INF), 1)
    first = 0
    while first < slots:
        slot = first + tl.arange(0, SLOTS)[None, :]
        link = row.to(tl.int64) * slots + slot
        j = tl.load(neighbour + link, mask=exists[:, None] & (slot < slots), other=-1)
        other = tl.where(j == moved, moved_to[:, None], tl.load(state + j, mask=j >= 0, other=-1))
        active, error = (other >= 0) & (other != k), tl.zeros((LENGTH, SLOTS), tl.float64)
        for axis in tl.static_range(AXES):
            wanted = tl.load(position + other * AXES + axis, mask=active, other=0.0)
            wanted -= tl.load(offset + link * AXES + axis, mask=active, other=0.0)
            apart = tl.load(position + tl.maximum(k, 0) * AXES + axis) - wanted
            error += apart * apart
        error *= tl.load(sharpness + link, mask=active, other=0.0)
        total -= tl.sum(tl.where(active & (error < FAR), tl.exp(-error), 0.0), 1)
        first += SLOTS
    return tl.where(exists, total, 0.0)


@kernel
def _sweep_lists(
    column: tl.tensor, cost: tl.tensor, neighbour: tl.tensor, offset: tl.tensor, sharpness: tl.tensor,
    position: tl.tensor, state: tl.tensor, holder: tl.tensor, restless: tl.tensor, tolerance: tl.float64, rows: int,
    columns: int, slots: int, AXES: tl.constexpr, LENGTH: tl.constexpr, SLOTS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """One program per item, with a lane per listed column and link. Barriers order its own writes and reads."""
    b, lane = tl.program_id(0).to(tl.int64), tl.arange(0, LENGTH)
    column, cost = column + b * rows * LENGTH, cost + b * rows * LENGTH
    state, holder, links = state + b * rows, holder + b * columns, b * rows * slots
    item = (
        column,
        cost,
        neighbour,
        offset + links * AXES,
        sharpness + links,
        position + b * columns * AXES,
        state,
        slots,
    )
    first = 0
    while first < columns:
        tl.store(holder + first + tl.arange(0, BLOCK), -1, mask=first + tl.arange(0, BLOCK) < columns)
        first += BLOCK
    tl.debug_barrier()
    first = 0
    while first < rows:
        some = first + tl.arange(0, BLOCK)
        taken = tl.load(state + some, mask=some < rows, other=-1)
        tl.store(holder + taken, some, mask=taken >= 0)
        first += BLOCK
    tl.debug_barrier()

    i, moves = 0, 0
    while i < rows:
        old, k = tl.load(state + i), tl.load(column + i * LENGTH + lane)
        h = tl.where(k == old, -1, tl.load(holder + k))
        wanted = _field(item, lane * 0 + i, k, i, k, AXES, LENGTH, SLOTS)
        own = tl.where(old >= 0, tl.min(tl.where(k == old, wanted, INF), 0), 0.0)
        swap = _field(item, h, lane * 0 + old, i, k, AXES, LENGTH, SLOTS)
        change = wanted - own + tl.minimum(swap, 0.0) - _field(item, h, k, i, k, AXES, LENGTH, SLOTS)
        least = tl.minimum(tl.min(change, 0), -own)
        if least < -tolerance:
            best = tl.min(tl.where(change == least, k, columns), 0)
            chosen = lane == tl.min(tl.where(k == best, lane, LENGTH), 0)
            loser, evicts = value_at(h + 1, chosen) - 1, value_at((swap > 0).to(tl.int32), chosen) > 0
            tl.debug_barrier()
            tl.store(holder + old, tl.where(evicts, -1, loser), mask=old >= 0)
            tl.store(state + loser, tl.where(evicts, -1, old), mask=loser >= 0)
            tl.store(holder + best, i, mask=best < columns)
            tl.store(state + i, tl.where(best < columns, best, -1))
            tl.debug_barrier()
            moves += 1
        i += 1
    tl.store(restless + b, moves > 0)
