"""The CPU's search over whole rows, for a matrix with no more rows than columns, or with gates.

Every column has a price, which only falls, and a matched row always holds a column that minimises cost - price.
"""

import numpy as np

from hopmatch_kernels.numba_tools import Array, helper, inline
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import WORDS, Lanes

# The costs, the rows and columns to read, the factor on every cost, and each row's gate after that factor.
Matrix = tuple[Array, int, int, float, Array]
# Per column: its price, its row or -1. Per row: its column or -1. Per block of WORDS columns: which are free, as bits.
Matching = tuple[Array, Array, Array, Array]
Scratch = tuple[Array, Array]  # (3, length) float64 and (3, length) int32


@inline
def costs(row: Array, at: int, factor: float) -> Lanes:
    """A block of a row. Lanes past the last column are hidden by their price of -inf."""
    return v.cast(v.load_padded(row, at, WORDS, 0), np.float64) * factor


@inline
def relax(
    row: Array, at: int, factor: float, base: float, i: int, price: Array, distance: Array, before: Array
) -> Lanes:
    """Shorten the paths to a block of columns by going through row i, and return their distances."""
    through = costs(row, at, factor) - v.load(price, at, WORDS) + base
    known = v.load(distance, at, WORDS)
    v.store(before, at, v.where(through < known, i, v.load(before, at, WORDS)))
    known = v.minimum(through, known)
    v.store(distance, at, known)
    return known


@inline
def give(matching: Matching, i: int, k: int) -> None:
    """Make row i the holder of column k."""
    _, holder, column, free = matching
    holder[k] = i
    column[i] = k
    free[k // WORDS] &= ~(1 << (k % WORDS))


@inline
def first_at(values: Array, least: float, columns: int, free: Array) -> int:
    """The first free column whose value is `least`, or else the first of any."""
    best = 1 << 40
    for block in range(-(-columns // WORDS)):
        found = v.bits(v.load(values, block * WORDS, WORDS) == least)
        if found:
            if found & free[block]:
                return block * WORDS + v.first_bit(found & free[block])
            best = min(best, block * WORDS + v.first_bit(found))
    return best


@helper
def bid(matrix: Matrix, matching: Matching, i: int, most: float, values: Array) -> int:
    """Row i takes its best column and lowers that price, by at most `most`, until its second best is as good.

    Returns the row that is now without a column: the one it displaced, -1 for none, or i if it could gain nothing.
    """
    cost, _, columns, factor, gate = matrix
    price, holder, column, free = matching
    best = second = v.splat(np.inf, WORDS)
    row = cost[i, :columns]
    for at in range(0, columns, WORDS):
        value = costs(row, at, factor) - v.load(price, at, WORDS)
        v.store(values, at, value)
        second = v.minimum(v.maximum(value, best), second)
        best = v.minimum(value, best)
    least = v.lowest(best)
    if not least <= gate[i] or least == np.inf:
        return -1 if gate[i] < np.inf else i
    k = first_at(values, least, columns, free)
    runner_up = v.lowest(v.where(v.lane_numbers(np.int64, WORDS) == k % WORDS, second, best))
    lowered = price[k] - min(min(runner_up, gate[i]) - least, most)
    displaced = np.int64(holder[k])
    if displaced >= 0:
        if lowered == price[k]:
            return i
        column[displaced] = -1
    price[k] = lowered
    give(matching, i, k)
    return displaced


@helper
def augment(matrix: Matrix, matching: Matching, root: int, scratch: Scratch) -> bool:
    """Match row `root`, or leave some row at its gate, by the cheapest chain of moves. False if there is none."""
    cost, _, columns, factor, gate = matrix
    price, holder, _, free = matching
    distance = scratch[0][0]
    old_price = scratch[0][1]
    reached = scratch[0][2]
    before = scratch[1][0]
    scanned = scratch[1][1]
    for at in range(0, columns, WORDS):
        v.store(distance, at, v.splat(np.inf, WORDS))
    i = root
    base = 0.0
    count = 0
    exit_distance = np.inf
    exit_row = -1
    while True:
        if base + gate[i] < exit_distance:
            exit_distance = base + gate[i]
            exit_row = i
        row = cost[i, :columns]
        nearest = v.splat(np.inf, WORDS)
        for at in range(0, columns, WORDS):
            nearest = v.minimum(relax(row, at, factor, base, i, price, distance, before), nearest)
        least = v.lowest(nearest)
        k = -1
        if exit_distance < least or least == np.inf:
            least = exit_distance
            break
        k = first_at(distance, least, columns, free)
        if holder[k] < 0:
            break
        i = np.int64(holder[k])
        base = least - (cost[i, k] * factor - price[k])
        scanned[count] = k
        old_price[count] = price[k]
        reached[count] = least
        price[k] = -np.inf  # Nothing reaches it again.
        distance[k] = np.inf
        count += 1

    for at in range(count):
        price[scanned[at]] = old_price[at] - (max(least - reached[at], 0.0) if least < np.inf else 0.0)
    if least < np.inf:
        shift(matching, before, k, exit_row)
    return least < np.inf


@inline
def shift(matching: Matching, before: Array, k: int, exit_row: int) -> None:
    """Move each row of a chain on by one column. It ends in the free column k or, if k is -1, at a row's gate."""
    column = matching[2]
    if k < 0:
        k = column[exit_row]
        column[exit_row] = -1
    while k >= 0:
        i = np.int64(before[k])
        left = np.int64(column[i])
        give(matching, i, k)
        k = left
