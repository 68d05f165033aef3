"""What travels along the links between neighbouring superpixels: the winning planes, and the nearest measurement."""

from typing import NamedTuple

import torch
from torch import Tensor

from hopmatch_kernels.backends import dispatch

UNREACHED = 2**29  # The distance of a site to which no path has been found.
SOURCE_BITS = 32


class Links(NamedTuple):
    """Two neighbours add `weight * min(gap, truncation)` to the energy.

    The gap is the root mean square of the difference between their planes, around the middle of their centres.
    """

    weight: Tensor  # (B, 8, H, W) float32 towards each of superpixels.AROUND, the same both ways, and 0 off the grid
    centres: Tensor  # (B, 6, H, W) float32, beginning with x and y
    spread: float  # The variance, along each axis, of the cells over which that mean is taken.
    truncation: float


def sweep(planes: Tensor, cost: Tensor, links: Links, state: Tensor) -> Tensor:
    """Give each site the plane with the lowest field, in place, in four turns so that neighbours never move together.

    Args:
        planes: (B, 3, H, W, NEURONS) float32.
        cost: (B, H, W, NEURONS) float32.
        links: What joins the sites.
        state: (B, H, W) int32 winners. A winner stays on a tie.

    Returns:
        (B,) bool: whether a site moved.
    """
    return dispatch(__name__, "sweep", state.device, planes, cost, links, state)


def nearest_source(start: Tensor, length: Tensor, steps: int) -> Tensor:
    """For each site, the source from which the shortest path of at most `steps` links leads to it.

    Args:
        start: (B, H, W) int32: the length with which paths start at a source, and UNREACHED at any other site.
        length: (B, 8, H, W) int32 of the links, as in Links. It is above 0, and UNREACHED where there is none.
        steps: Paths pass through no other source.

    Returns:
        (B, H, W) int64 site numbers. A source, and a site that no path reaches, has its own.
    """
    rows, columns = start.shape[1:]
    route = (start.long() << SOURCE_BITS) + torch.arange(rows * columns, device=start.device).view(rows, columns)
    return dispatch(__name__, "shorten", start.device, route, start, length, steps) % 2**SOURCE_BITS
