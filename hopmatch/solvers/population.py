"""The replicas of an annealing run, and how their generations are planned."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hopmatch.energies.base import Energy, Search
from hopmatch.solvers.base import Clock, Network
from hopmatch.solvers.cooling import Cooling
from hopmatch.solvers.hopfield import Hopfield, TwoOutputs
from hopmatch_kernels.chains import Chains

# Unless a comment gives its origin, each of these is a rough choice.
_ANNEALS = 96  # Of full length, by default ...
_MOST_SECONDS = 6.0  # ... unless they would take about this long on one core.
_MOST_ANNEALS = 600  # More effort than this goes into longer anneals.
_AGREEING = 4  # The fewest replicas that can settle the matter.
_MOST_HELD = 0.65  # The share of sites that stay as they are while a replica is melted.
_TRIAL = 1 / 16  # The length of a trial anneal, as a share of a full one or of the whole effort.
_TIMING = 0.004  # Seconds that suffice to measure the pace.
# The local minima among which ejection chains get their starts. On Taillard's `e` instances, every other one is four
# times too high, and no chain leaves it.
_SCOUTS = 16


def default_sweeps(search: Search, width: int = 2) -> float:
    """The effort for each batch item, over all its replicas, if `width` of them run side by side."""
    return min(_ANNEALS * search.sweeps * max(1, width // 16), _MOST_SECONDS * 1e9 / search.nanoseconds * width / 2)


class Population:
    """The members (B, R, n), in the search's form, and their energies in its units."""

    def __init__(self, energy: Energy, search: Search, seed: int, clock: Clock) -> None:
        self.energy = energy
        self.search = search
        self.clock = clock
        self.deadline: float | None = None
        self.random = np.random.default_rng(seed)
        self.single_moves = Cooling(search, self.random, clock)
        self.members = search.state[:, None][:, :0]
        self.energies = search.temperature[:, None][:, :0].double()
        self.running: Chains | None = None
        self._unchecked = torch.zeros(len(search.state), dtype=torch.bool, device=search.state.device)

    def add(self, states: list[Tensor]) -> None:
        """Take admissible states (B, ...) in as members."""
        if states:
            self._join(self.single_moves.measure(torch.stack([self.search.to_chain(state) for state in states], 1)))

    def best(self) -> Network:
        return _Best(self, self.members, self.energies, self.running, self._unchecked)

    def evolve(self, sweeps: int | None, deadline: float | None) -> Iterator[None]:
        """Run generations until the effort or the time is spent, and yield after each segment."""
        self.deadline = deadline
        coolings = yield from self._choose_moves(sweeps)
        leading = coolings[0]
        effort = self._effort(leading, sweeps)
        anneals = min(max(effort / leading.search.sweeps, leading.width), _MOST_ANNEALS * max(1, leading.width // 8))
        size = leading.width * max(1, round(anneals**0.5 / leading.width))
        generations = max(1, round(anneals / size))
        length = effort / (size * generations)

        if leading is self.single_moves:
            starts = self._fresh(size)
        else:
            yield from self._scout(max(_SCOUTS, 2 * size))
            self._keep(size)
            starts = self.members.repeat(1, size, 1)[:, :size]
        yield from self._anneal(leading, starts, None, self._fitted(leading, length, size))
        if deadline is None and sweeps is None and self._agree(size):
            return
        self._keep(size)

        # Each kind of move gets generations in proportion to the replicas that it has improved.
        wins = np.ones(len(coolings))
        wins[0] += size
        turns = np.ones(len(coolings))
        generation = 1
        while (generation < generations) if deadline is None else (self.clock.seconds < deadline):
            kind = (wins / turns).argmax()
            cooling = coolings[kind]
            equally_long = length * leading.search.nanoseconds / cooling.search.nanoseconds
            improved = yield from self._breed(cooling, self._fitted(cooling, equally_long, size))
            if len(coolings) > 1:  # Reading it waits for a GPU.
                wins[kind] += float(improved.sum()) / len(improved)
            turns[kind] += 1
            generation += 1

    def _choose_moves(self, sweeps: int | None) -> Generator[None, None, list[Cooling]]:
        """The kinds of move that suit the energy, the most promising first. This also measures their paces."""
        if self.deadline is not None or self.search.ejections is not None:
            yield from self._trial(sweeps)
        search = self.search.ejections(self._lowest()[:, 0]) if self.search.ejections else None
        if search is None:
            return [self.single_moves]
        ejections = Cooling(search, self.random, self.clock)
        if self.deadline is not None:
            yield from self._anneal(ejections, self._lowest().expand(-1, ejections.width, -1), None, 2)
        return [ejections, self.single_moves]

    def _trial(self, sweeps: int | None) -> Iterator[None]:
        """Add one round of short anneals."""
        cooling = self.single_moves
        if self.deadline is None:
            length = _TRIAL * min(self.search.sweeps, self._effort(cooling, sweeps) / cooling.width)
        else:
            seconds = min(_TRIAL * (self.deadline - self.clock.seconds), _TIMING)
            length = seconds / cooling.pace / len(self.members)
        yield from self._anneal(cooling, self._fresh(cooling.width), None, max(2, int(length)))

    def _scout(self, count: int) -> Iterator[None]:
        """Add `count` unrelated local minima, or as many as half of the time allows."""
        cooling = self.single_moves
        began = self.clock.seconds
        for _ in range(0, count, cooling.width):
            self._join(cooling.quench(self._fresh(cooling.width)))
            yield
            if self.deadline is not None and self.clock.seconds > (began + self.deadline) / 2:
                return

    def _effort(self, cooling: Cooling, sweeps: int | None) -> float:
        """The sweeps that are left for each batch item, over all its replicas."""
        if self.deadline is not None:
            return (self.deadline - self.clock.seconds) / cooling.pace * cooling.width
        return sweeps or default_sweeps(cooling.search, cooling.width)

    def _fitted(self, cooling: Cooling, length: float, size: int) -> int:
        """About `length` sweeps, such that a whole number of generations fills the time that is left."""
        if self.deadline is not None:
            left = max(self._effort(cooling, None) / size, 0)
            length = left / max(1, round(left / max(length, 1)))
        return int(length) + 1

    def _breed(self, cooling: Cooling, sweeps: int) -> Generator[None, None, Tensor]:
        """Melt each member except where it agrees with another. Returns (B, R): whether its child replaced it."""
        parents = self.members
        size = parents.shape[1]
        shared = parents == parents.roll(int(self.random.integers(1, max(size, 2))), 1)
        share = shared.float().mean(2, keepdim=True)
        if not self.search.labels:  # The mirror image of a state of flips is nearly the same answer.
            shared = shared ^ (share < 0.5)
            share = torch.maximum(share, 1 - share)
        chance = torch.from_numpy(self.random.random(shared.shape[1:], np.float32)).to(parents.device)
        held = shared & (chance * share < _MOST_HELD)
        # Sites that are held at random would pin every cluster.
        yield from self._anneal(cooling, parents, held if cooling is self.single_moves else None, sweeps)
        if self.members.shape[1] == size:  # The time was up.
            return torch.zeros_like(self.energies, dtype=torch.bool)
        children, energies = self.members[:, size:], self.energies[:, size:]
        # A child replaces its own parent, unless the population holds its like already: that keeps it diverse.
        is_equal = energies[:, :, None] == self.energies[:, None]
        places = torch.arange(2 * size, device=parents.device)
        is_known = (is_equal & (places < places[size:, None])).any(2)
        lower = (energies < self.energies[:, :size]) & ~is_known
        self.members = torch.where(lower[..., None], children, parents)
        self.energies = torch.where(lower, energies, self.energies[:, :size])
        return lower

    def _anneal(self, cooling: Cooling, states: Tensor, held: Tensor | None, sweeps: int) -> Iterator[None]:
        """Cool copies of `states` and add the results to the members."""
        for chains in cooling.anneal(states, held, sweeps, self.deadline):
            self.running = chains
            yield
        if self.running is not None:
            self._join(self.running)
        self.running = None

    def _fresh(self, count: int) -> Tensor:
        return self.search.state[:, None].expand(-1, count, -1)

    def _lowest(self) -> Tensor:
        """(B, 1, n)"""
        return self.members.take_along_dim(self.energies.argmin(1)[:, None, None], 1)

    def _join(self, chains: Chains) -> None:
        self.members = torch.cat([self.members, chains.best], 1)
        self.energies = torch.cat([self.energies, chains.lowest], 1)

    def _agree(self, count: int) -> bool:
        """Whether most of the last members, which were annealed apart, are in the lowest state of all."""
        agreeing = (self.members[:, -count:] == self._lowest()).all(2).sum(1)
        return bool((agreeing >= max(_AGREEING, count / 2)).all())

    def _keep(self, size: int) -> None:
        self.energies, order = self.energies.sort(dim=1, stable=True)
        self.members = self.members.take_along_dim(order[:, :size, None], 1)
        self.energies = self.energies[:, :size]


@dataclass(frozen=True, eq=False)
class _Best(Network):
    """The lowest state so far, picked only when it is read."""

    population: Population
    members: Tensor
    energies: Tensor
    running: Chains | None
    converged: Tensor

    def winners(self) -> Tensor:
        members, energies = self.members, self.energies
        if self.running is not None:
            members = torch.cat([members, self.running.best], 1)
            energies = torch.cat([energies, self.running.lowest], 1)
        return self.population.search.from_chain(members.take_along_dim(energies.argmin(1)[:, None, None], 1)[:, 0])

    def graded(self) -> Tensor:
        return TwoOutputs(self.population.energy, self.winners(), Hopfield().gain, self.converged).graded()
