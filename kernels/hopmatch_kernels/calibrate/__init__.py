"""From probes to what a pair needs: a smooth field of row offsets, and a blur that suits its noise."""

from typing import NamedTuple

from torch import Tensor

from hopmatch_kernels.backends import dispatch
from hopmatch_kernels.probes import Probes

MOST_PROBES = 256
TERMS = 6  # Of the field: 1, x, y, xx, xy, yy. Here x and y are from the centre, in halves of the longer side.
LINEAR_TERMS = 3
NOISE_BITS = 12  # The variance of noise is found to this many bits ...
NOISE_STEPS = 16  # ... in these parts of a squared step of the guide.


class Fit(NamedTuple):
    """Reweighted least squares with the Geman-McClure loss, whose scale shrinks from round to round."""

    half_precision: float  # A probe weighs the square of p / (p + half_precision), for its precision p, ...
    half_margin: float  # ... times the same for its margin.
    first_scale: float  # Pixels.
    last_scale: float
    shrinkage: float
    rounds: int
    linear_ridge: float  # Times the squared scale, it draws the linear terms to 0 ...
    bow_ridge: float  # ... and this the others.
    least_share: float  # The field is found if this share of the weight agrees with it ...
    least_probes: float  # ... and is spread over this many probes.
    least_offset: float  # A field whose root mean square at those probes is smaller counts as 0.


class Blur(NamedTuple):
    """The blur rises in a straight line with the deviation of the noise, up to `most`.

    Fine texture passes for noise, but matches clearly. So the blur is also held below a straight line in the share of
    the probes that are weak. Flat probes count for neither.
    """

    tail: int  # The noise is that which one in this many probes undercut.
    least_noise: float  # Where it begins.
    slope: float  # Per step of the guide.
    most: float
    clear_margin: float  # A probe with less is weak.
    least_weak: float  # The share of weak probes where the second line begins ...
    weak_slope: float  # ... and how it rises.


class Lattice(NamedTuple):
    """The nodes of `resample` at which the field is wanted, for views of a size."""

    height: int
    width: int
    top: int  # The first node's place in the views, which may lie outside them.
    side: int
    rows: int
    columns: int


class Calibration(NamedTuple):
    """Both `nodes` and `blur` are as `resample` takes them."""

    nodes: Tensor  # (B, rows, columns) int32, and 0 where no field was found.
    found: Tensor  # (B,) bool
    blur: Tensor  # (B,) int32


def calibrate(probes: Probes, fit: Fit, blur: Blur, lattice: Lattice) -> Calibration:
    """Each item has up to MOST_PROBES. Results are rounded, so the order of a back end's sums hardly ever shows."""
    return Calibration(*dispatch(__name__, "calibrate", probes.x.device, probes, fit, blur, lattice))
