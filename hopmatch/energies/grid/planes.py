"""The volume one level up: a site is a superpixel, and its neurons are planes."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from hopmatch._arrays import Boundary
from hopmatch.energies.base import GradedEnergy, Search, competitive_sigmoid, per_item
from hopmatch.energies.grid.search import NANOSECONDS_PER_NEURON, RATES, anneal_sweeps
from hopmatch_kernels import plane_links
from hopmatch_kernels.plane_links import Links, reference
from hopmatch_kernels.planes import NEURONS
from hopmatch_kernels.superpixels import AROUND

# Costs are in census bits, so temperatures need no measuring.
_SCALE = 100.0  # What a wrong plane costs a superpixel of 16 cells more than the right one, roughly.
_ANNEAL_SWEEPS = 20  # A rough choice, like the shares of the scale that serve as temperatures.


@dataclass(eq=False)
class PlaneEnergy(GradedEnergy):
    """Choose one of its planes for each superpixel s so as to minimise

        sum cost[s, k_s] + sum over neighbours (s, t) of weight(s, t) * min(gap between their planes, truncation)

    Attributes:
        planes: (B, 3, H, W, NEURONS) the slopes along x and y, and the label at the origin.
        cost: (B, H, W, NEURONS).
        links: The weights, and where the gaps are measured.
        boundary: How results reach the caller.
        batch_shape: What B stands for there.
    """

    planes: Tensor
    cost: Tensor
    links: Links
    boundary: Boundary
    batch_shape: tuple[int, ...]

    def __post_init__(self) -> None:
        self.sites = tuple(self.cost.shape[1:3])

    def winners(self, state: Tensor) -> Tensor:
        """(B, 3, H, W) the planes that `state` chooses."""
        return reference.winners(self.planes, state)

    def check_state(self, state: Tensor, name: str) -> Tensor:
        if ((state < 0) | (state >= NEURONS)).any():
            raise ValueError(f"`{name}` must hold one of each superpixel's planes, from 0 to {NEURONS - 1}.")
        return state.int().contiguous()

    def evaluate(self, state: Tensor) -> Tensor:
        chosen = self.winners(state)
        both_ways = sum(term.double() for term in reference.link_terms(chosen[..., None], self.links, chosen))
        return (self._at(self.cost, state).double() + both_ways / 2).sum((1, 2, 3))

    def guess(self) -> Tensor:
        return self.cost.new_zeros(self.cost.shape[:3], dtype=torch.int32)

    def scale(self) -> Tensor:
        return self.cost.new_full((len(self.cost),), _SCALE)

    def potential(self, state: Tensor, *, at_rest: bool) -> Tensor:
        if at_rest:
            return self.cost.clone()
        return reference.fields(self.planes, self.cost, self.links, self.winners(state))

    def sweep(self, state: Tensor, potential: Tensor | None, step: float, dissent: int) -> Tensor:
        if potential is None:
            return self._descend(self.cost, state)
        could_move = self._descend(self.cost, state.clone())
        potential.mul_(1 - step).add_(self.potential(state, at_rest=False), alpha=step)
        is_ready = potential <= self._at(potential, state)  # A plane may win only once its potential leads, too.
        self._descend(self.cost.where(is_ready, torch.inf), state)
        return could_move

    def outputs(self, potential: Tensor, state: Tensor, temperature: Tensor) -> Tensor:
        return competitive_sigmoid(potential, state, temperature)

    def temperatures(self) -> tuple[Tensor, Tensor, Tensor]:
        scale = self.scale()
        return scale / 2, scale / 200, scale / 5000

    def search(self) -> Search:
        return Search(
            advance=partial(anneal_sweeps, self.cost, self._descend, self.evaluate, torch.int32, 1),
            state=self.guess().flatten(1),
            temperature=self.scale() / 20,
            sweeps=_ANNEAL_SWEEPS,
            nanoseconds=NANOSECONDS_PER_NEURON * self.cost[0].numel(),
            rates=RATES,
            labels=NEURONS,
            to_chain=lambda state: state.flatten(1),
            from_chain=lambda state: state.unflatten(1, self.sites),
        )

    def mean_field(self, graded: Tensor | None) -> Tensor:
        field = self.cost
        if graded is None:
            return field
        for neuron in range(NEURONS):
            terms = reference.link_terms(self.planes, self.links, self.planes[..., neuron])
            for term, offset in zip(terms, AROUND, strict=True):
                field = field + term * reference.beside(graded[..., neuron], offset)[..., None]
        return field

    def activate(self, field: Tensor, temperature: Tensor, duals: Tensor | None) -> tuple[Tensor, None]:
        return (field * per_item(-1 / temperature, field)).softmax(-1), None

    def decide(self, graded: Tensor) -> Tensor:
        return graded.argmax(-1).int()

    def _descend(self, cost: Tensor, state: Tensor) -> Tensor:
        return plane_links.sweep(self.planes, cost, self.links, state)

    @staticmethod
    def _at(values: Tensor, state: Tensor) -> Tensor:
        return values.gather(3, state.long()[..., None])
