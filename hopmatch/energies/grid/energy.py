"""The (x, y, z) volume: one label per pixel, and a price on differences between neighbours."""

import math
from functools import partial

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from hopmatch._arrays import Array, Boundary, Device, shape_of
from hopmatch._calls import public
from hopmatch.energies.base import GradedEnergy, Search, competitive_sigmoid, per_item
from hopmatch.energies.grid.costs import require_volumes
from hopmatch.energies.grid.search import NANOSECONDS_PER_NEURON, RATES, anneal_grid, replicas_on_gpu
from hopmatch.energies.grid.terms import GUIDED_WEIGHT, GridTerms, Window, links_cut
from hopmatch_kernels import paths, sweep
from hopmatch_kernels.sweep import reference

# A path of semi-global matching lacks the support of the paths beside it. This many times the smoothness stands in for
# that, unless the grid is a strip with hardly any such paths. Both are rough choices.
_PATH_SMOOTHNESS = 2
_STRIP = 4  # Pixels across.
_JUMP = 48  # The price of a boundary in the bytes that semi-global matching works in. Four paths then fit a byte.
_ANNEAL_SWEEPS = 100  # A rough choice.
_NANOSECONDS_PER_SWEEP = 2e5  # What its torch operations take, roughly, whatever the size.


class GridEnergy(GradedEnergy):
    """Choose a label z for each pixel p so as to minimise

        sum cost[p, z_p] + smoothness * sum over linked pairs (p, q) of weight(p, q) * min(|z_p - z_q|, truncation)

    Args:
        cost: (..., H, W, Z), of any real dtype. +inf forbids a label. Results are tensors if it is one.
        smoothness: A number, or one per batch item. Left out, it is set from the spread of the costs.
        truncation: The difference in label beyond which the price stops growing. 1 suits unordered labels.
        window: Each pixel is linked to the others of a square this wide, or at these (dy, dx) and their opposites.
        guide: An image (..., H, W) or (..., H, W, C) whose edges weaken links. The weight falls from 1 by a sixth
            per 8 steps of contrast, to a sixth. Other dtypes than uint8 are first stretched to 0..255.
        device: Where to compute.

    Attributes:
        labels: Z.
        offsets: The (dy, dx) of a pixel's links.
        truncation: As given, but at most Z.

    Raises:
        ValueError: If a shape does not fit, a cost is NaN or -inf, a pixel has no label left, or Z is over 8,192.
        MemoryError: If the volume cannot fit.

    Example:
        >>> import hopmatch as hm
        >>> cost = [[[0, 2], [1, 0], [0, 2]]]  # The middle pixel leans towards label 1, and its neighbours overrule it.
        >>> hm.minimize(hm.GridEnergy(cost, smoothness=1)).state.tolist()
        [[0, 0, 0]]
    """

    @public
    def __init__(
        self,
        cost: ArrayLike,
        *,
        smoothness: ArrayLike | None = None,
        truncation: int = 2,
        window: Window = 3,
        guide: ArrayLike | None = None,
        device: Device = None,
    ) -> None:
        shape = shape_of(cost, "cost")
        boundary = Boundary.of(cost, device=device, work=math.prod(shape))
        terms = GridTerms.take(boundary, cost, smoothness, truncation, window, guide)
        self._assemble(terms, boundary, shape[:-3])

    @staticmethod
    def of(terms: GridTerms, boundary: Boundary, batch_shape: tuple[int, ...]) -> "GridEnergy":
        """For hopmatch's own tasks, which have the terms already and know their caller's form."""
        energy = object.__new__(GridEnergy)
        energy._assemble(terms, boundary, batch_shape)
        return energy

    def _assemble(self, terms: GridTerms, boundary: Boundary, batch_shape: tuple[int, ...]) -> None:
        self.boundary = boundary
        self.batch_shape = batch_shape
        self.sites = terms.costs.shape[1:3]
        self.labels = terms.costs.shape[3]
        self.offsets = terms.offsets
        self.truncation = terms.truncation
        self._terms = terms

    @property
    def cost(self) -> Array:
        """The cost volume (..., H, W, Z)."""
        return self.export(self._terms.costs.volume())

    @property
    def smoothness(self) -> Array:
        """The smoothness of each batch item, as given or as chosen."""
        return self.export(self._terms.smoothness)

    def check_state(self, state: Tensor, name: str) -> Tensor:
        if ((state < 0) | (state >= self.labels)).any():
            raise ValueError(f"`{name}` must hold labels from 0 to {self.labels - 1}.")
        return state.short().contiguous()

    def evaluate(self, state: Tensor) -> Tensor:
        coupling = self._terms.coupling
        smoothness = self._terms.smoothness
        both_ways = torch.zeros_like(smoothness)
        for pixels, neighbours, weight in reference.links(coupling):
            apart = (state[pixels] - state[neighbours]).abs().clamp(max=self.truncation)
            both_ways += (apart.int() * weight).sum((1, 2))
        unary = self._terms.costs.at(state).double().sum((1, 2))
        return unary + both_ways * smoothness / (2 * coupling.full_weight)

    def guess(self) -> Tensor:
        """The winners of semi-global matching along the rows and columns."""
        cost = self._terms.costs.normalised
        coupling = self._terms.coupling
        support = _PATH_SMOOTHNESS if min(self.sites) > _STRIP else 1
        jump_price = coupling.smoothness * (coupling.full_weight * links_cut(self.offsets) * self.truncation * support)
        in_bytes = (cost - cost.amin(-1, keepdim=True)).mul_(per_item(_JUMP / jump_price, cost))
        in_bytes = in_bytes.nan_to_num_(0).clamp_(max=255).ceil_().to(torch.uint8)
        bands = coupling.guide.shape[1]
        guide = coupling.guide[:, bands // 2] if bands else coupling.guide.new_zeros(cost.shape[:3])
        penalties = paths.Penalties(max(1, _JUMP // self.truncation), _JUMP, _JUMP // GUIDED_WEIGHT)
        return paths.strongest(in_bytes, guide, penalties).label

    def scale(self) -> Tensor:
        return self._terms.costs.scale()

    def potential(self, state: Tensor, *, at_rest: bool) -> Tensor:
        self._require_volumes(2 if at_rest else 4)
        cost = self._terms.costs.normalised
        if at_rest:
            return cost.clone()
        return reference.field(cost, self._terms.coupling, state, (slice(None),) * 3)

    def sweep(self, state: Tensor, potential: Tensor | None, step: float, dissent: int) -> Tensor:
        if potential is None:
            return sweep.sweep(*self._terms.for_winners(), state, None, step, dissent)
        return sweep.sweep(self._terms.costs.normalised, self._terms.coupling, state, potential, step, dissent)

    def outputs(self, potential: Tensor, state: Tensor, temperature: Tensor) -> Tensor:
        return competitive_sigmoid(potential, state, temperature / self._terms.costs.unit)

    def temperatures(self) -> tuple[Tensor, Tensor, Tensor]:
        scale = self.scale()
        strongest_pull = self._terms.smoothness * len(self.offsets) * self.truncation
        return scale / 2 + strongest_pull / 8, scale / 50, scale / 5000  # The shares are rough choices.

    def search(self) -> Search:
        self._require_volumes(4)
        costs = self._terms.costs
        return Search(
            advance=partial(anneal_grid, costs.normalised, self._terms.coupling, self.evaluate),
            state=self.guess().flatten(1).int(),
            temperature=self.scale() / costs.unit / 4,
            sweeps=_ANNEAL_SWEEPS,
            nanoseconds=NANOSECONDS_PER_NEURON * math.prod(costs.shape[1:]) + _NANOSECONDS_PER_SWEEP,
            rates=RATES,
            labels=self.labels,
            to_chain=lambda state: state.flatten(1).int(),
            from_chain=lambda state: state.short().unflatten(1, self.sites),
            gpu_chains=replicas_on_gpu(costs.normalised),
            gpu_slower=1,
        )

    def mean_field(self, graded: Tensor | None) -> Tensor:
        if graded is None:
            self._require_volumes(8)
            return self._terms.costs.floats()
        coupling = self._terms.coupling
        labels = torch.arange(self.labels, device=graded.device)
        apart = (labels[:, None] - labels).abs().clamp(max=self.truncation)
        sent = graded @ apart.to(graded.dtype)
        pull = torch.zeros_like(graded)
        for pixels, neighbours, weight in reference.links(coupling):
            pull[pixels].addcmul_(sent[neighbours], weight[..., None].to(graded.dtype))
        return self._terms.costs.floats() + pull * per_item(self._terms.smoothness / coupling.full_weight, graded)

    def activate(self, field: Tensor, temperature: Tensor, duals: Tensor | None) -> tuple[Tensor, None]:
        return (field * per_item(-1 / temperature, field)).softmax(-1), None

    def decide(self, graded: Tensor) -> Tensor:
        return graded.argmax(-1).short()

    def _require_volumes(self, count: int) -> None:
        require_volumes(count, (*self.batch_shape, *self.sites, self.labels), self._terms.costs.device)
