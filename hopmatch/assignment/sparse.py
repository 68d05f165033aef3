"""Assignment on sparse costs, in which an absent entry is forbidden. It runs on the CPU."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hopmatch._arrays import Boundary
from hopmatch._memory import require_memory
from hopmatch.assignment.entries import take_entries
from hopmatch_kernels import assignment as kernels

_BYTES = 64  # Of the search, for each row and each column.
_MOST = 2**31 - 1  # Rows or columns: the kernels number them in int32.


def solve_sparse(
    cost: Any, sign: float, gate: Tensor | None, strict: bool, boundary: Boundary
) -> tuple[Tensor, Tensor, Tensor]:
    """The columns (B, n), the totals (B,) and the status (B,) of the costs (..., n, m) and the gates (B, n)."""
    *batch_shape, n, m = cost.shape
    batch = math.prod(batch_shape)
    if max(n, m) > _MOST:
        raise ValueError(f"`cost` is {n} x {m}, and the limit is {_MOST} a side. Leave out empty rows and columns.")
    what = f"A sparse matrix of {n} x {m}"
    require_memory(_BYTES * (batch * n + m), boundary.device, what, "Leave out empty rows and columns.")
    stacked, values = take_entries(cost)
    pairs, total, status = np.empty((batch, n), np.int64), np.empty(batch), np.empty(batch, np.int8)
    for item in range(batch):
        matrix = stacked if batch == 1 else stacked[item * n : (item + 1) * n]
        gates = None if gate is None else gate[item].numpy()
        if strict:
            _require_valid(matrix, sign, gates, _name(item, batch_shape))
        pairs[item], total[item], status[item] = _solve_one(matrix, sign, gates, strict)
        if strict and status[item]:
            raise ValueError(
                f"{_name(item, batch_shape)} is infeasible: too many pairs are absent or forbidden. "
                "Give an unmatched cost, or pass strict=False for the largest partial matching."
            )
    totals = torch.from_numpy(total)
    if values is not None and values.requires_grad:
        totals = totals + _zero_with_gradient(stacked, values, pairs)
    return torch.from_numpy(pairs), totals, torch.from_numpy(status)


def _solve_one(matrix: Any, sign: float, gates: NDArray[Any] | None, strict: bool) -> tuple[NDArray[Any], float, int]:
    n, m = matrix.shape
    swapped = n > m and gates is None  # Then the columns seek rows.
    listed = matrix.tocsc() if swapped else matrix
    starts = np.ascontiguousarray(listed.indptr, np.int64)
    columns = np.ascontiguousarray(listed.indices[: starts[-1]], np.int32)
    task = kernels.SparseTask(starts, columns, listed.data[: starts[-1]], n if swapped else m, sign, gates, strict)
    found, total, status = kernels.for_numpy("solve_sparse")(task)
    return kernels.for_numpy("holders")(found, n) if swapped else found, total, status


def _name(item: int, batch_shape: list[int]) -> str:
    place = ", ".join(map(str, np.unravel_index(item, batch_shape)))
    return f"The cost matrix of batch item {place}" if batch_shape else "The cost matrix"


def _require_valid(matrix: Any, sign: float, gates: NDArray[Any] | None, name: str) -> None:
    is_valid = matrix.data > -np.inf if sign > 0 else matrix.data < np.inf
    if not is_valid.all():
        entry = is_valid.argmin()
        where = f"at row {np.searchsorted(matrix.indptr, entry, 'right') - 1}, column {matrix.indices[entry]}"
    elif gates is not None and not (gates * sign > -np.inf).all():
        where = "in its unmatched cost"
    else:
        return
    raise ValueError(
        f"{name} contains invalid numeric entries: NaN or the wrong infinity {where}. "
        "Leave a pair out to forbid it, or pass strict=False for the largest partial matching."
    )


def _zero_with_gradient(stacked: Any, values: Tensor, pairs: NDArray[Any]) -> Tensor:
    """(B,) zeros that vary as the sums of the chosen entries do."""
    rows = np.arange(stacked.shape[0]).repeat(np.diff(stacked.indptr))
    entries = np.flatnonzero(pairs.ravel()[rows] == stacked.indices)
    chosen = values[torch.from_numpy(entries).to(values.device)].to("cpu", torch.float64)
    items = torch.from_numpy(rows[entries] // max(1, pairs.shape[1]))
    return chosen.new_zeros(len(pairs)).index_add(0, items, chosen - chosen.detach())
