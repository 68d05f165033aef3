"""The result of matching two sets in space, and the verdict on it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import torch

from hopmatch._arrays import Array, Boundary
from hopmatch.geometry.alignment import Alignments
from hopmatch.geometry.rivals import distinct, is_rivalled
from hopmatch.geometry.transform import Transform
from hopmatch.solvers.loop import Run
from hopmatch.solvers.solution import Solution

AS_GOOD = 0.94  # Another answer with this share of the best one's support makes the match ambiguous.
_NEARLY_WHOLE = 0.9  # Descriptors that agree up to this similarity outweigh rivals that fit in place alone.
_PLAINLY_ALIKE = 0.75  # Too few items can never rule out chance. With this similarity, they keep their pairs.

Verdict = Literal["found", "ambiguous", "mirror image", "not beyond chance", "not checked"]


@dataclass(frozen=True, eq=False)
class Candidate:
    """One way to lay the first set on the second."""

    assignment: Array  # (n,) int64: each item's place in the second set, or -1. One-to-one.
    similarity: float  # In [0, 1]: the share of both sides' items that are paired, less for pairs that fit badly.
    transform: Transform


@dataclass(frozen=True, eq=False)
class Match(Candidate):
    """The best candidate. Where nothing matches, no item is paired and the transform is the identity."""

    verdict: Verdict
    candidates: tuple[Candidate, ...]  # The best answer, and any that are as good.
    start: Array  # (n,) the pairs of the best starting point, before any network ran
    _columns: int = field(repr=False)
    _run: Run = field(repr=False)

    @property
    def found(self) -> bool:
        """Whether there is one clear answer that chance does not explain."""
        return self.verdict == "found"

    @property
    def active(self) -> Array:
        """(n, m) bool: the neurons that are on. Only a classic network's can break one-to-one."""
        if self.verdict == "not checked":
            return self.network.state > 0
        state = torch.as_tensor(self.assignment)
        return self._run.energy.boundary.give(state[:, None] == torch.arange(self._columns, device=state.device))

    @cached_property
    def network(self) -> Solution:
        """The neurons, with both outputs. Except in a classic preset, there is a batch of them, one per hypothesis."""
        return self._run.solution()


def read_match(
    found: Alignments, which: int, columns: int, boundary: Boundary, most_alarms: float = 0, described: bool = False
) -> Match:
    """The best of one second set's replicas. It is significant if the logarithm of its false alarms is low enough."""
    support, states = found.support[which].tolist(), found.state[which]
    best, *others = sorted(range(len(support)), key=lambda replica: -support[replica])
    alarms = found.false_alarms[which].tolist()
    by_place = not described or bool(found.similarity[which, best] < _NEARLY_WHOLE)
    close = (
        other
        for other in others
        if support[other] >= AS_GOOD * support[best] or (by_place and is_rivalled(alarms[best], alarms[other]))
    )
    answers = distinct(states, [best, *close], 0)
    candidates = tuple(
        Candidate(
            boundary.give(states[replica].clone()),
            min(1.0, float(found.similarity[which, replica])),
            Transform(boundary.give(found.matrix[which, replica].clone())),
        )
        for replica in answers
    )
    significant, first = alarms[best] < most_alarms, candidates[0]
    verdict: Verdict = "not beyond chance" if not significant else "ambiguous" if len(answers) > 1 else "found"
    start, found.run.energy.boundary = boundary.give(found.start[which, 0].clone()), boundary
    match = Match(first.assignment, first.similarity, first.transform, verdict, candidates, start, columns, found.run)
    return match if significant or match.similarity >= _PLAINLY_ALIKE else unmatched(match, verdict, boundary)


def unmatched(match: Match, verdict: Verdict, boundary: Boundary) -> Match:
    """`match` with no pairs."""
    identity = Transform(boundary.give(torch.eye(len(match.transform.matrix), dtype=torch.float64)))
    return replace(
        match, assignment=match.assignment * 0 - 1, transform=identity, similarity=0.0, verdict=verdict, candidates=()
    )
