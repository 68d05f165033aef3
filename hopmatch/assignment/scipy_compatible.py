"""The drop-in for SciPy's function."""

import numpy as np
import torch
from torch import Tensor

from hopmatch._arrays import Array, Device, is_sparse
from hopmatch.assignment.direct import solve_directly
from hopmatch.assignment.linear import linear_assignment


def linear_sum_assignment(cost_matrix: Array, maximize: bool = False, *, device: Device = None) -> tuple[Array, Array]:
    """As `scipy.optimize.linear_sum_assignment`: the matched rows in order, and their columns.

    A tensor gives tensors. Among equally good answers, the choice can differ from SciPy's.
    """
    is_matrix = getattr(cost_matrix, "ndim", None) == 2 and not torch.compiler.is_compiling()
    if is_matrix and device is None and (found := solve_directly(cost_matrix, maximize, None)):
        columns = found[0]
        if len(columns) <= cost_matrix.shape[1]:
            rows = np.arange(len(columns))
        else:
            columns = columns[rows := (columns >= 0).nonzero()[0]]
        return (torch.from_numpy(rows), torch.from_numpy(columns)) if type(cost_matrix) is Tensor else (rows, columns)
    cost = cost_matrix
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
