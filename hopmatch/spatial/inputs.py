"""Checks the caller's points."""

from collections.abc import Container
from typing import Any

import numpy as np

from hopmatch._arrays import Array, Floats, as_tensor
from hopmatch.spatial.kinds import Nested


def is_list_of_sets(value: Any) -> bool:
    """Whether it is a list of sets of points, and not one set that is written as a list."""
    if not isinstance(value, list | tuple) or not value:
        return False
    shape = np.shape(value[0])
    if len(shape) != 2:
        return len(shape) > 2
    is_from_opencv = shape[0] == 1 and np.shape(value[-1])[0] == 1  # One set, as (n, 1, 2).
    return not is_from_opencv


def finite_points(points: Array | Nested, name: str, axes: Container[int], most: int) -> Floats:
    """(n, D) on the host, where n may be 0. It may share the caller's memory."""
    given = as_tensor(points, name).detach()
    given = given[:, 0] if given.ndim == 3 and given.shape[1] == 1 else given  # As OpenCV gives them.
    if given.ndim != 2 or given.shape[1] not in axes:
        if not given.numel():
            return np.empty((0, 2))
        wanted = " or ".join(f"(n, {count})" for count in (2, 3) if count in axes)
        raise ValueError(f"`{name}` must be {wanted} with a point per row, got the shape {tuple(given.shape)}.")
    if len(given) > most:
        raise ValueError(f"`{name}` has {len(given):,} points, and the limit is {most:,}. Keep the strongest.")
    array = given.cpu().double().numpy()
    if not np.isfinite(array).all():
        row = np.isfinite(array).all(1).argmin()
        raise ValueError(f"`{name}` has NaN or infinity in row {row}. Leave that point out.")
    return array


def take_points(points: Array | Nested, name: str, axes: Container[int], least: int, most: int) -> Floats:
    """`finite_points` that are enough, and not all in one place."""
    array = finite_points(points, name, axes, most)
    if len(array) < least:
        raise ValueError(f"`{name}` has too few points: {len(array)}, where at least {least} are needed.")
    if (array == array[0]).all():
        raise ValueError(f"The points of `{name}` are coincident: they all lie in one place.")
    return array


def refuse_collinear(points: Floats, name: str) -> None:
    """Points on one line in space leave the turn about that line open."""
    extents = np.linalg.svdvals(points - points.mean(0))
    if extents[1] < 1e-7 * extents[0]:
        raise ValueError(f"The points of `{name}` are collinear, which leaves the rotation about their line open.")
