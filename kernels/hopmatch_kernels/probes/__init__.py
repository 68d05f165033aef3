"""Seeks a sparse lattice of patches in the other view, across rows as well as along them."""

from typing import NamedTuple

from torch import Tensor

from hopmatch_kernels.backends import dispatch

# A patch is HEIGHT x WIDTH overlapping squares of 2 x 2 pixels, so it spans one more row and column than that.
HEIGHT = 12
WIDTH = 16
# It is sought by the outer census bits of ROWS x COLUMNS of its pixels. Their distances add up to less than WORST.
ROWS = 5
COLUMNS = 6
ROW_STEP = 2
COLUMN_STEP = 3
OUTER_SHIFT = 8
WORST = 255
NOISE_GAIN = 32 * HEIGHT * WIDTH  # The diagonal energy of two patches, in half steps, per unit of noise variance.
RIVAL_ROWS = 2  # Matches that lie fewer rows from the best are on its own slope.
FIELDS = 6  # Of Probes.


class Search(NamedTuple):
    """Where the patches lie, and where they are sought."""

    rows: int  # The patches form a lattice of `rows` x `columns`, evenly spread over the left view.
    columns: int
    low: int  # The least disparity.
    labels: int
    reach: int  # Rows, up and down.


class Probes(NamedTuple):
    """What each patch found. All are (B, rows * columns) float64, and 0 if it has no match or either holds a hole."""

    x: Tensor  # The centre of its match in the right view.
    y: Tensor  # The centre of the patch.
    offset: Tensor  # y_right - y_left, to a fraction of a pixel.
    precision: Tensor  # One over the variance of `offset`.
    margin: Tensor  # In census bits: the lead of its match over the best rival in another row.
    noise: Tensor  # The variance of noise in grey, in steps of the guide. Fine texture adds to it.


def probe(codes: tuple[Tensor, Tensor], guides: tuple[Tensor, Tensor], search: Search) -> Probes:
    """Find each patch's best whole shift by its census bits, and refine it by one step of Lucas and Kanade's method.

    Of equal shifts, the one nearest to the patch's own row wins, then the upper, and then the leftmost.

    Args:
        codes: Those of `features.describe`, for the left view and the right. They are larger than a patch.
        guides: Their guides.
        search: The patches and their shifts.
    """
    return Probes(*dispatch(__name__, "probe", codes[0].device, codes, guides, search))
