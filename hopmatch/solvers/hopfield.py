"""The classic dynamics with two outputs per neuron."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass

import torch
from torch import Tensor

from hopmatch._checks import positive_number, whole_number
from hopmatch.energies.base import Energy
from hopmatch.solvers.base import Clock, Network, Solver, last_of


@dataclass(frozen=True)
class Hopfield(Solver):
    """Each neuron's potential follows its field, and only the winners act on other neurons.

    A winner gives way only to a neuron with a lower field, and linked neurons never update together. So the energy of
    the winners never rises, whatever the step. Converged means that no single move lowers it.

    Args:
        step: How far the potentials move towards the fields per sweep, in (0, 1]. With less than 1, the clearest
            changes happen first. With 1 they need no memory, and this is coordinate descent.
        iterations: The most sweeps.
        gain: The slope of the sigmoid, per typical gap between the costs of a site.
        dissent: On a grid, update only pixels with this many neighbours that are more than one label away.

    Raises:
        ValueError: If an argument is out of its range.

    Example:
        >>> import hopmatch as hm
        >>> energy = hm.BinaryEnergy([[0, 1], [1, 0]], bias=[2, 0])
        >>> hm.minimize(energy, hm.Hopfield(), start=[-1, -1]).state.tolist()
        [1, 1]
    """

    _: KW_ONLY
    step: float = 0.5
    iterations: int = 200
    gain: float = 4.0
    dissent: int = 0

    def __post_init__(self) -> None:
        if positive_number(self.step, "step") > 1:
            raise ValueError(f"`step` must lie in (0, 1], got {self.step}.")
        whole_number(self.iterations, "iterations", 0)
        whole_number(self.dissent, "dissent", 0, 1000)
        positive_number(self.gain, "gain")

    def run(self, energy: Energy, start: Tensor | None, seed: int, clock: Clock) -> Iterator[Network]:
        state = energy.guess() if start is None else start
        potential = energy.potential(state, at_rest=True) if self.step < 1 else None
        unchecked = torch.zeros(len(state), dtype=torch.bool, device=state.device)
        yield TwoOutputs(energy, state, self.gain, unchecked)
        for left in reversed(range(self.iterations)):
            still = ~energy.sweep(state, potential, float(self.step), int(self.dissent))
            yield TwoOutputs(energy, state, self.gain, unchecked if self.dissent else still, potential)
            if left > 1 and still.all():  # Asking waits for a GPU, and would save at most the last sweep.
                return


def descend(energy: Energy, state: Tensor) -> Network:
    """The local minimum below `state`, which is overwritten."""
    return last_of(Hopfield(step=1).run(energy, state, 0, Clock(None)))


@dataclass(frozen=True, eq=False)
class TwoOutputs(Network):
    """Winners, and the potentials behind them."""

    energy: Energy
    state: Tensor
    gain: float
    converged: Tensor
    potential: Tensor | None = None

    def winners(self) -> Tensor:
        return self.state

    def graded(self) -> Tensor:
        potential = self.potential
        if potential is None or self.converged.all():  # Once the winners are still, this is where the potentials end.
            potential = self.energy.potential(self.state, at_rest=False)
        return self.energy.outputs(potential, self.state, self.energy.scale().detach() / self.gain)
