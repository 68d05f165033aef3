"""What the annealing kernels share. Each advances a batch of Markov chains, and steers their temperatures itself.

After every sweep, a chain's temperature is multiplied by exp(gain * (wanted - made)), clamped to a factor of two, where
`made` counts its uphill moves and `wanted` is the segment's rate times its free sites. No scale need be known.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from hopmatch_kernels.backends import choose_backend

NOISE = 8192  # Offsets into the table of noise.
_MOST_CHAINS = 256  # About two for each multiprocessor of a large card.
_MOST_FIELDS = 2**26  # Of all chains together: half a gigabyte in float64.


class Chains(NamedTuple):
    """R chains for each of B energies."""

    state: Tensor  # (B, R, n) int32
    best: Tensor  # (B, R, n) int32, the lowest state that the chain has been in ...
    lowest: Tensor  # (B, R) float64 ... and its energy, up to a constant and a factor of the kernel's own.
    temperature: Tensor  # (B, R) float64, in the kernel's units

    def keep(self, replica: int, state: Tensor, energy: Tensor) -> None:
        """Record where one chain of each energy has got to: `state` (B, n), whose `energy` is (B,)."""
        is_lower = energy < self.lowest[:, replica]
        self.state[:, replica] = state
        self.best[:, replica] = self.state[:, replica].where(is_lower[:, None], self.best[:, replica])
        self.lowest[:, replica] = energy.where(is_lower, self.lowest[:, replica])


class Segment(NamedTuple):
    """A stretch of annealing."""

    held: Tensor  # (B, R, n) bool: sites that do not move.
    noise: Tensor  # (NOISE + the longer side + 64,) float32: Gumbel variates, or exponential ones for single flips.
    sweeps: int
    rate: float  # Uphill moves wanted per site in the first sweep ...
    decay: float  # ... and the factor on that per sweep.
    gain: float
    seed: int  # Below 2**31.


def gpu_chains(device: torch.device, neurons: int, *, fits: bool = True) -> int:
    """How many chains with a field for each of `neurons` a Triton kernel runs side by side, or 0 if there is none.

    Args:
        device: Where the energy is.
        neurons: Of one batch item.
        fits: Whether the kernel takes a problem of this size, and does not hand it to the CPU.
    """
    if device.type != "cuda" or not fits or choose_backend(device)[0] != "cuda":
        return 0
    return max(1, min(_MOST_CHAINS, _MOST_FIELDS // max(1, neurons)))
