"""Reads the stored entries of SciPy's and torch's sparse matrices, with no dense copy."""

import math
import warnings
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

_KERNEL_DTYPES = {"b": np.int64, "i": np.int64, "u": np.uint64, "f": np.float64}


def take_entries(cost: Any) -> tuple[sparse.csr_array, Tensor | None]:
    """The matrices of a batch one below the other, and the same entries as a tensor if the caller's were one.

    Repeated entries are summed, as both libraries define them. The caller's matrix is not changed.
    """
    *batch_shape, n, m = cost.shape
    shape = math.prod(batch_shape) * n, m
    if isinstance(cost, Tensor):
        return _of_tensor(cost, shape)
    if cost.dtype.kind not in _KERNEL_DTYPES:
        raise TypeError(f"`cost` must hold real numbers, got {cost.dtype}.")
    if batch_shape:
        cost = cost.reshape(shape)
    if cost.format == "dia" or (cost.format == "bsr" and cost.blocksize != (1, 1)):
        cost = cost.tocoo() if cost.count_nonzero() == cost.nnz else _without_padding(cost)
    matrix = sparse.csr_array(cost)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    values = matrix.data.astype(_KERNEL_DTYPES[matrix.dtype.kind], copy=False)
    return sparse.csr_array((values, matrix.indices, matrix.indptr), shape), None


def _of_tensor(cost: Tensor, shape: tuple[int, int]) -> tuple[sparse.csr_array, Tensor]:
    if cost.is_complex():
        raise TypeError(f"`cost` must hold real numbers, got {cost.dtype}.")
    if cost.dense_dim():
        raise ValueError("`cost` must be sparse in all of its dimensions. Pass `cost.to_dense().to_sparse()`.")
    listed = cost.to_sparse_coo().coalesce()  # This sorts the entries by row.
    indices, values = listed.indices(), listed.values()
    is_padded = cost.layout in (torch.sparse_bsr, torch.sparse_bsc) and cost.values().shape[-2:] != (1, 1)
    if is_padded and not values.all():
        _warn_of_padding()
        indices, values = indices[:, values != 0], values[values != 0]
    *places, columns = indices.numpy(force=True)
    starts = np.searchsorted(np.ravel_multi_index(places, cost.shape[:-1]), np.arange(shape[0] + 1))
    stored = (values.double() if values.is_floating_point() else values).numpy(force=True)
    stored = stored.astype(_KERNEL_DTYPES[stored.dtype.kind], copy=False)
    return sparse.csr_array((stored, columns, starts), shape), values


def _without_padding(cost: Any) -> Any:
    _warn_of_padding()
    matrix = cost.tocsr(copy=True)
    matrix.eliminate_zeros()
    return matrix


def _warn_of_padding() -> None:
    warnings.warn(
        "`cost` is stored in blocks or diagonals, which are padded with zeros, so its zeros are taken as absent. "
        "To give costs of zero, build it as COO, CSR or CSC.",
        stacklevel=2,
    )
