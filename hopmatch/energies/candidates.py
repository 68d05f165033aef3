"""The rows x columns array for things in space, with a neuron only for each row's few candidate partners."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch._arrays import Boundary
from hopmatch._memory import require_memory
from hopmatch.energies.base import GradedEnergy, Search, per_item
from hopmatch_kernels import links
from hopmatch_kernels.chains import Chains, Segment
from hopmatch_kernels.links import SLOTS, Links, Neurons, reference

_MOST_SWEEPS = 50  # Of a descent. Real problems come to rest in under ten.
_SCALE = 4.0  # With the default gain of `Hopfield`, the temperature is then 1, and the outputs are probabilities.
_MOST_LOGIT = 40.0


@dataclass(eq=False)
class CandidateEnergy(GradedEnergy):
    """Choose one of its candidates, or NULL, for each row, with no column twice.

    Each chosen pair adds its cost, which is the log odds against it, and each two that are linked add a term that
    falls as they agree. `hopmatch_kernels.links` has the formula. A state holds columns, as for a MatchingEnergy.
    """

    neurons: Neurons
    links: Links
    batch: int

    def __post_init__(self) -> None:
        device = self.neurons.cost.device
        self.boundary = Boundary(device, device)
        self.batch_shape = (self.batch,)
        self.sites = (self.neurons.cost.shape[1],)
        self.columns = self.neurons.target.shape[1]

    @property
    def column(self) -> Tensor:
        """(B, n, SLOTS) each neuron's column, or -1."""
        return self._spread(self.neurons.column)

    @property
    def cost(self) -> Tensor:
        """(B, n, SLOTS) each neuron's own cost."""
        return self._spread(self.neurons.cost)

    def is_on(self, state: Tensor) -> Tensor:
        """(B, n, SLOTS) the winner outputs."""
        return (self.column == state[..., None]) & (state[..., None] >= 0)

    def descend(self, state: Tensor) -> Tensor:
        """`sweep` until the network is at rest, in one launch. (B,) whether it failed to get there."""
        return links.sweep(self.neurons, self.links, state, _MOST_SWEEPS)

    def shares(self, field: Tensor, temperature: Tensor, rivalry: Tensor | float = 0.0) -> tuple[Tensor, Tensor]:
        """One round of belief propagation over the one-to-one rule.

        Returns (B, n, SLOTS) the graded outputs, and the odds with which other rows claim each neuron's column.
        """
        odds = (field.double() / per_item(-temperature, field)).clamp(max=_MOST_LOGIT).exp()
        within_row = odds / (1 + rivalry)
        claim = odds / (1 + (within_row.sum(2, keepdim=True) - within_row).clamp(min=0))
        index = self.column.flatten(1).clamp(min=0).long()
        claims = claim.new_zeros((self.batch, self.columns)).scatter_add_(1, index, claim.flatten(1))
        rivalry = (claims.gather(1, index).view_as(claim) - claim).clamp(min=0)
        odds = odds / (1 + rivalry)
        return (odds / (1 + odds.sum(2, keepdim=True))).float(), rivalry

    def winning_outputs(self, state: Tensor) -> Tensor:
        """(B, n) the graded output of each row's winner, at the temperature at which it is a probability, or 0."""
        field = self.potential(state, at_rest=False)
        return (self.shares(field, torch.ones_like(self.scale()))[0] * self.is_on(state)).sum(2)

    def check_state(self, state: Tensor, name: str) -> Tensor:
        ordered = state.sort(1).values
        if ((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any():
            raise ValueError(f"`{name}` gives one column to several rows.")
        if (~self.is_on(state).any(2) & (state != -1)).any():
            raise ValueError(f"`{name}` must hold one of each row's candidates, or -1.")
        return state.int().contiguous()

    def evaluate(self, state: Tensor) -> Tensor:
        halved = (self.cost.double() + links.fields(self.neurons, self.links, state)) / 2  # Each link has two ends.
        return halved.where(self.is_on(state), 0).sum((1, 2))

    def guess(self) -> Tensor:
        return self.neurons.column.new_full((self.batch, *self.sites), -1)

    def scale(self) -> Tensor:
        return self.neurons.cost.new_full((self.batch,), _SCALE)

    def potential(self, state: Tensor, *, at_rest: bool) -> Tensor:
        return self.cost.clone() if at_rest else links.fields(self.neurons, self.links, state)

    def sweep(self, state: Tensor, potential: Tensor | None, step: float, dissent: int) -> Tensor:
        if potential is None:
            return links.sweep(self.neurons, self.links, state, 1)
        restless = links.sweep(self.neurons, self.links, state.clone(), 1)
        field = self.potential(state, at_rest=False)
        potential.mul_(1 - step).add_(field, alpha=step)
        # A neuron may switch on only once its potential, too, has fallen below that of its row's winner.
        is_on = self.is_on(state)
        is_ready = is_on | (potential < potential.where(is_on, 0).sum(2, keepdim=True))
        links.sweep(self._with_cost(self.cost.where(is_ready, torch.inf)), self.links, state, 1)
        return restless

    def outputs(self, potential: Tensor, state: Tensor, temperature: Tensor) -> Tensor:
        return self._as_array(self.shares(potential, temperature)[0])

    def temperatures(self) -> tuple[Tensor, Tensor, Tensor]:
        scale = self.scale()
        return scale / 4, scale / 200, scale / 2000

    def mean_field(self, graded: Tensor | None) -> Tensor:
        return self.cost if graded is None else reference.mean_field(self.neurons, self.links, self._in_slots(graded))

    def activate(self, field: Tensor, temperature: Tensor, duals: Tensor | None) -> tuple[Tensor, Tensor]:
        shares, rivalry = self.shares(field, temperature, 0.0 if duals is None else duals)
        return self._as_array(shares), rivalry

    def decide(self, graded: Tensor) -> Tensor:
        state = self.guess()
        cost = (0.5 - self._in_slots(graded)).where(self.column >= 0, torch.inf)
        links.sweep(self._with_cost(cost), self.links._replace(weight=0.0), state, _MOST_SWEEPS)
        return state

    def search(self) -> Search:
        nanoseconds = 4.0 * self.neurons.neighbour[0].numel() + 1e5
        heat = self.neurons.cost.new_ones(self.batch)
        return Search(self._anneal, self.guess(), heat, 20, nanoseconds, (0.1, 0.01), SLOTS)

    def _anneal(self, chains: Chains, segment: Segment) -> Chains:
        """A sweep on costs less logistic noise. Costs are log odds, so the temperature needs no steering."""
        random = torch.Generator(chains.state.device).manual_seed(segment.seed)
        for replica in range(chains.state.shape[1]):
            state = chains.state[:, replica].contiguous()
            for sweep in range(segment.sweeps):
                noise = torch.empty_like(self.cost).uniform_(generator=random).logit_(1e-6)
                temperature = 10 * segment.rate * segment.decay**sweep  # From 1 down to 0.1.
                links.sweep(self._with_cost(self.cost + noise * temperature), self.links, state, 1)
            chains.keep(replica, state, self.evaluate(state))
        return chains

    def _with_cost(self, cost: Tensor) -> Neurons:
        frame = self._spread(self.neurons.frame)
        return self.neurons._replace(column=self.column, cost=cost, frame=frame)

    def _as_array(self, values: Tensor) -> Tensor:
        """(B, n, m) from (B, n, SLOTS), with 0 for the pairs that have no neuron."""
        shape = self.batch, *self.sites, self.columns + 1
        what = f"An array of {' x '.join(map(str, shape))} graded outputs"
        require_memory(4 * shape[0] * shape[1] * shape[2], values.device, what, "Read `confidence` instead.")
        return values.new_zeros(shape).scatter_(2, self.column.long() % shape[2], values)[..., :-1]

    def _in_slots(self, array: Tensor) -> Tensor:
        return pad(array, (0, 1)).gather(2, self.column.long() % (self.columns + 1))

    def _spread(self, part: Tensor) -> Any:
        return part if len(part) in (0, self.batch) else part.repeat_interleave(self.batch // len(part), 0)
