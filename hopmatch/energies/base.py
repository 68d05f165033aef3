"""What a solver needs to know about an array of neurons."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from hopmatch._arrays import Array, Boundary
from hopmatch._calls import public
from hopmatch._statistics import median
from hopmatch_kernels.chains import Chains, Segment

_SAMPLED_SITES = 1024  # Enough for a median, and quick to sort.
COOLING_SHARE = 0.75  # Of the iterations of `relax`. The others let the outputs come to rest. A rough choice.
WINNER_LEAD = 1e-4  # Added to a winner's logit, so that it also has the highest graded output after a tie.


@dataclass(frozen=True, eq=False, kw_only=True)
class Search:
    """How chains are annealed on an energy.

    Attributes:
        advance: Runs chains through one segment of an anneal.
        state: (B, n) int32, admissible: where the first chains start.
        temperature: (B,) a high one, in the units of `advance`.
        sweeps: That one good anneal takes.
        nanoseconds: Of one sweep of one chain on a CPU core, roughly. It only plans the effort.
        rates: Uphill moves per site and sweep, when an anneal begins and when it ends.
        labels: The most choices of a site, or 0 for single flips.
        to_chain: Turns a state of the energy into one of a chain.
        from_chain: The reverse.
        gpu_chains: How many chains a GPU runs side by side. With 0, each takes a thread's time.
        gpu_slower: A guess at a sweep's time there, over that on a core. A time limit measures it.
        ejections: Given low states (B, n) of these chains, returns their search by ejection chains, or None if
            single moves suffice.
    """

    advance: Callable[[Chains, Segment], Chains]
    state: Tensor
    temperature: Tensor
    sweeps: int
    nanoseconds: float
    rates: tuple[float, float]
    labels: int
    to_chain: Callable[[Tensor], Tensor] = lambda state: state
    from_chain: Callable[[Tensor], Tensor] = lambda state: state
    gpu_chains: int = 0
    gpu_slower: float = 20
    ejections: Callable[[Tensor], "Search | None"] | None = None


class Energy(ABC):
    """A batch of energies over discrete states.

    Calling an energy evaluates a state. The other methods serve the solvers: their tensors have one batch axis B, and
    their fields and potentials are in units of energy, so that lower is stronger.

    Attributes:
        boundary: The caller's kind of array. It serves only to take states in and to give results back.
        batch_shape: The caller's batch axes, which B stands for.
        sites: The shape of one state.
    """

    boundary: Boundary
    batch_shape: tuple[int, ...]
    sites: tuple[int, ...]

    @public
    def __call__(self, state: ArrayLike) -> Array:
        """Evaluate a state.

        Args:
            state: Whole numbers (..., sites), or one state for all batch items.

        Returns:
            (...) the energies, in float64.

        Raises:
            ValueError: If `state` has another shape, or is not admissible.

        Example:
            >>> import hopmatch as hm
            >>> float(hm.MatchingEnergy([[1, 5], [7, 2]])([1, 0]))
            12.0
        """
        return self.export(self.evaluate(self.import_state(state, "state")))

    @property
    def is_empty(self) -> bool:
        """Whether there are no neurons."""
        return math.prod(self.batch_shape + self.sites) == 0

    def export(self, tensor: Tensor) -> Any:
        """Give (B, ...) back to the caller with the batch's shape."""
        return self.boundary.give(tensor.reshape(self.batch_shape + tuple(tensor.shape[1:])))

    def import_state(self, state: ArrayLike, name: str) -> Tensor:
        """Check the caller's state, and copy it into the form that the solvers use."""
        given = self.boundary.take(state, name).detach()
        shape = self.batch_shape + self.sites
        if given.shape not in (shape, self.sites):
            raise ValueError(f"`{name}` must have the shape {shape}, got {tuple(given.shape)}.")
        if given.is_floating_point() and not torch.equal(given, given.round()):
            raise ValueError(f"`{name}` must hold whole numbers.")
        states = flatten_batch(given.long().expand(shape), len(self.sites))
        return self.check_state(states, name).clone()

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

    # The two-output dynamics, in which only winners act on other neurons.

    @abstractmethod
    def potential(self, state: Tensor, *, at_rest: bool) -> Tensor:
        """New potentials: those that `state` drives the neurons to or, `at_rest`, those before any input."""

    @abstractmethod
    def sweep(self, state: Tensor, potential: Tensor | None, step: float, dissent: int) -> Tensor:
        """Update every neuron once, in place, never raising the energy. (B,) whether a lower state was in reach."""

    @abstractmethod
    def outputs(self, potential: Tensor, state: Tensor, temperature: Tensor) -> Tensor:
        """The sigmoid outputs, labels last."""


class GradedEnergy(Energy):
    """An energy that extends to graded outputs, as mean-field dynamics need, and that can be annealed."""

    dtype: torch.dtype | None = None  # Of the outputs that `relax` gives back, if not the one it computes in.

    def for_gradients(self) -> Self:
        """This energy without the differentiable tensors that it has cached, whose graphs may be absent or spent."""
        return self

    def equilibrium(self, temperature: float, iterations: int) -> Tensor | None:
        """The graded outputs' one resting place at `temperature`, or None if there may be several."""
        return None

    @abstractmethod
    def temperatures(self) -> tuple[Tensor, Tensor, Tensor]:
        """(B,) each: where the outputs are undecided, where they have frozen, and a bias that only breaks ties."""

    @abstractmethod
    def search(self) -> Search:
        """The discrete search for annealing."""

    def hints(self, seconds: float) -> list[Tensor]:
        """Admissible states that the energy's structure suggests, to which a search might never find its way.

        Looking for them takes up to about `seconds` for each batch item.
        """
        return []

    def is_minimum(self, state: Tensor) -> bool:
        """Whether a bound proves that no batch item has a lower state."""
        return False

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
    stride = cost.shape[1] // _SAMPLED_SITES | 1  # Odd, so as not to sample the same few columns of an image.
    ordered = cost[:, ::stride].sort(-1).values
    count = ordered.isfinite().sum(-1, keepdim=True)
    above = torch.where(ordered.isfinite(), ordered - ordered[..., :1], 0)
    middle = median(above.gather(-1, count // 2)[..., 0], 1)
    return torch.where(middle > 0, middle, above.mean((1, 2)))


def or_one(scale: Tensor) -> Tensor:
    """`scale` where it is above zero. Where all costs are equal, any scale serves."""
    return torch.where(scale > 0, scale, 1)


def require_one_to_one(state: Tensor, name: str) -> None:
    """Refuse columns (B, n) among which one comes twice. -1 may."""
    ordered = state.sort(1).values
    if ((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any():
        raise ValueError(f"`{name}` gives one column to several rows.")


def competitive_sigmoid(potential: Tensor, winner: Tensor, temperature: Tensor) -> Tensor:
    """Each neuron's sigmoid of its lead over the others of its site, which is a softmax. The winner wins a tie."""
    logits = (potential.amin(-1, keepdim=True) - potential) / per_item(temperature, potential)
    index = winner.long()[..., None]
    return logits.scatter_(-1, index, logits.gather(-1, index) + WINNER_LEAD).softmax(-1)
