"""One program per matrix, one lane per column. The steps are serial, so each is given a single reduction."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import assignment, backends
from hopmatch_kernels.assignment import MOST_LANES, Task
from hopmatch_kernels.triton_tools import INF, block_for, kernel, launch, value_at, warps_for

INFEASIBLE, INVALID, ROUNDED = map(tl.constexpr, (assignment.INFEASIBLE, assignment.INVALID, assignment.ROUNDED))
EXACT_SUMS, HUGE, SHRINK = map(tl.constexpr, (assignment.EXACT_SUMS, assignment.HUGE, assignment.SHRINK))
TINY, WIDE, LARGE = map(tl.constexpr, (assignment.TINY, assignment.WIDE, assignment.LARGE))
CLOSE, UNUSUAL = map(tl.constexpr, (assignment.CLOSE, assignment.UNUSUAL))
BAND_SHIFT, LAST_BAND = map(tl.constexpr, (assignment.BAND_SHIFT, assignment.LAST_BAND))
BIDS = tl.constexpr(2)  # Per row. Of 1 to 4, this gave the shortest chain of instructions on uniform 300 x 300.
INDEX_BITS = tl.constexpr(MOST_LANES.bit_length())
ROW_MASK = tl.constexpr(2 ** MOST_LANES.bit_length() - 1)
TAKEN = tl.constexpr(1 << 2 * MOST_LANES.bit_length())  # The bit above a packed column and row.


def solve(task: Task) -> tuple[Tensor, Tensor, Tensor]:
    cost, sign, sizes, gate = task
    batch, rows, columns = cost.shape
    if max(rows, columns) > MOST_LANES or not cost.numel():
        return backends.on_host("hopmatch_kernels.assignment", "solve")(task)
    # Lanes run along the side that is sought, so that side should be the contiguous one.
    cost = cost.mT.contiguous().mT if rows > columns and gate is None else cost.contiguous()
    sizes, gate = (None if tensor is None else tensor.contiguous() for tensor in (sizes, gate))
    results = (
        cost.new_full((batch, rows), -1, dtype=torch.int64),
        cost.new_empty(batch, dtype=torch.float64),
        cost.new_empty(batch, dtype=torch.int8),
    )
    block = block_for(max(rows, columns))
    launch(
        _solve, batch, cost, sizes, gate, *results, sign, rows, columns, *cost.stride(),
        INTEGER=not cost.is_floating_point(), BLOCK=block, warps=warps_for(block, 4),
    )  # fmt: skip
    return results


@triton.jit
def _row(matrix: tl.tuple, i: tl.tensor, factor: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """A row's costs, infinite where they are forbidden, invalid or absent, and where they are invalid."""
    pointers, stride, exists = matrix
    value = tl.where(exists, tl.load(pointers + i * stride, mask=exists, other=0).to(tl.float64) * factor, INF)
    return tl.where(value > -INF, value, INF), (value != value) | (value == -INF)


@triton.jit
def _substitute(value: tl.tensor, largest: tl.tensor, stand_in: tl.tensor) -> tl.tensor:
    return tl.where(tl.abs(value) == largest, tl.where(value > 0, stand_in, -stand_in), value)


@triton.jit
def _below(value: tl.tensor, limit: tl.tensor) -> tl.tensor:
    """The magnitudes that lie below `limit`, and 0 for the others."""
    return tl.where(tl.abs(value) < limit, tl.abs(value), 0.0)


@triton.jit
def _find_stand_in(
    matrix: tl.tuple, n: tl.tensor, gates: tl.tensor, largest: tl.tensor, INTEGER: tl.constexpr, BLOCK: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """A smaller magnitude that decides as `largest` does, and the largest of the others. Or else `largest` twice."""
    pointers, stride, exists = matrix
    sizes = _below(gates, largest)
    low = tl.full((BLOCK,), 2**63 - 1, tl.int64)  # The range of the integers that float64 rounds to `largest`.
    high = -low - 1
    i = 0
    while i < n:
        given = tl.load(pointers + i * stride, mask=exists, other=0)
        sizes = tl.maximum(sizes, _below(given.to(tl.float64), largest))
        if INTEGER:
            is_huge = tl.abs(given.to(tl.float64)) == largest
            low = tl.where(is_huge, tl.minimum(low, given.to(tl.int64)), low)
            high = tl.where(is_huge, tl.maximum(high, given.to(tl.int64)), high)
        i += 1
    others = tl.max(sizes, 0)
    fits = others < largest / (4 * n)
    if INTEGER:
        lowest, highest = tl.min(low, 0), tl.max(high, 0)
        is_a_gate = tl.max(_below(gates, INF), 0) == largest
        fits = fits & ((largest <= EXACT_SUMS) | tl.where(is_a_gate, lowest > highest, lowest >= highest))
    exponent = (tl.where(fits, others, 0.0) * (2 * n)).to(tl.int64, bitcast=True) >> 52
    power_of_two = ((exponent + 1) << 52).to(tl.float64, bitcast=True)
    fits = fits & (power_of_two < largest)
    return tl.where(fits, power_of_two, largest), tl.where(fits, others, largest)


@triton.jit
def _bands(value: tl.tensor, top: tl.tensor) -> tl.tensor:
    """Each value's band of magnitude, counted down from `top`, as a bit."""
    band = (top.to(tl.int64, bitcast=True) - tl.abs(value).to(tl.int64, bitcast=True)) >> BAND_SHIFT
    return tl.full((), 1, tl.int64) << tl.where(value == 0, 0, tl.minimum(tl.maximum(band, 0), LAST_BAND))


@triton.jit
def _either(first: tl.tensor, second: tl.tensor) -> tl.tensor:
    return first | second


@triton.jit
def _has_gap(matrix: tl.tuple, n: tl.tensor, factor: tl.tensor, gates: tl.tensor, top: tl.tensor) -> tl.tensor:
    """Whether a band of magnitudes below `top` is empty, and a lower one is not."""
    lanes = _bands(gates, top) | 1
    i = 0
    while i < n:
        value, _ = _row(matrix, i, factor)
        lanes = lanes | _bands(value, top)
        i += 1
    bands = tl.reduce(lanes, 0, _either)
    return ((bands >> 1) & ~bands) != 0


@triton.jit
def _is_extreme(value: tl.tensor, smallest: tl.tensor, largest: tl.tensor) -> tl.tensor:
    size = tl.abs(value)
    return ((tl.abs(size - smallest) <= smallest * CLOSE) | (tl.abs(size - largest) <= largest * CLOSE)).to(tl.int32)


@triton.jit
def _extremes_repeat(
    matrix: tl.tuple, n: tl.tensor, factor: tl.tensor, gates: tl.tensor, smallest: tl.tensor, largest: tl.tensor
) -> tl.tensor:
    """Whether the smallest or the largest magnitude occurs twice. Huge sums can then tie but for their rounding."""
    counts = _is_extreme(gates, smallest, largest)
    i = 0
    while i < n:
        value, _ = _row(matrix, i, factor)
        counts += _is_extreme(value, smallest, largest)
        i += 1
    return tl.sum(counts, 0) > 2


@triton.jit
def _searched(matrix: tl.tuple, i: tl.tensor, scaling: tl.tuple) -> tl.tensor:
    """A row's costs, or its gate, as the search sees them."""
    factor, largest, stand_in = scaling
    value, _ = _row(matrix, i, factor)
    return _substitute(value, largest, stand_in)


@triton.jit
def _pack(column: tl.tensor, row: tl.tensor) -> tl.tensor:
    """One integer for both, so that one reduction finds them. Either may be -1."""
    return (column << INDEX_BITS) + row + 1


@triton.jit
def _unpack(key: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    return key >> INDEX_BITS, (key & ROW_MASK) - 1


@triton.jit
def _keys(holder: tl.tensor, BLOCK: tl.constexpr) -> tl.tensor:
    """Each column with its holder, marked so that the free columns come first."""
    return _pack(tl.arange(0, BLOCK), holder) + tl.where(holder < 0, 0, TAKEN)


@triton.jit
def _precedes(value: tl.tensor, key: tl.tensor, other: tl.tensor, other_key: tl.tensor) -> tl.tensor:
    return (value < other) | ((value == other) & (key < other_key))


@triton.jit
def _best_two(
    value: tl.tensor, key: tl.tensor, second: tl.tensor, other: tl.tensor, other_key: tl.tensor, other_second: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Reduces to the least value, its key, and the second least value."""
    wins = _precedes(value, key, other, other_key)
    runner_up = tl.minimum(tl.maximum(value, other), tl.minimum(second, other_second))
    return tl.minimum(value, other), tl.where(wins, key, other_key), runner_up


@triton.jit
def _nearest(
    value: tl.tensor, key: tl.tensor, dual: tl.tensor, other: tl.tensor, other_key: tl.tensor, other_dual: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Reduces to the least value, with its key and its dual."""
    wins = _precedes(value, key, other, other_key)
    return tl.minimum(value, other), tl.where(wins, key, other_key), tl.where(wins, dual, other_dual)


@triton.jit
def _bid(problem: tl.tuple, price: tl.tensor, most: tl.tensor, BLOCK: tl.constexpr) -> tuple[tl.tensor, ...]:
    """Augmenting row reduction: each row takes its best column, and lowers that price by at most `most`.

    Returns each column's row or -1, that pair's cost and its price, and which rows have yet to find a place.
    """
    matrix, gating, n, scaling, ceiling = problem
    k = tl.arange(0, BLOCK)
    holder = tl.full((BLOCK,), -1, tl.int32)
    held = tl.zeros((BLOCK,), tl.float64)
    is_waiting = k < 0
    spare_bids = (BIDS - 1) * n
    i = 0
    newest = 0
    while newest < n:
        value = _searched(matrix, i, scaling)
        gate = tl.minimum(_searched(gating, i, scaling), ceiling)
        offers = (value - price, _keys(holder, BLOCK), tl.full((BLOCK,), INF, tl.float64))
        least, key, runner_up = tl.reduce(offers, 0, _best_two)
        column, displaced = _unpack(key & (TAKEN - 1))
        leaves = gate < least
        cut = tl.minimum(tl.minimum(runner_up, gate) - tl.where(least < INF, least, 0.0), most)
        wins = (least <= gate) & (least < INF) & ((displaced < 0) | (cut > 0))
        is_won = k == tl.where(wins, column, -1)
        holder = tl.where(is_won, i, holder)
        held = tl.where(is_won, value, held)
        price = tl.where(is_won, price - cut, price)
        bids_again = wins & (displaced >= 0) & (spare_bids > 0)
        is_waiting = is_waiting | (k == tl.where(bids_again | leaves, -1, tl.where(wins, displaced, i)))
        spare_bids -= tl.where(bids_again, 1, 0)
        newest += tl.where(bids_again, 0, 1)
        i = tl.where(bids_again, displaced, newest)
    return holder, held, price, is_waiting


@triton.jit
def _augment(
    problem: tl.tuple, root: tl.tensor, holder: tl.tensor, held: tl.tensor, price: tl.tensor, BLOCK: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """Match row `root`, or leave some row at its gate, by the cheapest chain of moves, and say whether there is one."""
    matrix, gating, _, scaling, ceiling = problem
    k = tl.arange(0, BLOCK)
    keys = _keys(holder, BLOCK)
    duals = held - price
    distance = tl.full((BLOCK,), INF, tl.float64)
    offered = tl.zeros((BLOCK,), tl.float64)
    before = tl.zeros((BLOCK,), tl.int32)  # The column and the row that the path comes from.
    is_open = k >= 0
    base = tl.zeros((), tl.float64)
    least = tl.zeros((), tl.float64)
    exit_distance = tl.full((), INF, tl.float64)
    exit_column = -1
    i = root
    here = tl.full((), -1, tl.int32)
    while i >= 0:
        value = _searched(matrix, i, scaling)
        leaving = base + tl.minimum(_searched(gating, i, scaling), ceiling)
        exit_column = tl.where(leaving < exit_distance, here, exit_column)
        exit_distance = tl.minimum(leaving, exit_distance)
        through = value - price + base
        better = is_open & (through < distance)
        distance = tl.where(better, through, distance)
        offered = tl.where(better, value, offered)
        before = tl.where(better, _pack(here, i), before)
        least, key, dual = tl.reduce((tl.where(is_open, distance, INF), keys, duals), 0, _nearest)
        here, i = _unpack(key & (TAKEN - 1))
        exits = (exit_distance < least) | (least == INF)
        i = tl.where(exits, -1, i)
        here = tl.where(exits, exit_column, here)
        least = tl.minimum(least, exit_distance)
        base = least - dual
        is_open = is_open & (k != here)
    if least < INF:
        price = tl.where(is_open, price, price - tl.maximum(least - distance, 0.0))
        while here >= 0:
            is_here = k == here
            here, moving = _unpack(value_at(before, is_here))
            holder = tl.where(is_here, moving, holder)
            held = tl.where(is_here, offered, held)
    return holder, held, price, least < INF


@triton.jit
def _match(problem: tl.tuple, price: tl.tensor, most: tl.tensor, BLOCK: tl.constexpr) -> tuple[tl.tensor, ...]:
    """Each column's row or -1, that pair's cost and its price, and whether every row found a place."""
    k = tl.arange(0, BLOCK)
    holder, held, price, is_waiting = _bid(problem, price, most, BLOCK)
    root = tl.min(tl.where(is_waiting, k, BLOCK), 0)
    is_placed = root >= 0
    while is_placed & (root < BLOCK):
        holder, held, price, is_placed = _augment(problem, root, holder, held, price, BLOCK)
        root = tl.min(tl.where(is_waiting & (k > root), k, BLOCK), 0)
    return holder, held, price, is_placed


@kernel
def _solve(
    cost: tl.tensor, sizes: tl.tensor, gate: tl.tensor, assignment: tl.tensor, total: tl.tensor, status: tl.tensor,
    sign: float, most_rows: int, most_columns: int, item_stride: tl.int64, row_stride: tl.int64,
    column_stride: tl.int64, INTEGER: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    b, k = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    rows = most_rows
    columns = most_columns
    invalid = tl.zeros((BLOCK,), tl.int32)
    if sizes is not None:
        given_rows = tl.load(sizes + 2 * b)
        given_columns = tl.load(sizes + 2 * b + 1)
        rows = tl.minimum(tl.maximum(given_rows, 0), most_rows).to(tl.int32)
        columns = tl.minimum(tl.maximum(given_columns, 0), most_columns).to(tl.int32)
        invalid += (tl.abs(given_rows - rows) + tl.abs(given_columns - columns) > 0).to(tl.int32)
    swapped = rows > columns
    gates = tl.full((BLOCK,), INF, tl.float64)
    factor = tl.full((), 1, tl.float64) * sign
    gating = (total, 0, rows < 0)  # The gates, as a matrix of one column. Without any, it is never read.
    if gate is not None:
        swapped = rows < 0
        gating = (gate + b * most_rows, 1, rows > 0)
        gates = tl.where(k < rows, tl.load(gate + b * most_rows + k, mask=k < rows, other=0.0) * factor, INF)
        invalid += ((gates != gates) | (gates == -INF)).to(tl.int32)
        gates = tl.where(gates > -INF, gates, INF)
    n = tl.where(swapped, columns, rows)
    lane_stride = tl.where(swapped, row_stride, column_stride)
    exists = k < tl.where(swapped, rows, columns)
    matrix = (cost + b * item_stride + k * lane_stride, tl.where(swapped, column_stride, row_stride), exists)

    lane_largest = _below(gates, INF)
    lane_smallest = tl.where(gates == 0, INF, tl.abs(gates))
    cheapest = tl.full((BLOCK,), INF, tl.float64)
    i = 0
    while i < n:
        value, bad = _row(matrix, i, factor)
        cheapest = tl.minimum(cheapest, value)
        lane_largest = tl.maximum(lane_largest, _below(value, INF))
        lane_smallest = tl.minimum(lane_smallest, tl.where(value == 0, INF, tl.abs(value)))
        invalid = invalid | bad.to(tl.int32)
        i += 1
    largest, smallest = tl.max(lane_largest, 0), tl.min(lane_smallest, 0)
    stand_in = largest
    others = largest
    if largest / tl.minimum(tl.maximum(rows * columns, 1).to(tl.float64) * UNUSUAL, WIDE) > smallest:
        stand_in, others = _find_stand_in(matrix, n, gates, largest, INTEGER, BLOCK)
    shrink = tl.where(stand_in > tl.full((), HUGE, tl.float64), tl.full((), SHRINK, tl.float64), 1.0)
    searched_gates = _substitute(gates, largest, stand_in) * shrink
    scaling = (factor * shrink, largest * shrink, stand_in * shrink)
    # A bid against a huge cost would make a price so large that the others round away.
    most = tl.minimum(smallest, stand_in) * shrink * (4 * tl.maximum(rows, columns))
    price = tl.zeros((BLOCK,), tl.float64)
    if gate is None:  # Column reduction, which holds only if every column will be taken.
        price = tl.where((cheapest < INF) & (rows == columns), _substitute(cheapest, largest, stand_in) * shrink, 0.0)

    # With a gate above every possible saving, a second try gives the cheapest of the largest matchings.
    holder = tl.full((BLOCK,), -1, tl.int32)
    held = tl.zeros((BLOCK,), tl.float64)
    ceiling = tl.full((), INF, tl.float64)
    is_placed = n < 0
    tries = 0
    while not is_placed:
        problem = (matrix, gating, n, scaling, ceiling)
        holder, held, price, is_placed = _match(problem, tl.where(tries > 0, 0.0, price), most, BLOCK)
        ceiling = tl.where(stand_in > 0, (2 * n + 1) * (stand_in * shrink), 1.0)
        tries += 1

    held = tl.where(holder >= 0, held, 0.0)
    left = tl.zeros((BLOCK,), tl.float64)  # The gates of the unmatched rows.
    if gate is not None:
        i = 0
        while i < n:
            unmatched = tl.where(tl.max((holder == i).to(tl.int32), 0) > 0, -1, i)
            left = tl.where((k == unmatched) & (gates < INF), searched_gates, left)
            i += 1
    # The stand-ins are counted apart, as they may cancel.
    small_held = tl.where(tl.abs(held) > others * shrink, 0.0, held)
    small_left = tl.where(tl.abs(left) > others * shrink, 0.0, left)
    huge = tl.sum((held - small_held) + (left - small_left), 0) / tl.where(stand_in > 0, stand_in * shrink, 1.0)
    tl.store(total + b, (tl.sum(small_held + small_left, 0) / shrink + huge * largest) * factor)

    # No sum that decided anything was far larger than the prices and the chosen costs.
    reach = tl.max(tl.maximum(tl.maximum(tl.abs(held), tl.abs(left)), tl.abs(price)), 0) / shrink
    top = tl.minimum(reach, others)
    met_stand_in = (stand_in < largest) & (reach >= stand_in / 2)
    is_wide = (tl.where(met_stand_in, largest, reach) >= LARGE) & (top / WIDE > smallest)
    rounded = (shrink < 1) & (smallest < tl.full((), TINY, tl.float64))
    if INTEGER:
        rounded = rounded | (reach > EXACT_SUMS)
        is_wide = is_wide & (tl.max((gates != tl.floor(gates)).to(tl.int32), 0) > 0)
    if (top > EXACT_SUMS) & (smallest < others):
        rounded = rounded | _extremes_repeat(matrix, n, factor, gates, smallest, others)
    if is_wide:
        rounded = rounded | (met_stand_in & (top / WIDE / WIDE > smallest))
        rounded = rounded | _has_gap(matrix, n, factor, gates, top)
    outcome = tl.where(tries > 1, INFEASIBLE, tl.where(rounded, ROUNDED, 0))
    tl.store(status + b, tl.where(tl.max(invalid, 0) > 0, INVALID, outcome).to(tl.int8))
    row, column = tl.where(swapped, k, holder), tl.where(swapped, holder, k)
    tl.store(assignment + b * most_rows + row, column.to(tl.int64), mask=holder >= 0)
