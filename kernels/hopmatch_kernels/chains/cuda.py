import triton
import triton.language as tl

from hopmatch_kernels import chains

NOISE = tl.constexpr(chains.NOISE)


@triton.jit
def next_offset(random: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """The generator's next state, and an offset into the noise."""
    random = (random * 1103515245 + 12345) & 0x7FFFFFFF
    return random, (random >> 18) % NOISE


@triton.jit
def first_random(seed: tl.tensor, chain: tl.tensor) -> tl.tensor:
    return (seed + chain * 506832829) & 0x7FFFFFFF


@triton.jit
def steered(temperature: tl.tensor, gain: tl.tensor, wanted: tl.tensor, made: tl.tensor) -> tl.tensor:
    """The temperature for the next sweep."""
    factor = tl.exp(tl.minimum(tl.maximum(gain * (wanted - made), -0.7), 0.7))
    return tl.minimum(tl.maximum(temperature * factor, 1e-30), 1e30)
