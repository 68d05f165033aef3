from typing import Any

import numpy as np

from hopmatch_kernels.chains import NOISE, Chains, Segment
from hopmatch_kernels.numba_tools import Array, inline

Arrays = tuple[Array, Array, Array, Array]  # The fields of Chains.
Plan = tuple[Array, Array, int, float, float, float, int]  # The fields of Segment.


def as_arrays(chains: Chains, segment: Segment) -> tuple[Any, Any]:
    """Both as a kernel takes them."""
    return tuple(part.numpy() for part in chains), (segment.held.numpy(), segment.noise.numpy(), *segment[2:])


@inline
def next_offset(random: int) -> tuple[int, int]:
    """The generator's next state, and an offset into the noise."""
    random = (random * 1103515245 + 12345) & 0x7FFFFFFF
    return random, (random >> 18) % NOISE


@inline
def first_random(seed: int, chain: int) -> int:
    return (seed + chain * 506832829) & 0x7FFFFFFF


@inline
def steered(temperature: float, gain: float, wanted: float, made: int) -> float:
    """The temperature for the next sweep."""
    return min(max(temperature * np.exp(min(max(gain * (wanted - made), -0.7), 0.7)), 1e-30), 1e30)


@inline
def keep(energy: float, lowest: float, state: Array, best: Array) -> float:
    """Copy `state` to `best` if its energy is the lowest so far, and return the lowest."""
    for i in range(len(state) if energy < lowest else 0):
        best[i] = state[i]
    return min(energy, lowest)


@inline
def next_uniform(random: int) -> tuple[int, float]:
    """The generator's next state, and a number in (0, 1)."""
    random, _ = next_offset(random)
    return random, (random + 0.5) / 2**31
