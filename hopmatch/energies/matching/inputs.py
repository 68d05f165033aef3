"""Checks the caller's arguments for a matching energy."""

import math
from typing import TypedDict

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from hopmatch._arrays import Boundary, shape_of
from hopmatch._checks import require_square
from hopmatch._memory import require_memory
from hopmatch.energies.base import flatten_batch
from hopmatch.energies.matching.unary import Unary

_BYTES_PER_NEURON = 40  # Five arrays of float64.


class Options(TypedDict, total=False):
    """The constructor's arguments that the other ways to build a MatchingEnergy pass on."""

    row_null: ArrayLike | None
    column_null: ArrayLike | None
    fixed: ArrayLike | None


def take_unary(
    boundary: Boundary,
    unary: ArrayLike,
    row_null: ArrayLike | None = None,
    column_null: ArrayLike | None = None,
    fixed: ArrayLike | None = None,
) -> tuple[Unary, torch.dtype]:
    """Check the arguments of `MatchingEnergy`. Returns the terms, and the dtype of graded outputs."""
    shape = shape_of(unary, "unary")
    if len(shape) < 2:
        raise ValueError(f"`unary` must be (..., rows, columns), got the shape {shape}.")
    require_array(shape, boundary.device)
    *batch_shape, rows, columns = shape
    given = boundary.take(unary, "unary")
    terms = Unary(
        cost=flatten_batch(take_costs(boundary, given, "unary", finite=False), 2),
        row_null=_take_null(boundary, row_null, (*batch_shape, rows), "row_null", finite=False),
        column_null=_take_null(boundary, column_null, (*batch_shape, columns), "column_null", finite=True),
        optional=row_null is not None or column_null is not None,
    )
    if fixed is not None:
        terms = terms.fixing(*take_neurons(boundary, fixed, "fixed", 1, (rows, columns)))
    return terms, output_dtype(given)


def require_array(shape: tuple[int, ...], device: torch.device) -> None:
    """Refuse an array of neurons that cannot fit in memory."""
    what = f"An array of {' x '.join(map(str, shape))} neurons"
    require_memory(_BYTES_PER_NEURON * math.prod(shape), device, what, "Match fewer items at a time.")


def take_costs(boundary: Boundary, costs: ArrayLike, name: str, *, finite: bool) -> Tensor:
    """In float64. Unless they must be `finite`, +inf may forbid."""
    given = boundary.take(costs, name).double()
    if not (given.isfinite() if finite else given > -math.inf).all():
        allowed = "finite numbers" if finite else "finite costs, and +inf to forbid"
        raise ValueError(f"`{name}` holds NaN or an infinity that has no meaning there. Use only {allowed}.")
    return given


def take_square(boundary: Boundary, matrix: ArrayLike, name: str) -> Tensor:
    """Finite matrices (..., n, n)."""
    given = take_costs(boundary, matrix, name, finite=True)
    require_square(given.shape, name)
    return given


def _take_null(
    boundary: Boundary, cost: ArrayLike | None, shape: tuple[int, ...], name: str, *, finite: bool
) -> Tensor:
    """(B, count) from one number, a vector or the whole `shape`. None is 0."""
    if cost is None:
        return flatten_batch(torch.zeros(shape, dtype=torch.float64, device=boundary.device), 1)
    given = take_costs(boundary, cost, name, finite=finite)
    if given.shape not in ((), shape[-1:], shape):
        raise ValueError(f"`{name}` must be a number or have the shape {shape}, got {tuple(given.shape)}.")
    return flatten_batch(given.expand(shape), 1)


def take_neurons(
    boundary: Boundary, indices: ArrayLike, name: str, count: int, sizes: tuple[int, int]
) -> tuple[Tensor, ...]:
    """The columns of a table that names `count` neurons per line, each by its row and column."""
    given = boundary.take(indices, name)
    if given.numel() and (given.is_floating_point() or given.shape[1:] != (2 * count,)):
        raise ValueError(f"`{name}` must be integers of the shape (P, {2 * count}), got {tuple(given.shape)}.")
    given = given.long().reshape(-1, 2 * count)
    is_outside = ((given < 0) | (given >= given.new_tensor(sizes * count))).any(1)
    if is_outside.any():
        line = given[is_outside][0].tolist()
        raise ValueError(f"`{name}` holds {line}, outside {sizes[0]} rows and {sizes[1]} columns.")
    return given.unbind(1)


def joint_shape(first: tuple[int, ...], second: tuple[int, ...], unary: ArrayLike | None) -> tuple[int, ...]:
    """(..., n, m) for the nodes (..., n) and (..., m) and the unary costs."""
    sizes = first[-1], second[-1]
    given = () if unary is None else tuple(np.shape(unary))
    if given and given[-2:] != sizes:
        raise ValueError(f"`unary` must be (..., {sizes[0]}, {sizes[1]}), got {given}.")
    return (*np.broadcast_shapes(first[:-1], second[:-1], given[:-2]), *sizes)


def per_batch(tensor: Tensor, batch_shape: tuple[int, ...], axes: int) -> Tensor:
    """Flatten all but the last `axes` axes to B, or to 1 if there are no others."""
    if tensor.ndim > axes:
        tensor = tensor.expand(*batch_shape, *tensor.shape[-axes:])
    return flatten_batch(tensor, axes)


def output_dtype(given: Tensor) -> torch.dtype:
    """Of the graded outputs for such costs."""
    return torch.float32 if given.is_floating_point() and given.itemsize <= 4 else torch.float64
