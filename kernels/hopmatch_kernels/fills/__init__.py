"""Finds and blanks a value such as -9999 or -3.4e38 that stands for missing data, although nothing says so."""

from torch import Tensor

from hopmatch_kernels.backends import dispatch

MOST_SAMPLES = 2048
LEAST_SIZE = 999  # Fills are large numbers. Black, and the white of bytes, are data.
COMMON = 200  # One sample in this many holds a fill. A rarer one is too rare to upset an image's levels.
ROUNDS = 2  # Different fills on each side of the data.
TAIL = 50  # The data's extent leaves out one sample in this many at each end, such as a fill's resampled edge.
FAR = 3  # Extents between the data and a fill: -9999 is one beside 11-bit data.
FLAT_EXTENT = 1e30  # Stands for that of data with one value or none, so that an image of two tones is left alone.


def bounds(samples: Tensor) -> Tensor:
    """(B, 2): the highest fill below each image's data and the lowest above it, or NaN where there is none.

    In each of ROUNDS, the finite samples' value at the rank 1 / COMMON from either end is a suspect if it is large and
    common, and is set aside with all beyond it. The rest is the data. A suspect that lies FAR from it is a fill.

    Args:
        samples: (B, at most MOST_SAMPLES) float32 or float64, contiguous. The result has their dtype.
    """
    return dispatch(__name__, "bounds", samples.device, samples)


def blank(image: Tensor, bounds: Tensor) -> tuple[Tensor, Tensor]:
    """The image (B, C, H, W) in the dtype of `bounds`, with NaN at or beyond them, and where (B, H, W) any band is."""
    return dispatch(__name__, "blank", image.device, image, bounds)
