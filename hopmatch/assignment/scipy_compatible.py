"""The drop-in for SciPy's function."""

import numpy as np
from torch import Tensor

from hopmatch._arrays import Array, Device
from hopmatch.assignment.linear import linear_assignment


def linear_sum_assignment(cost_matrix: Array, maximize: bool = False, *, device: Device = None) -> tuple[Array, Array]:
    """As `scipy.optimize.linear_sum_assignment`: the matched rows in order, and their columns.

    A tensor gives tensors. Among equally good answers, the choice can differ from SciPy's.
    """
    cost = cost_matrix
    if not isinstance(cost, Tensor):
        cost = np.asarray(cost)
        if cost.dtype.kind not in "biuf":
            if isinstance(cost_matrix, np.ndarray) or cost.dtype.kind != "O":
                raise TypeError(f"Cannot cast array data from {cost.dtype!r} to real numbers.")
            cost = cost.astype(np.float64)
    if cost.ndim != 2:
        raise ValueError(f"expected a matrix (2-D array), got a {cost.ndim} array. For batches, use linear_assignment.")
    pairs = linear_assignment(cost, maximize=maximize, device=device).assignment
    if not isinstance(pairs, Tensor) and cost.shape[0] <= cost.shape[1]:
        return np.arange(len(pairs)), pairs
    rows = (pairs >= 0).nonzero()[:, 0] if isinstance(pairs, Tensor) else (pairs >= 0).nonzero()[0]
    return rows, pairs[rows]
