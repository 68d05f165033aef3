"""A transform near which the answer lies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import torch

from hopmatch._arrays import Array, Floats, as_tensor
from hopmatch.solvers.base import Solver
from hopmatch.spatial.answers import Answers
from hopmatch.spatial.fitting import Fitter
from hopmatch.spatial.items import take, upload
from hopmatch.spatial.kinds import Nested
from hopmatch.spatial.motions.base import Motion
from hopmatch.spatial.problem import Problem
from hopmatch.spatial.propose import Candidates, Hypotheses, propose, spread_rows
from hopmatch.spatial.transform import Transform

GivenPrior: TypeAlias = Transform[Array] | Array | Nested
GivenPriors: TypeAlias = GivenPrior | Sequence[GivenPrior | None] | None  # One for all pairs of sets, or one for each.

# Rough choices.
_SEEDS = 4
_ANCHORS = 128
_LOOSER = 4  # The factor on the slack of regions, for the first pairs.
_TEMPERATURE = 8  # Nats of cost per nat of output.
_STRAIN = 0.15  # By so much a prior's linear part may be off, for the first pairs.
_TRIES = 30.0  # About how many distinct answers lie near a prior.
_SAME_ROOMS = 0.1  # Distances below this are all alike.
_NEAR_RADII = 0.5  # An answer is near if it moves the rows by less than this ...
_NEAR_ROOMS = 2.0  # ... or this.


def take_prior(prior: GivenPrior, axes: int) -> Transform:
    """The caller's transform or matrix, checked."""
    if isinstance(prior, Transform) and len(prior.matrix) == axes + 1:
        return prior
    given = np.asarray(prior) if isinstance(prior, Transform) else prior
    matrix = as_tensor(given, "prior").double().numpy(force=True)
    if matrix.shape == (axes, axes + 1):
        matrix = np.concatenate([matrix, np.eye(axes + 1)[-1:]])
    if matrix.shape != (axes + 1, axes + 1):
        raise ValueError(
            f"`prior` must be a Transform or a matrix ({axes + 1}, {axes + 1}) from the first set to the second, "
            f"got the shape {matrix.shape}. For sets that are aligned, pass np.eye({axes + 1})."
        )
    if not np.isfinite(matrix).all() or np.linalg.slogdet(matrix).sign == 0:
        raise ValueError("`prior` must be finite and invertible. For a fundamental matrix, pass its Transform.")
    return Transform(matrix)


@dataclass(frozen=True, eq=False)
class Priors:
    """Those of B problems, in the coordinates of their Items.

    Attributes:
        matrix: (B, D + 1, D + 1) the affine maps that agree with them around the first sets' centres.
        expected: (B, n, D) where they put the rows.
    """

    matrix: Floats
    expected: Floats

    @staticmethod
    def of(priors: Sequence[Transform], problem: Problem) -> "Priors":
        first, second = problem.first, problem.second
        axes = first.points.shape[2]
        # Points on either side of the centre go with the rows, and give the affine map by central differences.
        cross = np.concatenate([np.eye(axes), -np.eye(axes)]) / 2
        points = np.concatenate([np.tile(cross, (len(priors), 1, 1)), first.points], 1)
        points = points * first.radius[:, None, None] + first.centre[:, None]
        mapped = np.array([prior(places) for prior, places in zip(priors, points, strict=True)])
        mapped = (mapped - second.centre[:, None]) / second.radius[:, None, None]
        matrix = np.tile(np.eye(axes + 1), (len(priors), 1, 1))
        matrix[:, :-1, :-1] = (mapped[:, :axes] - mapped[:, axes : 2 * axes]).mT
        matrix[:, :-1, -1] = mapped[:, : 2 * axes].mean(1)
        return Priors(matrix, mapped[:, 2 * axes :])

    def hypotheses(self, problem: Problem, motion: Motion, solver: Solver) -> Hypotheses:
        """The priors themselves, and what the network makes of the columns that lie near each row under them."""
        matrix = upload(self.matrix[:, None], problem.room.device)
        loose = problem.odds._replace(slack=_LOOSER * problem.odds.slack)
        column, cost, _ = Fitter(problem, motion, matrix, spread=1.0).candidates(loose)
        rows = spread_rows(problem.first, _ANCHORS)
        column, cost = (take(part[:, 0], rows)[:, None] for part in (column, cost))
        output = ((cost.amin((2, 3), keepdim=True) - cost) / _TEMPERATURE).exp().nan_to_num(0)
        frame = matrix[:, :, None, None, :-1, :-1].expand(*column.shape, -1, -1)
        near = propose(problem, motion, Candidates(rows, column, output, frame, _STRAIN), _SEEDS, solver)
        assert near.state is not None
        state = torch.cat([torch.full_like(near.state[:, :1], -1), near.state], 1)
        return replace(near, matrix=torch.cat([matrix, near.matrix], 1), state=state, tries=_TRIES)

    def applied(self, answers: Answers) -> Answers:
        """With the paired rows' distances from where they were expected. A prior says which way round is proper."""
        is_paired = answers.state >= 0
        pairs = np.maximum(is_paired.sum(2), 1)
        moved = np.linalg.norm(answers.landed - self.expected[:, None], axis=3)
        apart = moved.sum(2, where=is_paired) / pairs
        room = answers.room.sum(2, where=is_paired) / pairs
        radius = np.linalg.norm(self.matrix[:, :-1, :-1], axis=(1, 2)) / (self.matrix.shape[1] - 1) ** 0.5
        allowed = np.maximum(_NEAR_RADII * radius[:, None], _NEAR_ROOMS * room)
        distance = (apart + _SAME_ROOMS * room) / allowed
        is_mirrored = answers.is_mirrored ^ (np.linalg.det(self.matrix)[:, None] < 0)
        return replace(answers, distance=distance, is_mirrored=is_mirrored)
