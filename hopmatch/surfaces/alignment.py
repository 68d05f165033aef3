"""The default method: networks started from several geometric hypotheses, for many models at once."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from hopmatch.geometry.alignment import Alignments, Settled
from hopmatch.geometry.hypotheses import Cues, anchors_for, propose
from hopmatch.geometry.network import Placed, typical
from hopmatch.geometry.sites import take
from hopmatch.geometry.transform import homogeneous, turning
from hopmatch.solvers.base import Solver
from hopmatch.surfaces.regions import Regions
from hopmatch.surfaces.shapes import Shapes, shape_costs

_TRIED = 64
_ALIKE_SIZE = 0.3  # At this error in log length, a pair counts 1 / e.
_TELLING, _SAME_SIZE = 0.25, 0.035  # Sizes agree within this share of their spread, or within this error in any case.


def align(
    scene: Regions, models: Sequence[Regions], mirrored: Sequence[bool], solver: Solver, device: torch.device,
    trace: bool, replicas: int = 3,
) -> Alignments:  # fmt: skip
    """Match a scene with each model, or with its mirror image where `mirrored` says so."""
    first, second = Shapes.of([scene], device, [False]), Shapes.of(models, device, mirrored)
    rarity, most = first.rarity()[0], second.size.shape[1]
    if len(scene) > 1 and most > 1:
        cues, anchors = Cues((first.size, second.size), rarity), torch.arange(len(scene), device=device)
        anchors = anchors[:: max(1, len(scene) // anchors_for(most, 2))]
        tried = _TRIED if len(models) <= 2 else min(_TRIED, 2 * len(scene))
        matrix = propose(first.sites, second.sites, cues, anchors, tried, replicas)
    else:
        matrix = _by_shape_alone(first, second)
    model = torch.arange(len(models), device=device).repeat_interleave(matrix.shape[1])
    second = second[model]
    placed = Placed(first.sites, second.sites, matrix.flatten(0, 1), sizes=(first.size, second.size))
    settled = Settled.of(placed, partial(shape_costs, first, second), None, solver, trace)

    size = (first.under(settled.placed.matrix)[0] - take(second.size, settled.state)).abs()
    chance = size.clamp(min=1e-3) / (second.spreads[0][:, None] + 1e-9)
    found = settled.judged(len(models), rarity, (size / _ALIKE_SIZE) ** 2, chance)
    found.matrix[:, :, 0] *= 1 - 2 * torch.tensor(mirrored, device=device)[:, None, None]
    error = typical(size.masked_fill(settled.state < 0, torch.nan))
    return replace(
        found, layout_only=(error > (_TELLING * second.spreads[0]).clamp(min=_SAME_SIZE)).view(len(models), -1)
    )


def _by_shape_alone(first: Shapes, second: Shapes) -> Tensor:
    """(V, 1, 3, 3) for a single region on either side: lay the two that are most alike in stretch on each other."""
    unlike = (first.stretch.abs()[..., None] - second.stretch.abs()[:, None]).abs()
    best = unlike.masked_fill(~second.sites.present[:, None], torch.inf).flatten(1).argmin(1, keepdim=True)
    row, column = best // unlike.shape[2], best % unlike.shape[2]
    angle = (take(second.stretch, column).angle() - take(first.stretch, row).angle()) / 2
    turn = torch.polar((take(second.size, column) - take(first.size, row)).exp(), angle)
    return homogeneous(turning(turn), take(first.sites.position, row), take(second.sites.position, column))
