import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import assignment, backends
from hopmatch_kernels.assignment import MOST_LANES, Task
from hopmatch_kernels.triton_tools import INF, block_for, kernel, launch, value_at, warps_for

INFEASIBLE, INVALID, ROUNDED = map(tl.constexpr, (assignment.INFEASIBLE, assignment.INVALID, assignment.ROUNDED))
EXACT_SUMS, HUGE, SHRINK = map(tl.constexpr, (assignment.EXACT_SUMS, assignment.HUGE, assignment.SHRINK))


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
def _match(
    matrix: tl.tuple, n: tl.tensor, factor: tl.tensor, gates: tl.tensor, BLOCK: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Each column's row or -1 and that pair's cost, and how many rows found no place. All state is in registers."""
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
    return holder, held, failures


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

    magnitude, i = tl.zeros((BLOCK,), tl.float64), 0
    while i < n:
        value, bad = _row(matrix, i, factor)
        magnitude = tl.maximum(magnitude, tl.where(value < INF, tl.abs(value), 0.0))
        invalid = invalid | bad.to(tl.int32)
        i += 1
    largest = tl.max(magnitude, 0)
    shrink = tl.where(largest > tl.full((), HUGE, tl.float64), tl.full((), SHRINK, tl.float64), 1.0)
    factor, gates = factor * shrink, gates * shrink

    # Gates far above every possible saving would round the costs away. Lowered together, they decide the same.
    least = tl.min(gates, 0)
    least = tl.where(least < INF, least, 0.0)
    enough = (2 * n + 1) * (largest * shrink + tl.max(tl.where(gates < INF, gates - least, 0.0), 0))
    lowered = tl.where(tl.where(enough > 0, enough, INF) < least, gates - least + enough, gates)

    # With a gate above every possible saving, a second try gives the cheapest of the largest matchings.
    dearest = tl.maximum(largest * shrink, tl.max(tl.where(gates < INF, tl.abs(lowered), 0.0), 0))
    holder = tl.full((BLOCK,), -1, tl.int32)
    held = tl.zeros((BLOCK,), tl.float64)
    ceiling = tl.full((), INF, tl.float64)
    failures, tries = 1, 0
    while failures > 0:
        holder, held, failures = _match(matrix, n, factor, tl.minimum(lowered, ceiling), BLOCK)
        ceiling, tries = tl.where(dearest > 0, (2 * n + 1) * dearest, 1.0), tries + 1

    paid = tl.sum(tl.where(holder >= 0, held, 0.0), 0)
    if gate is not None:
        i = 0
        while i < n:
            unmatched = tl.where(tl.max((holder == i).to(tl.int32), 0) > 0, -1, i)
            paid += value_at(gates, (k == unmatched) & (gates < INF))
            i += 1
    outcome = tl.where(tries > 1, INFEASIBLE, 0)
    if INTEGER:
        outcome = tl.where(outcome + (largest * n <= EXACT_SUMS).to(tl.int32) == 0, ROUNDED, outcome)
    tl.store(status + b, tl.where(tl.max(invalid, 0) > 0, INVALID, outcome).to(tl.int8))
    tl.store(total + b, paid / factor)
    row, column = tl.where(swapped, k, holder), tl.where(swapped, holder, k)
    tl.store(assignment + b * most_rows + row, column.to(tl.int64), mask=holder >= 0)
