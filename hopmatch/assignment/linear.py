"""The public batched call."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Generic, overload

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, from_numpy

from hopmatch._arrays import ArrayT, Boundary, Device, SparseMatrix, as_tensor, is_sparse, shape_of
from hopmatch._calls import public
from hopmatch._memory import require_memory
from hopmatch.assignment.direct import DTYPES, solve_directly
from hopmatch.assignment.placement import suits_a_gpu
from hopmatch_kernels import assignment as kernels
from hopmatch_kernels.backends import map_tensors, on_host

_OPTIMAL = np.int8(kernels.OPTIMAL)


class Status(IntEnum):
    """What became of an item. After any but the first, its pairs are the cheapest of the largest matchings.

    Attributes:
        OPTIMAL: No assignment is cheaper.
        INFEASIBLE: Too many pairs are forbidden.
        INVALID: NaN or the wrong infinity was taken as forbidden, or a size was clamped.
        ROUNDED: Only on a GPU with strict=False: several huge values may have rounded small costs.
    """

    OPTIMAL = kernels.OPTIMAL
    INFEASIBLE = kernels.INFEASIBLE
    INVALID = kernels.INVALID
    ROUNDED = kernels.ROUNDED


@dataclass(frozen=True, eq=False)
class Assignment(Generic[ArrayT]):
    """What `linear_assignment` found. `...` is the batch shape.

    Attributes:
        assignment: (..., n) int64, each row's column, or -1.
        cost: (...) float64, the pairs' costs, plus `unmatched_cost` for each row without one.
        status: (...) int8, a `Status`.
    """

    assignment: ArrayT
    cost: ArrayT
    status: ArrayT


@overload
def linear_assignment(
    cost: ArrayT,
    *,
    maximize: bool = False,
    unmatched_cost: ArrayLike | None = None,
    rows: ArrayLike | None = None,
    columns: ArrayLike | None = None,
    strict: bool = True,
    device: Device = None,
) -> Assignment[ArrayT]: ...
@overload
def linear_assignment(
    cost: Sequence[ArrayLike] | SparseMatrix,
    *,
    maximize: bool = False,
    unmatched_cost: ArrayLike | None = None,
    rows: ArrayLike | None = None,
    columns: ArrayLike | None = None,
    strict: bool = True,
    device: Device = None,
) -> Assignment[NDArray[Any]]: ...
def linear_assignment(
    cost: ArrayLike | Sequence[ArrayLike] | SparseMatrix,
    *,
    maximize: bool = False,
    unmatched_cost: ArrayLike | None = None,
    rows: ArrayLike | None = None,
    columns: ArrayLike | None = None,
    strict: bool = True,
    device: Device = None,
) -> Assignment:
    """Give each row a different column at the least total cost, exactly. min(n, m) pairs are matched.

    Args:
        cost: (..., n, m), of any real dtype. +inf forbids a pair, or -inf with `maximize`. A huge number, such as
            1e18, avoids it where that is possible. In a sparse matrix, SciPy's or torch's, an absent entry is
            forbidden and a stored zero is a cost. It is solved on the CPU.
        maximize: Seek the greatest total.
        unmatched_cost: A number, or (..., n). Any row may then stay unmatched at this cost, as with a tracker's gate.
        rows: (...) how many rows of each matrix count. The others are never read, and get -1.
        columns: (...) the same for the columns.
        strict: Raise on NaN and on infeasible items. Otherwise see `.status`; the call then never waits for a GPU.
        device: Where to compute.

    Returns:
        Each row's column, the total cost and a status, as tensors if `cost` is one.

    Raises:
        ValueError: If `strict`, for NaN, the wrong infinity, or too many forbidden pairs.

    Example:
        >>> import hopmatch as hm
        >>> from scipy.sparse import coo_array
        >>> cost = coo_array(([0.0, 1.0, 5.0], ([0, 0, 1], [0, 1, 0])))
        >>> hm.linear_assignment(cost).assignment.tolist()
        [1, 0]
    """
    if torch.compiler.is_compiling() and device is None and isinstance(cost, Tensor) and not is_sparse(cost):
        gate, row_counts, column_counts = (_as_argument(given, cost) for given in (unmatched_cost, rows, columns))
        pairs, total, status = _linear_assignment_op(cost.detach(), maximize, gate, row_counts, column_counts, strict)
        return Assignment(pairs, _with_gradient(total, cost, pairs), status)
    if rows is None and columns is None and device is None:
        found = solve_directly(cost, maximize, unmatched_cost)
        if found:
            return _wrapped(*found, type(cost) is Tensor)
    return _solve(cost, maximize, unmatched_cost, rows, columns, strict, device)


@public
def _solve(
    cost: Any, maximize: bool, unmatched_cost: Any, rows: Any, columns: Any, strict: bool, device: Device
) -> Assignment:
    shape = shape_of(cost, "cost")
    sign = -1.0 if maximize else 1.0
    if len(shape) < 2:
        raise ValueError(f"`cost` must be a matrix (n, m) or a batch (..., n, m), got the shape {shape}.")
    batch_shape = shape[:-2]
    batch = math.prod(batch_shape)
    n, m = shape[-2:]
    if is_sparse(cost):
        if rows is not None or columns is not None:
            raise ValueError("`rows` and `columns` are for dense costs. Slice a sparse matrix, or solve each alone.")
        return _solve_sparse(cost, sign, unmatched_cost, strict, device)
    is_for_gpu = suits_a_gpu(batch, n, m, gated=unmatched_cost is not None)
    boundary = Boundary.of(cost, device=device, work=math.prod(shape) if is_for_gpu else 0)
    require_memory(
        4 * math.prod(shape), boundary.device, f"A cost array of the shape {shape}", "Solve fewer at a time."
    )
    given = boundary.take(cost, "cost").reshape(batch, n, m)
    gate = _take_gate(boundary, unmatched_cost, (*batch_shape, n))
    task = kernels.Task(_for_kernels(given.detach()), sign, _take_sizes(boundary, rows, columns, shape), gate)
    if strict and not is_for_gpu:
        task = map_tensors(task, torch.device("cpu"))
    pairs, total, status = kernels.solve(task)
    if strict and status.any():
        _raise_for(task, status, batch_shape)
        _redo_on_host(task, pairs, total, status)
    total = _with_gradient(total, given, pairs)
    results = pairs.view(*batch_shape, n), total.view(batch_shape), status.view(batch_shape)
    return Assignment(*map(boundary.give, results))


def _solve_sparse(cost: Any, sign: float, unmatched_cost: Any, strict: bool, device: Device) -> Assignment:
    from hopmatch.assignment.sparse import solve_sparse  # SciPy's sparse package is slow to import.

    boundary = Boundary(torch.device("cpu"), Boundary.of(cost, device=device, work=0).home)
    gate = _take_gate(boundary, unmatched_cost, tuple(cost.shape[:-1]))
    pairs, total, status = solve_sparse(cost, sign, gate, strict, boundary)
    results = pairs.view(cost.shape[:-1]), total.view(cost.shape[:-2]), status.view(cost.shape[:-2])
    return Assignment(*map(boundary.give, results))


@torch.library.custom_op("hopmatch::linear_assignment", mutates_args=())
def _linear_assignment_op(
    cost: Tensor, maximize: bool, gate: Tensor | None, rows: Tensor | None, columns: Tensor | None, strict: bool
) -> tuple[Tensor, Tensor, Tensor]:
    found = linear_assignment(cost, maximize=maximize, unmatched_cost=gate, rows=rows, columns=columns, strict=strict)
    return found.assignment, found.cost, found.status


@_linear_assignment_op.register_fake
def _(cost: Tensor, *_: Any) -> tuple[Tensor, Tensor, Tensor]:
    pairs = cost.new_empty(cost.shape[:-1], dtype=torch.int64)
    total = cost.new_empty(cost.shape[:-2], dtype=torch.float64)
    return pairs, total, torch.empty_like(total, dtype=torch.int8)


def _as_argument(value: Any, cost: Tensor) -> Tensor | None:
    if value is None:
        return None
    if isinstance(value, Tensor):
        return value.detach()
    if isinstance(value, int | float):
        return torch.full((), value, dtype=torch.float64 if isinstance(value, float) else None, device=cost.device)
    return torch.tensor(value, device=cost.device)


def _with_gradient(total: Tensor, cost: Tensor, pairs: Tensor) -> Tensor:
    """The same totals, as a function of the chosen costs."""
    if not (cost.requires_grad and torch.is_grad_enabled() and cost.shape[-1]):
        return total
    pairs = pairs.to(cost.device)
    chosen = cost.gather(-1, pairs.clamp(min=0)[..., None])[..., 0].double().where(pairs >= 0, 0)
    return total.to(cost.device) + (chosen - chosen.detach()).sum(-1)


def _wrapped(pairs: Any, totals: Any, as_tensors: bool) -> Assignment:
    """The constructor of a frozen class would add a fifth to the time of a small call."""
    is_one = type(totals) is float
    result = object.__new__(Assignment)
    fields = result.__dict__
    if as_tensors:
        fields["assignment"] = from_numpy(pairs)
        fields["cost"] = from_numpy(np.asarray(totals))
        fields["status"] = from_numpy(np.zeros(() if is_one else len(pairs), np.int8))
    else:
        fields["assignment"] = pairs
        fields["cost"] = np.float64(totals) if is_one else totals
        fields["status"] = _OPTIMAL if is_one else np.zeros(len(pairs), np.int8)
    return result


def _for_kernels(cost: Tensor) -> Tensor:
    """The costs in a dtype that the kernels read, with no loss."""
    return cost if cost.dtype in DTYPES else cost.float() if cost.itemsize <= 2 else cost.long()


def _take_without_waiting(boundary: Boundary, value: Any, name: str) -> Tensor:
    """Copying a number to a GPU would wait for it. Filling a tensor there does not."""
    given = as_tensor(value, name).detach()
    if given.is_cpu and given.numel() == 1 and boundary.device.type != "cpu":
        return torch.full(given.shape, given.item(), dtype=given.dtype, device=boundary.device)
    return given.to(boundary.device)


def _take_gate(boundary: Boundary, gate: Any, shape: tuple[int, ...]) -> Tensor | None:
    if gate is None:
        return None
    given = _take_without_waiting(boundary, float(gate) if isinstance(gate, int) else gate, "unmatched_cost").double()
    last_axes = zip(given.shape[::-1], shape[::-1], strict=False)
    if given.ndim > len(shape) or any(size not in (1, wanted) for size, wanted in last_axes):
        raise ValueError(f"`unmatched_cost` must be a number or broadcast to {shape}, got {tuple(given.shape)}.")
    return given.expand(shape).reshape(math.prod(shape[:-1]), shape[-1])


def _take_sizes(boundary: Boundary, rows: Any, columns: Any, shape: tuple[int, ...]) -> Tensor | None:
    if rows is None and columns is None:
        return None
    sizes = []
    for name, given, whole in ("rows", rows, shape[-2]), ("columns", columns, shape[-1]):
        counts = _take_without_waiting(boundary, whole if given is None else given, name)
        if (counts.is_floating_point() and counts.numel()) or counts.shape not in ((), shape[:-2]):
            raise ValueError(f"`{name}` must hold a whole number for each item of the batch {shape[:-2]}.")
        sizes.append(counts.long().expand(shape[:-2]).reshape(-1))
    return torch.stack(sizes, 1)


def _raise_for(task: kernels.Task, status: Tensor, batch_shape: tuple[int, ...]) -> None:
    for item in ((status == Status.INVALID) | (status == Status.INFEASIBLE)).nonzero()[:1, 0].tolist():
        place = ", ".join(map(str, np.unravel_index(item, batch_shape)))
        name = f"The cost matrix of batch item {place}" if batch_shape else "The cost matrix"
        forbid = "+inf" if task.sign > 0 else "-inf"
        otherwise = "or pass strict=False for the largest partial matching."
        n, m = task.cost.shape[1:]
        rows, columns = (n, m) if task.sizes is None else task.sizes[item].tolist()
        if not (0 <= rows <= n and 0 <= columns <= m):
            raise ValueError(f"{name} is {n} x {m}, so it cannot have {rows} `rows` and {columns} `columns`.")
        if status[item] == Status.INFEASIBLE:
            raise ValueError(f"{name} is infeasible: too many pairs are {forbid}. Give an unmatched cost, {otherwise}")
        bad = (~(task.cost[item, :rows, :columns] * task.sign > -math.inf)).nonzero()[:1].tolist()
        where = f"at row {bad[0][0]}, column {bad[0][1]}" if bad else "in its unmatched cost"
        raise ValueError(
            f"{name} contains invalid numeric entries: NaN or the wrong infinity {where}. "
            f"Use {forbid} to forbid a pair, {otherwise}"
        )


def _redo_on_host(task: kernels.Task, pairs: Tensor, total: Tensor, status: Tensor) -> None:
    """Solve the items that a GPU left ROUNDED on the CPU, which has exact arithmetic."""
    items = (status == Status.ROUNDED).nonzero()[:, 0]
    # torch cannot index uint64 with a tensor on every device.
    cost = torch.stack([task.cost[item] for item in items.tolist()])
    sizes, gate = (None if given is None else given[items] for given in (task.sizes, task.gate))
    redo = kernels.Task(cost, task.sign, sizes, gate)
    pairs[items], total[items], status[items] = on_host(kernels.__name__, "solve")(redo)
