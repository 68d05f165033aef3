"""The replicas of an annealing run, and how their generations are planned."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from hopmatch.energies.base import Energy, Search
from hopmatch.solvers.base import Clock, Network
from hopmatch.solvers.hopfield import Hopfield, TwoOutputs
from hopmatch_kernels.chains import NOISE, Chains, Segment
from hopmatch_kernels.openmp import thread_count

_ANNEALS = 96  # Of full length, by default ...
_MOST_SECONDS = 6.0  # ... unless they would take about this long on one core.
_MOST_ANNEALS = 600  # More effort than this goes into longer anneals.
_SEGMENT = 0.04  # Seconds between looks at the clock and the keyboard.
_AGREEING = 4  # The fewest replicas that can settle the matter.
_GPU_CHAINS = 256
_MOST_HELD = 0.65  # The share of sites that stay as they are while a replica is melted.
_THAW = 0.7  # The progress of an anneal at which the sites that both parents share may move again.


class Population:
    """The members (B, R, n), in the search's form, and their energies in its units."""

    def __init__(self, energy: Energy, search: Search, seed: int, clock: Clock) -> None:
        self.energy, self.search, self.clock = energy, search, clock
        self.deadline: float | None = None
        self.random, self.device = np.random.default_rng(seed), search.state.device
        longest = 1 << max(search.labels or search.state.shape[1], 64).bit_length()
        self.noise = _noise(longest, search.labels > 0).to(self.device)
        self.members, self.energies = search.state[:, None][:, :0], search.temperature[:, None][:, :0].double()
        self.heat = search.temperature[:, None].double()
        self.width = _chains_at_once(search, clock.limit is not None)
        self.pace = search.nanoseconds * (2e-8 if search.on_gpu else 1e-9)  # Seconds per sweep of a chain.
        self.running: Chains | None = None

    def add(self, states: list[Tensor]) -> None:
        """Take admissible states (B, ...) in as members."""
        if states:
            chains = self._chains(torch.stack([self.search.to_chain(state) for state in states], 1))
            held = torch.zeros_like(chains.state, dtype=torch.bool)
            self._join(self.search.advance(chains, Segment(held, self.noise, 0, 1.0, 1.0, 0.0, 0)))

    def best(self) -> Network:
        return _Best(self, self.members, self.energies, self.running)

    def evolve(self, sweeps: int | None, deadline: float | None) -> Iterator[None]:
        """Run generations until the effort or the time is spent, and yield after each segment."""
        search, batch = self.search, len(self.members)
        self.deadline = deadline
        if self.deadline is not None:
            trial = min((self.deadline - self.clock.seconds) / 15, 0.004)  # Measures the pace.
            yield from self._anneal(self._fresh(self.width), None, max(2, int(trial / self.pace / batch)))
            effort = (self.deadline - self.clock.seconds) / self.pace * self.width
        else:
            effort = sweeps or min(
                _ANNEALS * search.sweeps * max(1, self.width // 16),
                _MOST_SECONDS * 1e9 / search.nanoseconds * self.width / 2,
            )
        anneals = min(max(effort / search.sweeps, self.width), _MOST_ANNEALS * max(1, self.width // 8))
        size = self.width * max(1, round(anneals**0.5 / self.width))
        generations = max(1, round(anneals / size))
        length, generation = effort / (size * generations), 0
        while generation < generations if self.deadline is None else self.clock.seconds < self.deadline:
            if self.deadline is not None:
                left = (self.deadline - self.clock.seconds) / self.pace * self.width / size
                length = left / max(1, round(left / max(length, 1)))
            if generation == 0:
                yield from self._anneal(self._fresh(size), None, int(length) + 1)
                if self.deadline is None and sweeps is None and self._agree(size):
                    return
                self._keep(size)
            else:
                yield from self._breed(int(length) + 1)
            generation += 1

    def _breed(self, sweeps: int) -> Iterator[None]:
        parents, size = self.members, self.members.shape[1]
        shared = parents == parents.roll(int(self.random.integers(1, max(size, 2))), 1)
        share = shared.float().mean(2, keepdim=True)
        if not self.search.labels:  # The mirror image of a state of flips is nearly the same answer.
            shared, share = shared ^ (share < 0.5), torch.maximum(share, 1 - share)
        chance = torch.from_numpy(self.random.random(shared.shape[1:], np.float32)).to(self.device)
        yield from self._anneal(parents, shared & (chance * share < _MOST_HELD), sweeps)
        children, energies = self.members[:, size:], self.energies[:, size:]
        # A child replaces its own parent, unless the population holds its like already: that keeps it diverse.
        known = energies[:, :, None] == self.energies[:, None]
        places = torch.arange(2 * size, device=self.device)
        lower = (energies < self.energies[:, :size]) & ~(known & (places < places[size:, None])).any(2)
        self.members = torch.where(lower[..., None], children, parents)
        self.energies = torch.where(lower, energies, self.energies[:, :size])

    def _anneal(self, states: Tensor, held: Tensor | None, sweeps: int) -> Iterator[None]:
        """Cool copies of `states` and add the results to the members."""
        chains, (hot, cold) = self._chains(states), self.search.rates
        free = torch.zeros_like(chains.state, dtype=torch.bool)
        rounds = -(-states.shape[1] // self.width)
        # The fewer uphill moves an anneal makes, the more each must count. Too much would make the steering swing.
        gain = min(0.2, max(0.002, 20 / (sweeps * states.shape[2] * (hot * cold) ** 0.5)))
        gain = min(gain, 0.3 / (hot * states.shape[2]))
        progress, spent, done = 0.0, 0.0, 0
        while progress < 1:
            end, started = _THAW if held is not None and progress < _THAW else 1.0, self.clock.seconds
            count = min(math.ceil((end - progress) * sweeps), max(1, int(_SEGMENT / self.pace / rounds)))
            if self.deadline is not None:
                if started >= self.deadline:
                    break
                # If the time is running out, the cooling speeds up so as to end with it.
                sweeps = min(sweeps, math.ceil((self.deadline - started) / self.pace / rounds / (1 - progress)))
                halfway = max(0.0005, (self.deadline - started) / 2) / self.pace / rounds
                count = min(count, math.ceil(min((end - progress) * sweeps, halfway)))
            segment = Segment(
                free if held is None or end == 1 else held,
                self.noise,
                count,
                hot * (cold / hot) ** progress,
                (cold / hot) ** (1 / sweeps),
                gain,
                int(self.random.integers(2**31)),
            )
            chains = self.running = self.search.advance(chains, segment)
            progress = progress + count / sweeps + 1e-9
            if self.deadline is not None:
                if chains.lowest.is_cuda:
                    torch.cuda.synchronize(self.device)
                spent, done = spent + self.clock.seconds - started, done + count * rounds
                self.pace = spent / done
            yield
        self.running = None
        self._join(chains)

    def _fresh(self, count: int) -> Tensor:
        return self.search.state[:, None].expand(-1, count, -1)

    def _chains(self, states: Tensor) -> Chains:
        state = states.clone(memory_format=torch.contiguous_format)
        heat = self.heat.expand(states.shape[:2]).clone(memory_format=torch.contiguous_format)
        return Chains(state, state.clone(), torch.full_like(heat, math.inf), heat)

    def _join(self, chains: Chains) -> None:
        self.members = torch.cat([self.members, chains.best], 1)
        self.energies = torch.cat([self.energies, chains.lowest], 1)

    def _agree(self, count: int) -> bool:
        """Whether most of the last members, which were annealed apart, are in the lowest state of all."""
        best = self.members.take_along_dim(self.energies.argmin(1)[:, None, None], 1)
        return bool(((self.members[:, -count:] == best).all(2).sum(1) >= max(_AGREEING, count / 2)).all())

    def _keep(self, size: int) -> None:
        self.energies, order = self.energies.sort(dim=1, stable=True)
        self.members, self.energies = self.members.take_along_dim(order[:, :size, None], 1), self.energies[:, :size]


@dataclass(frozen=True, eq=False)
class _Best(Network):
    """The lowest state so far, picked only when it is read."""

    population: Population
    members: Tensor
    energies: Tensor
    running: Chains | None

    @property
    def converged(self) -> Tensor:  # type: ignore[override]
        return torch.zeros_like(self.energies[:, 0], dtype=torch.bool)

    def winners(self) -> Tensor:
        members, energies = self.members, self.energies
        if self.running is not None:
            members = torch.cat([members, self.running.best], 1)
            energies = torch.cat([energies, self.running.lowest], 1)
        return self.population.search.from_chain(members.take_along_dim(energies.argmin(1)[:, None, None], 1)[:, 0])

    def graded(self) -> Tensor:
        return TwoOutputs(self.population.energy, self.winners(), Hopfield().gain, self.converged).graded()


def _chains_at_once(search: Search, timed: bool) -> int:
    """For each batch item. Without a time limit, the thread count must not change the answer."""
    batch = len(search.state)
    if search.on_gpu:
        return max(2, _GPU_CHAINS // batch)
    return -(-thread_count() // batch) if timed else 2


@cache
def _noise(longest: int, gumbel: bool) -> Tensor:
    exponential = np.random.default_rng(0).exponential(size=NOISE + longest + 64)
    return torch.from_numpy(-np.log(exponential) if gumbel else exponential).float()
