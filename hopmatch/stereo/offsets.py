"""How far the right view's rows lie from the left view's."""

import torch
from torch import Tensor

from hopmatch_kernels.calibrate import Lattice
from hopmatch_kernels.resample import NODE_STEPS, SPACING, Field
from hopmatch_kernels.resample.algebra import between


def nodes_around(pixels: range) -> range:
    """Along one axis: the numbers of the nodes that surround some pixels. Node 0 lies on pixel 0."""
    return range(pixels.start // SPACING, (pixels.stop - 1) // SPACING + 2)


def lattice_over(height: int, width: int) -> Lattice:
    """The nodes that surround a whole view."""
    return Lattice(height, width, 0, 0, len(nodes_around(range(height))), len(nodes_around(range(width))))


def within(field: Field, top: int, side: int) -> Field:
    """The field for a window whose first pixel is in row `top` and column `side`."""
    return Field(field.nodes, field.top - top, field.side - side)


def row_offset(field: Field | None, disparity: Tensor) -> Tensor:
    """(B, H, W) float32: y_right - y_left where each pixel of the left view lands. NaN where `disparity` is."""
    if field is None:
        return torch.zeros_like(disparity).masked_fill(disparity.isnan(), torch.nan)
    _, height, width = disparity.shape
    nodes = field.nodes.to(disparity.device) / NODE_STEPS
    y = torch.arange(height, device=nodes.device) - field.top
    rows = between(nodes[:, y // SPACING], nodes[:, y // SPACING + 1], y[:, None] % SPACING, SPACING)
    x = (torch.arange(width, device=nodes.device) - disparity).clamp(0, width - 1) - field.side
    before = x.nan_to_num(0).long() // SPACING
    return between(rows.gather(2, before), rows.gather(2, before + 1), x - before * SPACING, SPACING) / SPACING**2
