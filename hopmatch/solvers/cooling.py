"""Cools chains with one kind of move, in segments between which the clock is read."""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np
import torch
from torch import Tensor

from hopmatch.energies.base import Search
from hopmatch.solvers.base import Clock
from hopmatch_kernels.chains import NOISE, Chains, Segment
from hopmatch_kernels.openmp import thread_count

_SEGMENT = 0.04  # Seconds between looks at the clock and the keyboard.
_THAW = 0.7  # The progress of an anneal at which held sites may move again. A rough choice.
_FROZEN = 1e-9  # Of the search's temperature.
_QUENCH = 6  # Sweeps, after which a descent has little left to gain.


class Cooling:
    """The schedule of a search's anneals.

    Attributes:
        width: The chains of each batch item that run side by side.
        pace: Seconds per sweep of that many chains.
    """

    def __init__(self, search: Search, random: np.random.Generator, clock: Clock) -> None:
        self.search = search
        self.random = random
        self.clock = clock
        longest = 1 << max(search.labels or search.state.shape[1], 64).bit_length()
        self.noise = _noise(longest, search.labels > 0).to(search.state.device)
        self.width = _chains_at_once(search, clock.limit is not None)
        self.pace = search.nanoseconds * 1e-9 * (search.gpu_slower if search.gpu_chains else 1)

    def measure(self, states: Tensor) -> Chains:
        """Chains that have not moved from `states` (B, R, n), with their energies."""
        held = torch.zeros_like(states, dtype=torch.bool)
        return self.search.advance(self._chains(states), Segment(held, self.noise, 0, 1.0, 1.0, 0.0, 0))

    def quench(self, states: Tensor) -> Chains:
        """Local minima that owe nothing to `states` (B, R, n): each is melted entirely, and then frozen at once."""
        held = torch.zeros_like(states, dtype=torch.bool)
        # Ordering all sites together gains about as much per site as there are sites.
        for factor, sweeps in (states.shape[2], 1), (_FROZEN, _QUENCH):
            chains = self._chains(states)
            chains.temperature.mul_(factor)
            segment = Segment(held, self.noise, sweeps, 1.0, 1.0, 0.0, int(self.random.integers(2**31)))
            chains = self.search.advance(chains, segment)
            states = chains.state
        return chains

    def anneal(self, states: Tensor, held: Tensor | None, sweeps: int, deadline: float | None) -> Iterator[Chains]:
        """Cool copies of `states` (B, R, n), and yield them after each segment."""
        chains = self._chains(states)
        hot, cold = self.search.rates
        free = torch.zeros_like(chains.state, dtype=torch.bool)
        rounds = math.ceil(states.shape[1] / self.width)
        # The fewer uphill moves an anneal makes, the more each must count. Too much would make the steering swing.
        gain = min(0.2, max(0.002, 20 / (sweeps * states.shape[2] * (hot * cold) ** 0.5)))
        gain = min(gain, 0.3 / (hot * states.shape[2]))
        progress = 0.0
        spent = 0.0  # Seconds ...
        done = 0  # ... and the sweeps made in them.
        while progress < 1:
            end = _THAW if held is not None and progress < _THAW else 1.0
            started = self.clock.seconds
            count = min(math.ceil((end - progress) * sweeps), max(1, int(_SEGMENT / self.pace / rounds)))
            if deadline is not None:
                if started >= deadline:
                    return
                # If the time is running out, the cooling speeds up so as to end with it.
                sweeps = min(sweeps, math.ceil((deadline - started) / self.pace / rounds / (1 - progress)))
                halfway = max(0.0005, (deadline - started) / 2) / self.pace / rounds
                count = min(count, math.ceil(min((end - progress) * sweeps, halfway)))
            segment = Segment(
                held=free if held is None or end == 1 else held,
                noise=self.noise,
                sweeps=count,
                rate=hot * (cold / hot) ** progress,
                decay=(cold / hot) ** (1 / sweeps),
                gain=gain,
                seed=int(self.random.integers(2**31)),
            )
            chains = self.search.advance(chains, segment)
            progress += count / sweeps + 1e-9
            if deadline is not None:
                if chains.lowest.is_cuda:
                    torch.cuda.synchronize(chains.lowest.device)
                spent += self.clock.seconds - started
                done += count * rounds
                self.pace = spent / done
            yield chains

    def _chains(self, states: Tensor) -> Chains:
        state = states.clone(memory_format=torch.contiguous_format)
        heat = self.search.temperature[:, None].double().repeat(1, states.shape[1])
        return Chains(state, state.clone(), torch.full_like(heat, math.inf), heat)


def _chains_at_once(search: Search, timed: bool) -> int:
    """For each batch item. Without a time limit, the thread count must not change the answer."""
    batch = len(search.state)
    if search.gpu_chains:
        return max(2, search.gpu_chains // batch)
    return math.ceil(thread_count() / batch) if timed else 2


@cache
def _noise(longest: int, gumbel: bool) -> Tensor:
    exponential = np.random.default_rng(0).exponential(size=NOISE + longest + 64)
    return torch.from_numpy(-np.log(exponential) if gumbel else exponential).float()
