from typing import Any

import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.numba_tools import Array, draw, empty, helper, inline, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import Lanes
from hopmatch_kernels.proximity import FEW, SHARPER, tiles
from hopmatch_kernels.proximity.tiles import TILE

_LANES = 4 * v.WORDS  # Four registers, so that a short loop over the axes pays for itself.
_QUERIES = 16  # Per work item.


def nearest(queries: Tensor, sites: Tensor) -> Tensor:
    batch, count, axes = queries.shape
    index = empty((batch, count), np.int32)
    work = index.size * sites.shape[1] * axes / 20
    run_parallel(_nearest, batch * -(-count // _LANES), work, queries.numpy(), sites.numpy(), index)
    return torch.from_numpy(index)


@kernel
def _nearest(queue: Array, queries: Array, sites: Array, index: Array) -> None:
    _, count, axes = queries.shape
    blocks = -(-count // _LANES)
    lines = np.zeros((axes, _LANES), np.float32)
    for item in draw(queue):
        b = item // blocks
        first = item % blocks * _LANES
        for lane in range(min(_LANES, count - first)):
            for axis in range(axes):
                lines[axis, lane] = queries[b, first + lane, axis]
        least = v.splat(np.float32(np.inf), _LANES)
        best = v.splat(np.int32(0), _LANES)
        for site in range(sites.shape[1]):
            total = v.splat(np.float32(0), _LANES)
            for axis in range(axes):
                apart = v.load(lines, axis * _LANES, _LANES) - sites[b, site, axis]
                total += apart * apart
            best = v.where(total < least, site, best)
            least = v.minimum(total, least)
        v.store_clipped(index[b], first, best)


def nearest_few(queries: Tensor, sites: Tensor) -> tuple[Tensor, Tensor]:
    index = empty((*queries.shape[:2], FEW), np.int32)
    distance = empty(index.shape, np.float32)
    packed = tiles.tiled(sites.numpy(), sites.shape[1], index.shape[1])
    items = len(index) * -(-index.shape[1] // _QUERIES)
    run_parallel(_nearest_few, items, 25 * index.size, queries.numpy(), packed, index, distance)
    return torch.from_numpy(index), torch.from_numpy(distance)


@kernel
def _nearest_few(queue: Array, queries: Array, packed: Any, index: Array, distance: Array) -> None:
    blocks = -(-queries.shape[1] // _QUERIES)
    scratch = np.empty(TILE, np.float32), np.empty(tiles.padded_count(packed[2]), np.float32)
    for item in draw(queue):
        b = item // blocks
        first = item % blocks * _QUERIES
        sites = packed[0][b], packed[1][b], packed[2][b], packed[3][b]
        for query in range(first, min(first + _QUERIES, queries.shape[1])):
            _keep_nearest(queries[b, query], sites, scratch, index[b, query], distance[b, query])


@helper
def _keep_nearest(query: Array, packed: Any, scratch: Any, index: Array, distance: Array) -> None:
    sites, places, low, high = packed
    errors, bounds = scratch
    for first in range(0, len(bounds), v.WORDS):
        v.store(bounds, first, tiles.gaps(query, low, high, first))
    kept = v.splat(np.float32(np.inf), FEW)
    order = v.splat(np.int32(0), FEW)
    tile = tiles.first_tile(bounds)
    after = 0
    while tile >= 0:
        total = v.splat(np.float32(0), TILE)
        for axis in range(len(query)):
            apart = v.load_padded(sites[axis], tile * TILE, TILE, np.inf) - query[axis]
            total += apart * apart
        kept, order = insert_nearer(kept, order, total, tile * TILE, errors)
        tile = after = tiles.next_tile((bounds,), (farthest(kept),), tile, after, sites.shape[1])
    v.store(index, 0, order)
    tiles.restore(index, places)
    v.store(distance, 0, v.sqrt(kept))


def smallest(values: Tensor) -> tuple[Tensor, Tensor]:
    index = empty((len(values), FEW), np.int32)
    least = empty(index.shape, np.float32)
    run_parallel(_smallest, -(-len(values) // _QUERIES), values.numel() / 2, values.numpy(), index, least)
    return torch.from_numpy(index), torch.from_numpy(least)


@kernel
def _smallest(queue: Array, values: Array, index: Array, least: Array) -> None:
    errors = np.empty(TILE, np.float32)
    for item in draw(queue):
        for row in range(item * _QUERIES, min((item + 1) * _QUERIES, len(values))):
            _keep_smallest(values[row], errors, index[row], least[row])


@helper
def _keep_smallest(values: Array, errors: Array, index: Array, least: Array) -> None:
    kept = v.splat(np.float32(np.inf), FEW)
    order = v.splat(np.int32(0), FEW)
    for first in range(0, len(values), TILE):
        kept, order = insert_nearer(kept, order, v.load_padded(values, first, TILE, np.inf), first, errors)
    v.store(index, 0, order)
    v.store(least, 0, kept)


@inline
def farthest(kept: Lanes) -> float:
    """The last of a sorted list of errors."""
    return v.lowest(v.pick(kept, -1, 1, 1))


@inline
def insert_nearer(kept: Lanes, order: Lanes, block: Lanes, first: int, scratch: Array) -> tuple[Lanes, Lanes]:
    """Merge the errors of the sites from `first` on into a sorted list of errors and sites, without a branch."""
    nearer = v.bits(block < farthest(kept))
    v.store(scratch, 0, block)
    while nearer:
        lane = v.first_bit(nearer)
        nearer &= nearer - 1  # Clears the lowest bit.
        error = scratch[np.uint64(lane)]
        before = v.lanes_before(v.minimum(kept, -np.inf), kept)
        order = v.where(error < before, v.lanes_before(order, order), v.where(error < kept, first + lane, order))
        kept = v.minimum(v.maximum(before, error), kept)
    return kept, order


def overlap(probes: Tensor, sharpness: Tensor, targets: Tensor) -> Tensor:
    scores = empty((*probes.shape[:2], targets.shape[3]), np.float32)
    work = probes.shape[1] * probes.shape[2] * targets.numel() / 20
    items = len(scores) * -(-scores.shape[2] // _LANES)
    run_parallel(_overlap, items, work, probes.numpy(), sharpness.numpy(), targets.numpy(), scores)
    return torch.from_numpy(scores)


@kernel
def _overlap(queue: Array, probes: Array, sharpness: Array, targets: Array, scores: Array) -> None:
    _, count, axes, columns = targets.shape
    block = v.aligned_bytes(count * axes * _LANES * 4).view(np.float32)
    for item in draw(queue):
        b, first = divmod(item, -(-columns // _LANES))
        first *= _LANES
        for line in range(count * axes):
            v.store(block, line * _LANES, v.load_padded(targets[b, line // axes, line % axes], first, _LANES, 0))
        _score_block(probes[b], sharpness[b], block, count, first, scores[b])


@helper
def _score_block(probes: Array, sharpness: Array, block: Array, count: int, first: int, scores: Array) -> None:
    sets, size, axes = probes.shape
    for p in range(sets):
        score = v.splat(np.float32(0), _LANES)
        for probe in range(size):
            least = v.splat(np.float32(np.inf), _LANES)
            for target in range(count):
                total = v.splat(np.float32(0), _LANES)
                for axis in range(axes):
                    apart = v.load(block, (target * axes + axis) * _LANES, _LANES) - probes[p, probe, axis]
                    total += apart * apart * sharpness[p, probe, axis]
                least = v.minimum(total, least)
            score += 1 / (least + 1) + 1 / (least * SHARPER + 1)
        v.store_clipped(scores[p], first, score)
