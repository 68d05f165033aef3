"""The CPU's table of fields for a matching, and how moves change it."""

import numpy as np

from hopmatch_kernels.exchange import FAR
from hopmatch_kernels.numba_tools import Array, helper, inline
from hopmatch_kernels.numba_tools import vector as v

_LANES = v.BYTES // 8
Graphs = tuple[Array, Array, Array, Array, Array, Array, bool, Array, Array, Array]  # The fields of Edges and Listed.


@inline
def item_of(graphs: Graphs, b: int) -> Graphs:
    """One batch item's terms. Only for helpers: a kernel would release views that were never counted."""
    neighbour, feature, weight, sharpness, table, anchor, gaussian, start, partner, cost = graphs
    return (
        neighbour[b % len(neighbour)], feature[b % len(feature)], weight[b % len(weight)],
        sharpness[b % len(sharpness)], table[b % len(table)], anchor[b % len(anchor)], gaussian,
        start, partner, cost[b % len(cost)],
    )  # fmt: skip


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
    field: Array, graphs: Graphs, optional: bool, state: Array, holder: Array, i: int, limit: float, lines: Array,
    evicts: Array,
) -> None:  # fmt: skip
    """Fill `lines[2]` with the fields of row i, and `evicts` with whether the holder would take NULL.

    Searching a list is slow, so a swap that costs over `limit` before its own listed term is given as infinite.
    """
    null = len(holder) - 1
    old = np.int64(state[i])
    start, partner, cost = graphs[7:]
    present = lines[0]  # First, the terms with each holder now ...
    swapped = lines[1]  # ... and after a swap.
    change = lines[2]
    for k in range(null):
        present[k] = swapped[k] = 0
    for slot in range(graphs[0].shape[1] if old >= 0 else 0):
        j = graphs[0][i, slot]
        if j >= 0 and state[j] >= 0:
            k = np.int64(state[j])
            present[k] += _term(graphs, i, slot, old, k)
            swapped[k] += _term(graphs, i, slot, k, old)
    listed = len(start) > 0 and old >= 0
    per_row = 1 / (null + 1)
    if listed and not len(partner):
        for k in range(null):
            if holder[k] >= 0:
                present[k] = cost[np.uint64(start[i * (null + 1) + old] + holder[k] * (null + 1) + k)]
                swapped[k] = cost[np.uint64(start[i * (null + 1) + k] + holder[k] * (null + 1) + old)]
        listed = False
    if listed:
        for entry in range(start[i * (null + 1) + old], start[i * (null + 1) + old + 1]):
            neuron = partner[np.uint64(entry)]
            j = np.uint64((neuron + 0.5) * per_row)
            if np.int64(j) * (null + 1) + state[j] == neuron:
                present[state[j]] += cost[entry]
    held = field[i, old]  # Index -1 is the NULL column.
    for k in range(null):
        h = holder[k]
        change[k] = field[i, k] - held
        evicts[k] = False
        if h >= 0 and h != i and change[k] < np.inf:
            change[k] += present[k] - field[h, k]
            swap = field[h, old] + swapped[k]
            if listed and change[k] + swap > limit:
                swap = np.inf
            elif listed:
                for entry in range(start[i * (null + 1) + k], start[i * (null + 1) + k + 1]):
                    if partner[np.uint64(entry)] == h * (null + 1) + old:
                        swap += cost[entry]
            evicts[k] = optional and field[h, null] < swap
            change[k] += field[h, null] if evicts[k] else swap
    change[null] = field[i, null] - held if optional or old < 0 else np.inf
    evicts[null] = False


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
    neighbour, feature, weight, sharpness, table, anchor, gaussian, start, partner, cost = graphs
    if len(start) and not len(partner):
        whole = cost[start[i * field.shape[1] + k] :][: field.size]
        for at in range(0, field.size, _LANES):
            v.store_clipped(field, at, v.load_padded(field, at, _LANES, 0) + v.load_padded(whole, at, _LANES, 0) * sign)
    elif len(start):
        for entry in range(np.uint64(start[i * field.shape[1] + k]), np.uint64(start[i * field.shape[1] + k + 1])):
            field.flat[np.uint32(partner[entry])] += cost[entry] * sign
    for slot in range(neighbour.shape[1]):
        if neighbour[i, slot] < 0:
            continue
        row = field[neighbour[i, slot], :-1]
        lines = table[slot * len(table) // neighbour.shape[1], k % table.shape[1]]
        same_column = row[k]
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
def _term(graphs: Graphs, i: int, slot: int, column: int, other: int) -> float:
    """What an edge of row i adds when that row has `column` and its neighbour has `other`."""
    neighbour, feature, weight, sharpness, table, anchor, gaussian = graphs[:7]
    lines = table[slot * len(table) // neighbour.shape[1], column % table.shape[1]]
    total = 0.0
    for f in range(len(lines)):
        value = lines[f, other] - anchor[column, f]
        total += (value - feature[i, slot, f]) ** 2 if gaussian else value * feature[i, slot, f]
    if not gaussian:
        return total
    total *= sharpness[i, slot]
    return -weight[i, slot] * np.exp(-total) if total < FAR else 0.0
