"""The same search for matrices too large for the caches, reading few whole rows.

Each row remembers its best few columns, and a bound below which cost - price does not lie for any other. Prices only
fall, so the bound holds for ever. A search relaxes the remembered columns, and reads the whole row only if it gets as
far as the bound. The result is exact.
"""

import numpy as np

from hopmatch_kernels.assignment.dense import Matching, Matrix, Scratch, costs, first_at, relax, shift
from hopmatch_kernels.numba_tools import Array, helper, inline
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import WORDS

_REMEMBERED = 24  # Columns per row. With the sample below, it changes only the time.
_HELD = _REMEMBERED  # The slot of the column that a row holds ...
_BOUND = _REMEMBERED + 1  # ... and of its bound.
SLOTS = _REMEMBERED + 2
GROUPS = 128  # Column k is in group k % GROUPS, and each group's least distance is kept.
_SAMPLED = 32  # The bound is chosen among the least values of this many groups of columns ...
_RANK = 14  # ... as the one with this many below it.
# Per row and slot: a column, and its cost. Per column: its price, never hidden. Per group: its least. Scratch.
Memory = tuple[Array, Array, Array, Array, Array]


@helper
def augment(matrix: Matrix, matching: Matching, root: int, scratch: Scratch, memory: Memory) -> tuple[bool, int, int]:
    """As `dense.augment`. Also returns how many rows it visited, and how many of them it had to read whole."""
    cost, _, columns, factor, gate = matrix
    price, holder, _, free = matching
    distance = scratch[0][0]
    bases = scratch[0][1]
    reached = scratch[0][2]
    before = scratch[1][0]
    scanned = scratch[1][1]
    known_columns, known_costs, true_price, nearest, _ = memory
    for at in range(0, len(distance), WORDS):
        v.store(distance, at, v.splat(np.inf, WORDS))
    exit_distance = gate[root]
    exit_row = root
    count = 0
    whole = 0
    free_distance = _relax_whole(matrix, matching, root, 0.0, distance, before, nearest)
    while True:
        least, k = _take_nearest(distance, nearest, min(free_distance, exit_distance))
        if k < 0:
            break
        i = np.int64(holder[k])
        if price[k] == -np.inf:  # A scanned column's distance stands for its row's bound.
            free_distance = min(free_distance, _relax_whole(matrix, matching, i, bases[k], distance, before, nearest))
            _remember(matrix, i, memory)
            whole += 1
            continue
        if known_columns[i, _HELD] != k:  # Reading the matrix misses the cache.
            known_columns[i, _HELD] = k
            known_costs[i, _HELD] = cost[i, k] * factor
        base = bases[k] = least - (known_costs[i, _HELD] - price[k])
        scanned[count] = k
        reached[count] = least
        price[k] = -np.inf
        count += 1
        if base + gate[i] < exit_distance:
            exit_distance = base + gate[i]
            exit_row = i
        distance[k] = max(base + known_costs[i, _BOUND], least)
        nearest[k % GROUPS] = min(nearest[k % GROUPS], distance[k])
        for slot in range(_REMEMBERED):
            other = np.uint64(known_columns[i, slot])
            through = known_costs[i, slot] - price[other] + base
            if through < distance[other]:
                distance[other] = through
                before[other] = i
                nearest[other % np.uint64(GROUPS)] = min(nearest[other % np.uint64(GROUPS)], through)
                if holder[other] < 0:
                    free_distance = min(free_distance, through)

    least = min(free_distance, exit_distance)
    for at in range(count):
        k = scanned[at]
        price[k] = true_price[k] = true_price[k] - (max(least - reached[at], 0.0) if least < np.inf else 0.0)
    if least < np.inf:
        shift(matching, before, first_at(distance, least, columns, free) if free_distance == least else -1, exit_row)
    return least < np.inf, count, whole


@inline
def _take_nearest(distance: Array, nearest: Array, limit: float) -> tuple[float, int]:
    """Remove the least distance, and return it with its column. The column is -1 if nothing is below `limit`."""
    lowest = v.load(nearest, 0, WORDS)
    for at in range(WORDS, GROUPS, WORDS):
        lowest = v.minimum(v.load(nearest, at, WORDS), lowest)
    least = v.lowest(lowest)
    group = GROUPS
    k = -1
    rest = np.inf
    if least < limit:
        for at in range(0, GROUPS, WORDS):
            found = v.bits(v.load(nearest, at, WORDS) == least)
            group = min(group, at + v.first_bit(found) + (found == 0) * GROUPS)
        for member in range(group, len(distance), GROUPS):
            k = member if distance[np.uint64(member)] == least else k
        distance[k] = np.inf
        for member in range(group, len(distance), GROUPS):
            rest = min(rest, distance[np.uint64(member)])
        nearest[group] = rest
    return least, k


@helper
def _relax_whole(
    matrix: Matrix, matching: Matching, i: int, base: float, distance: Array, before: Array, nearest: Array
) -> float:
    """Relax every column through row i, renew the groups' least distances, and return the least of a free column."""
    cost, _, columns, factor, _ = matrix
    price, holder, _, _ = matching
    row = cost[i, :columns]
    nearest_free = v.splat(np.inf, WORDS)
    for at in range(0, GROUPS, WORDS):
        v.store(nearest, at, nearest_free)
    for at in range(0, columns, WORDS):
        known = relax(row, at, factor, base, i, price, distance, before)
        v.store(nearest, at % GROUPS, v.minimum(known, v.load(nearest, at % GROUPS, WORDS)))
        nearest_free = v.minimum(v.where(v.load(holder, at, WORDS) < 0, known, np.inf), nearest_free)
    return v.lowest(nearest_free)


@helper
def _remember(matrix: Matrix, i: int, memory: Memory) -> None:
    cost, _, columns, factor, _ = matrix
    known_columns, known_costs, price, _, values = memory
    row = cost[i, :columns]
    sampled = values[len(values) - _SAMPLED :]
    v.store(sampled, 0, v.splat(np.inf, _SAMPLED))
    for at in range(0, columns, WORDS):
        value = costs(row, at, factor) - v.load(price, at, WORDS)
        v.store(values, at, value)
        v.store(sampled, at % _SAMPLED, v.minimum(value, v.load(sampled, at % _SAMPLED, WORDS)))
    rank = _RANK
    count = _REMEMBERED + 1
    bound = -np.inf
    while count > _REMEMBERED:  # At rank 0, nothing lies below the bound.
        bound = -np.inf
        count = 0
        for candidate in sampled:
            if v.count_bits(v.bits(v.load(sampled, 0, _SAMPLED) < candidate)) <= rank:
                bound = max(bound, candidate)
        for at in range(0, columns, WORDS):
            below = v.bits(v.load(values, at, WORDS) < bound)
            while below and count <= _REMEMBERED:
                k = at + v.first_bit(below)
                below = below & (below - 1)
                if count < _REMEMBERED:
                    known_columns[i, count] = k
                    known_costs[i, count] = row[k] * factor
                count += 1
        rank //= 2
    for slot in range(count, _REMEMBERED):
        known_costs[i, slot] = np.inf
    known_costs[i, _BOUND] = bound


@helper
def forget(matching: Matching, memory: Memory) -> None:
    """Start with nothing remembered, and bounds that say nothing."""
    known_columns, known_costs, price, _, _ = memory
    for i in range(len(known_columns)):
        for slot in range(_REMEMBERED):
            known_columns[i, slot] = 0
            known_costs[i, slot] = np.inf
        known_columns[i, _HELD] = -1
        known_costs[i, _BOUND] = -np.inf
    for k in range(len(price)):
        price[k] = matching[0][k]
