"""Gathers the answers to a batch of problems, one set of hypotheses at a time, and judges them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hopmatch._checks import require_one_of
from hopmatch.solvers.base import Solver
from hopmatch.solvers.hopfield import Hopfield
from hopmatch.solvers.loop import Run
from hopmatch.spatial.answers import Answers
from hopmatch.spatial.growth import Descent, grow
from hopmatch.spatial.motions import MOTIONS
from hopmatch.spatial.motions.base import Motion
from hopmatch.spatial.priors import Priors
from hopmatch.spatial.problem import Problem
from hopmatch.spatial.propose import Candidates, Hypotheses, propose
from hopmatch.spatial.transform import Transform
from hopmatch.spatial.verdict import Verdicts, judge


@dataclass(frozen=True)
class Options:
    """What the caller asked for, with the same meaning in every task.

    Attributes:
        motions: Those that the answer may have, the simplest first.
        allow_mirror: Whether it may be a mirror image.
        solver: The dynamics of every network.
        trace: Whether the last networks record their sweeps.
    """

    motions: tuple[Motion, ...]
    allow_mirror: bool
    solver: Solver
    trace: bool

    @staticmethod
    def of(
        motion: str | Motion, axes: int, allow_mirror: bool = False, solver: Solver | None = None, trace: bool = False
    ) -> "Options":
        """Check the arguments of a call on points with so many axes."""
        if isinstance(motion, Motion):
            motions: tuple[Motion, ...] = (motion,)
        else:
            usable = {name: family for name, family in MOTIONS.items() if axes in family.axes}
            require_one_of(motion, "motion", ["auto", *usable])
            motions = tuple(usable.values()) if motion == "auto" else (usable[motion],)
        if solver is None:
            solver = Hopfield(step=1) if trace else Descent()  # A trace needs the sweeps one by one.
        return Options(motions, bool(allow_mirror), solver, bool(trace))

    @property
    def searched(self) -> Motion:
        """The motion under which the search runs."""
        return self.motions[-1] if self.motions[-1].maps_points else MOTIONS["smooth"]


class Search:
    """`answers` and `verdicts` hold for all the hypotheses that were added so far."""

    answers: Answers
    verdicts: Verdicts

    def __init__(self, problem: Problem, options: Options, priors: Sequence[Transform] | None = None) -> None:
        self.problem = problem
        self.options = options
        self.priors = None if priors is None else Priors.of(priors, problem)
        self.last_motion = options.searched  # Under which the latest hypotheses grew.
        self._runs: list[Run] = []

    def propose(self, candidates: Candidates, seeds: int, motion: Motion | None = None) -> Hypotheses:
        """`seeds` hypotheses for each side of the candidates, by default under the searched motion."""
        return propose(self.problem, motion or self.options.searched, candidates, seeds, self.options.solver)

    def run(self, attempts: Iterable[Hypotheses]) -> "Search":
        """Try the priors, and then each attempt, until every problem has its answer."""
        if self.priors:
            self.add(self.priors.hypotheses(self.problem, self.options.searched, self.options.solver))
            if self.verdicts.are_found:
                return self
        for hypotheses in attempts:
            self.add(hypotheses)
            if self.verdicts.are_found:
                break
        return self

    def add(self, hypotheses: Hypotheses) -> None:
        """Grow them, and judge again."""
        self.last_motion = hypotheses.motion
        options = self.options
        answers, run = grow(self.problem, hypotheses, options.solver, options.allow_mirror, options.trace)
        self.record(answers, run)

    def record(self, answers: Answers, run: Run) -> None:
        """Take in further answers with the networks that gave them, and judge again."""
        answers = self.qualified(answers)
        self.answers = self.answers + answers if self._runs else answers
        self._runs.append(run)
        self.verdicts = self.judged()

    def judged(self) -> Verdicts:
        """On all answers so far."""
        return judge(self.answers, self.problem.second.counts, self.options.allow_mirror)

    def qualified(self, answers: Answers) -> Answers:
        """New answers, with what is known of them beyond their pairs."""
        return self.priors.applied(answers) if self.priors else answers

    def run_of(self, problem: int, hypothesis: int) -> tuple[Run, int]:
        """The last networks of the attempt that gave one answer, and its place among them."""
        for run in self._runs:
            count = len(run.state) // len(self.answers.state)
            if hypothesis < count:
                return run, problem * count + hypothesis
            hypothesis -= count
        raise IndexError(hypothesis)
