from typing import Any

import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.numba_tools import Array, draw, helper, inline, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import WORDS, Lanes
from hopmatch_kernels.resection import CODE_BITS, FIRST_PROBES, Trial, algebra

_cosine, _quartic, _placed, _project = map(inline, (algebra.cosine, algebra.quartic, algebra.placed, algebra.project))
Settings = tuple[tuple[float, float], float, float, int]  # The fields of a Trial after its tensors.


def best_poses(trial: Trial) -> Tensor:
    best = np.empty((len(trial.first), trial.lists.shape[1]), np.int32)
    tensors = trial.first, trial.groups, trial.lists.mT.contiguous(), trial.sides, trial.probes.float(), trial.worth
    arrays = tuple(tensor.numpy() for tensor in tensors)
    run_parallel(_best_poses, len(best), 50 * best.size * best.shape[1], arrays, trial[6:], best)
    return torch.from_numpy(best)


@inline
def _sqrt(values: Lanes) -> Lanes:
    return v.sqrt(values)


@inline
def _narrow(point: Any) -> Any:
    return v.cast(point[0], np.float32), v.cast(point[1], np.float32), v.cast(point[2], np.float32)


@inline
def _spread(x: float, y: float, z: float) -> Any:
    return v.splat(x, WORDS), v.splat(y, WORDS), v.splat(z, WORDS)


@kernel
def _best_poses(queue: Array, arrays: Any, settings: Settings, best: Array) -> None:
    first, groups, lists, sides, probes, worth = arrays
    for group in draw(queue):
        triple = groups[group, 0]
        seconds = lists[groups[group, 1]]
        thirds = lists[groups[group, 2]]
        count = 0
        while count < best.shape[1] and thirds[0, count] == thirds[0, count]:  # Until the padding of NaN.
            count += 1
        for b in range(best.shape[1]):
            best[group, b] = _best_third(
                first[group], seconds, b, thirds, count, sides[triple], probes[triple], worth, settings
            )


@helper
def _best_third(
    ray: Array, seconds: Array, b: int, thirds: Array, count: int, lengths: Array, probes: Array, worth: Array,
    settings: Settings,
) -> int:  # fmt: skip
    origin, cells, apart, enough = settings
    first = _spread(ray[0], ray[1], ray[2])
    second = _spread(seconds[0, b], seconds[1, b], seconds[2, b])
    sides = lengths[0], lengths[1], lengths[2]
    size = len(worth)
    best = v.splat(np.int32(4 * thirds.shape[1] - 1), WORDS)
    for at in range(0, count if v.bits(_cosine(first, second) < apart) else 0, WORDS):
        third = (
            v.load_padded(thirds[0], at, WORDS, np.nan), v.load_padded(thirds[1], at, WORDS, np.nan),
            v.load_padded(thirds[2], at, WORDS, np.nan),
        )  # fmt: skip
        parts = _quartic(first, second, third, sides, _sqrt)
        for root in range(4):
            start, one, two, normal = _placed(parts, root, first, second, third, sides, _sqrt)
            frame = _narrow(start), _narrow(one), _narrow(two), _narrow(normal)
            score = v.splat(np.int32(0), WORDS)
            alive = (_cosine(first, third) < apart) & (_cosine(second, third) < apart) & (start[2] == start[2])
            for probe in range(len(probes)):
                if probe == FIRST_PROBES:
                    alive &= score >= enough
                if not v.bits(alive):
                    break
                x, y, z = _project(frame, (probes[probe, 0], probes[probe, 1], probes[probe, 2]), origin, cells)
                inside = alive & (z > 0) & (x >= 0) & (x < size) & (y >= 0) & (y < size)
                cell = v.cast(v.where(inside, y, -1), np.int32) * size + v.cast(v.where(inside, x, 0), np.int32)
                score += v.cast(v.gather(worth, cell, 0), np.int32)
            code = score << CODE_BITS | (v.lane_numbers(np.int32, WORDS) + at) << 2 | root
            best = v.maximum(v.where(score > 0, code, 0), best)
    return -v.lowest(0 - best)
