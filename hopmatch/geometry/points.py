"""Checks the caller's points."""

from collections.abc import Container

import torch
from torch import Tensor

from hopmatch._arrays import Array, Boundary


def take_points(boundary: Boundary, points: Array, name: str, axes: Container[int], least: int, most: int) -> Tensor:
    """(n, D) float64, finite and not all in one place."""
    given = boundary.take(points, name).detach()
    given = given[:, 0] if given.ndim == 3 and given.shape[1] == 1 else given  # As OpenCV gives them.
    if given.numel() and (given.ndim != 2 or given.shape[1] not in axes):
        wanted = " or ".join(f"(n, {count})" for count in (2, 3) if count in axes)
        raise ValueError(f"`{name}` must be {wanted} with a point per row, got the shape {tuple(given.shape)}.")
    count = len(given) if given.numel() else 0
    if count < least:
        raise ValueError(f"`{name}` has too few points: {count}, where at least {least} are needed.")
    if count > most:
        raise ValueError(f"`{name}` has {count:,} points, and the limit is {most:,}. Keep the strongest.")
    given = given.double()
    for row in (~given.isfinite()).nonzero()[:1, 0].tolist():
        raise ValueError(f"`{name}` has NaN or infinity in row {row}. Leave that point out.")
    if (given == given[0]).all():
        raise ValueError(f"The points of `{name}` are coincident: they all lie in one place.")
    return given


def refuse_collinear(points: Tensor, name: str) -> None:
    """Points on one line in space leave the turn about that line open."""
    extents = torch.linalg.svdvals(points - points.mean(0))
    if extents[1] < 1e-7 * extents[0]:
        raise ValueError(f"The points of `{name}` are collinear, which leaves the rotation about their line open.")
