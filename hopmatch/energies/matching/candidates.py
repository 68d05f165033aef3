"""The rows x columns array for things in space, with a neuron only for each row's few candidate partners."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch._arrays import Boundary
from hopmatch._memory import require_memory
from hopmatch.energies.base import GradedEnergy, Search, per_item, require_one_to_one
from hopmatch_kernels import links
from hopmatch_kernels.chains import Chains, Segment
from hopmatch_kernels.links import SLOTS, Links, Neurons, reference

_MOST_SWEEPS = 50  # Of a descent. Real problems come to rest in under ten.
_SCALE = 4.0  # With the default gain of `Hopfield`, the temperature is then 1, and the outputs are probabilities.

# Costs are log odds, so temperatures need no measuring. Cooling starts where the outputs are probabilities.
_HOT = 1.0
_FROZEN = 0.02  # A lead of a tenth of a nat then gives an output above 0.99.
_NUDGE = _FROZEN / 10
_QUENCHED = 0.1  # Where an anneal ends. A descent does the rest.
_ANNEAL_SWEEPS = 20  # Twice what a descent takes at most.
_NANOSECONDS_PER_LINK = 4.0  # Rough figures, which only plan an anneal's effort.
_NANOSECONDS_PER_SWEEP = 1e5  # What its torch operations take, whatever the size.
_RAREST_NOISE = 1e-6  # The tails of the logistic noise are cut there, to keep it finite.


@dataclass(eq=False)
class CandidateEnergy(GradedEnergy):
    """Choose one of its candidates, or NULL, for each row, with no column twice.

    Each chosen pair adds its cost, which is the log odds against it, and each two that are linked add a term that
    falls as they agree. `hopmatch_kernels.links` has the formula. A state holds columns, as for a MatchingEnergy.

    Attributes:
        neurons: The networks. Where they are fewer than `batch`, each serves a run of items.
        links: Their constants.
        batch: How many states there are.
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
    def is_empty(self) -> bool:
        return super().is_empty or self.columns == 0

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

    def shares(self, field: Tensor, temperature: Tensor, price: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """One round of belief propagation over the one-to-one rule. It works on log odds, which cannot overflow.

        Args:
            field: (B, n, SLOTS).
            temperature: (B,).
            price: What the round before gave.

        Returns:
            (B, n, SLOTS) the graded outputs, and the energy that the claims of other rows add to each neuron's field.
        """
        field = field.double()
        temperature = per_item(temperature, field)
        logit = -field / temperature
        within_row = logit if price is None else logit - price / temperature
        claim = logit - _rivalry_in_row(within_row)
        rivalry = _rivalry_in_group(claim.flatten(1), self.column.flatten(1).clamp(min=0).long(), self.columns)
        rivalry = rivalry.view_as(claim)
        with_null = pad(logit - rivalry, (0, 1))
        return with_null.softmax(2)[..., :-1].float(), rivalry * temperature

    def winning_outputs(self, state: Tensor) -> Tensor:
        """(B, n) the graded output of each row's winner, at the temperature at which it is a probability, or 0."""
        field = self.potential(state, at_rest=False)
        shares, _ = self.shares(field, field.new_ones(self.batch))
        return (shares * self.is_on(state)).sum(2)

    def check_state(self, state: Tensor, name: str) -> Tensor:
        require_one_to_one(state, name)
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
        could_move = links.sweep(self.neurons, self.links, state.clone(), 1)
        field = self.potential(state, at_rest=False)
        potential.mul_(1 - step).add_(field, alpha=step)
        # A neuron may switch on only once its potential, too, has fallen below that of its row's winner.
        is_on = self.is_on(state)
        is_ready = is_on | (potential < potential.where(is_on, 0).sum(2, keepdim=True))
        links.sweep(self._with_cost(self.cost.where(is_ready, torch.inf)), self.links, state, 1)
        return could_move

    def outputs(self, potential: Tensor, state: Tensor, temperature: Tensor) -> Tensor:
        return self._as_array(self.shares(potential, temperature)[0])

    def temperatures(self) -> tuple[Tensor, Tensor, Tensor]:
        ones = self.neurons.cost.new_ones(self.batch)
        return ones * _HOT, ones * _FROZEN, ones * _NUDGE

    def mean_field(self, graded: Tensor | None) -> Tensor:
        return self.cost if graded is None else reference.mean_field(self.neurons, self.links, self._in_slots(graded))

    def activate(self, field: Tensor, temperature: Tensor, duals: Tensor | None) -> tuple[Tensor, Tensor]:
        shares, price = self.shares(field, temperature, duals)
        return self._as_array(shares), price

    def decide(self, graded: Tensor) -> Tensor:
        state = self.guess()
        distance = 0.5 - self._in_slots(graded)  # Half of what a winner adds to the squared distance from `graded`.
        cost = distance.where(self.cost.isfinite(), torch.inf)
        links.sweep(self._with_cost(cost), self.links._replace(weight=0.0), state, _MOST_SWEEPS)
        return state

    def search(self) -> Search:
        nanoseconds = _NANOSECONDS_PER_LINK * self.neurons.neighbour[0].numel() + _NANOSECONDS_PER_SWEEP
        return Search(
            advance=self._anneal,
            state=self.guess(),
            temperature=self.neurons.cost.new_full((self.batch,), _HOT),
            sweeps=_ANNEAL_SWEEPS,
            nanoseconds=nanoseconds,
            rates=(_HOT, _QUENCHED),
            labels=SLOTS,
        )

    def _anneal(self, chains: Chains, segment: Segment) -> Chains:
        """Sweeps on costs with logistic noise, which spares the rows that are held. The rate is the temperature."""
        state = chains.state.flatten(0, 1)
        replicas = replace(self, batch=len(state))
        neurons = replicas._with_cost(replicas.cost)
        is_free = ~segment.held.flatten(0, 1)[..., None]
        random = torch.Generator(state.device).manual_seed(segment.seed)
        for sweep in range(segment.sweeps):
            noise = torch.empty_like(neurons.cost).uniform_(generator=random).logit_(_RAREST_NOISE)
            cost = neurons.cost.addcmul(noise, is_free, value=segment.rate * segment.decay**sweep)
            links.sweep(neurons._replace(cost=cost), self.links, state, 1)
            chains = replicas._record(chains, state)
        return chains if segment.sweeps else replicas._record(chains, state)

    def _record(self, chains: Chains, state: Tensor) -> Chains:
        """The chains at `state`, with the local minimum below it as their best if that is lower."""
        rested = state.clone()
        self.descend(rested)
        energy = self.evaluate(rested).view_as(chains.lowest)
        best = rested.view_as(chains.best).where((energy < chains.lowest)[..., None], chains.best)
        return Chains(state.view_as(best), best, energy.minimum(chains.lowest), chains.temperature)

    def _with_cost(self, cost: Tensor) -> Neurons:
        frame = self._spread(self.neurons.frame)
        return self.neurons._replace(column=self.column, cost=cost, frame=frame)

    def _as_array(self, values: Tensor) -> Tensor:
        """(B, n, m) from (B, n, SLOTS), with 0 for the pairs that have no neuron."""
        shape = self.batch, *self.sites, self.columns + 1
        what = f"An array of {' x '.join(map(str, shape))} graded outputs"
        require_memory(values.element_size() * math.prod(shape), values.device, what, "Read `confidence` instead.")
        return values.new_zeros(shape).scatter_(2, self.column.long() % shape[2], values)[..., :-1]

    def _in_slots(self, array: Tensor) -> Tensor:
        """(B, n, SLOTS) from (B, n, m), with 0 where the column is -1."""
        return pad(array, (0, 1)).gather(2, self.column.long() % (self.columns + 1))

    def _spread(self, part: Tensor) -> Tensor:
        return part if len(part) in (0, self.batch) else part.repeat_interleave(self.batch // len(part), 0)


def _rivalry_in_row(logit: Tensor) -> Tensor:
    """For each of (B, n, SLOTS) log odds, log(1 + the odds of the others in its row)."""
    slot = torch.arange(SLOTS, device=logit.device)
    return logit[:, :, None].masked_fill(slot[:, None] == slot, 0).logsumexp(3)


def _rivalry_in_group(logit: Tensor, group: Tensor, groups: int) -> Tensor:
    """For each of (B, N) log odds, log(1 + the odds of the others with the same `group`).

    Taking a leader's odds from its group's total would leave only rounding error, so the others are summed apart.
    """

    def over_group(values: Tensor, how: str) -> Tensor:
        return values.new_zeros((len(values), groups)).scatter_reduce_(1, group, values, how).gather(1, group)

    def log_total(values: Tensor) -> Tensor:
        top = over_group(values, "amax")
        return top + (over_group((values - top).exp(), "sum") + (-top).exp()).log()

    total = log_total(logit)
    share = (logit - total).exp()
    is_leader = share > 2 / 3  # Well above a half, so that rounding cannot make two.
    return log_total(logit.masked_fill(is_leader, -torch.inf)).where(is_leader, total + (-share).log1p())
