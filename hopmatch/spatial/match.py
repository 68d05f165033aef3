"""The result of matching two sets in space."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, Protocol, TypeVar

import torch

from hopmatch._arrays import Array
from hopmatch._calls import public
from hopmatch.solvers.solution import Solution
from hopmatch.spatial.kinds import ArrayKind
from hopmatch.spatial.outcome import Outcome
from hopmatch.spatial.transform import Transform
from hopmatch.spatial.verdict import Verdict


@dataclass(frozen=True, eq=False)
class Candidate(Generic[ArrayKind]):
    """One way to lay the first set on the second.

    Attributes:
        assignment: (n,) int64: each item's place in the second set, or -1. One-to-one.
        similarity: From 0 to 1: the share of both sides' items that are paired, less for pairs that fit badly.
        transform: From the first set to the second.
        motion: The name of its family, or None where nothing is paired.
    """

    assignment: ArrayKind
    similarity: float
    transform: Transform[ArrayKind]
    motion: str | None


class Details(Protocol[ArrayKind]):
    """Works out the parts of a Match that few callers read."""

    def confidence(self) -> ArrayKind: ...
    def candidates(self) -> tuple[Candidate[ArrayKind], ...]: ...
    def start(self) -> ArrayKind: ...
    def active(self) -> ArrayKind: ...
    def network(self) -> Solution: ...


@dataclass(frozen=True, eq=False)
class Match(Candidate[ArrayKind]):
    """The best way to lay n items on m others. Where nothing matches, none is paired and the transform is the identity.

    Attributes:
        assignment: (n,) int64: each item's place in the second set, or -1. One-to-one.
        similarity: From 0 to 1: the share of both sides' items that are paired, less for pairs that fit badly.
        transform: From the first set to the second.
        motion: The name of its family, or None where nothing is paired.
        verdict: "found", "ambiguous", "mirror image", "not beyond chance", or in a classic preset "not checked".
        evidence: The estimated odds against chance, in powers of ten. `found` needs 3.
    """

    verdict: Verdict
    evidence: float
    _details: Details[ArrayKind] = field(repr=False)

    @property
    def found(self) -> bool:
        """Whether there is one clear answer that chance does not explain."""
        return self.verdict == "found"

    @cached_property
    @public
    def confidence(self) -> ArrayKind:
        """(n,) float32 from 0 to 1: the graded output of each item's pair, or 0 where it has none."""
        return self._details.confidence()

    @cached_property
    @public
    def candidates(self) -> tuple[Candidate[ArrayKind], ...]:
        """The best answer, and any that are as good. Empty where nothing is paired."""
        return self._details.candidates()

    @cached_property
    def start(self) -> ArrayKind:
        """(n,) int64: the pairs that the answer's first motion gives by nearness alone."""
        return self._details.start()

    @property
    def active(self) -> ArrayKind:
        """(n, m) bool: the neurons that are on. Only a classic network's can break one-to-one."""
        return self._details.active()

    @cached_property
    def network(self) -> Solution:
        """The neurons, with both outputs: a network for each hypothesis, of all the pairs that were solved together."""
        return self._details.network()


MatchT = TypeVar("MatchT", bound=Match)


def read_match(kind: type[MatchT], outcome: Outcome, at: int, **more: Any) -> MatchT:
    """The answer to one of the outcome's problems. `more` are the fields that `kind` adds to those of a Match."""
    verdict = outcome.search.verdicts.verdict[at]
    return kind(*_fields(outcome, at), verdict, outcome.evidence(at), _Details(outcome, at), **more)


@dataclass(frozen=True, eq=False)
class _Details:
    outcome: Outcome
    at: int

    def confidence(self) -> Array:
        return self.outcome.confidence(self.at)

    def candidates(self) -> tuple[Candidate, ...]:
        hypotheses = self.outcome.as_good(self.at) if self.outcome.is_kept[self.at] else []
        outcomes = [self.outcome.other(self.at, hypothesis) for hypothesis in hypotheses]
        return tuple(Candidate(*_fields(outcome, self.at)) for outcome in outcomes)

    def start(self) -> Array:
        return self.outcome.start(self.at)

    def active(self) -> Array:
        state = torch.as_tensor(self.outcome.pairs(self.at))
        count = int(self.outcome.search.problem.second.counts[self.at])
        columns = torch.arange(count, device=state.device)
        return self.outcome.boundary.give(state[:, None] == columns)

    def network(self) -> Solution:
        return self.outcome.network(self.at)


def _fields(outcome: Outcome, at: int) -> tuple[Array, float, Transform, str | None]:
    if not outcome.is_kept[at]:
        return outcome.pairs(at), 0.0, Transform(outcome.identity), None
    motion, transform = outcome.transforms[at]
    return outcome.pairs(at), min(1.0, float(outcome.similarity[at])), transform, motion
