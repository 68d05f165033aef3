"""Moves the rows of an image up and down by a smooth field, and blurs it."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from hopmatch_kernels.backends import dispatch
from hopmatch_kernels.views import share_a_launch

SPACING = 64  # Pixels between the nodes of a field.
NODE_STEPS = 256  # In a pixel, for the offset at a node.
FARTHEST = 32  # Pixels. No node holds more.
RUN = 16  # Columns that share an offset: that of their middle ...
PHASES = 32  # ... rounded to these parts of a pixel. So the weights are exact in float32.
BLUR_STEPS = 64


class Field(NamedTuple):
    """Offsets on a lattice of nodes, bilinear between them. The lattice surrounds the image."""

    nodes: Tensor  # (B, rows, columns) int32, contiguous, in NODE_STEPS
    top: int  # The first node's place in the image, which is not positive.
    side: int


def resample(image: Tensor, blur: Tensor, field: Field | None) -> Tensor:
    """Give each pixel the value that lies its offset further down. Edge pixels repeat.

    Down the columns the filter is a cubic of Mitchell and Netravali's family B + 2 C = 1, and along the rows it has
    three taps. A hole moves with the nearest pixel and does not spread. With no blur and no offset, nothing changes.

    Args:
        image: (B, C, H, W) uint8, uint16 or float32.
        blur: (B,) int32, in BLUR_STEPS: the weight of each of two neighbours, along each axis.
        field: The offsets, or None for 0.

    Returns:
        An image of the same dtype and shape.
    """
    return dispatch(__name__, "resample", image.device, image, blur, field)


def resample_views(images: Sequence[Tensor], blur: Tensor, field: Field | None) -> list[Tensor]:
    """`resample` one view or two. The field moves only the last."""
    if share_a_launch(images):
        return dispatch(__name__, "resample_views", images[0].device, images, blur, field)
    return [*(resample(image, blur, None) for image in images[:-1]), resample(images[-1], blur, field)]
