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
def _match(
    matrix: tl.tuple, n: tl.tensor, factor: tl.tensor, gates: tl.tensor, largest: tl.tensor, stand_in: tl.tensor,
    BLOCK: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:  # fmt: skip
    """Each column's row or -1, that pair's cost and its price, and how many rows found no place."""
    k = tl.arange(0, BLOCK)
    price = tl.zeros((BLOCK,), tl.float64)
    held = tl.zeros((BLOCK,), tl.float64)
    holder = tl.full((BLOCK,), -1, tl.int32)
    root, failures = 0, 0
    while root < n:
        distance, offered = tl.full((BLOCK,), INF, tl.float64), tl.zeros((BLOCK,), tl.float64)
        before, is_open = tl.full((BLOCK,), -1, tl.int32), k >= 0  # The column that the path comes from.
        base, least, exit_distance = tl.zeros((), tl.float64), tl.zeros((), tl.float64), tl.full((), INF, tl.float64)
        i, here, exit_column = root, -1, -1
        while i >= 0:
            value, _ = _row(matrix, i, factor)
            value = _substitute(value, largest, stand_in)
            leaving = base + value_at(gates, k == i)
            exit_column = tl.where(leaving < exit_distance, here, exit_column)
            exit_distance = tl.minimum(leaving, exit_distance)
            through = value - price + base
            better = is_open & (through < distance)
            distance, offered = tl.where(better, through, distance), tl.where(better, value, offered)
            before = tl.where(better, here, before)
            waiting = tl.where(is_open, distance, INF)
            least = tl.min(waiting, 0)
            # Among the nearest columns a free one comes first. The key carries its holder, to save a reduction.
            key = tl.min(
                tl.where(waiting == least, tl.where(holder < 0, 0, 1 << 28) + (k << 14) + holder + 1, 1 << 30), 0
            )
            here, i = (key >> 14) & 16383, (key & 16383) - 1
            if (exit_distance < least) | (least == INF):
                least, here, i = exit_distance, exit_column, -1
            else:
                base = least - value_at(held - price, k == here)
                is_open = is_open & (k != here)
        if least < INF:
            price = tl.where(is_open, price, price - tl.maximum(least - distance, 0.0))
            while here >= 0:
                source = value_at(before, k == here)
                moving = tl.where(source < 0, root, value_at(holder, k == source))
                holder, held, here = tl.where(k == here, moving, holder), tl.where(k == here, offered, held), source
        else:
            failures += 1
        root += 1
    return holder, held, price, failures


@kernel
def _solve(
    cost: tl.tensor, sizes: tl.tensor, gate: tl.tensor, assignment: tl.tensor, total: tl.tensor, status: tl.tensor,
    sign: float, most_rows: int, most_columns: int, item_stride: tl.int64, row_stride: tl.int64,
    column_stride: tl.int64, INTEGER: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    b, k = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    rows, columns, invalid = most_rows, most_columns, tl.zeros((BLOCK,), tl.int32)
    if sizes is not None:
        given_rows, given_columns = tl.load(sizes + 2 * b), tl.load(sizes + 2 * b + 1)
        rows = tl.minimum(tl.maximum(given_rows, 0), most_rows).to(tl.int32)
        columns = tl.minimum(tl.maximum(given_columns, 0), most_columns).to(tl.int32)
        invalid += (tl.abs(given_rows - rows) + tl.abs(given_columns - columns) > 0).to(tl.int32)
    swapped, gates, factor = rows > columns, tl.full((BLOCK,), INF, tl.float64), tl.full((), 1, tl.float64) * sign
    if gate is not None:
        swapped = rows < 0
        gates = tl.where(k < rows, tl.load(gate + b * most_rows + k, mask=k < rows, other=0.0) * factor, INF)
        invalid += ((gates != gates) | (gates == -INF)).to(tl.int32)
        gates = tl.where(gates > -INF, gates, INF)
    n, lane_stride = tl.where(swapped, columns, rows), tl.where(swapped, row_stride, column_stride)
    exists = k < tl.where(swapped, rows, columns)
    matrix = (cost + b * item_stride + k * lane_stride, tl.where(swapped, column_stride, row_stride), exists)

    lane_largest = _below(gates, INF)
    lane_smallest = tl.where(gates == 0, INF, tl.abs(gates))
    i = 0
    while i < n:
        value, bad = _row(matrix, i, factor)
        lane_largest = tl.maximum(lane_largest, _below(value, INF))
        lane_smallest = tl.minimum(lane_smallest, tl.where(value == 0, INF, tl.abs(value)))
        invalid = invalid | bad.to(tl.int32)
        i += 1
    largest, smallest = tl.max(lane_largest, 0), tl.min(lane_smallest, 0)
    stand_in, others = largest, largest
    if largest / tl.minimum(tl.maximum(rows * columns, 1).to(tl.float64) * UNUSUAL, WIDE) > smallest:
        stand_in, others = _find_stand_in(matrix, n, gates, largest, INTEGER, BLOCK)
    shrink = tl.where(stand_in > tl.full((), HUGE, tl.float64), tl.full((), SHRINK, tl.float64), 1.0)
    searched_gates = _substitute(gates, largest, stand_in) * shrink

    # With a gate above every possible saving, a second try gives the cheapest of the largest matchings.
    holder = tl.full((BLOCK,), -1, tl.int32)
    held = tl.zeros((BLOCK,), tl.float64)
    price = tl.zeros((BLOCK,), tl.float64)
    ceiling = tl.full((), INF, tl.float64)
    failures, tries = 1, 0
    while failures > 0:
        holder, held, price, failures = _match(
            matrix, n, factor * shrink, tl.minimum(searched_gates, ceiling), largest * shrink, stand_in * shrink, BLOCK
        )
        ceiling, tries = tl.where(stand_in > 0, (2 * n + 1) * (stand_in * shrink), 1.0), tries + 1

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
