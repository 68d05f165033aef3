"""What a solver needs to know about an array of neurons."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from hopmatch._arrays import Array, Boundary
from hopmatch._calls import public
from hopmatch._statistics import median
from hopmatch_kernels.chains import Chains, Segment


@dataclass(frozen=True, eq=False)
class Search:
    """How chains are annealed on an energy."""

    advance: Callable[[Chains, Segment], Chains]
    state: Tensor  # (B, n) int32, admissible: where the first chains start
    temperature: Tensor  # (B,) a high one, in the units of `advance`
    sweeps: int  # That one good anneal takes.
    nanoseconds: float  # Of one sweep of one chain on a CPU core, roughly.
    rates: tuple[float, float]  # Uphill moves per site and sweep, when an anneal begins and when it ends.
    labels: int  # The most choices of a site, or 0 for single flips.
    to_chain: Callable[[Tensor], Tensor] = lambda state: state
    from_chain: Callable[[Tensor], Tensor] = lambda state: state
    on_gpu: bool = False  # Whether a GPU runs hundreds of chains side by side. Otherwise each takes a thread's time.


class Energy(ABC):
    """A batch of energies over discrete states.

    Calling an energy evaluates a state. The other methods serve the solvers: their tensors have one batch axis B, and
    their fields and potentials are in units of energy, so that lower is stronger.
    """

    boundary: Boundary
    batch_shape: tuple[int, ...]
    sites: tuple[int, ...]  # The shape of one state.

    @public
    def __call__(self, state: Array) -> Array:
        """The energy of `state`, in float64, with the batch's shape."""
        return self.export(self.evaluate(self.import_state(state, "state")))

    def export(self, tensor: Tensor) -> Any:
        """Give (B, ...) back to the caller with the batch's shape."""
        return self.boundary.give(tensor.reshape(self.batch_shape + tuple(tensor.shape[1:])))

    def import_state(self, state: Array, name: str) -> Tensor:
        """Check the caller's state, and copy it into the form that the solvers use."""
        given, shape = self.boundary.take(state, name).detach(), self.batch_shape + self.sites
        if given.shape not in (shape, self.sites):
            raise ValueError(f"`{name}` must have the shape {shape}, got {tuple(given.shape)}.")
        if given.is_floating_point() and not torch.equal(given, given.round()):
            raise ValueError(f"`{name}` must hold whole numbers.")
        return self.check_state(flatten_batch(given.long().expand(shape), len(self.sites)), name).clone()

    @abstractmethod
    def check_state(self, state: Tensor, name: str) -> Tensor:
        """Return an int64 state in this energy's own dtype and layout, or raise if it is not admissible."""

    @abstractmethod
    def evaluate(self, state: Tensor) -> Tensor:
        """The energies (B,) float64."""

    @abstractmethod
    def guess(self) -> Tensor:
        """A good state to start from."""

    @abstractmethod
    def scale(self) -> Tensor:
        """(B,) a typical lead of a winner over its rivals, above zero. Temperatures are set from it."""

    # The two-output dynamics, in which only winners send messages.

    @abstractmethod
    def potential(self, state: Tensor, *, at_rest: bool) -> Tensor:
        """New potentials: those that `state` drives the neurons to or, `at_rest`, those before any message."""

    @abstractmethod
    def sweep(self, state: Tensor, potential: Tensor | None, step: float, dissent: int) -> Tensor:
        """Update every neuron once, in place, never raising the energy. (B,) whether a lower state was in reach."""

    @abstractmethod
    def outputs(self, potential: Tensor, state: Tensor, temperature: Tensor) -> Tensor:
        """The sigmoid outputs, labels last."""


class GradedEnergy(Energy):
    """An energy that extends to graded outputs, as mean-field dynamics need, and that can be annealed."""

    dtype: torch.dtype | None = None  # Of the outputs that `relax` gives back, if not the one it computes in.

    @property
    def convex(self) -> bool:
        """Whether the outputs have one resting place at each temperature, so that the way there does not matter."""
        return False

    @abstractmethod
    def temperatures(self) -> tuple[Tensor, Tensor, Tensor]:
        """(B,) each: where the outputs are undecided, where they have frozen, and a bias that only breaks ties."""

    @abstractmethod
    def search(self) -> Search:
        """The discrete search for annealing."""

    def hints(self) -> list[Tensor]:
        """Admissible states that the energy's structure suggests, to which a search might never find its way."""
        return []

    @abstractmethod
    def mean_field(self, graded: Tensor | None) -> Tensor:
        """The fields that graded outputs give, or that the neurons' own costs give alone."""

    @abstractmethod
    def activate(self, field: Tensor, temperature: Tensor, duals: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """Graded outputs that satisfy the constraints, and the multipliers to pass to the next call."""

    @abstractmethod
    def decide(self, graded: Tensor) -> Tensor:
        """The admissible state nearest to graded outputs."""


def flatten_batch(tensor: Tensor, axes: int) -> Tensor:
    """Merge all but the last `axes` axes into one, which is added if there is none."""
    return tensor[None].flatten(0, tensor.ndim - axes)


def per_item(values: Tensor, like: Tensor) -> Tensor:
    """Shape (B,) to broadcast against (B, ...), in its dtype."""
    return values.to(like.dtype).reshape(-1, *[1] * (like.ndim - 1))


def typical_gap(cost: Tensor) -> Tensor:
    """(B,) how far the middle label of (B, sites, labels) lies above the best, at a typical site.

    Medians keep forbidden labels and huge stand-ins for them from setting the scale.
    """
    if 0 in cost.shape[1:]:
        return cost.new_zeros(len(cost))
    ordered = cost[:, :: cost.shape[1] // 1024 | 1].sort(-1).values
    count = ordered.isfinite().sum(-1, keepdim=True)
    above = torch.where(ordered.isfinite(), ordered - ordered[..., :1], 0)
    middle = median(above.gather(-1, count // 2)[..., 0], 1)
    return torch.where(middle > 0, middle, above.mean((1, 2)))


def or_one(scale: Tensor) -> Tensor:
    """`scale` where it is above zero. Where all costs are equal, any scale serves."""
    return torch.where(scale > 0, scale, 1)


def competitive_sigmoid(potential: Tensor, winner: Tensor, temperature: Tensor) -> Tensor:
    """Each neuron's sigmoid of its lead over the others of its site, which is a softmax. The winner wins a tie."""
    logits = (potential.amin(-1, keepdim=True) - potential) / per_item(temperature, potential)
    index = winner.long()[..., None]
    return logits.scatter_(-1, index, logits.gather(-1, index) + 1e-4).softmax(-1)
