"""The fast preset with more spent on what it cannot see: occlusions, and the strip outside the other view."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch._statistics import median
from hopmatch.stereo import fast
from hopmatch.stereo.fast import CELL, PENALTIES, TRUNCATION, Start
from hopmatch.stereo.pair import Pair
from hopmatch.stereo.preset import Settle, Settled
from hopmatch.stereo.view import View
from hopmatch_kernels import paths
from hopmatch_kernels.visibility import Sight, recost
from hopmatch_kernels.volume import volume

SOLVER = replace(fast.SOLVER, iterations=2)
_IN_FRONT = 8
_TRUSTED = 20  # The least support of a cell from which a slope is taken.
_RUN, _ROWS = 20, 31  # Cells along a row that give its slope, and rows whose slopes are pooled.


def working_memory(pair: Pair) -> float:
    """Bytes, at most."""
    return fast.working_memory(pair) + pair.pixels * (
        30 + pair.labels * (0.4 if pair.boundary.device.type == "cpu" else 1.3)
    )


def run(pair: Pair, left: View, right: View, settle: Settle) -> Settled:
    """The same network as in the fast preset, from a better start."""
    start = fast.begin(pair, left, right)
    cells = with_slopes(start, refilled(start, left.guide, start.labels[:, ::CELL, ::CELL].contiguous()))
    rows = torch.stack([cells] * CELL, 3).flatten(2)[..., : start.labels.shape[2]]
    labels = torch.stack([rows] * CELL, 2).flatten(1, 2)[:, : start.labels.shape[1]]
    return fast.finish(pair, left, replace(start, labels=labels.contiguous()), settle)


def refilled(start: Start, guide: Tensor, cells: Tensor) -> Tensor:
    """Pass messages again, with the costs of unconfirmed cells replaced by what visibility allows.

    So gaps fill from every side, along the image's edges, and not from their row alone.
    """
    census, cost = start.census, volume(start.census, CELL)
    sizes = census.low, census.labels, guide.shape[3]
    recost(cost, Sight(cells, start.support, start.right_labels, *sizes, TRUNCATION, _IN_FRONT))
    return cells.where(start.support > 0, paths.strongest(cost, paths.cell_guide(guide, CELL), PENALTIES).label)


def with_slopes(start: Start, cells: Tensor) -> Tensor:
    """Let the surfaces at both ends of each row run on with their slope, where the right view does not show them."""
    measured = (torch.cat([own, own.flip(2)]) for own in (start.peaks.position, start.support))
    at_left, at_right = _rise_to_edge(*measured).chunk(2)
    return (cells + at_left + at_right.flip(2)).clamp_(0, start.census.labels - 1)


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
    slope = median(pad(slope, (_ROWS // 2, _ROWS // 2)).unfold(1, _ROWS, 1), 2)[..., None]
    return (
        (slope * (torch.arange(position.shape[2], device=position.device) - first.float()).clamp_(max=0))
        .round_()
        .short()
    )
