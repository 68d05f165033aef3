"""Checks the caller's arguments for a matching energy."""

import math

import numpy as np
import torch
from torch import Tensor

from hopmatch._arrays import Array, Boundary
from hopmatch._checks import require_square
from hopmatch._memory import require_memory
from hopmatch.energies.base import flatten_batch


def require_array(shape: tuple[int, ...], device: torch.device) -> None:
    """Refuse an array of neurons that cannot fit in memory."""
    what = f"An array of {' x '.join(map(str, shape))} neurons"
    require_memory(40 * math.prod(shape), device, what, "Match fewer items at a time.")


def take_costs(boundary: Boundary, costs: Array, name: str, *, finite: bool) -> Tensor:
    """In float64. Unless they must be `finite`, +inf may forbid."""
    given = boundary.take(costs, name).double()
    if not (given.isfinite() if finite else given > -math.inf).all():
        allowed = "finite numbers" if finite else "finite costs, and +inf to forbid"
        raise ValueError(f"`{name}` holds NaN or an infinity that has no meaning there. Use only {allowed}.")
    return given


def take_square(boundary: Boundary, matrix: Array, name: str) -> Tensor:
    """Finite matrices (..., n, n)."""
    given = take_costs(boundary, matrix, name, finite=True)
    require_square(given.shape, name)
    return given


def take_null(
    boundary: Boundary, cost: float | Array | None, shape: tuple[int, ...], name: str, *, finite: bool
) -> Tensor:
    """(B, count) from one number, a vector or the whole `shape`. None is 0."""
    if cost is None:
        return flatten_batch(torch.zeros(shape, dtype=torch.float64, device=boundary.device), 1)
    given = take_costs(boundary, cost, name, finite=finite)
    if given.shape not in ((), shape[-1:], shape):
        raise ValueError(f"`{name}` must be a number or have the shape {shape}, got {tuple(given.shape)}.")
    return flatten_batch(given.expand(shape), 1)


def take_neurons(
    boundary: Boundary, indices: Array, name: str, count: int, sizes: tuple[int, int]
) -> tuple[Tensor, ...]:
    """The columns of a table that names `count` neurons per line, each by its row and column."""
    given = boundary.take(indices, name)
    if given.numel() and (given.is_floating_point() or given.shape[1:] != (2 * count,)):
        raise ValueError(f"`{name}` must be integers of the shape (P, {2 * count}), got {tuple(given.shape)}.")
    given = given.long().reshape(-1, 2 * count)
    for line in ((given < 0) | (given >= given.new_tensor(sizes * count))).nonzero()[:1, 0]:
        raise ValueError(f"`{name}` holds {given[line].tolist()}, outside {sizes[0]} rows and {sizes[1]} columns.")
    return given.unbind(1)


def joint_shape(first: tuple[int, ...], second: tuple[int, ...], unary: Array | None) -> tuple[int, ...]:
    """(..., n, m) for the nodes (..., n) and (..., m) and the unary costs."""
    sizes, own = (first[-1], second[-1]), () if unary is None else tuple(np.shape(unary))
    if own and own[-2:] != sizes:
        raise ValueError(f"`unary` must be (..., {sizes[0]}, {sizes[1]}), got {own}.")
    return (*np.broadcast_shapes(first[:-1], second[:-1], own[:-2]), *sizes)


def output_dtype(given: Tensor) -> torch.dtype:
    return torch.float32 if given.is_floating_point() and given.itemsize <= 4 else torch.float64
