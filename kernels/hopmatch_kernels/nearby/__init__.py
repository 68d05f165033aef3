"""Compares the rows of a matching, where a motion puts them, with the columns. All numbers are float32.

There are B problems, each with H motions. A pair's offset has the variance

    noise^2 * (the column's unit^2 * the row's doubt + the row's leverage)
"""

from typing import NamedTuple

from torch import Tensor

from hopmatch_kernels.backends import dispatch

# A region's shape is a square mask, in coordinates that run from -1 to 1 along its own axes. Bit x of word y is set
# where it is filled. A record of floats goes with it:
MASK = 32  # The side of the mask.
SAMPLES = 32  # The record starts with the x, and then the y, of so many points inside, in the mask's coordinates.
VIEW = 2 * SAMPLES  # Then 2 x 3: from those coordinates to ones that run from -1 to 1 over what the image shows.
INVERSE = VIEW + 6  # Then 2 x 2: from an offset to the centroid, to the mask's coordinates.
TINT = INVERSE + 4  # Then its colour, or NaN.
TINTS = 6
RECORD = TINT + TINTS
# Rough choices.
UNSEEN = 0.25  # How much a sample counts against an overlap where the other image does not show it.
WEIGHING_STEPS = 5  # Of expectation maximisation.
WEIGHING_TAIL = 3.0  # The degrees of freedom of the t distribution that is fitted.


class Columns(NamedTuple):
    position: Tensor  # (B, D, m)
    unit: Tensor  # (B, m)
    room: Tensor  # (B, m) the side of the square that each has to itself, or 0 on padding
    extent: Tensor  # (B, 2, m) the sum of the squares of a region's axes, and their determinant. Empty for points.


class Rows(NamedTuple):
    probes: Tensor  # (B, H, n, P, D): where each lands and, for a region, where the ends of its two axes land
    leverage: Tensor  # (B, H, n)
    doubt: Tensor  # (B, n), 0 on padding
    noise: Tensor  # (B, H)


class Shapes(NamedTuple):
    """Empty for points."""

    row_masks: Tensor  # (B, n, MASK) int32
    row_records: Tensor  # (B, n, RECORD)
    column_masks: Tensor
    column_records: Tensor


class Odds(NamedTuple):
    """What makes a pair's cost."""

    tail: float  # The degrees of freedom of the offsets' t distribution.
    reach: float  # Squared distance, over the variance plus both extents, beyond which no pair is listed.
    dimensions: float  # In which clutter spreads.
    toll: float = 0.0  # Added to every pair.
    slack: float = 0.0  # Regions are moved together by up to so many standard deviations before they are overlaid.
    overlap: float = 0.0  # What a pair of regions gains per unit of intersection over union.
    most_place: float = 0.0  # The cap on what a pair of regions pays for its offset.
    tint: float = 0.0  # A pair of regions pays this times (the distance of their colours, up to 2, less 1).
    is_listed: bool = False  # Whether a row may take only the columns that look like it, and not its nearest.


def candidates(
    rows: Rows, spacing: Tensor, columns: Columns, shapes: Shapes, alike: Tensor, worth: Tensor, odds: Odds
) -> tuple[Tensor, Tensor, Tensor]:
    """List each row's nearest columns, with the log odds against each pair.

    Args:
        rows: The rows under each motion.
        spacing: (B, H, n) the rows' own room, under each motion.
        columns: The columns.
        shapes: Both sides' shapes.
        alike: (B, S, n, A) int32: the A <= SLOTS columns that look most like each row, in order, or -1. If S is 2,
            the second lists serve the regions that a motion mirrors.
        worth: (B, A) the log odds that each of those ranks gains.
        odds: The constants.

    Returns:
        Columns (B, H, n, SLOTS) int32, the nearest first and then -1, their costs, and (B, H, n) the least squared
        distance to a column over its room^2, which is 0 if `is_listed` and infinite on padding.
    """
    return dispatch(__name__, "candidates", spacing.device, rows, spacing, columns, shapes, alike, worth, odds)


def weigh(rows: Rows, columns: Columns, state: Tensor, least: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Measure the noise of the pairs of `state` (B, H, n), as the scale of a t distribution, and weigh them.

    `rows.noise` counts as one more pair, and the result is at least `least` (B,).

    Returns:
        Each row's partner (B, H, n, D), its weight (B, H, n) in units of 1 / noise^2, and the noise (B, H).
    """
    return dispatch(__name__, "weigh", state.device, rows, columns, state, least)
