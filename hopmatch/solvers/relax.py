"""Graded outputs that gradients flow through."""

from torch import Tensor

from hopmatch._arrays import Array, Device, find_device, moved
from hopmatch._calls import public
from hopmatch._checks import positive_number, whole_number
from hopmatch.energies.base import COOLING_SHARE, GradedEnergy
from hopmatch.solvers.base import last_of
from hopmatch.solvers.mean_field import follow


@public
def relax(energy: GradedEnergy, temperature: float = 0.2, *, iterations: int = 16, device: Device = None) -> Array:
    """The mean-field outputs (..., sites, labels), differentiable with respect to the energy's tensors.

    Args:
        energy: A grid, matching or binary energy.
        temperature: In units of energy. As it falls, the outputs approach the winners of a low state.
        iterations: Most of them cool down to `temperature`, and the last few stay there. A matching without
            pair terms needs few, and stops once its outputs are at rest.
        device: Where to compute, if not where the energy is.

    Returns:
        The outputs, each in [0, 1], with the energy's batch axes first.

    Raises:
        TypeError: If the energy has no graded outputs.
        ValueError: If `temperature` or `iterations` is not positive.

    Example:
        >>> import numpy as np
        >>> import hopmatch as hm
        >>> hm.relax(hm.MatchingEnergy(1 - np.eye(2)), temperature=0.5).round(2).tolist()
        [[0.88, 0.12], [0.12, 0.88]]
    """
    if not isinstance(energy, GradedEnergy):
        raise TypeError(f"`energy` must be a grid, matching or binary energy, got {type(energy).__name__}.")
    temperature = positive_number(temperature, "temperature")
    iterations = whole_number(iterations, "iterations", 1)
    if device is not None:
        energy = moved(energy, find_device(device))
    energy = energy.for_gradients()
    graded = energy.equilibrium(temperature, iterations)
    if graded is None:
        graded = _cooled(energy, temperature, iterations)
    return energy.export(graded.to(energy.dtype or graded.dtype))


def _cooled(energy: GradedEnergy, temperature: float, iterations: int) -> Tensor:
    hot, _, _ = energy.temperatures()
    # A power of two does not move with the costs, so the schedule adds nothing to the gradient.
    hot = hot.detach().log2().round().exp2().clamp(min=temperature)
    shares = (min(1, step / (COOLING_SHARE * iterations)) for step in range(1, iterations + 1))
    schedule = (hot ** (1 - share) * temperature**share for share in shares)
    return last_of(follow(energy, schedule, 0.0))
