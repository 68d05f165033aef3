"""Groups the cells of a map into small patches of like features, by simple linear iterative clustering (SLIC).

Superpixel (Y, X) starts as the square of SIDE x SIDE cells there, and only ever holds cells of the 3 x 3 squares around
it. So the superpixels stay on a grid of (H, W) sites, and each can only touch the eight around it.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from hopmatch_kernels.backends import dispatch

SIDE = 4
MEMBERS = 64  # The most cells that are listed: four times the mean, which hardly any superpixel reaches.
FEATURES = 6
WINDOW_SHIFT = 4  # A member is listed as `row << WINDOW_SHIFT | column`, counted within the 3 x 3 squares.
NOBODY = 255  # Follows the last member.
EMPTY = -1e6  # Every feature of a superpixel that lost all its cells. It is too far away to win one back.
AROUND = tuple((dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx)


class Superpixels(NamedTuple):
    owner: Tensor  # (B, h, w) int32: each cell's site, as Y * W + X
    members: Tensor  # (B, H, W, MEMBERS) uint8, row by row
    centres: Tensor  # (B, FEATURES, H, W) float32, the mean features


def superpixels(features: Tensor, weights: tuple[float, ...], iterations: int) -> Superpixels:
    """Let each cell join the nearest centre, and move the centres, `iterations` times.

    Args:
        features: (B, FEATURES, h, w) float32. Whole numbers and quarters sum exactly, so all devices agree on them.
        weights: Of each feature's squared difference.
        iterations: With none, the superpixels are the squares.
    """
    batch, _, height, width = features.shape
    row, column = (torch.arange(size, device=features.device, dtype=torch.int32) // SIDE for size in (height, width))
    owner = (row[:, None] * sites_of(height, width)[1] + column).repeat(batch, 1, 1)
    members, centres = dispatch(__name__, "tally", features.device, features, owner)
    for _ in range(iterations):
        owner = dispatch(__name__, "assign", features.device, features, centres, weights)
        members, centres = dispatch(__name__, "tally", features.device, features, owner)
    return Superpixels(owner, members, centres)


def sites_of(height: int, width: int) -> tuple[int, int]:
    """(H, W) for a map of this many cells."""
    return -(-height // SIDE), -(-width // SIDE)
