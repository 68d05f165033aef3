"""What `minimize` returns."""

from dataclasses import dataclass, field
from functools import cached_property

from hopmatch._arrays import Array
from hopmatch._calls import public
from hopmatch.energies.base import Energy
from hopmatch.solvers.base import Network


@dataclass(frozen=True, eq=False)  # Tensors compare elementwise, so a generated == would raise.
class Trace:
    """The course of a run. Entry 0 is the start, and entry i follows iteration i.

    Attributes:
        energy: (iterations + 1, ...) float64, of the winners.
        changed: (iterations + 1, ...) int64, the winners that differ from the entry before.
        seconds: (iterations + 1,) since the call began, less the time spent on the trace.
    """

    energy: Array
    changed: Array
    seconds: Array


@dataclass(frozen=True, eq=False)
class Solution:
    """Where a network came to rest. `...` is the energy's batch shape, and arrays are of the kind that it was given.

    Attributes:
        state: (..., sites) int64, the winner outputs.
        energy: (...) float64, the energy of `state`.
        converged: (...) bool, true only if the solver checked it. Each solver says what it means.
        trace: The course of the run, if it was asked for.
        problem: The energy that was minimised.
    """

    state: Array
    energy: Array
    converged: Array
    trace: Trace | None
    problem: Energy = field(repr=False)
    _network: Network = field(repr=False)

    @cached_property
    @public
    def graded(self) -> Array:
        """The sigmoid outputs (..., sites, labels), in [0, 1]. They are computed when first read."""
        return self.problem.export(self._network.graded().detach())
