import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import resection
from hopmatch_kernels.resection import Trial, algebra
from hopmatch_kernels.triton_tools import jit_shared, kernel, launch

CODE_BITS = tl.constexpr(resection.CODE_BITS)
FIRST_PROBES = tl.constexpr(resection.FIRST_PROBES)

_cosine = jit_shared(algebra.cosine)
_quartic = jit_shared(algebra.quartic)
_placed = jit_shared(algebra.placed)
_project = jit_shared(algebra.project)


def best_poses(trial: Trial) -> Tensor:
    count = trial.lists.shape[1]
    best = trial.first.new_empty((len(trial.first), count), dtype=torch.int32)
    arguments = *trial[:6], best, *trial.origin, *trial[7:], count, trial.probes.shape[1], len(trial.worth)
    launch(_best_poses, best.numel(), *arguments, BLOCK=32, warps=1)
    return best


@triton.jit
def _sqrt(values: tl.tensor) -> tl.tensor:
    return tl.sqrt(values)


@triton.jit
def _point(points: tl.tensor, at: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    return tl.load(points + 3 * at), tl.load(points + 3 * at + 1), tl.load(points + 3 * at + 2)


@kernel
def _best_poses(
    rays: tl.tensor, groups: tl.tensor, lists: tl.tensor, lengths: tl.tensor, probes: tl.tensor, worth: tl.tensor,
    best: tl.tensor, left: tl.float64, top: tl.float64, cells: tl.float64, apart: tl.float64, enough: int, count: int,
    probe_count: int, size: int, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """One program per group and second ray, with a lane per third."""
    lane = tl.arange(0, BLOCK)
    group = tl.program_id(0) // count
    triple, second_list, third_list = _point(groups, group)
    first = _point(rays, group + lane * 0)
    second = _point(lists, second_list * count + tl.program_id(0) % count + lane * 0)
    sides = _point(lengths, triple)
    top_code = lane * 0 + 4 * count - 1
    at = 0
    while at < count:
        k = tl.minimum(at + lane, count - 1)
        third = _point(lists, third_list * count + k)
        parts = _quartic(first, second, third, sides, _sqrt)
        distinct = (_cosine(first, second) < apart) & (_cosine(first, third) < apart) & (_cosine(second, third) < apart)
        for root in tl.static_range(4):
            frame = _placed(parts, root, first, second, third, sides, _sqrt)
            alive = distinct & (frame[0][2] == frame[0][2])
            score = lane * 0
            probe = 0
            while probe < probe_count:
                if probe == FIRST_PROBES:
                    alive = alive & (score >= enough)
                x, y, z = _project(frame, _point(probes, triple * probe_count + probe), (left, top), cells)
                inside = alive & (z > 0) & (x >= 0) & (x < size) & (y >= 0) & (y < size)
                cell = tl.where(inside, y, 0.0).to(tl.int32) * size + tl.where(inside, x, 0.0).to(tl.int32)
                score += tl.load(worth + cell, mask=inside, other=0).to(tl.int32)
                probe += tl.where(tl.max(alive.to(tl.int32), 0) > 0, 1, probe_count)
            top_code = tl.maximum(top_code, score << CODE_BITS | k << 2 | root)
        at += BLOCK
    tl.store(best + tl.program_id(0), tl.max(top_code, 0))
