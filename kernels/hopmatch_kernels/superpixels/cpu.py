import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.numba_tools import Array, draw, empty, helper, inline, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import WORDS
from hopmatch_kernels.superpixels import EMPTY, FEATURES, MEMBERS, NOBODY, SIDE, WINDOW_SHIFT, sites_of

_WINDOW = 1 << WINDOW_SHIFT


def assign(features: Tensor, centres: Tensor, weights: tuple[float, ...]) -> Tensor:
    owner = empty((len(features), *features.shape[2:]), np.int32)
    arguments = features.numpy(), centres.numpy(), np.array(weights, np.float32), owner
    run_parallel(_assign, len(centres) * centres.shape[2], 5 * owner.size, *arguments)
    return torch.from_numpy(owner)


def tally(features: Tensor, owner: Tensor) -> tuple[Tensor, Tensor]:
    batch = len(owner)
    sites = sites_of(*owner.shape[1:])
    members = empty((batch, *sites, MEMBERS), np.uint8)
    centres = empty((batch, FEATURES, *sites), np.float32)
    run_parallel(_tally, batch * sites[0], 7 * owner.numel(), features.numpy(), owner.numpy(), members, centres)
    return torch.from_numpy(members), torch.from_numpy(centres)


@inline
def cell_of(member: int, row: int, column: int) -> tuple[int, int]:
    """The cell that a member of the site (row, column) stands for."""
    return (row - 1) * SIDE + (member >> WINDOW_SHIFT), (column - 1) * SIDE + member % _WINDOW


@kernel
def _assign(queue: Array, features: Array, centres: Array, weights: Array, owner: Array) -> None:
    rows, columns = centres.shape[2:]
    length = (columns + 2) * SIDE + WORDS
    # Three rows of centres and of site numbers, stretched to cells, with one more site at each end.
    rivals = np.zeros((3, FEATURES, length), np.float32)
    sites = np.zeros((3, length), np.int32)
    for item in draw(queue):
        b, row = item // rows, item % rows
        for line in range(3):
            _stretch(centres[b], min(max(row + line - 1, 0), rows - 1), rivals[line], sites[line])
        for y in range(row * SIDE, min((row + 1) * SIDE, owner.shape[1])):
            _assign_row(features[b], y, rivals, sites, weights, owner[b, y])


@helper
def _stretch(centres: Array, row: int, rivals: Array, sites: Array) -> None:
    columns = centres.shape[2]
    for place in range(columns + 2):
        column = min(max(place - 1, 0), columns - 1)
        v.store(sites, place * SIDE, v.splat(np.int32(row * columns + column), SIDE))
        for feature in range(FEATURES):
            v.store(rivals[feature], place * SIDE, v.splat(centres[feature, row, column], SIDE))


@helper
def _assign_row(features: Array, y: int, rivals: Array, sites: Array, weights: Array, owner: Array) -> None:
    height, width = features.shape[1:]
    for x in range(0, width, WORDS):
        least = v.splat(np.float32(np.inf), WORDS)
        nearest = v.splat(np.int32(0), WORDS)
        for line in range(3):
            for at in range(x, x + 3 * SIDE, SIDE):
                distance = v.splat(np.float32(0), WORDS)
                for feature in range(FEATURES):
                    cell = v.load_padded(features, (feature * height + y) * width + x, WORDS, 0)
                    gap = cell - v.load(rivals[line, feature], at, WORDS)
                    distance += gap * gap * weights[feature]
                nearest = v.where(distance < least, v.load(sites[line], at, WORDS), nearest)
                least = v.minimum(distance, least)
        v.store_clipped(owner, x, nearest)


@kernel
def _tally(queue: Array, features: Array, owner: Array, members: Array, centres: Array) -> None:
    rows, columns = centres.shape[2:]
    sums = np.empty(FEATURES, np.float32)
    for item in draw(queue):
        b, row = item // rows, item % rows
        for column in range(columns):
            count = _collect(features[b], owner[b], row, column, columns, members[b, row, column], sums)
            for feature in range(FEATURES):
                centres[b, feature, row, column] = sums[feature] / np.float32(count) if count else EMPTY


@inline
def _collect(features: Array, owner: Array, row: int, column: int, columns: int, members: Array, sums: Array) -> int:
    """List one site's members, sum their features, and count them."""
    top, left = cell_of(0, row, column)
    v.store(members, 0, v.splat(np.uint8(NOBODY), MEMBERS))
    for feature in range(FEATURES):
        sums[feature] = 0
    count = 0
    for y in range(max(top, 0), min(top + 3 * SIDE, len(owner))):
        owned = v.bits(v.load_padded(owner[y], left, _WINDOW, -1) == row * columns + column)
        while owned:
            x = v.first_bit(owned)
            owned &= owned - 1
            if count < MEMBERS:
                members[count] = (y - top) << WINDOW_SHIFT | x
            count += 1
            for feature in range(FEATURES):
                sums[feature] += features[feature, np.uint64(y), np.uint64(left + x)]
    return count
