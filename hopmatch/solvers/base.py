"""What the loop in `minimize` needs from a solver."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar, TypeVar

from torch import Tensor

from hopmatch.energies.base import Energy
from hopmatch_kernels import stopwatch

T = TypeVar("T")


@dataclass(frozen=True)
class Clock:
    """Tells how much of a time limit is spent. Loading kernels spends none."""

    limit: float | None
    started: float = field(default_factory=stopwatch.now)

    @property
    def seconds(self) -> float:
        return stopwatch.now() - self.started

    @property
    def spent(self) -> float:
        """The share of the limit, or 0 if there is none."""
        return 0.0 if self.limit is None else self.seconds / self.limit


class Network(ABC):
    """The neurons between two iterations. Their outputs are worked out only when read."""

    converged: Tensor  # (B,) bool

    @abstractmethod
    def winners(self) -> Tensor:
        """The state. The next iteration may overwrite it."""

    @abstractmethod
    def graded(self) -> Tensor:
        """The sigmoid outputs."""


class Solver(ABC):
    """Dynamics that lower an energy. Solvers are immutable, so one can serve many calls and threads."""

    keeps_time: ClassVar[bool] = False  # Whether it ends by itself when the time limit is spent.

    @abstractmethod
    def run(self, energy: Energy, start: Tensor | None, seed: int, clock: Clock) -> Iterator[Network]:
        """Yield the network as it starts and after each iteration. It may write to `start`."""


def last_of(iterations: Iterator[T]) -> T:
    """Run them all, and keep only the last in memory."""
    return deque(iterations, maxlen=1)[0]
