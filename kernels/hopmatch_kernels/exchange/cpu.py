import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.exchange import FAR, Edges, Problem
from hopmatch_kernels.numba_tools import Array, draw, empty, helper, inline, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v

_LANES = v.BYTES // 8
Graphs = tuple[Array, Array, Array, Array, Array, Array, bool]  # The fields of Edges.


def exchange(
    problem: Problem, state: Tensor, potential: Tensor | None, step: float, frozen: bool
) -> tuple[Tensor, Tensor | None, Tensor]:
    unary = problem.unary.numpy()
    restless = np.zeros(len(unary), bool)
    potentials = empty((0, 0, 0), np.float64) if potential is None else potential.numpy()
    settings = problem.optional, step, frozen
    arguments = (
        unary,
        as_arrays(problem.edges),
        problem.tolerance.numpy(),
        settings,
        state.numpy(),
        potentials,
        restless,
    )
    run_parallel(_exchange, len(unary), unary.size * (3 + problem.edges.neighbour.shape[2] / 2), *arguments)
    return state, potential, torch.from_numpy(restless)


def as_arrays(edges: Edges) -> Graphs:
    """The fields of `edges` as a kernel takes them."""
    return (*(tensor.numpy() for tensor in edges[:-1]), edges.gaussian)


@inline
def item_of(graphs: Graphs, b: int) -> Graphs:
    """One batch item's graphs. Only for helpers: a kernel would release views that were never counted."""
    neighbour, feature, weight, sharpness, table, anchor, gaussian = graphs
    return (
        neighbour[b % len(neighbour)], feature[b % len(feature)], weight[b % len(weight)],
        sharpness[b % len(sharpness)], table[b % len(table)], anchor[b % len(anchor)], gaussian,
    )  # fmt: skip


@kernel
def _exchange(
    queue: Array, unary: Array, graphs: Graphs, tolerance: Array, settings: tuple[bool, float, bool], state: Array,
    potential: Array, restless: Array,
) -> None:  # fmt: skip
    _, rows, width = unary.shape
    scratch = np.empty((rows, width)), np.empty(width, np.int32), np.empty((3, width)), np.empty(width, np.bool_)
    for b in draw(queue):
        restless[b] = _sweep_item(unary[b], graphs, b, tolerance[b], settings, state[b], potential, scratch)


@helper
def _sweep_item(
    unary: Array, batch: Graphs, b: int, tolerance: float, settings: tuple[bool, float, bool], state: Array,
    potential: Array, scratch: tuple[Array, Array, Array, Array],
) -> bool:  # fmt: skip
    optional, step, frozen = settings
    field, holder, lines, evicts = scratch
    graphs, change, restless = item_of(batch, b), lines[2], False
    start_fields(unary, graphs, state, field, holder)
    for i in range(len(state)):
        row_changes(field, graphs, optional, state, holder, i, lines, change, evicts)
        best, least = 0, np.inf
        for k in range(len(change)):
            drive = change[k]
            restless |= drive < -tolerance
            if len(potential):
                if step < 1 and potential[b, i, k] < np.inf:
                    drive = potential[b, i, k] * (1 - step) + drive * step
                potential[b, i, k] = drive
            if drive < least:
                best, least = k, drive
        if change[best] < -tolerance and not frozen:
            move(field, graphs, state, holder, i, best, evicts[best])
    return restless


@helper
def start_fields(unary: Array, graphs: Graphs, state: Array, field: Array, holder: Array) -> None:
    """Fill `field` (n, m + 1) with each neuron's cost beside the winners of `state`, and each column's `holder`."""
    for k in range(len(holder)):
        holder[k] = -1
    for i in range(len(state)):
        for k in range(len(holder)):
            field[i, k] = unary[i, k]
    for i in range(len(state)):
        if state[i] >= 0:
            holder[state[i]] = i
            _send(field, graphs, i, np.int64(state[i]), 1.0)


@helper
def row_changes(
    field: Array, graphs: Graphs, optional: bool, state: Array, holder: Array, i: int, links: Array, change: Array,
    evicts: Array,
) -> None:  # fmt: skip
    """Fill `change` with the fields of row i, and `evicts` with whether the holder would take NULL."""
    null, old = len(holder) - 1, np.int64(state[i])
    present, swapped = links[0], links[1]  # The terms between row i and each column's holder, now and after a swap.
    for k in range(null):
        present[k] = swapped[k] = 0
    for slot in range(graphs[0].shape[1] if old >= 0 else 0):
        j = graphs[0][i, slot]
        if j >= 0 and state[j] >= 0:
            k = np.int64(state[j])
            present[k] += _term(graphs, i, slot, old, k)
            swapped[k] += _term(graphs, i, slot, k, old)
    own = field[i, old]  # Index -1 is the NULL column.
    for k in range(null):
        h, change[k], evicts[k] = holder[k], field[i, k] - own, False
        if h >= 0 and h != i and change[k] < np.inf:
            swap = field[h, old] + swapped[k]
            evicts[k] = optional and field[h, null] < swap
            change[k] += (field[h, null] if evicts[k] else swap) - field[h, k] + present[k]
    change[null], evicts[null] = (field[i, null] - own if optional or old < 0 else np.inf), False


@helper
def move(field: Array, graphs: Graphs, state: Array, holder: Array, i: int, k: int, evict: bool) -> None:
    """Give column k, or NULL for k = m, to row i."""
    old, new = np.int64(state[i]), k if k < len(holder) - 1 else -1
    h = np.int64(holder[k])
    _place(field, graphs, state, holder, i, new)
    if h >= 0:
        _place(field, graphs, state, holder, h, -1 if evict else old)


@helper
def _place(field: Array, graphs: Graphs, state: Array, holder: Array, i: int, k: int) -> None:
    old = np.int64(state[i])
    if old >= 0:
        _send(field, graphs, i, old, -1.0)
        if holder[old] == i:
            holder[old] = -1
    if k >= 0:
        _send(field, graphs, i, k, 1.0)
        holder[k] = i
    state[i] = k


@helper
def _send(field: Array, graphs: Graphs, i: int, k: int, sign: float) -> None:
    """Add the winner (i, k) to the fields of the neurons in other rows and columns, or take it away."""
    neighbour, feature, weight, sharpness, table, anchor, gaussian = graphs
    for slot in range(neighbour.shape[1]):
        if neighbour[i, slot] < 0:
            continue
        row = field[neighbour[i, slot], :-1]
        lines, same_column = table[slot * len(table) // neighbour.shape[1], k % table.shape[1]], row[k]
        for at in range(0, len(row), _LANES):
            total = v.splat(0.0, _LANES)
            for f in range(len(lines)):
                value = v.load_padded(lines[f], at, _LANES, np.inf) - anchor[k, f]
                if gaussian:
                    total += (value - feature[i, slot, f]) * (value - feature[i, slot, f])
                else:
                    total += value * feature[i, slot, f]
            if gaussian:
                total *= sharpness[i, slot]
                if not v.bits(total < FAR):
                    continue
                total = v.where(total < FAR, v.decay(total) * -weight[i, slot], 0)
            v.store_clipped(row, at, v.load_padded(row, at, _LANES, 0) + total * sign)
        row[k] = same_column


@inline
def _term(graphs: Graphs, i: int, slot: int, own: int, other: int) -> float:
    """What an edge of row i adds when that row has the column `own` and its neighbour has `other`."""
    neighbour, feature, weight, sharpness, table, anchor, gaussian = graphs
    lines, total = table[slot * len(table) // neighbour.shape[1], own % table.shape[1]], 0.0
    for f in range(len(lines)):
        value = lines[f, other] - anchor[own, f]
        total += (value - feature[i, slot, f]) ** 2 if gaussian else value * feature[i, slot, f]
    if not gaussian:
        return total
    total *= sharpness[i, slot]
    return -weight[i, slot] * np.exp(-total) if total < FAR else 0.0
