"""Costs from feature maps that the caller computed, and may be training."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from hopmatch._arrays import Array, Boundary, Device
from hopmatch._calls import public
from hopmatch._memory import require_memory
from hopmatch.energies.base import flatten_batch
from hopmatch.energies.grid import GridEnergy
from hopmatch.stereo.classic import from_both_views
from hopmatch.stereo.pair import Pair, check_range
from hopmatch.stereo.preset import Settle, Settled
from hopmatch.stereo.view import View

_SMOOTHNESS = 0.08  # Suits costs from -1 to 1.
_RUN = 32


@public
def stereo_energy(
    left: Array,
    right: Array,
    disparities: tuple[int, int],
    *,
    smoothness: float | Array = _SMOOTHNESS,
    device: Device = None,
) -> GridEnergy:
    """The grid energy whose cost is minus the cosine between two feature maps. Gradients flow through `relax`.

    Args:
        left: A tensor (..., C, H, W), or a NumPy array (..., H, W, C).
        right: The same for the other view.
        disparities: (low, high). Label z stands for the disparity low + z.
        smoothness: As for GridEnergy.
        device: Where to compute.
    """
    (low, high), boundary = check_range(disparities), Boundary.of(left, right, device=device, work=0)
    first, second = _take(boundary, left, right)
    energy = GridEnergy(_costs(first, second, -1, low, high - low + 1), smoothness=smoothness)
    energy.boundary = boundary
    return energy


def run(features: tuple[Array, Array], pair: Pair, left: View, right: View, settle: Settle) -> Settled:
    """The default network on those costs, with the images as its guide."""
    maps = [flatten_batch(own.detach().float(), 3) for own in _take(pair.boundary, *features)]
    if (len(maps[0]), *maps[0].shape[2:]) != tuple(left.codes.shape):
        raise ValueError(
            f"`features` must have the images' batch and size {tuple(left.codes.shape)}. Upsample them first."
        )

    def energy_of(sign: int) -> tuple[GridEnergy, None]:
        (own, other), guide = maps[::-sign], (left if sign < 0 else right).guide
        cost = _costs(own, other, sign, pair.low, pair.labels).nan_to_num(0)
        return GridEnergy(cost, smoothness=2 * _SMOOTHNESS, guide=guide.movedim(1, -1)), None

    return from_both_views(pair, left, right, settle, energy_of)


def _take(boundary: Boundary, left: Array, right: Array) -> tuple[Tensor, Tensor]:
    if np.shape(left) != np.shape(right) or len(np.shape(left)) < 3:
        raise ValueError(
            f"Feature maps must both be (..., C, H, W), got {tuple(np.shape(left))} and {tuple(np.shape(right))}."
        )
    maps = [boundary.take(own, "features").movedim(-3 if isinstance(own, Tensor) else -1, -3) for own in (left, right)]
    dtype = torch.float64 if torch.float64 in (maps[0].dtype, maps[1].dtype) else torch.float32
    first, second = (normalize(own.to(dtype), dim=-3) for own in maps)
    return first, second


def _costs(own: Tensor, other: Tensor, sign: int, low: int, labels: int) -> Tensor:
    """(..., H, W, Z), and 0 outside the other view."""
    require_memory(16 * labels * own[..., 0, :, :].numel(), own.device, "That cost volume", "Narrow the range.")
    if sign < 0:
        return _costs(own.flip(-1), other.flip(-1), 1, low, labels).flip(-2)
    # Each run of pixels is multiplied with all that it can reach in the other view, and a band of that is kept.
    width, run = own.shape[-1], min(labels, _RUN)
    runs, shift = -(-width // run), max(-width - labels, min(width, low))
    own = pad(own, (0, runs * run - width)).movedim(-3, -1).unflatten(-2, (runs, run))
    other = pad(pad(other, (max(0, -shift), 0))[..., max(0, shift) :], (0, run + labels + width))
    reached = other[..., : runs * run + labels - 1].movedim(-3, -1).unfold(-2, run + labels - 1, run)
    products = own.neg() @ reached
    return products.flatten(-2).unfold(-1, labels, run + labels).flatten(-3, -2)[..., :width, :]
