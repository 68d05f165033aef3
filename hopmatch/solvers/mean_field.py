"""Graded outputs under a falling temperature."""

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass

import torch
from torch import Tensor

from hopmatch._checks import whole_number
from hopmatch.energies.base import Energy, GradedEnergy, per_item
from hopmatch.solvers.base import Clock, Network, Solver
from hopmatch.solvers.hopfield import descend

_DAMPING = 0.5  # All neurons update at once, which oscillates unless the fields lag behind.
_HASTE = 1.2  # Under a time limit, cooling runs this much ahead of the clock, to leave time for a descent.
_AT_REST = 0.01  # No output moves by more than this in an iteration of a converged network.


@dataclass(frozen=True)
class MeanField(Solver):
    """Every neuron sends its graded output, and the temperature falls until the outputs freeze.

    The temperatures follow from the energy's own scale. The first is so high that a `start` would be forgotten, so
    none is used. The state is the admissible one nearest to the outputs.
    Converged means that the last iteration moved no output by more than 0.01.

    Args:
        iterations: The number of temperatures. Under a time limit the cooling speeds up so as to end in time, and a
            Hopfield descent then makes up for the temperatures that were skipped.

    Raises:
        ValueError: If `iterations` is less than 1.

    Example:
        >>> import hopmatch as hm
        >>> solution = hm.minimize(hm.MatchingEnergy([[1, 2], [1, 5]]), hm.MeanField())
        >>> solution.graded.round(2).tolist()
        [[0.0, 1.0], [1.0, 0.0]]
    """

    keeps_time = True

    _: KW_ONLY
    iterations: int = 100

    def __post_init__(self) -> None:
        whole_number(self.iterations, "iterations", 1)

    def run(self, energy: Energy, start: Tensor | None, seed: int, clock: Clock) -> Iterator[Network]:
        if not isinstance(energy, GradedEnergy):
            raise TypeError(f"MeanField cannot minimise a {type(energy).__name__}. Leave `solver` out.")
        hot, cold, nudge = energy.temperatures()
        unary = energy.mean_field(None)
        noise = torch.rand(unary.shape[1:], generator=torch.Generator().manual_seed(seed)).to(unary.device)

        def schedule() -> Iterator[Tensor]:
            for iteration in range(self.iterations + 1):
                progress = min(1.0, max(iteration / self.iterations, _HASTE * clock.spent))
                yield hot * (cold / hot) ** progress
                if progress == 1:
                    return

        unchecked = torch.zeros(len(unary), dtype=torch.bool, device=unary.device)
        before = None
        for iteration, graded in enumerate(follow(energy, schedule(), noise * per_item(nudge, unary))):
            converged = unchecked
            if before is not None and iteration == self.iterations:
                converged = ((graded - before).abs() <= _AT_REST).flatten(1).all(1)
            yield GradedOutputs(energy, graded, converged)
            before = graded
        if iteration < self.iterations:
            yield descend(energy, energy.decide(graded))


def follow(energy: GradedEnergy, temperatures: Iterable[Tensor], bias: Tensor | float) -> Iterator[Tensor]:
    """The outputs at each of the temperatures (B,) in turn, with `bias` added to every field."""
    field = energy.mean_field(None)
    graded = duals = None
    for temperature in temperatures:
        if graded is not None:
            field = field * _DAMPING + energy.mean_field(graded) * (1 - _DAMPING)
        graded, duals = energy.activate(field + bias, temperature, duals)
        yield graded


@dataclass(frozen=True, eq=False)
class GradedOutputs(Network):
    """Graded outputs, from which the winners are decided when they are read."""

    energy: GradedEnergy
    outputs: Tensor
    converged: Tensor

    def winners(self) -> Tensor:
        return self.energy.decide(self.outputs)

    def graded(self) -> Tensor:
        return self.outputs
