"""Describes each pixel of an image by a code that survives changes of gain and offset."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hopmatch_kernels.backends import dispatch
from hopmatch_kernels.views import share_a_launch

# A code holds one census bit per offset (dy, dx), then a byte with the horizontal gradient.
CENSUS = tuple((dy * reach, dx * reach) for reach in (1, 2) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx)
GRADIENT_SHIFT = 16
ZERO_GRADIENT = 63  # Gradients lie in [0, 2 * ZERO_GRADIENT].
FLAT = ZERO_GRADIENT << GRADIENT_SHIFT  # The code of a pixel with nothing to see around it.
HOLE_GRADIENT = 255
HOLE = HOLE_GRADIENT << GRADIENT_SHIFT  # The code of a pixel with no data.
MOST_SAMPLES = 2048
TAIL = 50  # One sample in this many lies beyond each of the two percentiles.
GUIDE_BLACK = 28.0  # The guide's value at the black level: darker pixels keep some contrast.


def brightness(image: Tensor) -> Tensor:
    """Sum the bands of (B, C, H, W) into (B, H, W) float32. Of three bands, the middle one counts twice."""
    bands = list(image.float().unbind(1))
    if len(bands) == 3:
        bands[1] = bands[1] * 2
    return sum(bands[1:], bands[0])


def gradients(codes: Tensor) -> Tensor:
    """The gradient bytes of codes, as uint8 of the same shape."""
    return (codes >> GRADIENT_SHIFT).to(torch.uint8)


def levels(samples: Tensor, contrast: float) -> Tensor:
    """(B, 2) float32 for `describe`, from at most MOST_SAMPLES pixels (B, C, h, w) of each image.

    Black is the 2nd percentile of the finite `brightness`, and the 98th lies `contrast` steps above it. Where the two
    are equal, the extremes set the steps. Order statistics, unlike sums, come out the same on every device.
    """
    return dispatch(__name__, "levels", samples.device, samples, contrast)


def describe(image: Tensor, levels: Tensor) -> tuple[Tensor, Tensor]:
    """Compute the codes of an image, and a byte image in which to look for its edges.

    Args:
        image: (B, C, H, W) uint8, uint16 or float32. A pixel that is not finite is a hole.
        levels: (B, 2) float32: the `brightness` of black, and the guide's steps per unit of brightness.

    Returns:
        Codes (B, H, W) int32, and the guide (B, 3 if C == 3 else 1, H, W) uint8.
    """
    return dispatch(__name__, "describe", image.device, image, levels)


def levels_of_views(samples: Sequence[Tensor], contrast: float) -> list[Tensor]:
    """The `levels` of one view or two."""
    if share_a_launch(samples):
        return dispatch(__name__, "levels_of_views", samples[0].device, samples, contrast)
    return [levels(view, contrast) for view in samples]


def describe_views(images: Sequence[Tensor], levels: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
    """`describe` one view or two."""
    if share_a_launch(images):
        return dispatch(__name__, "describe_views", images[0].device, images, levels)
    return list(map(describe, images, levels))
