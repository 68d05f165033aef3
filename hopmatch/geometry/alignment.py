"""Settles a network for each hypothesis, and weighs what it found."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from hopmatch.geometry.chance import combined
from hopmatch.geometry.network import Placed
from hopmatch.solvers.base import Solver
from hopmatch.solvers.loop import Run, settle

_ROUNDS = 3  # Of settling, then fitting the transform and the tolerances to the result.
_ALIKE_PLACE = 0.4  # At this error, in spacings, a pair counts 1 / e.


@dataclass(frozen=True, eq=False)
class Alignments:
    """R replicas for each of V second sets. All are (V, R, ...), and `run` has the batch V * R."""

    run: Run
    start: Tensor  # int64 (n): the pairs that the hypothesis alone gives
    state: Tensor  # int64 (n)
    matrix: Tensor  # (D + 1, D + 1) in the callers' coordinates
    support: Tensor  # How well the pairs fit, summed with more weight on points that have few look-alikes.
    similarity: Tensor
    false_alarms: Tensor  # A logarithm.
    layout_only: Tensor | None = None  # bool: the pairs' own attributes agree little better than any two items' do.

    def fits_by_layout_only(self, which: int) -> bool:
        """For the best replica of one second set."""
        return self.layout_only is not None and bool(self.layout_only[which, self.support[which].argmax()])


@dataclass(frozen=True, eq=False)
class Settled:
    """The networks of a batch of hypotheses at rest."""

    placed: Placed
    start: Tensor
    state: Tensor
    run: Run

    @staticmethod
    def of(
        placed: Placed,
        costs: Callable[[Placed, Tensor], Tensor | float],
        noise: Tensor | None,
        solver: Solver,
        trace: bool,
    ) -> "Settled":
        """`costs` gives the log odds against each pair in `near` from its attributes, given the present pairs."""
        start = state = placed.mutual_nearest
        for _ in range(_ROUNDS):
            energy = placed.energy(state, costs(placed, state), noise)
            run = settle(energy, energy.admitted(state), solver, trace=trace)
            state = run.state.long()
            placed = placed.refitted(state)
        return Settled(placed, start, state, run)

    def judged(self, sets: int, rarity: Tensor, unlike: Tensor | float, chance: Tensor | None) -> Alignments:
        """`unlike` (B, n) is each pair's squared error in its attributes, and `chance` how often luck beats it."""
        placed, rows = self.placed, self.state.shape[1]
        columns = placed.second.present.sum(1)
        alike = (-(placed.misfit(self.state) / _ALIKE_PLACE).square().sum(-1) - unlike).exp().nan_to_num(0)
        by_place = placed.chance(self.state)
        chance = by_place if chance is None else combined(by_place, chance).masked_fill(by_place == 1, 1)
        matrix, similarity = placed.first.into(placed.second, placed.matrix), 2 * alike.sum(1) / (rows + columns)
        results = self.start, self.state, matrix, alike @ rarity, similarity, placed.false_alarms(chance)
        return Alignments(self.run, *(result.unflatten(0, (sets, -1)) for result in results))
