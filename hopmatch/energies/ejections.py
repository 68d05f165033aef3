"""Finds out whether barriers part the low states of an energy, and if so plans a search by ejection chains.

The numbers for swaps were chosen on tai125e09 and on generated instances of its kind with 175 and 343 rows, and those
for flips on knapsacks of 20 to 100 items. Halving or doubling a rate, a heat or a length changed little.
"""

from dataclasses import replace
from functools import partial

from torch import Tensor

from hopmatch.energies.base import Search
from hopmatch_kernels import ejections
from hopmatch_kernels.flips import Network
from hopmatch_kernels.swaps import Quadratic

_MOST_SITES = 4096  # A sweep of chains takes quadratic time: a tenth of a second at this size.
_SURVEYED = 8  # Batch items.

# The share of chains that end below half of their highest cost, from which an energy counts as clustered. Without
# clusters it is about 2 / rows on QAPLIB. With them it is over 0.3 at 27 rows, and over 0.1 at 343.
_CLUSTERED = 0.04
_CLUSTERED_TIMES_ROWS = 5
_CLUSTER_HEAT = 0.1  # The first temperature, as a share of the typical barrier.
_CLUSTER_RATES = 0.07, 0.01

# The share of chains that end within a fifth of their highest cost. It is over 0.9 on knapsacks, and near 0 on Gset.
_PENALISED = 0.5
_PENALTY_RATES = 0.04, 0.002
_PENALTY_SWEEPS = 40


def with_ejections(search: Search, problem: Quadratic | Network) -> Search:
    """`search`, which anneals `problem` by single moves, with the means to go over to ejection chains."""
    if search.state.shape[1] > _MOST_SITES:
        return search
    return replace(search, ejections=partial(_plan, search, problem))


def _plan(search: Search, problem: Quadratic | Network, state: Tensor) -> Search | None:
    peak, change = ejections.survey(problem, state[:_SURVEYED]).flatten(0, 1).cpu().unbind(1)
    chains = replace(search, advance=partial(ejections.anneal, problem), gpu_chains=0)
    if isinstance(problem, Quadratic):
        return _for_clusters(chains, peak, change)
    return _for_penalties(chains, peak, change)


def _for_clusters(search: Search, peak: Tensor, change: Tensor) -> Search | None:
    crossed = (peak > 0) & (change < peak / 2)
    size = search.state.shape[1]
    if crossed.double().mean() < max(_CLUSTERED, _CLUSTERED_TIMES_ROWS / size):
        return None
    heat = _CLUSTER_HEAT * float(peak[peak > 0].median())
    return replace(
        search,
        temperature=search.temperature.new_full(search.temperature.shape, heat),
        sweeps=2 + size * 2 // 5,
        nanoseconds=size * (500 + 8 * size),
        rates=_CLUSTER_RATES,
    )


def _for_penalties(search: Search, peak: Tensor, change: Tensor) -> Search | None:
    on_a_plateau = change.abs() <= 1e-9 * peak  # Single flips wander across those well enough.
    crossed = (change.abs() < peak / 5) & ~on_a_plateau
    if crossed.sum() <= _PENALISED * (~on_a_plateau).sum():
        return None
    size = search.state.shape[1]
    heat = float(change[crossed].abs().median())
    return replace(
        search,
        temperature=search.temperature.new_full(search.temperature.shape, heat),
        sweeps=_PENALTY_SWEEPS,
        nanoseconds=size * (300 + 4 * size),
        rates=_PENALTY_RATES,
    )
