"""The fast preset with more spent on what it cannot see: occlusions, and the strip outside the other view."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch.stereo import fast
from hopmatch.stereo.fast import CELL, PENALTIES, Start
from hopmatch.stereo.pair import Pair
from hopmatch.stereo.view import View
from hopmatch.stereo.preset import Settle, Settled
from hopmatch_kernels import paths
from hopmatch_kernels.volume import volume

SOLVER = fast.SOLVER
_IN_FRONT = 8  # The cost of a label that would hide what the right view sees there.
_TRUSTED = 20  # The least support of a cell from which a slope is taken.
_RUN, _ROWS = 20, 31  # Cells along a row that give its slope, and rows whose slopes are pooled.
_REACH = 2.5  # Neighbours this many pixels of disparity away lie on another surface.


@dataclass(frozen=True)
class Stages:
    """What is added to the fast preset. The benchmarks leave out one at a time."""

    visibility: bool = True
    slopes: bool = True
    smoothing: bool = True


STAGES = Stages()


def working_memory(pair: Pair) -> float:
    """Bytes, at most."""
    return fast.working_memory(pair) + pair.pixels * (40 + 4 * pair.labels)


def run(pair: Pair, left: View, right: View, settle: Settle) -> Settled:
    """The same network as in the fast preset, from a better start."""
    start = fast.begin(pair, left, right)
    labels = _refilled(start, left.guide) if STAGES.visibility else start.labels
    if STAGES.slopes:
        for flip in [], [2]:
            rise = _rise_to_edge(start.peaks.position.flip(flip), start.support.flip(flip)).flip(flip)
            labels = (labels + _per_pixel(rise, labels)).clamp(0, pair.labels - 1)
    settled = fast.finish(pair, left, replace(start, labels=labels.contiguous()), settle)
    return replace(settled, polish=_smoothed) if STAGES.smoothing else settled


def _per_pixel(cells: Tensor, like: Tensor) -> Tensor:
    return cells.repeat_interleave(CELL, 1).repeat_interleave(CELL, 2)[:, : like.shape[1], : like.shape[2]]


def _refilled(start: Start, guide: Tensor) -> Tensor:
    """Pass messages again, with the costs of unconfirmed cells replaced by what visibility allows.

    So gaps fill from every side, along the image's edges, and not from their row alone.
    """
    census, filled, unconfirmed = start.census, start.labels[:, ::CELL, ::CELL], start.support == 0
    cost, (b, y, x) = volume(census, CELL), unconfirmed.nonzero().T
    z, width = torch.arange(census.labels, dtype=torch.int16, device=cost.device), start.labels.shape[2]
    landing = (x.int() * CELL - census.low)[:, None] - z
    inside = landing.clamp(0, width - 1)
    seen = start.right_labels.flatten()[((b * filled.shape[1] + y) * filled.shape[2])[:, None] + inside // CELL]
    in_front = (z > seen + 1) & (inside == landing)
    cost[b, y, x, : census.labels] = (z - filled[b, y, x, None]).abs().clamp(max=3).add_(in_front * _IN_FRONT).byte()
    again = paths.strongest(cost, paths.cell_guide(guide, CELL), PENALTIES).label
    return _per_pixel(torch.where(unconfirmed, again, filled), start.labels)


def _rise_to_edge(position: Tensor, support: Tensor) -> Tensor:
    """(B, h, w) int16: what to add to the cells before a row's first measured one, so that its surface runs on."""
    trusted = support > _TRUSTED
    first = trusted.byte().argmax(2, keepdim=True)
    along = torch.arange(_RUN, device=position.device)
    run = (first + along).clamp(max=position.shape[2] - 1)
    height = position.gather(2, run) - position.gather(2, first)
    weight = trusted.gather(2, run) & (height.abs() <= 1 + along / 4) & (run == first + along)
    centred = weight * (along - (weight * along).sum(2, keepdim=True) / weight.sum(2, keepdim=True).clamp(min=1))
    slope = (centred * height).sum(2) / (centred.square().sum(2) + _RUN**3 / 48)  # Short runs count as level.
    slope = pad(slope, (_ROWS // 2, _ROWS // 2)).unfold(1, _ROWS, 1).median(2, keepdim=True).values
    return (slope * (torch.arange(position.shape[2], device=position.device) - first).clamp(max=0)).round().short()


def _smoothed(disparity: Tensor) -> Tensor:
    """Average each pixel with those of its 5 x 5 that lie on its surface."""
    (height, width), known = disparity.shape[1:], disparity.nan_to_num(1e7)
    padded, moment, total = pad(known, (2, 2, 2, 2), value=1e7), torch.zeros_like(known), torch.zeros_like(known)
    for place in range(25):
        offset = padded[:, place // 5 : place // 5 + height, place % 5 : place % 5 + width] - known
        weight = (_REACH**2 - offset.square()).clamp_(min=0)
        moment.addcmul_(weight, offset)
        total += weight
    return disparity + moment / total
