import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.numba_tools import Array, draw, empty, helper, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.proximity import FEW, SHARPER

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
    blocks, lines = -(-count // _LANES), np.zeros((axes, _LANES), np.float32)
    for item in draw(queue):
        b, first = item // blocks, item % blocks * _LANES
        for lane in range(min(_LANES, count - first)):
            for axis in range(axes):
                lines[axis, lane] = queries[b, first + lane, axis]
        least, best = v.splat(np.float32(np.inf), _LANES), v.splat(np.int32(0), _LANES)
        for site in range(sites.shape[1]):
            total = v.splat(np.float32(0), _LANES)
            for axis in range(axes):
                apart = v.load(lines, axis * _LANES, _LANES) - sites[b, site, axis]
                total += apart * apart
            least, best = v.minimum(total, least), v.where(total < least, site, best)
        v.store_clipped(index[b], first, best)


def nearest_few(queries: Tensor, sites: Tensor) -> Tensor:
    index = empty((*queries.shape[:2], FEW), np.int32)
    work = index.size * (10 + sites.shape[2] / 100)
    run_parallel(_nearest_few, len(index) * -(-index.shape[1] // _QUERIES), work, queries.numpy(), sites.numpy(), index)
    return torch.from_numpy(index)


@kernel
def _nearest_few(queue: Array, queries: Array, sites: Array, index: Array) -> None:
    blocks, errors = -(-queries.shape[1] // _QUERIES), np.empty(_LANES, np.float32)
    for item in draw(queue):
        b, first = item // blocks, item % blocks * _QUERIES
        for query in range(first, min(first + _QUERIES, queries.shape[1])):
            _keep_nearest(queries[b, query], sites[b], errors, index[b, query])


@helper
def _keep_nearest(query: Array, sites: Array, errors: Array, index: Array) -> None:
    """The list is one vector, into which a nearer site is inserted without a branch."""
    kept, order = v.splat(np.float32(np.inf), FEW), v.splat(np.int32(0), FEW)
    for first in range(0, sites.shape[1], _LANES):
        total = v.splat(np.float32(0), _LANES)
        for axis in range(len(query)):
            apart = v.load_padded(sites[axis], first, _LANES, np.inf) - query[axis]
            total += apart * apart
        nearer = v.bits(total < v.lowest(v.pick(kept, -1, 1, 1)))
        v.store(errors, 0, total)
        while nearer:
            lane, nearer = v.first_bit(nearer), nearer & (nearer - 1)
            error, before = errors[np.uint64(lane)], v.lanes_before(v.splat(np.float32(-1), FEW), kept)
            order = v.where(error < before, v.lanes_before(order, order), v.where(error < kept, first + lane, order))
            kept = v.minimum(v.maximum(before, error), kept)
    v.store(index, 0, order)


def overlap(probes: Tensor, sharpness: Tensor, targets: Tensor) -> Tensor:
    scores = empty((len(probes), targets.shape[2]), np.float32)
    work = len(probes) * probes.shape[1] * targets.numel() / 20
    run_parallel(
        _overlap, -(-scores.shape[1] // _LANES), work, probes.numpy(), sharpness.numpy(), targets.numpy(), scores
    )
    return torch.from_numpy(scores)


@kernel
def _overlap(queue: Array, probes: Array, sharpness: Array, targets: Array, scores: Array) -> None:
    count, axes, _ = targets.shape
    block = v.aligned_bytes(count * axes * _LANES * 4).view(np.float32)
    for item in draw(queue):
        for line in range(count * axes):
            v.store(block, line * _LANES, v.load_padded(targets[line // axes, line % axes], item * _LANES, _LANES, 0))
        _score_block(probes, sharpness, block, count, item * _LANES, scores)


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
