"""Stochastic replicas with a discrete search."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass

from torch import Tensor

from hopmatch._checks import whole_number
from hopmatch.energies.base import Energy, GradedEnergy, Search
from hopmatch.solvers.base import Clock, Network, Solver, last_of
from hopmatch.solvers.hopfield import Hopfield, descend
from hopmatch.solvers.mean_field import MeanField
from hopmatch.solvers.population import Population, default_sweeps

# These are rough choices.
_RELAXING_PAYS = 0.05  # Seconds. With a shorter limit, mean-field dynamics would take too much of it.
_RELAXING_ITERATIONS = 24
_RELAXING_SWEEPS = 40  # For each label, which take about as long as those iterations.
_FEW_LABELS = 16  # Among so few, the replicas find their own way in less time.
_HINTS_SHARE = 0.25  # Of the effort, at most, for an exact search ...
_MOST_FOR_HINTS = 1.0  # ... and no more seconds than this, since Ctrl-C waits for it.


@dataclass(frozen=True)
class Annealing(Solver):
    """A population of replicas, each annealed again and again.

    In each generation, a replica is melted except where it agrees with another, cooled, and replaced if the result is
    lower. Temperatures are steered by the rate of uphill moves, so any scale of cost works. The best state ends with
    a Hopfield descent, and converged means that no single move lowers it.

    Where clusters or penalties put barriers between the low states, the moves are ejection chains. An exact copy of one
    graph in the other is sought first, and ends the run if it is provably a minimum.

    Args:
        sweeps: The effort per batch item, over all replicas. Left out, it suits the size. A time limit replaces it.

    Raises:
        ValueError: If `sweeps` is less than 1.

    Example:
        >>> import numpy as np
        >>> import hopmatch as hm
        >>> ring = np.roll(np.eye(6), 1, 1)
        >>> float(hm.minimize(hm.BinaryEnergy(-2 * ring), hm.Annealing(sweeps=100)).energy)
        -6.0
    """

    keeps_time = True

    _: KW_ONLY
    sweeps: int | None = None

    def __post_init__(self) -> None:
        if self.sweeps is not None:
            whole_number(self.sweeps, "sweeps", 1)

    def run(self, energy: Energy, start: Tensor | None, seed: int, clock: Clock) -> Iterator[Network]:
        if not isinstance(energy, GradedEnergy):
            raise TypeError(f"Annealing cannot minimise a {type(energy).__name__}. Leave `solver` out.")
        if energy.is_empty:
            yield from Hopfield(step=1).run(energy, start, seed, clock)
            return
        search = energy.search()
        first = search.from_chain(search.state) if start is None else start
        population = Population(energy, search, seed, clock)
        population.add([first])
        yield population.best()
        deadline = None
        if clock.limit is not None:  # A descent comes first, so that no limit is too short for it.
            began = clock.seconds
            descended = descend(energy, first.clone())
            deadline = clock.limit - min((clock.seconds - began) / 2, 0.2 * clock.limit)  # The last descent is shorter.
            if clock.seconds >= deadline:
                yield descended
                return
            first = descended.winners()
            population.add([first])
        if _has_time(clock, _RELAXING_PAYS):
            hints = energy.hints(self._seconds_for_hints(search, clock))
            population.add(hints)
            yield population.best()
            for hint in filter(energy.is_minimum, hints):
                yield descend(energy, hint)
                return
        if self._should_relax(search, clock):
            limit = None if clock.limit is None else clock.limit / 12
            relaxed = last_of(MeanField(iterations=_RELAXING_ITERATIONS).run(energy, None, seed, Clock(limit)))
            population.add([relaxed.winners()])
            yield population.best()
        for _ in population.evolve(self.sweeps, deadline):
            yield population.best()
        state = population.best().winners().clone()
        lower = energy.evaluate(first) < energy.evaluate(state)  # The search's own energies are rounded.
        state[lower] = first[lower]
        yield descend(energy, state)

    def _should_relax(self, search: Search, clock: Clock) -> bool:
        """Whether a start from mean-field dynamics is worth its share of the effort."""
        if search.labels <= _FEW_LABELS:
            return False
        seconds = _RELAXING_PAYS + _RELAXING_SWEEPS * 1e-9 * search.nanoseconds * search.labels
        if clock.limit is None and self.sweeps is not None:
            return self.sweeps * search.nanoseconds >= 1e9 * seconds
        return _has_time(clock, seconds)

    def _seconds_for_hints(self, search: Search, clock: Clock) -> float:
        """For each batch item."""
        if clock.limit is not None:
            whole = (clock.limit - clock.seconds) / len(search.state)
        else:
            whole = (self.sweeps or default_sweeps(search)) * search.nanoseconds * 1e-9
        return min(_HINTS_SHARE * whole, _MOST_FOR_HINTS)


def _has_time(clock: Clock, seconds: float) -> bool:
    return clock.limit is None or clock.limit - clock.seconds > seconds
