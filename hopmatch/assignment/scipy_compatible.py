"""The drop-in for SciPy's function."""

from collections.abc import Sequence
from typing import Any, overload

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from hopmatch._arrays import Array, ArrayT, Device, SparseMatrix, is_sparse
from hopmatch.assignment.direct import solve_directly
from hopmatch.assignment.linear import linear_assignment


@overload
def linear_sum_assignment(
    cost_matrix: ArrayT, maximize: bool = False, *, device: Device = None
) -> tuple[ArrayT, ArrayT]: ...
@overload
def linear_sum_assignment(
    cost_matrix: Sequence[ArrayLike] | SparseMatrix, maximize: bool = False, *, device: Device = None
) -> tuple[NDArray[Any], NDArray[Any]]: ...
def linear_sum_assignment(
    cost_matrix: ArrayLike | Sequence[ArrayLike] | SparseMatrix, maximize: bool = False, *, device: Device = None
) -> tuple[Array, Array]:
    """As `scipy.optimize.linear_sum_assignment`. Among equally good answers, the choice can differ from SciPy's.

    Args:
        cost_matrix: (n, m), dense or sparse, as for `linear_assignment`.
        maximize: Seek the greatest total.
        device: Where to compute.

    Returns:
        The min(n, m) matched rows in order, and their columns. A tensor gives tensors.

    Raises:
        ValueError: If it is no matrix, holds NaN or the wrong infinity, or forbids too many pairs.
        TypeError: If it does not hold real numbers.

    Example:
        >>> import hopmatch as hm
        >>> rows, columns = hm.linear_sum_assignment([[1, 2], [1, 5]])
        >>> rows.tolist(), columns.tolist()
        ([0, 1], [1, 0])
    """
    cost: Any = cost_matrix
    is_matrix = getattr(cost, "ndim", None) == 2 and not torch.compiler.is_compiling()
    found = solve_directly(cost, maximize, None) if is_matrix and device is None else None
    if found:
        columns = found[0]
        if len(columns) <= cost.shape[1]:
            rows = np.arange(len(columns))
        else:
            rows = (columns >= 0).nonzero()[0]
            columns = columns[rows]
        return (torch.from_numpy(rows), torch.from_numpy(columns)) if type(cost) is Tensor else (rows, columns)
    if not isinstance(cost, Tensor) and not is_sparse(cost):
        cost = np.asarray(cost)
        if cost.dtype.kind not in "biuf":
            if isinstance(cost_matrix, np.ndarray) or cost.dtype.kind != "O":
                raise TypeError(f"Cannot cast array data from {cost.dtype!r} to real numbers.")
            cost = cost.astype(np.float64)
    if cost.ndim != 2:
        raise ValueError(f"expected a matrix (2-D array), got a {cost.ndim} array. For batches, use linear_assignment.")
    pairs = linear_assignment(cost, maximize=maximize, device=device).assignment
    matched = (pairs >= 0).nonzero()[:, 0] if isinstance(pairs, Tensor) else (pairs >= 0).nonzero()[0]
    return matched, pairs[matched]
