import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import exchange as interface
from hopmatch_kernels.exchange import Problem, cuda_chains, reference
from hopmatch_kernels.triton_tools import block_for, kernel, launch, value_at, warps_for

FAR = tl.constexpr(interface.FAR)
_MOST_LANES = 8192

anneal = cuda_chains.anneal


def exchange(
    problem: Problem, state: Tensor, potential: Tensor | None, step: float, frozen: bool
) -> tuple[Tensor, Tensor | None, Tensor]:
    batch, rows, width = problem.unary.shape
    if problem.listed is not None or max(rows, width) > _MOST_LANES or not rows:
        return reference.exchange(problem, state, potential, step, frozen)
    edges = problem.edges
    can_move = torch.empty(batch, dtype=torch.bool, device=state.device)
    sides, starts, features = edges.table.shape[1:4]
    block = block_for(max(rows, width))
    launch(
        _exchange, batch, problem.unary, *edges[:-1], *(len(tensor) for tensor in edges[:-1]), problem.tolerance,
        state, potential, can_move, step, rows, width - 1, edges.neighbour.shape[2], sides, starts,
        GAUSSIAN=edges.gaussian, FEATURES=features, OPTIONAL=problem.optional, FROZEN=frozen, BLOCK=block,
        warps=warps_for(block, 1),
    )  # fmt: skip
    return state, potential, can_move


@triton.jit
def _field(
    graphs: tl.tuple, state: tl.tensor, row: tl.tensor, column: tl.tensor, partner: tl.tensor, its_column: tl.tensor,
    GAUSSIAN: tl.constexpr, FEATURES: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:  # fmt: skip
    """For one neuron per lane: its cost beside all winners but the row `partner`, and its term with that row."""
    unary, neighbour, feature, weight, sharpness, table, anchor, columns, slots, sides, starts = graphs
    exists = (row >= 0) & (column <= columns)
    matched = (row >= 0) & (column < columns)
    rest = tl.load(unary + row.to(tl.int64) * (columns + 1) + column, mask=exists, other=float("inf"))
    link = tl.zeros_like(rest)
    slot = 0
    while slot < slots:
        edge = row * slots + slot
        j = tl.load(neighbour + edge, mask=matched, other=-1)
        other = tl.where(j == partner, its_column, tl.gather(state, tl.maximum(j, 0), 0))
        active = (j >= 0) & (other < columns)
        line = (slot * sides // slots * starts + column % starts).to(tl.int64) * FEATURES
        term = tl.zeros_like(rest)
        for f in range(FEATURES):
            value = tl.load(table + (line + f) * columns + other, mask=active, other=0.0)
            value -= tl.load(anchor + column * FEATURES + f, mask=active, other=0.0)
            wanted = tl.load(feature + edge * FEATURES + f, mask=active, other=0.0)
            term += (value - wanted) * (value - wanted) if GAUSSIAN else value * wanted
        if GAUSSIAN:
            term *= tl.load(sharpness + edge, mask=active, other=0.0)
            term = tl.where(term < FAR, -tl.load(weight + edge, mask=active, other=0.0) * tl.exp(-term), 0.0)
        rest += tl.where(j == partner, 0.0, term)
        link += tl.where(j == partner, term, 0.0)
        slot += 1
    return rest, link


@kernel
def _exchange(
    unary: tl.tensor, neighbour: tl.tensor, feature: tl.tensor, weight: tl.tensor, sharpness: tl.tensor,
    table: tl.tensor, anchor: tl.tensor, neighbour_items: int, feature_items: int, weight_items: int,
    sharpness_items: int, table_items: int, anchor_items: int, tolerance: tl.tensor, states: tl.tensor,
    potential: tl.tensor, can_move: tl.tensor, step: tl.float64, rows: int, columns: int, slots: int, sides: int,
    starts: int, GAUSSIAN: tl.constexpr, FEATURES: tl.constexpr, OPTIONAL: tl.constexpr, FROZEN: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """One program per item, with a lane per column. The state stays in registers, where NULL is `columns`."""
    b, k = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    graphs = (
        unary + b * rows * (columns + 1), neighbour + b % neighbour_items * rows * slots,
        feature + b % feature_items * rows * slots * FEATURES, weight + b % weight_items * rows * slots,
        sharpness + b % sharpness_items * rows * slots, table + b % table_items * sides * starts * FEATURES * columns,
        anchor + b % anchor_items * columns * FEATURES, columns, slots, sides, starts,
    )  # fmt: skip
    state = tl.load(states + b * rows + k, mask=k < rows, other=-1)
    state = tl.where(state < 0, columns, state)
    holder = tl.full((BLOCK,), -1, tl.int32)
    i = 0
    while i < rows:
        holder = tl.where((k == value_at(state, k == i)) & (k < columns), i, holder)
        i += 1

    least_gain = tl.load(tolerance + b)
    any_gain = 0
    i = 0
    while i < rows:
        old = value_at(state, k == i)
        this = k * 0 + i
        h = tl.where(holder == i, -1, holder)
        taken, swapped = _field(graphs, state, this, k, h, old, GAUSSIAN, FEATURES)
        swap, _ = _field(graphs, state, h, k * 0 + old, this, columns, GAUSSIAN, FEATURES)
        held, _ = _field(graphs, state, h, k, this, columns, GAUSSIAN, FEATURES)
        dropped = tl.load(graphs[0] + h.to(tl.int64) * (columns + 1) + columns, mask=h >= 0, other=0.0)
        evicts = (dropped < swap + swapped) & OPTIONAL
        displaced = tl.where(evicts, dropped, swap + swapped) - tl.where(h >= 0, held, 0.0)
        change = taken - value_at(taken, k == old) + tl.where(h >= 0, displaced, 0.0)
        if not OPTIONAL:
            change = tl.where((k == columns) & (old < columns), float("inf"), change)
        any_gain |= (tl.min(change, 0) < -least_gain).to(tl.int32)

        drive = change
        if potential is not None:
            pointer = potential + (b * rows + i) * (columns + 1) + k
            before = tl.load(pointer, mask=k <= columns, other=float("inf"))
            remembered = (before < float("inf")) & (step < 1)
            drive = tl.where(remembered, tl.where(remembered, before, 0.0) * (1 - step) + change * step, change)
            tl.store(pointer, drive, mask=k <= columns)
        best = tl.argmin(drive, 0).to(tl.int32)
        if not FROZEN:  # noqa: SIM102 - the first test is made at compile time
            if value_at(change, k == best) < -least_gain:
                loser = value_at(h, k == best)
                evicted = value_at(evicts.to(tl.int32), k == best) > 0
                state = tl.where(k == i, best, tl.where(k == loser, tl.where(evicted, columns, old), state))
                holder = tl.where(k == best, i, tl.where(k == old, tl.where(evicted, -1, loser), holder))
                holder = tl.where(k < columns, holder, -1)
        i += 1
    tl.debug_barrier()  # Every warp has read the old state.
    tl.store(states + b * rows + k, tl.where(state < columns, state, -1), mask=k < rows)
    tl.store(can_move + b, any_gain > 0)
