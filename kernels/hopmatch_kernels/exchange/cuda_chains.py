"""Anneals by exchanges with one program per chain, and a lane per column. NULL is the column `columns`.

As on the CPU, each chain keeps a table of fields, which only a move rewrites. Two more lines of it collect the terms
between the visited row and each column's holder: as they are now, and as they would be after a swap.
"""

import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import exchange as interface
from hopmatch_kernels.chains import Chains, Segment
from hopmatch_kernels.chains.cuda import first_random, next_offset, steered
from hopmatch_kernels.exchange import MOST_CHAIN_LANES, Problem, reference
from hopmatch_kernels.triton_tools import INF, block_for, kernel, launch, value_at, warps_for

FAR = tl.constexpr(interface.FAR)
LIMIT = tl.constexpr(interface.LIMIT)


def anneal(problem: Problem, chains: Chains, segment: Segment) -> Chains:
    batch, rows, width = problem.unary.shape
    replicas = chains.state.shape[1]
    if max(rows, width) > MOST_CHAIN_LANES:
        return reference.anneal(problem, chains, segment)
    fields = problem.unary.new_zeros((batch, replicas, rows + 2, width))
    fields[:, :, :rows] = problem.unary[:, None]
    edges = problem.edges
    listed = problem.listed
    block = block_for(max(rows, width))
    lists: tuple[Tensor | int, ...]
    if listed is None or not listed.cost.numel():
        is_sparse = is_dense = False
        lists = edges.neighbour, edges.neighbour, edges.weight, 1, 0  # They stand in for pointers that are never read.
    else:
        is_sparse = len(listed.partner) > 0
        is_dense = len(listed.partner) == 0
        lists = listed.start, listed.partner, listed.cost, *listed.cost.shape
    sides, starts, features = edges.table.shape[1:4]
    launch(
        _anneal_exchanges, batch * replicas, fields, problem.unary, problem.tolerance, *edges[:-1],
        *(len(tensor) for tensor in edges[:-1]), *lists, *chains, *segment, replicas, rows, width - 1,
        edges.neighbour.shape[2], sides, starts, GAUSSIAN=edges.gaussian, FEATURES=features, SPARSE=is_sparse,
        DENSE=is_dense, OPTIONAL=problem.optional, BLOCK=block, warps=warps_for(block, 2),
    )  # fmt: skip
    return chains


@triton.jit
def _add(pointer: tl.tensor, value: tl.tensor, mask: tl.tensor) -> None:
    """Several terms may join the same two neurons, so sums are atomic."""
    tl.atomic_add(pointer, value, mask=mask, sem="relaxed", scope="cta")


@triton.jit
def _term(
    graphs: tl.tuple, i: tl.tensor, slot: tl.tensor, column: tl.tensor, other: tl.tensor, active: tl.tensor,
    GAUSSIAN: tl.constexpr, FEATURES: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """For one edge of row i per lane: what it adds if that row has `column` and its neighbour has `other`."""
    _, feature, weight, sharpness, table, anchor, columns, slots, sides, starts = graphs
    edge = i * slots + slot
    line = (slot * sides // slots * starts + column % starts).to(tl.int64) * FEATURES
    term = tl.zeros(active.shape, tl.float64)
    for f in range(FEATURES):
        value = tl.load(table + (line + f) * columns + other, mask=active, other=0.0)
        value -= tl.load(anchor + column * FEATURES + f, mask=active, other=0.0)
        wanted = tl.load(feature + edge * FEATURES + f, mask=active, other=0.0)
        term += (value - wanted) * (value - wanted) if GAUSSIAN else value * wanted
    if GAUSSIAN:
        term *= tl.load(sharpness + edge, mask=active, other=0.0)
        term = tl.where(term < FAR, -tl.load(weight + edge, mask=active, other=0.0) * tl.exp(-term), 0.0)
    return term


@triton.jit
def _send(
    fields: tl.tensor, graphs: tl.tuple, lists: tl.tuple, i: tl.tensor, column: tl.tensor, sign: tl.tensor,
    k: tl.tensor, GAUSSIAN: tl.constexpr, FEATURES: tl.constexpr, SPARSE: tl.constexpr, DENSE: tl.constexpr,
) -> None:  # fmt: skip
    """Add the winner (i, column) to the fields of the other neurons, or take it away. NULL and row -1 send nothing."""
    neighbour = graphs[0]
    columns = graphs[6]
    slots = graphs[7]
    start, partner, cost = lists
    if (i >= 0) & (column < columns):
        if SPARSE or DENSE:
            first = tl.load(start + i * (columns + 1) + column)
            count = (tl.load(start + i * (columns + 1) + column + 1) - first).to(tl.int32)
            done = 0
            while done < count:
                at = done + k
                target = tl.load(partner + first + at, mask=at < count, other=0) if SPARSE else at
                _add(fields + target, tl.load(cost + first + at, mask=at < count, other=0.0) * sign, at < count)
                done += k.shape[0]
        slot = 0
        while slot < slots:
            j = tl.load(neighbour + i * slots + slot)
            active = (k < tl.where(j >= 0, columns, 0)) & (k != column)
            term = _term(graphs, i, k * 0 + slot, k * 0 + column, k, active, GAUSSIAN, FEATURES)
            _add(fields + j * (columns + 1) + k, term * sign, active & (term != 0))
            slot += 1


@triton.jit
def _terms_with_holders(
    lines: tl.tensor, graphs: tl.tuple, lists: tl.tuple, state: tl.tensor, h: tl.tensor, i: tl.tensor, old: tl.tensor,
    k: tl.tensor, GAUSSIAN: tl.constexpr, FEATURES: tl.constexpr, SPARSE: tl.constexpr, DENSE: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:  # fmt: skip
    """Between row i and the holders `h`: now, and after a swap. The latter lacks the terms of a sparse list."""
    neighbour = graphs[0]
    columns = graphs[6]
    slots = graphs[7]
    start, partner, cost = lists
    width = columns + 1
    done = 0
    while done < tl.where(old < columns, slots, 0):
        slot = done + k
        j = tl.load(neighbour + i * slots + slot, mask=slot < slots, other=-1)
        its = tl.gather(state, tl.maximum(j, 0), 0)
        active = (j >= 0) & (its < columns)
        _add(lines + its, _term(graphs, i, slot, k * 0 + old, its, active, GAUSSIAN, FEATURES), active)
        _add(lines + width + its, _term(graphs, i, slot, its, k * 0 + old, active, GAUSSIAN, FEATURES), active)
        done += k.shape[0]
    if SPARSE:
        entry = tl.load(start + i * width + old)
        last = tl.load(start + i * width + old + 1)
        while entry < last:
            neuron = tl.load(partner + entry + k, mask=entry + k < last, other=0)
            active = (entry + k < last) & (tl.gather(state, neuron // width, 0) == neuron % width)
            _add(lines + neuron % width, tl.load(cost + entry + k, mask=active, other=0.0), active)
            entry += k.shape[0]
    tl.debug_barrier()
    present = tl.load(lines + k, mask=k < width, other=0.0)
    swapped = tl.load(lines + width + k, mask=k < width, other=0.0)
    if DENSE:
        present += tl.load(cost + tl.load(start + i * width + old) + h * width + k, mask=h >= 0, other=0.0)
        first = tl.load(start + i * width + k, mask=h >= 0, other=0)
        swapped += tl.load(cost + first + h * width + old, mask=h >= 0, other=0.0)
    tl.debug_barrier()
    tl.store(lines + k, 0.0, mask=k < width)
    tl.store(lines + width + k, 0.0, mask=k < width)
    return present, swapped


@triton.jit
def _listed_term(lists: tl.tuple, neuron: tl.tensor, other: tl.tensor, active: tl.tensor) -> tl.tensor:
    """For one pair of neurons per lane, the sum of their entries in a sparse list."""
    start, partner, cost = lists
    entry = tl.load(start + neuron, mask=active, other=0)
    last = tl.load(start + neuron + 1, mask=active, other=0)
    total = tl.zeros(active.shape, tl.float64)
    left = tl.max(last - entry, 0)
    while left > 0:
        is_pair = tl.load(partner + entry, mask=entry < last, other=-1) == other
        total += tl.load(cost + entry, mask=is_pair & (entry < last), other=0.0)
        entry += 1
        left -= 1
    return total


@kernel
def _anneal_exchanges(
    fields: tl.tensor, unary: tl.tensor, tolerances: tl.tensor, neighbour: tl.tensor, feature: tl.tensor,
    weight: tl.tensor, sharpness: tl.tensor, table: tl.tensor, anchor: tl.tensor, neighbour_items: int,
    feature_items: int, weight_items: int, sharpness_items: int, table_items: int, anchor_items: int, start: tl.tensor,
    partner: tl.tensor, cost: tl.tensor, cost_items: int, entries: tl.int64, states: tl.tensor, bests: tl.tensor,
    lowests: tl.tensor, temperatures: tl.tensor, held: tl.tensor, noise: tl.tensor, sweeps: int, rate: tl.float64,
    decay: tl.float64, gain: tl.float64, seed: int, replicas: int, rows: int, columns: int, slots: int, sides: int,
    starts: int, GAUSSIAN: tl.constexpr, FEATURES: tl.constexpr, SPARSE: tl.constexpr, DENSE: tl.constexpr,
    OPTIONAL: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    chain = tl.program_id(0).to(tl.int64)
    k = tl.arange(0, BLOCK)
    width = columns + 1
    b = chain // replicas
    graphs = (
        neighbour + b % neighbour_items * rows * slots, feature + b % feature_items * rows * slots * FEATURES,
        weight + b % weight_items * rows * slots, sharpness + b % sharpness_items * rows * slots,
        table + b % table_items * sides * starts * FEATURES * columns, anchor + b % anchor_items * columns * FEATURES,
        columns, slots, sides, starts,
    )  # fmt: skip
    lists = start, partner, cost + b % cost_items * entries
    fields += chain * (rows + 2) * width
    at = chain * rows + k
    is_row = k < rows
    state = tl.load(states + at, mask=is_row, other=-1)
    state = tl.where(state < 0, columns, state)
    free = (is_row & (tl.load(held + at, mask=is_row, other=1) == 0)).to(tl.int32)
    holder = tl.full((BLOCK,), -1, tl.int32)
    row = 0
    while row < rows:
        column = value_at(state, k == row)
        holder = tl.where((k == column) & (k < columns), row, holder)
        _send(fields, graphs, lists, row, column, 1.0, k, GAUSSIAN, FEATURES, SPARSE, DENSE)
        row += 1
    tl.debug_barrier()
    alone = tl.load(unary + (b * rows + k) * width + state, mask=is_row, other=0.0)
    energy = tl.sum(tl.load(fields + k * width + state, mask=is_row, other=0.0) + alone, 0) / 2
    lowest = tl.load(lowests + chain)
    temperature = tl.load(temperatures + chain)
    tolerance = tl.load(tolerances + b)
    best = tl.where(energy < lowest, state, tl.load(bests + at, mask=is_row, other=0))
    lowest = tl.minimum(energy, lowest)
    random = first_random(seed, chain)
    wanted = rate * tl.sum(free, 0).to(tl.float64)

    while sweeps > 0:
        uphill = 0
        i = tl.min(tl.where(free > 0, k, rows), 0)
        while i < rows:
            old = value_at(state, k == i)
            h = tl.where(holder == i, -1, holder)
            present, swapped = _terms_with_holders(
                fields + rows * width, graphs, lists, state, h, i, old, k, GAUSSIAN, FEATURES, SPARSE, DENSE
            )
            change = tl.load(fields + i * width + k, mask=k < width, other=INF) - tl.load(fields + i * width + old)
            change += present - tl.load(fields + h * width + k, mask=h >= 0, other=0.0)
            swap = tl.load(fields + h * width + old, mask=h >= 0, other=0.0) + swapped
            if SPARSE:
                is_pair = h >= tl.where(old < columns, 0, rows)
                is_near = change + swap <= LIMIT * temperature
                swap += _listed_term(lists, i * width + k, h * width + old, is_pair & is_near)
                swap = tl.where(is_pair & ~is_near, INF, swap)
            dropped = tl.load(fields + h * width + columns, mask=h >= 0, other=INF)
            evicts = (dropped < swap) & OPTIONAL
            change += tl.where(evicts, dropped, swap)
            if not OPTIONAL:
                change = tl.where((k == columns) & (k != old), INF, change)
            random, offset = next_offset(random)
            shaken = change - tl.load(noise + offset + k, mask=k < width, other=0.0) * temperature
            is_open = (h < 0) | (tl.gather(free, tl.maximum(h, 0), 0) > 0)
            new = tl.argmin(tl.where(is_open, shaken, INF), 0).to(tl.int32)
            tl.debug_barrier()  # Every warp has read the fields and cleared the lines.
            if new != old:
                step = value_at(change, k == new)
                loser = value_at(h, k == new)
                refuge = tl.where(value_at(evicts.to(tl.int32), k == new) > 0, columns, old)
                energy = energy + step
                uphill = uphill + (step > tolerance).to(tl.int32)
                for turn in range(4):  # Row i leaves a column and takes one, and then the loser does.
                    mover = tl.where(turn < 2, i, loser)
                    place = tl.where(turn == 0, old, tl.where(turn == 3, refuge, new))
                    sign = tl.where(turn % 2 == 0, -1.0, 1.0)
                    _send(fields, graphs, lists, mover, place, sign, k, GAUSSIAN, FEATURES, SPARSE, DENSE)
                    tl.debug_barrier()  # Keeps the order of the sums, and with it their rounding.
                state = tl.where(k == i, new, tl.where(k == loser, refuge, state))
                holder = tl.where(k == new, i, tl.where(k == refuge, loser, tl.where(k == old, -1, holder)))
                holder = tl.where(k < columns, holder, -1)
            i = tl.min(tl.where((free > 0) & (k > i), k, rows), 0)
        best = tl.where(energy < lowest, state, best)
        lowest = tl.minimum(energy, lowest)
        temperature = steered(temperature, gain, wanted, uphill)
        wanted = wanted * decay
        sweeps -= 1
    tl.debug_barrier()  # Every warp has read what is now overwritten.
    tl.store(states + at, tl.where(state < columns, state, -1), mask=is_row)
    tl.store(bests + at, tl.where(best < columns, best, -1), mask=is_row)
    tl.store(lowests + chain, lowest)
    tl.store(temperatures + chain, temperature)
