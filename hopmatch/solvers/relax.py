"""Graded outputs that gradients flow through."""

import copy
from functools import cached_property
from typing import Any

import torch

from hopmatch._arrays import Array, Device, find_device, moved
from hopmatch._calls import public
from hopmatch._checks import positive_number, whole_number
from hopmatch.energies.base import GradedEnergy
from hopmatch.solvers.mean_field import follow

_AT_REST = 1e-8


@public
def relax(energy: GradedEnergy, temperature: float = 0.2, *, iterations: int = 16, device: Device = None) -> Array:
    """The mean-field outputs (..., sites, labels), differentiable with respect to the energy's tensors.

    Args:
        energy: A grid, matching or binary energy.
        temperature: In units of energy. As it falls, the outputs approach the winners of a low state.
        iterations: Most of them cool down to `temperature`, and the last few stay there. A matching without
            pair terms needs few, and stops once its outputs are at rest.
        device: Where to compute, if not where the energy is.
    """
    if not isinstance(energy, GradedEnergy):
        raise TypeError(f"`energy` must be a grid, matching or binary energy, got {type(energy).__name__}.")
    temperature, iterations = positive_number(temperature, "temperature"), whole_number(iterations, "iterations", 1)
    energy = _uncached(energy if device is None else moved(energy, find_device(device)))
    # A power of two does not move with the costs, so the schedule adds nothing to the gradient.
    hot = energy.temperatures()[0].detach().log2().round().exp2().clamp(min=temperature)
    cooling, before = torch.full_like(hot, 0.75 * iterations), None
    if energy.convex:
        cooling = cooling.minimum((hot / temperature).log2().ceil().clamp(min=1))
    shares = ((step / cooling).clamp(max=1) for step in range(1, iterations + 1))
    for step, graded in enumerate(follow(energy, (hot ** (1 - own) * temperature**own for own in shares), 0.0), 1):
        if before is not None and torch.allclose(graded, before, 0, _AT_REST):
            break
        before = graded if energy.convex and (step >= cooling).all() else None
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
