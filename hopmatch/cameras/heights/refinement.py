"""Least-squares matching, which takes a map of disparities to a small part of a pixel.

The constants were chosen on the northern half of a Pleiades pair, and on rendered hills and houses.
"""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample, interpolate

from hopmatch.cameras.heights.texture import blurred

_WINDOW = 4  # The radius over which residuals are pooled, and the disparity is smoothed.
_ROUNDS = 3
_DAMPING = 1.2  # About twice the usual squared gradient of a texture. With less, the result follows the noise.
_SAME = 1.0  # A pixel whose disparity is further than this from its surroundings' lies at an edge, and is not smoothed.
_BLOCK = 64  # Pixels a side that share an offset between rows.


def refined(left: Tensor, right: Tensor, disparity: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """The disparity between two (H, W) textures, and by how much the rows of the right one are still off.

    Each round warps by a smoothed disparity and solves for what remains. So the window follows a slope, and nothing is
    drawn to whole pixels.
    """
    start = disparity
    weight = valid.float()
    rows = torch.zeros_like(disparity)
    down, along = torch.gradient(left)
    total = blurred(weight, _WINDOW).clamp_(min=1e-6)
    stiffness = blurred(weight * along.square(), _WINDOW) + _DAMPING
    for _ in range(_ROUNDS):
        smooth = blurred(weight * disparity, _WINDOW) / total
        disparity = smooth.where((smooth - start).abs() < _SAME, start)
        residual = weight * (warped(right, disparity, rows) - left)
        disparity = disparity + blurred(residual * along, _WINDOW) / stiffness
        rows = rows - _by_block(residual * down, weight * down.square())
    return disparity, rows


def warped(image: Tensor, disparity: Tensor, rows: Tensor | float = 0.0) -> Tensor:
    """What (H, W) shows at (x - disparity, y + rows)."""
    height, width = image.shape
    x = (torch.arange(width) - disparity) * (2 / (width - 1)) - 1
    y = (torch.arange(height)[:, None] + rows) * (2 / (height - 1)) - 1
    grid = torch.stack([x, y.expand_as(x)], -1)
    return grid_sample(image[None, None], grid[None], "bicubic", "border", align_corners=True)[0, 0]


def _by_block(pull: Tensor, stiffness: Tensor) -> Tensor:
    """(H, W): the ratio of their means over large blocks, interpolated. It follows the jitter of a satellite."""
    means = avg_pool2d(torch.stack([pull, stiffness]), _BLOCK, ceil_mode=True)
    ratio = means[0] / (means[1] + _DAMPING / 10)
    return interpolate(ratio[None, None], pull.shape, mode="bilinear")[0, 0]
