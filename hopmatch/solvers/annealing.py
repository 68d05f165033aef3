"""Stochastic replicas with a discrete search."""

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass

from torch import Tensor

from hopmatch._checks import whole_number
from hopmatch.energies.base import Energy, GradedEnergy
from hopmatch.solvers.base import Clock, Network, Solver
from hopmatch.solvers.hopfield import Hopfield
from hopmatch.solvers.mean_field import MeanField
from hopmatch.solvers.population import Population

_RELAXING_PAYS = 0.05  # Seconds. With a shorter limit, mean-field dynamics would take too much of it.
_FEW_LABELS = 16  # Among so few, the replicas find their own way in less time.


@dataclass(frozen=True)
class Annealing(Solver):
    """A population of replicas, each annealed again and again.

    In each generation, a replica is melted except where it agrees with another, cooled, and replaced if the result is
    lower. Temperatures are steered by the rate of uphill moves, so any scale of cost works. The best state ends with
    a Hopfield descent if there is time, and converged means that no single move lowers it.

    Args:
        sweeps: The effort per batch item, over all replicas. Left out, it suits the size. A time limit replaces it.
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
        if math.prod(energy.batch_shape + energy.sites) == 0 or getattr(energy, "columns", 1) == 0:
            yield from Hopfield(step=1).run(energy, start, seed, clock)
            return
        search = energy.search()
        descent = 5e-4 + 1e-9 * (20 * search.nanoseconds + search.descent) * len(search.state)  # Seconds, roughly.
        deadline = None if clock.limit is None else max(clock.limit - descent, 0.8 * clock.limit)
        population = Population(energy, search, seed, clock, deadline)
        population.add([search.from_chain(search.state)] if start is None else [start])
        yield population.best()
        if clock.limit is None or clock.limit > _RELAXING_PAYS:
            population.add(energy.hints())
            yield population.best()
        relaxing = _RELAXING_PAYS + 40e-9 * search.nanoseconds * search.labels
        if search.labels > _FEW_LABELS and (clock.limit is None or clock.limit > relaxing):
            *_, relaxed = MeanField(iterations=24).run(energy, None, seed, Clock(clock.limit and clock.limit / 12))
            population.add([relaxed.winners()])
            yield population.best()
        for _ in population.evolve(self.sweeps):
            yield population.best()
        state = population.best().winners().clone()
        if start is not None:  # The search's own energies are rounded.
            lower = energy.evaluate(start) < energy.evaluate(state)
            state[lower] = start[lower]
        fits = clock.limit is None or clock.seconds + descent / 2 < 1.05 * clock.limit
        for last in Hopfield(step=1, iterations=200 * fits).run(energy, state, seed, clock):
            if last.converged.all() or clock.spent > 1:
                break
        yield last
