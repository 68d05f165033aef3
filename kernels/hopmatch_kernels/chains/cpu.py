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
