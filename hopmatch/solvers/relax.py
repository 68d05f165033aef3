"""Graded outputs that gradients flow through."""

import copy
from functools import cached_property
from typing import Any

import torch

from hopmatch._arrays import Array, Device, find_device, moved, positive_number, whole_number
from hopmatch.energies.base import GradedEnergy
from hopmatch.solvers.mean_field import follow


def relax(energy: GradedEnergy, temperature: float = 0.2, *, iterations: int = 16, device: Device = None) -> Array:
    """The mean-field outputs (..., sites, labels), differentiable with respect to the energy's tensors.

    Args:
        energy: A grid, matching or binary energy.
        temperature: In units of energy. As it falls, the outputs approach the winners of a low state.
        iterations: Most of them cool down to `temperature`, and the last few stay there.
        device: Where to compute, if not where the energy is.
    """
    if not isinstance(energy, GradedEnergy):
        raise TypeError(f"`energy` must be a grid, matching or binary energy, got {type(energy).__name__}.")
    temperature, iterations = positive_number(temperature, "temperature"), whole_number(iterations, "iterations", 1)
    energy = _uncached(energy if device is None else moved(energy, find_device(device)))
    with torch.autocast(energy.boundary.device.type, enabled=False):
        # A power of two does not move with the costs, so the schedule adds nothing to the gradient.
        hot = energy.temperatures()[0].detach().log2().round().exp2().clamp(min=temperature)
        progress = (min(1.0, (step + 1) / (0.75 * iterations)) for step in range(iterations))
        for outputs in follow(energy, (hot * (temperature / hot) ** share for share in progress), 0.0):
            graded = outputs
    return energy.export(graded.to(energy.dtype or graded.dtype))


def _uncached(value: Any) -> Any:
    """What an earlier call worked out may lack its graph, or have one that is spent."""
    fresh = copy.copy(value)
    for name, item in vars(value).items():
        if isinstance(getattr(type(value), name, None), cached_property):
            del vars(fresh)[name]
        elif name == "pairwise" and item is not None:
            vars(fresh)[name] = _uncached(item)
    return fresh
