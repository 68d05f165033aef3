"""The default method: networks started from several geometric hypotheses, for many models at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from hopmatch.geometry.chance import combined, log_false_alarms
from hopmatch.geometry.hypotheses import propose
from hopmatch.geometry.network import Placed
from hopmatch.geometry.sites import take
from hopmatch.geometry.transform import homogeneous, turning
from hopmatch.solvers.base import Solver
from hopmatch.solvers.loop import Run, settle
from hopmatch.surfaces.regions import Regions
from hopmatch.surfaces.shapes import Shapes, shape_costs

_ROUNDS = 3  # Of settling, then fitting the transform and the tolerances to the result.
_TRIED = 64
_NEURONS_AT_ONCE = 2**21  # Past this, fewer replicas run.
_ALIKE_PLACE, _ALIKE_SIZE = 0.4, 0.3  # At these errors, in spacings and in log length, a pair counts 1 / e.


@dataclass(frozen=True, eq=False)
class Alignments:
    """R replicas for each of V models. All are (V, R, ...), and `run` has the batch V * R."""

    run: Run
    start: Tensor  # int64 (n): the pairs that the hypothesis alone gives
    state: Tensor  # int64 (n)
    matrix: Tensor  # (3, 3) in the callers' coordinates
    support: Tensor  # How well the pairs fit, summed with more weight on regions that have few look-alikes.
    similarity: Tensor
    false_alarms: Tensor  # A logarithm.


def align(
    scene: Regions, models: Sequence[Regions], mirrored: Sequence[bool], solver: Solver, device: torch.device,
    trace: bool,
) -> Alignments:  # fmt: skip
    """Match a scene with each model, or with its mirror image where `mirrored` says so."""
    first, second = Shapes.of([scene], device, [False]), Shapes.of(models, device, mirrored)
    rarity = first.rarity()[0]
    if len(scene) > 1 and second.size.shape[1] > 1:
        replicas = max(1, min(3, _NEURONS_AT_ONCE // (len(scene) * second.size.shape[1])))
        matrix = propose(first.sites, second.sites, (first.size, second.size), rarity, _TRIED, replicas)
    else:
        matrix = _by_shape_alone(first, second)
    shape = matrix.shape[:2]
    model = torch.arange(len(models), device=device).repeat_interleave(shape[1])
    second = second[model]

    placed = Placed(first.sites, second.sites, matrix.flatten(0, 1))
    start = state = placed.mutual_nearest()
    for _ in range(_ROUNDS):
        energy = placed.energy(state, shape_costs(first, second, placed.matrix, state))
        run = settle(energy, state.int(), solver, trace=trace)
        state = run.state.long()
        placed = placed.refitted(state)

    place, size = placed.misfit(state).norm(dim=-1), (first.under(placed.matrix)[0] - take(second.size, state)).abs()
    columns = second.sites.present.sum(1)
    alike = torch.exp(-((place / _ALIKE_PLACE) ** 2) - (size / _ALIKE_SIZE) ** 2).nan_to_num(0)
    chance = combined(
        torch.pi * place.clamp(min=1e-3) ** 2, size.clamp(min=1e-3) / (second.spread(second.size)[:, None] + 1e-9)
    )
    hypotheses = 30 * len(scene) * columns
    false_alarms = log_false_alarms(chance.nan_to_num(1), columns.clamp(max=len(scene)), hypotheses, fitted=2)

    matrix = first.sites.into(second.sites, placed.matrix)
    matrix[:, 0] *= 1 - 2 * torch.tensor(mirrored, device=device)[model, None]
    results = start, state, matrix, alike @ rarity, 2 * alike.sum(1) / (len(scene) + columns), false_alarms
    return Alignments(run, *(result.unflatten(0, shape) for result in results))


def _by_shape_alone(first: Shapes, second: Shapes) -> Tensor:
    """(V, 1, 3, 3) for a single region on either side: lay the two that are most alike in stretch on each other."""
    unlike = (first.stretch.abs()[..., None] - second.stretch.abs()[:, None]).abs()
    best = unlike.masked_fill(~second.sites.present[:, None], torch.inf).flatten(1).argmin(1, keepdim=True)
    row, column = best // unlike.shape[2], best % unlike.shape[2]
    angle = (take(second.stretch, column).angle() - take(first.stretch, row).angle()) / 2
    turn = torch.polar((take(second.size, column) - take(first.size, row)).exp(), angle)
    return homogeneous(turning(turn), take(first.sites.position, row), take(second.sites.position, column))
