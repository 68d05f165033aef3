"""Reads pairs, transforms and confidences off a finished search, for all of its problems at once."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hopmatch._arrays import Array, Boundary, Floats
from hopmatch.energies.matching.candidates import CandidateEnergy
from hopmatch.solvers.loop import Run
from hopmatch.solvers.solution import Solution
from hopmatch.spatial.search import Search
from hopmatch.spatial.selection import Fits, select
from hopmatch.spatial.transform import Bend, Transform
from hopmatch.spatial.verdict import LEAST_EVIDENCE

# Rough choices.
_ALIKE_PLACE = 0.4  # At this error, in rooms, a pair counts 1 / e in the similarity.
_PLAINLY_ALIKE = 0.75  # Too few items can never rule out chance. With this similarity, they keep their pairs.
_AS_GOOD = 0.75  # The share of an ambiguous answer's score from which another is listed beside it.
_MOST_LISTED = 4


class Outcome:
    """One hypothesis of each problem, by default the best. Arrays are (B, ...) in NumPy."""

    def __init__(self, search: Search, boundary: Boundary, chosen: NDArray[np.int64] | None = None) -> None:
        self.search = search
        self.boundary = boundary
        self.chosen = search.verdicts.best if chosen is None else chosen
        self._at = np.arange(len(self.chosen)), self.chosen
        self._others: dict[int, Outcome] = {}
        self._solutions: dict[Run, Solution] = {}
        self._outputs: dict[Run, NDArray[np.float32]] = {}

    @cached_property
    def state(self) -> NDArray[np.int64]:
        """(B, n) the pairs, whatever the verdict."""
        return self._settled_state()

    def _settled_state(self) -> NDArray[np.int64]:
        return self.search.answers.state[self._at].astype(np.int64)

    @cached_property
    def target(self) -> Floats:
        """(B, n, D) the rows' partners, in the coordinates of the Items."""
        return self.search.problem.second.points[self._at[0][:, None], self.state]

    @cached_property
    def fitness(self) -> Floats:
        """(B,) the number of pairs, less for those that fit badly."""
        answers = self.search.answers
        is_paired = self.state >= 0
        error = np.square(answers.landed[self._at] - self.target).sum(2)[is_paired]
        tolerance = _ALIKE_PLACE * answers.room[self._at][is_paired] + 1e-15
        closeness = np.exp(-error / np.square(tolerance))
        problem_of_pair = is_paired.nonzero()[0]
        return np.bincount(problem_of_pair, closeness, len(is_paired)).astype(np.float64)

    @cached_property
    def similarity(self) -> Floats:
        """(B,) the fitness as a share of both sides' items."""
        return 2 * self.fitness / (self.search.problem.first.counts + self.search.problem.second.counts)

    @cached_property
    def is_kept(self) -> NDArray[np.bool_]:
        """(B,) whether the pairs are reported."""
        verdicts = self.search.verdicts
        is_telling = (verdicts.score[self._at] >= LEAST_EVIDENCE) | (self.similarity >= _PLAINLY_ALIKE)
        return is_telling & verdicts.is_allowed[self._at] & (np.array(verdicts.verdict) != "mirror image")

    @cached_property
    def assignment(self) -> Array:
        """(B, n) the pairs that are reported, in the caller's form."""
        return self.give(np.where(self.is_kept[:, None], self.state, -1))

    @cached_property
    def identity(self) -> Array:
        """The matrix of the transform where nothing is paired."""
        return self.give(np.eye(self.target.shape[2] + 1))

    @cached_property
    def fits(self) -> Fits:
        """The simplest motion that explains each problem's pairs."""
        return self._selected()

    def _selected(self) -> Fits:
        answers = self.search.answers
        state = answers.state[self._at]
        weight = answers.weight[self._at]
        return select(self.search.options.motions, self.search.problem, state, weight, answers.matrix[self._at])

    @cached_property
    def transforms(self) -> list[tuple[str, Transform]]:
        """For each problem, the name of its motion and the transform, whatever the verdict."""
        first, second = self.search.problem.first, self.search.problem.second
        fits = self.fits
        by_motion = {motion: self.give(motion.restated(fits.matrix, first, second)) for motion in set(fits.motion)}
        affine = first.restated(fits.affine, second)
        given = None if all(motion.is_affine for motion in by_motion) else self.give(affine)
        transforms = []
        for at, motion in enumerate(fits.motion):
            bend = None
            if motion.is_flexible or not motion.maps_points:
                bend = self._bend(at, fits.affine[at], fits.weight[at])
            linear_part = None if given is None or motion.is_affine else given[at]
            transforms.append((motion.name, Transform(by_motion[motion][at], linear_part, bend)))
        return transforms

    def _bend(self, at: int, affine: Floats, weight: Floats) -> Bend:
        first, second = self.search.problem.first, self.search.problem.second
        is_used = weight > 1e-6 * weight.max()
        source = first.points[at, is_used]
        residual = self.target[at, is_used] - source @ affine[:-1, :-1].T - affine[:-1, -1]
        knots = source * first.radius[at] + first.centre[at]
        return Bend(knots, residual * second.radius[at], weight[is_used])

    def other(self, at: int, hypothesis: int) -> "Outcome":
        """An outcome in which problem `at` has that hypothesis."""
        if hypothesis == self.chosen[at]:
            return self
        if hypothesis not in self._others:
            self._others[hypothesis] = Outcome(self.search, self.boundary, np.full_like(self.chosen, hypothesis))
        return self._others[hypothesis]

    def distinct(self, at: int, least_pairs: int = 1) -> list[int]:
        """The best hypothesis, and then by score those that are allowed and share under half of their pairs."""
        verdicts = self.search.verdicts
        states = self.search.answers.state[at]
        kept = [int(self.chosen[at])]
        for hypothesis in np.argsort(-verdicts.score[at], kind="stable").tolist():
            is_paired = states[hypothesis] >= 0
            shared = ((states[kept] == states[hypothesis]) & is_paired).sum(1).max()
            if verdicts.is_allowed[at, hypothesis] and is_paired.sum() >= max(least_pairs, 2 * shared + 1):
                kept.append(hypothesis)
        return kept

    def as_good(self, at: int) -> list[int]:
        """The best hypothesis and, if it is ambiguous, those that fit about as well."""
        verdicts = self.search.verdicts
        best = int(self.chosen[at])
        if verdicts.verdict[at] != "ambiguous":
            return [best]
        score = verdicts.score[at]
        rivals = [rival for rival in self.distinct(at) if score[rival] >= _AS_GOOD * score[best]]
        return rivals[:_MOST_LISTED]

    def pairs(self, at: int) -> Array:
        """(n,) one problem's `assignment`."""
        return self.assignment[at, : self._rows(at)]

    def _rows(self, at: int) -> int:
        return int(self.search.problem.first.counts[at])

    def score(self, at: int) -> float:
        """The odds against scattered clutter, in powers of ten. An answer that is not allowed has none."""
        verdicts = self.search.verdicts
        best = at, self.chosen[at]
        return float(verdicts.score[best] if verdicts.is_allowed[best] else min(0, verdicts.score[best]))

    def evidence(self, at: int) -> float:
        return max(0.0, float(self.search.verdicts.evidence[at, self.chosen[at]]))

    def start(self, at: int) -> Array:
        """(n,) the nearest column of each row under the first motion, where no other row has the same."""
        nearest = self.search.answers.nearest[at, self.chosen[at], : self._rows(at)]
        is_alone = np.bincount(nearest + 1)[nearest + 1] == 1
        return self.give(np.where(is_alone, nearest, -1).astype(np.int64))

    def run_of(self, at: int) -> tuple[Run, int]:
        """The networks that gave one problem's pairs, and the place of its own among them."""
        return self.search.run_of(at, self.chosen[at])

    def confidence(self, at: int) -> Array:
        """(n,) float32: the graded output of each reported pair, shared among answers that are as good. Else 0."""
        run, place = self.run_of(at)
        if run not in self._outputs:
            assert isinstance(run.energy, CandidateEnergy)
            self._outputs[run] = run.energy.winning_outputs(run.state).numpy(force=True)
        outputs = self._outputs[run][place] * (self.state[at] >= 0)
        is_found = self.search.verdicts.verdict[at] == "found"
        answers = 1 if is_found else max(2, len(self.as_good(at)))
        share = np.float32(self.is_kept[at] / answers)
        return self.give(outputs[: self._rows(at)] * share)

    def network(self, at: int) -> Solution:
        """The last networks of the attempt that gave the answer."""
        run = self.run_of(at)[0]
        if run not in self._solutions:
            self._solutions[run] = run.for_caller(self.boundary).solution()
        return self._solutions[run]

    def give(self, array: NDArray[Any]) -> Array:
        """A host array in the caller's form, without a wait."""
        home = self.boundary.home
        if home is None:
            return array
        with torch.inference_mode(False):  # Or the caller could not use it in a graph.
            return torch.from_numpy(array).to(home, non_blocking=True)
