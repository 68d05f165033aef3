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
    count = trial.rays.shape[1]
    best, rays = np.empty((count, count), np.int32), trial.rays.mT.contiguous().numpy()
    arguments = rays, tuple(trial.sides.tolist()), trial.probes.float().numpy(), trial.worth.numpy(), trial[4:], best
    run_parallel(_best_poses, count, 50 * count**3, *arguments)
    return torch.from_numpy(best)


@inline
def _sqrt(values: Lanes) -> Lanes:
    return v.sqrt(values)


@inline
def _narrow(point: Any) -> Any:
    return v.cast(point[0], np.float32), v.cast(point[1], np.float32), v.cast(point[2], np.float32)


@kernel
def _best_poses(
    queue: Array, rays: Array, sides: Any, probes: Array, worth: Array, settings: Settings, best: Array
) -> None:
    for a in draw(queue):
        for b in range(len(best)):
            best[a, b] = _best_third(rays, a, b, sides, probes, worth, settings)


@helper
def _best_third(rays: Array, a: int, b: int, sides: Any, probes: Array, worth: Array, settings: Settings) -> int:
    origin, cells, apart, enough = settings
    first = v.splat(rays[0, 0, a], WORDS), v.splat(rays[0, 1, a], WORDS), v.splat(rays[0, 2, a], WORDS)
    second = v.splat(rays[1, 0, b], WORDS), v.splat(rays[1, 1, b], WORDS), v.splat(rays[1, 2, b], WORDS)
    size, best = len(worth), v.splat(np.int32(4 * rays.shape[2] - 1), WORDS)
    for at in range(0, rays.shape[2] if v.bits(_cosine(first, second) < apart) else 0, WORDS):
        third = (
            v.load_padded(rays[2, 0], at, WORDS, np.nan), v.load_padded(rays[2, 1], at, WORDS, np.nan),
            v.load_padded(rays[2, 2], at, WORDS, np.nan),
        )  # fmt: skip
        parts = _quartic(first, second, third, sides, _sqrt)
        for root in range(4):
            start, one, two, normal = _placed(parts, root, first, second, third, sides, _sqrt)
            frame, score = (_narrow(start), _narrow(one), _narrow(two), _narrow(normal)), v.splat(np.int32(0), WORDS)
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
