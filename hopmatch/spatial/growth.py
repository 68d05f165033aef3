"""Grows each hypothesis: the columns near each row become its candidates, the network settles, the motion is fitted."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch.energies.base import Energy
from hopmatch.energies.matching.candidates import CandidateEnergy
from hopmatch.solvers.base import Clock, Network, Solver
from hopmatch.solvers.hopfield import Hopfield, TwoOutputs
from hopmatch.solvers.loop import Run, settle
from hopmatch.spatial.answers import Answers
from hopmatch.spatial.fitting import Fitter
from hopmatch.spatial.items import download, take, upload
from hopmatch.spatial.problem import Problem
from hopmatch.spatial.propose import Hypotheses
from hopmatch_kernels import nearby
from hopmatch_kernels.links import SLOTS, Links, Neurons

# The links, chosen on half of the photographs: their noise beside that of the places, their weight and their toll.
_LINK_NOISE = 1.5
_LINKS = Links(weight=0.3, toll=0.3, strain=0.0)

# Rough choices.
_PRIOR_POWER = 0.6  # Of the prior odds for a pair. At 1, leftovers are paired at any distance.
_OTHERS = 3  # The hypotheses that go on beside the leader ...
_SHIFTS = 4  # ... and its copies that are moved by a neighbour: on a square grid, one each way.
_MIRRORED_LEAD = 0.6  # A mirror image that is not allowed competes with this share of its gain.
_FAR = 100.0  # Radii. A shift to padding goes no further.


@dataclass(frozen=True)
class Descent(Solver):
    """`Hopfield(step=1)` with all of its sweeps in one launch, so that it never waits for a GPU."""

    def run(self, energy: Energy, start: Tensor | None, seed: int, clock: Clock) -> Iterator[Network]:
        assert isinstance(energy, CandidateEnergy)
        state = energy.guess() if start is None else start
        yield TwoOutputs(energy, state, Hopfield.gain, ~energy.descend(state))


def grow(
    problem: Problem, hypotheses: Hypotheses, solver: Solver, allow_mirror: bool, trace: bool
) -> tuple[Answers, Run]:
    """Settle and fit, first for all hypotheses and then for the best and their rivals. The only wait is at the end."""
    fitter = Fitter(problem, hypotheses.motion, hypotheses.matrix, hypotheses.spread)
    if hypotheses.state is not None:
        fitter.start(hypotheses.state)
    closing = min(hypotheses.rounds, 2)  # Rounds after the best are chosen.
    may_shift_locally = closing > 1 or problem.odds.is_listed
    for turn in range(hypotheses.rounds + closing):
        column, cost, _ = fitter.candidates(problem.odds)
        if turn == 0:
            nearest = column[..., 0]
        energy = energy_of(problem, fitter.rows, column, cost)
        state = settle(energy, None, solver).state.view(column.shape[:3])
        fitter.refit(state, locally=turn > 0 and may_shift_locally)
        if turn == hypotheses.rounds - 1 and not hypotheses.keeps_all:
            parents, shift = _branches(fitter, state, _gain(column, cost, state), allow_mirror)
            fitter.branch(parents, shift)
            nearest = take(nearest, parents)

    fitter.trust()
    column, cost, remoteness = fitter.candidates(problem.last_odds or problem.odds)
    energy = energy_of(problem, fitter.rows, column, cost + _toll(problem, state))
    run = settle(energy, None, solver, trace=trace)
    state = run.state.view_as(state)
    gain = problem.evidence(_gain(column, cost, state))
    return _downloaded(fitter, hypotheses, state, gain, remoteness, nearest), run


def _downloaded(
    fitter: Fitter, hypotheses: Hypotheses, state: Tensor, gain: Tensor, remoteness: Tensor, nearest: Tensor
) -> Answers:
    _, weight, noise = fitter.weigh(state)
    landed = fitter.rows.probes[:, :, :, 0]
    of_rows = {
        "state": state,
        "gain": gain,
        "remoteness": remoteness,
        "landed": landed,
        "room": fitter.room,
        "weight": weight,
        "nearest": nearest,
    }
    matrix, deviation, *arrays = download(fitter.matrix, noise, *of_rows.values())

    motion = fitter.motion
    axes = fitter.problem.probes.shape[3]
    ones = np.ones(noise.shape)
    is_shifted = np.zeros(noise.shape, bool)
    if not hypotheses.keeps_all:  # `_branches` puts them right after the leader.
        shifts = min(_SHIFTS, fitter.problem.second.points.shape[1] - 1)
        is_shifted[:, 1 : 1 + shifts] = True
    return Answers(
        **dict(zip(of_rows, arrays, strict=True)),
        matrix=matrix[..., : axes + 1],
        strain=motion.strain(matrix) / deviation,
        fitted=ones * motion.least_pairs(axes),
        tries=ones * np.reshape(hypotheses.tries, (-1, 1)),
        is_shifted=is_shifted,
        is_mirrored=motion.is_mirrored(torch.from_numpy(matrix)).numpy(),
        distance=np.zeros(noise.shape),
        has_colours=(ones > 0) & np.reshape(fitter.problem.has_colours, (-1, 1)),
    )


def _gain(column: Tensor, cost: Tensor, state: Tensor) -> Tensor:
    """(B, H, n) minus the cost of each row's pair, or 0."""
    return cost.where(column == state[..., None], 0).nan_to_num_(posinf=0).sum(3).neg_()


def _branches(fitter: Fitter, state: Tensor, gain: Tensor, allow_mirror: bool) -> tuple[Tensor, Tensor]:
    """The hypotheses that go on: the leader, the best that differ from it, and the leader moved by a neighbour.

    Where the layout repeats, those last are a period off. They are the rivals that the verdict needs most, and one of
    them may be the true answer.

    Returns:
        (B, H) the hypothesis that each comes from, and (B, H, D) by how much it is moved.
    """
    second = fitter.problem.second
    if not allow_mirror:
        gain = gain.where(~fitter.motion.is_mirrored(fitter.matrix)[..., None], gain * _MIRRORED_LEAD)
    leader = gain.sum(2).argmax(1, keepdim=True)
    leading = take(state, leader)
    gain_beside_leader = gain.masked_fill(state == leading, 0).sum(2).scatter_(1, leader, -torch.inf)
    kept = gain_beside_leader.topk(min(_OTHERS, gain.shape[1] - 1)).indices

    # The shifts lead from the column of the leader's best pair to that column's nearest, the first being itself.
    best_row = take(gain, leader).argmax(2, keepdim=True)
    pivot = leading.gather(2, best_row)[:, 0].clamp(min=0)
    neighbours = take(second.nearest[0], pivot)[:, 0, : 1 + _SHIFTS]
    shift = take(second.position, neighbours) - take(second.position, pivot)
    shift = shift.clamp_(-_FAR, _FAR)
    parents = torch.cat([leader.expand_as(neighbours), kept], 1)
    return parents, pad(shift, (0, 0, 0, kept.shape[1]))


def _toll(problem: Problem, state: Tensor) -> Tensor:
    """(B, H, 1, 1) added to each cost. Where nearly all items have partners, two that are left over belong together."""
    pairs = np.arange(state.shape[2] + 1)
    rows, columns = (items.counts[:, None] + 2 for items in (problem.first, problem.second))
    left_over = (rows - pairs).clip(min=2) * (columns - pairs).clip(min=2) / (rows * columns)
    table = upload(_PRIOR_POWER * np.log(left_over), state.device)
    return table.gather(1, (state >= 0).sum(2))[..., None, None]


def energy_of(problem: Problem, rows: nearby.Rows, column: Tensor, cost: Tensor) -> CandidateEnergy:
    """The rows are where the motion puts them, so every frame is the identity: neighbours should be off alike."""
    axes = rows.probes.shape[-1]
    neurons = Neurons(
        column=column.flatten(0, 1),
        cost=cost.flatten(0, 1),
        frame=cost.new_empty((0, 0, axes, axes, SLOTS)),
        source=rows.probes[:, :, :, 0].flatten(0, 1).contiguous(),
        neighbour=problem.first.links,
        target=problem.second.position,
        unit=problem.columns.unit,
        noise=rows.noise.flatten() * _LINK_NOISE,
    )
    links = _LINKS._replace(weight=_LINKS.weight * problem.linking)
    return CandidateEnergy(neurons, links, len(neurons.cost))
