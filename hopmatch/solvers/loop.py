"""The one loop that runs every solver."""

import copy
from dataclasses import dataclass, replace

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from hopmatch._arrays import Boundary, Device, find_device, moved
from hopmatch._calls import public
from hopmatch._checks import positive_number, whole_number
from hopmatch.energies.base import Energy
from hopmatch.energies.binary import BinaryEnergy
from hopmatch.energies.matching.energy import MatchingEnergy
from hopmatch.solvers.annealing import Annealing
from hopmatch.solvers.base import Clock, Network, Solver
from hopmatch.solvers.hopfield import Hopfield
from hopmatch.solvers.solution import Solution, Trace


@public
def minimize(
    energy: Energy,
    solver: Solver | None = None,
    *,
    start: ArrayLike | None = None,
    seed: int = 0,
    time_limit: float | None = None,
    trace: bool = False,
    device: Device = None,
) -> Solution:
    """Settle the neurons of an energy, or of a batch of them.

    Args:
        energy: What to minimise.
        solver: The dynamics. Left out, the best ones for that energy.
        start: The state to begin from. Left out, the energy proposes one.
        seed: Decides ties and random moves.
        time_limit: Seconds, not counting the loading of kernels. Annealing uses them all unless it proves a minimum,
            and the other solvers stop when they are spent. However short it is, Hopfield makes a sweep, and the others
            a whole descent.
        trace: Record the energy and the changed winners of each iteration.
        device: Where to compute, if not where the energy is.

    Returns:
        The state that was reached and its energy, in the kind of array that the energy was built from.

    Raises:
        TypeError: If `energy` or `solver` is none of hopmatch's, or the solver cannot minimise that energy.
        ValueError: If `start` is not admissible, `seed` or `time_limit` is out of range, or a matching is infeasible.

    Example:
        >>> import hopmatch as hm
        >>> solution = hm.minimize(hm.MatchingEnergy([[1, 2], [1, 5]]))
        >>> solution.state.tolist(), float(solution.energy)
        ([1, 0], 3.0)
    """
    if not isinstance(energy, Energy):
        raise TypeError(f"`energy` must be a hopmatch energy, got {type(energy).__name__}. Wrap costs in one first.")
    limit = None if time_limit is None else positive_number(time_limit, "time_limit")
    if device is not None:
        energy = moved(energy, find_device(device))
    state = None if start is None else energy.import_state(start, "start")
    seed = whole_number(seed, "seed", 0, 2**63 - 1)
    run = settle(energy, state, solver or best_solver(energy), seed=seed, time_limit=limit, trace=trace)
    return run.solution()


def best_solver(energy: Energy) -> Solver:
    """What `minimize` uses when it is given no solver."""
    rugged = isinstance(energy, BinaryEnergy) or (isinstance(energy, MatchingEnergy) and energy.pairwise is not None)
    return Annealing() if rugged else Hopfield(step=1)


@dataclass(frozen=True, eq=False)
class Run:
    """A finished run as tasks see it: tensors with one batch axis, and nothing computed that they may not need."""

    energy: Energy
    network: Network
    state: Tensor
    history: list[tuple[Tensor, Tensor, float]]  # Per entry of a Trace.

    def for_caller(self, boundary: Boundary) -> "Run":
        """The run of an energy that a task made for itself, to be handed back through the task's own `boundary`."""
        energy = copy.copy(self.energy)
        energy.boundary = boundary
        return replace(self, energy=energy)

    @public
    def solution(self) -> Solution:
        """The run in the caller's form."""
        energy = self.energy
        return Solution(
            state=energy.export(self.state.to(torch.int64, copy=True)),
            energy=energy.export(energy.evaluate(self.state).detach()),
            converged=energy.export(self.network.converged),
            trace=self._trace() if self.history else None,
            problem=energy,
            _network=self.network,
        )

    def _trace(self) -> Trace:
        energies, changes, seconds = zip(*self.history, strict=True)
        shape = len(seconds), *self.energy.batch_shape
        columns = torch.stack(energies).reshape(shape), torch.stack(changes).reshape(shape), torch.tensor(seconds)
        return Trace(*map(self.energy.boundary.give, columns))


def settle(
    energy: Energy,
    start: Tensor | None,
    solver: Solver,
    *,
    seed: int = 0,
    time_limit: float | None = None,
    trace: bool = False,
) -> Run:
    """`minimize` for arguments that are known to be good. It may write to `start`."""
    if not isinstance(solver, Solver):
        raise TypeError(f"`solver` must be a solver such as hopmatch.Hopfield(), got {solver!r}.")
    clock = Clock(time_limit)
    history = []
    before = None
    tracing = 0.0  # Seconds spent on the trace.
    with torch.no_grad():
        for iteration, network in enumerate(solver.run(energy, start, seed, clock)):
            if trace:
                state = network.winners().clone()
                changed = (state != (state if before is None else before)).flatten(1).sum(1)
                changed.tolist()  # Waits for the device, so that the time is true.
                reached = clock.seconds
                before = state
                history.append((energy.evaluate(state), changed, reached - tracing))
                tracing += clock.seconds - reached
            if iteration and clock.spent >= 1 and not solver.keeps_time:
                break
        return Run(energy, network, network.winners(), history)
