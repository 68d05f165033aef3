"""What `minimize` returns."""

from dataclasses import dataclass, field
from functools import cached_property

from hopmatch._arrays import Array
from hopmatch._calls import public
from hopmatch.energies.base import Energy
from hopmatch.solvers.base import Network


@dataclass(frozen=True, eq=False)  # Tensors compare elementwise, so a generated == would raise.
class Trace:
    """The course of a run. Entry 0 is the start, and entry i follows iteration i."""

    energy: Array  # (iterations + 1, ...) float64, of the winners
    changed: Array  # (iterations + 1, ...) int64, the winners that differ from the entry before
    seconds: Array  # (iterations + 1,) since the call began, less the time spent on the trace


@dataclass(frozen=True, eq=False)
class Solution:
    """Where a network came to rest. `...` is the energy's batch shape."""

    state: Array  # (..., sites) int64, the winner outputs
    energy: Array  # (...) float64, the energy of `state`
    converged: Array  # (...) bool
    trace: Trace | None
    problem: Energy = field(repr=False)  # The energy that was minimised.
    _network: Network = field(repr=False)

    @cached_property
    @public
    def graded(self) -> Array:
        """The sigmoid outputs (..., sites, labels), in [0, 1]. They are computed when first read."""
        return self.problem.export(self._network.graded().detach())
