from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch_kernels.superpixels import EMPTY, FEATURES, MEMBERS, NOBODY, SIDE, WINDOW_SHIFT, sites_of


def assign(features: Tensor, centres: Tensor, weights: tuple[float, ...]) -> Tensor:
    rows, columns = centres.shape[2:]
    row, column = (torch.arange(size, device=features.device) // SIDE for size in features.shape[2:])
    least = torch.full_like(features[:, 0], torch.inf)
    owner = torch.zeros_like(least, dtype=torch.int32)
    for dy, dx in product((-1, 0, 1), repeat=2):
        y, x = (row + dy).clamp(0, rows - 1)[:, None], (column + dx).clamp(0, columns - 1)
        gaps = (features - centres[:, :, y, x]).unbind(1)
        distance = sum(gap * gap * weight for gap, weight in zip(gaps, weights, strict=True))
        owner = torch.where(distance < least, (y * columns + x).int(), owner)
        least = least.clamp(max=distance)
    return owner


def tally(features: Tensor, owner: Tensor) -> tuple[Tensor, Tensor]:
    batch, height, width = owner.shape
    rows, columns = sites_of(height, width)
    site = torch.arange(rows * columns, device=owner.device)
    padded = pad(owner, (SIDE, (columns + 1) * SIDE - width, SIDE, (rows + 1) * SIDE - height), value=-1)
    is_member = padded.unfold(1, 3 * SIDE, SIDE).unfold(2, 3 * SIDE, SIDE) == site.view(rows, columns, 1, 1)
    place = torch.arange(3 * SIDE, device=owner.device, dtype=torch.uint8)
    listed = torch.where(is_member, place[:, None] << WINDOW_SHIFT | place, NOBODY)
    members = listed.flatten(3).sort().values[..., :MEMBERS].contiguous()

    index = owner.long().flatten(1)[:, None].expand(-1, FEATURES, -1)
    sums = features.new_zeros((batch, FEATURES, len(site))).scatter_add_(2, index, features.flatten(2))
    count = is_member.sum((3, 4))[:, None]
    return members, torch.where(count > 0, sums.unflatten(2, (rows, columns)) / count, EMPTY)


def cells_of(members: Tensor) -> tuple[Tensor, Tensor]:
    """The row and the column of each member, (B, H, W, MEMBERS) int64, and 0 for NOBODY."""
    top, left = ((torch.arange(size, device=members.device) - 1) * SIDE for size in members.shape[1:3])
    row = top[:, None, None] + (members >> WINDOW_SHIFT)
    column = left[:, None] + members % 2**WINDOW_SHIFT
    return row.masked_fill(members == NOBODY, 0), column.masked_fill(members == NOBODY, 0)
