"""Fits planes to what was measured in superpixels, and prices planes against the images.

A plane (a, b, c) gives the cell in row y and column x the label `a * x + b * y + c`. A cell is 2 x 2 pixels.
"""

from typing import NamedTuple

from torch import Tensor

from hopmatch_kernels.backends import dispatch
from hopmatch_kernels.superpixels import Superpixels

NEURONS = 16  # Planes per site: one vector of float32.
COST_STEPS = 16  # A cell's cost is rounded down to this fraction, so that the order of a sum does not matter.
MOMENTS = 9
OUTSIDE = 2**15 - 1  # As a label of the right view, it hides every plane.


class Measured(NamedTuple):
    """What is known of each cell before there are planes."""

    cost: Tensor  # (B, h, w, at least `labels`) uint8
    position: Tensor  # (B, h, w) float32, the label that was measured, in steps of 1 / paths.FRACTIONS
    weight: Tensor  # (B, h, w) uint8, how far that is trusted, up to 64
    right: Tensor  # (B, h, w) float32, the right view's labels, and -1 where the left view does not confirm them
    low: int
    labels: int


class Prices(NamedTuple):
    """What a plane pays for each cell, in the units of the matching cost."""

    most: float  # The matching cost is truncated here.
    unseen: float  # Replaces it where the plane is outside the right view, or behind what that sees.
    hiding: float  # Is added where the plane is in front of what the right view sees.
    depth: float  # Labels by which it must be behind or in front.
    anchor: float  # Per unit of weight and per label away from the measured position ...
    reach: float  # ... up to this many.


class Pooling(NamedTuple):
    """Which sites a plane is fitted to. Each counts less as it lies off the present plane or differs in colour."""

    radius: int  # Sites to each side ...
    stride: int  # ... this far apart.
    tolerance: float  # Labels off the plane at which the site itself would count half ...
    widening: float  # ... and how much that grows per site of distance.
    contrast: float  # The difference in colour at which a site counts a quarter.
    ridge: float  # Pulls the slopes towards zero.


def moments(superpixels: Superpixels, measured: Measured, tolerance: float) -> Tensor:
    """The weighted moments of the positions that lie within `tolerance` of their superpixel's mean label.

    The centres' features must begin with x, y and the label.

    Returns:
        (B, MOMENTS, H, W) float32: the total weight; the means of x, y and the label z; and the sums of the weighted
        products xx, xy, yy, xz and yz about those means.
    """
    return dispatch(__name__, "moments", superpixels.owner.device, superpixels, measured, tolerance)


def refit(planes: Tensor, moments: Tensor, centres: Tensor, pooling: Pooling) -> Tensor:
    """(B, 3, H, W) the least-squares planes through the sites around each, or its present one if none counts.

    Args:
        planes: (B, 3, H, W) the present ones.
        moments: As `moments` gives them.
        centres: (B, 6, H, W) x, y, the label and three colours.
        pooling: Which sites count.
    """
    return dispatch(__name__, "refit", planes.device, planes, moments, centres, pooling)


def costs(planes: Tensor, members: Tensor, measured: Measured, prices: Prices) -> Tensor:
    """(B, H, W, NEURONS) float32: the sum over each site's members of what planes (B, 3, H, W, NEURONS) pay.

    A cell's matching costs are interpolated, after a shift by the fraction of its measured position. Without that,
    they would be lowest at whole labels and draw the planes there.
    """
    return dispatch(__name__, "costs", planes.device, planes, members, measured, prices)
