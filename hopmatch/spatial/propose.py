"""From candidate pairs to first motions: a network of the candidates settles from each of several seeds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hopmatch.energies.matching.candidates import CandidateEnergy
from hopmatch.solvers.base import Solver
from hopmatch.solvers.loop import settle
from hopmatch.spatial.items import Items, take, upload
from hopmatch.spatial.motions.base import Motion, homogeneous
from hopmatch.spatial.problem import Problem
from hopmatch_kernels import links
from hopmatch_kernels.links import SLOTS, Links, Neurons

# The first network's energy, chosen on half of the photographs. A neuron cannot pay for itself unless it is among the
# most promising, so the state grows from the seed along the links.
_BEST_COST = -0.1
_COST_PER_NAT = 0.3  # Of its output below the best.
_TOLL = 0.25  # Two pairs that agree by less than this repel.
_NOISE = 0.3  # Rooms.

# Rough estimates.
_FRAMES_PER_PAIR = 30.0  # About how many distinct ways a row can lie on a column.
_ANOTHER_ROUND = 48, 600, 6000  # Rows. A round takes a hypothesis about three times as far from its seed.


@dataclass(frozen=True, eq=False)
class Candidates:
    """SLOTS possible partners for each of a rows, on each of S sides: the first set as it is, and perhaps mirrored.

    Attributes:
        rows: (B, a) int64, all different.
        column: (B, S, a, SLOTS) int32, or -1.
        output: (B, S, a, SLOTS) from 0 to 1, how promising each is by itself. 0 where the column is -1.
        frame: (B, S, a, SLOTS, D, D) the linear map from the row's surroundings to the column's.
        strain: The error of a frame, as a share of the distance over which it is applied.
    """

    rows: Tensor
    column: Tensor
    output: Tensor
    frame: Tensor
    strain: float


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """H ways to lay each of B first sets on its second.

    Attributes:
        motion: Under which they grow.
        matrix: (B, H, D + 1, D + 1) homogeneous, in the coordinates of the Items.
        state: (B, H, n) int32, the pairs that each rests on, if any are known.
        spread: How far the rows are likely to land from their partners, in rooms.
        rounds: Of settling and fitting, before the best are chosen.
        tries: (B,) or a number: among how many they were chosen.
        keeps_all: Whether all go on to the verdict, in order, and not only the best and their rivals.
    """

    motion: Motion
    matrix: Tensor
    state: Tensor | None = None
    spread: float = 0.15
    rounds: int = 2
    tries: NDArray[Any] | float = 1.0
    keeps_all: bool = False


def spread_rows(items: Items, most: int) -> Tensor:
    """(B, a) up to `most` different rows, spread evenly over each set. Those past a small set's end are padding."""
    count = min(most, items.points.shape[1])
    step = np.maximum(items.counts[:, None] / count, 1)
    return upload((np.arange(count) * step).astype(np.int64), items.position.device)


def propose(problem: Problem, motion: Motion, candidates: Candidates, seeds: int, solver: Solver) -> Hypotheses:
    """`seeds` hypotheses for each side."""
    batch, sides, anchors, _ = candidates.column.shape
    candidates = _admitted(candidates, motion, problem)
    source = take(problem.first.position, candidates.rows)
    cost = _BEST_COST - _COST_PER_NAT * candidates.output.log()
    neurons = Neurons(
        column=candidates.column.flatten(0, 1),
        cost=cost.flatten(0, 1),
        frame=candidates.frame.flatten(0, 1).movedim(2, -1).contiguous(),
        source=source,
        neighbour=torch.arange(anchors, dtype=torch.int32, device=source.device).repeat(1, anchors, 1),
        target=problem.second.position,
        unit=problem.columns.unit,
        noise=problem.grain * _NOISE,
    )
    constants = Links(weight=1.0, toll=_TOLL, strain=candidates.strain)
    seed = links.seeds(neurons, constants, candidates.output.flatten(0, 1), seeds).long()

    # Each network starts with only its seed on.
    anchor = seed // SLOTS
    column = take(neurons.column.flatten(1), seed)
    start = column.new_full((batch * sides, seeds, anchors), -1)
    start.scatter_(2, anchor[..., None], column[..., None])
    energy = CandidateEnergy(neurons, constants, batch * sides * seeds)
    settled = settle(energy, start.flatten(0, 1), solver).state.view(batch, sides * seeds, anchors)

    state = settled.new_full((batch, sides * seeds, problem.doubt.shape[1]), -1)
    state.scatter_(2, candidates.rows[:, None].expand_as(settled), settled)

    # A hypothesis's first motion is its seed's frame, through its seed's two places.
    frame = take(candidates.frame.flatten(0, 1).flatten(1, 2), seed)
    frame = frame.unflatten(0, (batch, sides)).flatten(1, 2)
    origin = take(source, anchor.view(batch, -1))
    image = take(problem.second.position, column.view(batch, -1).clamp(min=0))
    tries = _FRAMES_PER_PAIR * problem.first.counts * problem.second.counts
    rounds = 1 + sum(problem.doubt.shape[1] > count for count in _ANOTHER_ROUND)
    return Hypotheses(motion, homogeneous(frame, origin, image), state, rounds=rounds, tries=tries)


def _admitted(candidates: Candidates, motion: Motion, problem: Problem) -> Candidates:
    """The candidates with frames that the motion admits. Those that had others promise less."""
    if not motion.keeps_scale:
        return candidates
    ratio = upload(problem.first.radius / problem.second.radius, candidates.frame.device).view(-1, 1, 1, 1, 1, 1)
    frame = motion.nearest_frame(candidates.frame, ratio)
    strain = ((frame - candidates.frame) / ratio).square().mean(-1).sum(-1)
    output = (candidates.output / (1 + strain / candidates.strain**2)).nan_to_num(0)
    return replace(candidates, frame=frame, output=output)
