"""Keeps huge costs from rounding the others away, or notices that they may have. The package says how."""

import math

import numpy as np

from hopmatch_kernels.assignment import BAND_SHIFT, CLOSE, EXACT_SUMS, HUGE, LARGE, LAST_BAND, TINY, WIDE
from hopmatch_kernels.assignment.dense import Matching, Matrix, costs
from hopmatch_kernels.assignment.search import Workspace, matching_in
from hopmatch_kernels.numba_tools import Array, helper, inline, kernel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import WORDS, Lanes

_INT_MIN, _INT_MAX = np.int64(-(2**63)), np.int64(2**63 - 1)


@helper
def survey(cost: Array, n: int, m: int, sign: float, least: Array) -> tuple[float, float, bool]:
    """Fill `least` with each column's least cost.

    Returns the smallest magnitude above zero, the largest finite one, and whether all costs are valid.
    """
    for at in range(0, m, WORDS):
        v.store(least, at, v.splat(np.inf, WORDS))
    smallest = v.splat(np.inf, WORDS)
    largest = v.splat(0.0, WORDS)
    invalid = 0
    for i in range(n):
        row = cost[i, :m]
        for at in range(0, m, WORDS):
            value = costs(row, at, sign)
            v.store(least, at, v.minimum(value, v.load(least, at, WORDS)))
            size = v.distance(value, 0)
            smallest = v.minimum(v.where(size > 0, size, np.inf), smallest)
            largest = v.maximum(v.where(value < np.inf, size, 0), largest)
            invalid |= v.bits(value != value)
    most = -v.lowest(0 - largest)
    return v.lowest(smallest), most, most < np.inf and not invalid


@helper
def find_stand_in(cost: Array, n: int, m: int, gate: Array, largest: float) -> tuple[float, float]:
    """A smaller magnitude that decides as `largest` does, and the largest of the others. Or else `largest` twice."""
    lanes = _largest_below(gate, largest, v.splat(0.0, WORDS))
    for i in range(n):
        lanes = _largest_below(cost[i, :m], largest, lanes)
    others = -v.lowest(0 - lanes)
    if not 4 * n * others < largest:
        return largest, largest
    stand_in = math.ldexp(1.0, math.frexp(2 * n * others)[1])
    if stand_in < 1 and cost.dtype.type(stand_in) != stand_in:
        return largest, largest
    if _holds_integers(cost) and largest > EXACT_SUMS and not _is_one_integer(cost, n, m, gate, largest):
        return largest, largest
    return stand_in, others


@helper
def substitute(cost: Array, largest: float, stand_in: float, searched: Array, gate: Array, least: Array) -> None:
    """Put `stand_in` for the magnitude `largest`: in a copy of the costs, the gates and `survey`'s least costs."""
    n, m = searched.shape
    for i in range(n):
        _substitute(cost[i, :m], largest, stand_in, searched[i])
    _substitute(gate, largest, stand_in, gate)
    _substitute(least[:m], largest, stand_in, least[:m])


@inline
def _substitute(source: Array, largest: float, stand_in: float, target: Array) -> None:
    for at in range(0, len(source), WORDS):
        given = v.load_padded(source, at, WORDS, 0)
        value = v.cast(given, np.float64)
        signed = v.where(value > 0, v.splat(stand_in, WORDS), -stand_in)
        v.store_clipped(target, at, v.where(v.distance(value, 0) == largest, v.cast(signed, source.dtype), given))


@helper
def may_be_rounded(
    matrix: Matrix, workspace: Workspace, smallest: float, others: float, stand_in: float, largest: float
) -> bool:
    """Whether a finished search may have lost small costs beside huge ones. The magnitudes are `find_stand_in`'s."""
    cost, n, m, factor, gate = matrix
    reach = _reach(matrix, matching_in(workspace))
    if others > HUGE and smallest < TINY:
        return True
    if _holds_integers(cost):
        fractions = 0
        for value in gate:
            fractions += value != np.floor(value)
        if reach > EXACT_SUMS or not fractions:
            return reach > EXACT_SUMS
    top = min(reach, others)
    if top > EXACT_SUMS and smallest < others:
        extremes = _count_extremes(gate, smallest * abs(factor), others * abs(factor))
        for i in range(n):
            extremes += _count_extremes(cost[i, :m], smallest, others)
        if extremes > 2:  # Values repeat, so huge sums can tie but for their rounding.
            return True
    met_stand_in = stand_in < largest and reach >= stand_in / 2
    if (largest if met_stand_in else reach) < LARGE or top <= smallest * WIDE:
        return False
    if met_stand_in and top > smallest * WIDE**2:  # Alone, the search might never have met the top of this range.
        return True
    bands = 1 | _bands(gate, top * abs(factor))
    for i in range(n):
        bands |= _bands(cost[i, :m], top)
    return _skips_one(bands)


@kernel
def has_gap(values: Array, top: float) -> bool:
    """Whether an empty band of magnitudes below `top` parts the values."""
    return _skips_one(1 | _bands(values, top))


@inline
def _skips_one(bands: int) -> bool:
    """Whether a band is empty, and a lower one is not."""
    return bands & (bands + 1) != 0


@inline
def _holds_integers(cost: Array) -> bool:
    return bool(cost.dtype.type(0.5) == 0)


@inline
def _largest_below(row: Array, limit: float, largest: Lanes) -> Lanes:
    for at in range(0, len(row), WORDS):
        size = v.distance(costs(row, at, 1.0), 0)
        largest = v.maximum(v.where(size < limit, size, 0), largest)
    return largest


@helper
def _is_one_integer(cost: Array, n: int, m: int, gate: Array, largest: float) -> bool:
    """Whether all that has the magnitude `largest` in float64 is the same number."""
    low, high = _INT_MAX, _INT_MIN
    for i in range(n):
        row = cost[i, :m]
        for k in range(m):
            is_huge = abs(np.float64(row[k])) == largest
            low = min(low, np.int64(row[k]) if is_huge else _INT_MAX)
            high = max(high, np.int64(row[k]) if is_huge else _INT_MIN)
    for value in gate:
        if abs(value) == largest:
            return bool(low > high)
    return bool(low >= high)


@helper
def _reach(matrix: Matrix, matching: Matching) -> float:
    """The largest magnitude among the prices and the chosen costs. No sum that decided anything was far larger."""
    cost, n, m, factor, gate = matrix
    price, _, column, _ = matching
    reach = 0.0
    for k in range(m):
        reach = max(reach, abs(price[k]))
    for i in range(n):
        reach = max(reach, abs(cost[i, column[i]] * factor if column[i] >= 0 else gate[i]))
    return reach / abs(factor)


@inline
def _count_extremes(row: Array, smallest: float, largest: float) -> int:
    count = 0
    for k in range(len(row)):
        size = abs(np.float64(row[k]))
        count += int(abs(size - smallest) <= smallest * CLOSE or abs(size - largest) <= largest * CLOSE)
    return count


@inline
def _bands(row: Array, top: float) -> int:
    """Which bands of magnitude hold a value, as bits, counted down from `top`."""
    bands = 0
    for k in range(len(row)):
        size = abs(np.float64(row[k]))
        band = int(np.float64(top).view(np.int64) - np.float64(size).view(np.int64)) >> BAND_SHIFT
        bands |= 1 << (min(max(band, 0), LAST_BAND) if size > 0 else 0)
    return bands
