"""The (x, y, z) volume: one label per pixel, and a price on differences between neighbours."""

import math
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from hopmatch._arrays import Array, Boundary, Device, shape_of
from hopmatch._calls import public
from hopmatch._checks import whole_number
from hopmatch._memory import require_memory
from hopmatch.energies.base import (
    GradedEnergy,
    Search,
    competitive_sigmoid,
    flatten_batch,
    or_one,
    per_item,
    typical_gap,
)
from hopmatch.energies.grid.search import anneal_grid, replicas_on_gpu
from hopmatch_kernels import paths, sweep, volume
from hopmatch_kernels.sweep import Coupling, Offsets
from hopmatch_kernels.sweep import reference as fields
from hopmatch_kernels.volume.reference import cost_at

MOST_LABELS = 8192
GUIDED_WEIGHT = 6  # With a guide, link weights are sixths.
_MOST_REACH = 15
_LINE_WEIGHT = 1.5  # The default price of a unit of boundary between unlike labels, in typical gaps.
_ALONE = 2  # Messages lack the support of the lines beside theirs. This many times the smoothness stands in for it.
_JUMP = 48  # The same price in the bytes that message passing works in. Four such messages fit a byte.


class GridEnergy(GradedEnergy):
    """Choose a label z for each pixel p so as to minimise

        sum cost[p, z_p] + smoothness * sum over linked pairs (p, q) of weight(p, q) * min(|z_p - z_q|, truncation)

    Args:
        cost: (..., H, W, Z), of any real dtype. +inf forbids a label.
        smoothness: A number, or one per batch item. Left out, it is set from the spread of the costs.
        truncation: The difference in label beyond which the price stops growing. 1 suits unordered labels.
        window: Each pixel is linked to the others of a square this wide, or at these (dy, dx) and their opposites.
        guide: An image (..., H, W) or (..., H, W, C) whose edges weaken links. The weight falls from 1 by a sixth
            per 8 steps of contrast, to a sixth. Other dtypes than uint8 are first stretched to 0..255.
        device: Where to compute.
    """

    @public
    def __init__(
        self,
        cost: Array,
        *,
        smoothness: float | Array | None = None,
        truncation: int = 2,
        window: int | Sequence[tuple[int, int]] = 3,
        guide: Array | None = None,
        device: Device = None,
    ) -> None:
        shape = shape_of(cost, "cost")
        if len(shape) < 3 or 0 in shape[-3:] or shape[-1] > MOST_LABELS:
            raise ValueError(
                f"`cost` must be (..., H, W, Z) with labels last, no empty axis and at most {MOST_LABELS} labels, "
                f"got {shape}."
            )
        self.boundary = Boundary.of(cost, device=device, work=math.prod(shape))
        self.batch_shape, self.sites, self.labels = shape[:-3], shape[-3:-1], shape[-1]
        self._require_volumes(2)
        self._cost = flatten_batch(self.boundary.take(cost, "cost"), 3)
        if not self._cost.is_floating_point():
            self._cost = self._cost.to(torch.float32 if self._cost.itemsize <= 2 else torch.float64)
        if not self._cost.amin(-1).isfinite().all():
            raise ValueError("`cost` holds NaN or -inf, or forbids every label of a pixel. Use +inf only to forbid.")
        self.truncation = min(whole_number(truncation, "truncation", 1), self.labels)
        self.offsets = _offsets(window)
        self._guide = self._take_guide(guide)
        self._smoothness = self._take_smoothness(smoothness)

    @property
    def cost(self) -> Array:
        """The cost volume (..., H, W, Z)."""
        return self.export(self._cost)

    @property
    def smoothness(self) -> Array:
        """The smoothness of each batch item, as given or as chosen."""
        return self.export(self._smoothness)

    def check_state(self, state: Tensor, name: str) -> Tensor:
        if ((state < 0) | (state >= self.labels)).any():
            raise ValueError(f"`{name}` must hold labels from 0 to {self.labels - 1}.")
        return state.short().contiguous()

    def evaluate(self, state: Tensor) -> Tensor:
        twice = torch.zeros_like(self._smoothness)
        for own, other, weight in fields.links(self._coupling):
            twice += ((state[own] - state[other]).abs().clamp(max=self.truncation).int() * weight).sum((1, 2))
        return self._cost_of(state).double().sum((1, 2)) + twice * self._smoothness / (2 * self._coupling.full_weight)

    def guess(self) -> Tensor:
        """The winners after min-sum messages have passed along every row and column."""
        cost = self._volume
        boldness = _ALONE if min(self.sites) > 4 else 1
        price = self._coupling.smoothness * (self._coupling.full_weight * self._cut * self.truncation * boldness)
        costs = (cost - cost.amin(-1, keepdim=True)).mul_(per_item(_JUMP / price, cost)).nan_to_num_(0).clamp_(max=255)
        bands = self._guide.shape[1]
        guide = self._guide[:, bands // 2] if bands else self._guide.new_zeros(cost.shape[:3])
        penalties = paths.Penalties(max(1, _JUMP // self.truncation), _JUMP, _JUMP // GUIDED_WEIGHT)
        return paths.strongest(costs.ceil_().to(torch.uint8), guide, penalties).label

    def scale(self) -> Tensor:
        return or_one(typical_gap(self._floats.flatten(1, 2)))

    def potential(self, state: Tensor, *, at_rest: bool) -> Tensor:
        self._require_volumes(2 if at_rest else 4)
        if at_rest:
            return self._volume.clone()
        return fields.field(self._volume, self._coupling, state, (slice(None),) * 3)

    def sweep(self, state: Tensor, potential: Tensor | None, step: float, dissent: int) -> Tensor:
        return sweep.sweep(self._volume, self._coupling, state, potential, step, dissent)

    def outputs(self, potential: Tensor, state: Tensor, temperature: Tensor) -> Tensor:
        return competitive_sigmoid(potential, state, temperature / self._unit)

    def temperatures(self) -> tuple[Tensor, Tensor, Tensor]:
        scale = self.scale()
        return scale / 2 + self._smoothness * len(self.offsets) * self.truncation / 8, scale / 50, scale / 5000

    def search(self) -> Search:
        self._require_volumes(4)
        neurons = math.prod(self.sites) * self.labels
        heat = self.scale() / self._unit / 4
        advance = partial(anneal_grid, self._volume, self._coupling, self.evaluate)
        return Search(
            advance, self.guess().flatten(1).int(), heat, 100, 15.0 * neurons + 2e5, (0.1, 0.003),
            self.labels, lambda state: state.flatten(1).int(), lambda state: state.short().unflatten(1, self.sites),
            gpu_chains=replicas_on_gpu(self._volume), gpu_slower=1,
        )  # fmt: skip

    def mean_field(self, graded: Tensor | None) -> Tensor:
        if graded is None:
            self._require_volumes(8)
            return self._floats
        labels = torch.arange(self.labels, device=graded.device)
        sent = graded @ (labels[:, None] - labels).abs().clamp(max=self.truncation).to(graded.dtype)
        pull = torch.zeros_like(graded)
        for own, other, weight in fields.links(self._coupling):
            pull[own].addcmul_(sent[other], weight[..., None].to(graded.dtype))
        return self._floats + pull * per_item(self._smoothness / self._coupling.full_weight, graded)

    def activate(self, field: Tensor, temperature: Tensor, duals: Tensor | None) -> tuple[Tensor, None]:
        return (field * per_item(-1 / temperature, field)).softmax(-1), None

    def decide(self, graded: Tensor) -> Tensor:
        return graded.argmax(-1).short()

    @property
    def _floats(self) -> Tensor:
        return self._cost if self._cost.dtype == torch.float64 else self._cost.float()

    @cached_property
    def _unit(self) -> Tensor:
        """(B,) the energy of one unit of `_volume`: a power of two, so that ties stay ties."""
        if self._cost.dtype != torch.float64:
            return torch.ones_like(self._smoothness)
        return self.scale().detach().log2().round().exp2()

    @cached_property
    def _volume(self) -> Tensor:
        """The costs as the kernels take them. Doubles shed their offset and scale first, to keep their differences."""
        cost = self._cost.detach()
        if cost.dtype == torch.float64:
            cost = (cost - cost.amin(-1, keepdim=True)).div_(per_item(self._unit, cost))
        return cost.float().contiguous()

    @cached_property
    def _coupling(self) -> Coupling:
        full_weight = GUIDED_WEIGHT if self._guide.shape[1] else 1
        smoothness = (self._smoothness.detach() / self._unit / full_weight).float().contiguous()
        return Coupling(self.offsets, self.truncation, smoothness, self._guide, full_weight)

    @property
    def _cut(self) -> float:
        """The links that a straight boundary cuts per pixel of its length."""
        return sum(abs(dy) + abs(dx) for dy, dx in self.offsets) / 4

    def _cost_of(self, state: Tensor) -> Tensor:
        return self._cost.detach().gather(-1, state.long()[..., None])[..., 0]

    def _require_volumes(self, count: int) -> None:
        shape = (*self.batch_shape, *self.sites, self.labels)
        what = f"A volume of {' x '.join(map(str, shape))} graded neurons"
        require_memory(4 * count * math.prod(shape), self.boundary.device, what, "Use fewer pixels or labels.")

    def _take_guide(self, guide: Array | None) -> Tensor:
        batch, shape = len(self._cost), self.batch_shape + self.sites
        if guide is None:
            return self._cost.new_empty((batch, 0, *self.sites), dtype=torch.uint8)
        image = self.boundary.take(guide, "guide").detach()
        if shape not in (image.shape, image.shape[:-1]) or image.shape[len(shape) :] == (0,):
            raise ValueError(f"`guide` must be {shape}, or that with channels last, got {tuple(image.shape)}.")
        image = flatten_batch(image[..., None] if image.shape == shape else image, 3)
        if image.dtype != torch.uint8:
            image = image.double()
            if not image.isfinite().all():
                raise ValueError("`guide` holds NaN or infinity. Replace those pixels with any finite value.")
            image = image - image.amin((1, 2, 3), keepdim=True)
            image = (image * 255 / image.amax((1, 2, 3), keepdim=True)).nan_to_num(0).round().to(torch.uint8)
        return image.movedim(3, 1).contiguous()

    def _take_smoothness(self, smoothness: float | Array | None) -> Tensor:
        if smoothness is None:
            return self.scale().double() * (_LINE_WEIGHT / (self._cut * self.truncation))
        given = self.boundary.take(smoothness, "smoothness").double()
        if given.shape not in ((), self.batch_shape) or not ((given >= 0) & given.isfinite()).all():
            raise ValueError(f"`smoothness` must be finite and at least 0: one number, or {self.batch_shape} of them.")
        return given.expand(self.batch_shape).reshape(-1)


class CensusEnergy(GridEnergy):
    """A guided GridEnergy on census costs, with smoothness GUIDED_WEIGHT. Winner sweeps never store its volume."""

    def __init__(
        self, census: volume.Census, guide: Tensor, offsets: Offsets, truncation: int, boundary: Boundary,
        batch_shape: tuple[int, ...],
    ) -> None:  # fmt: skip
        self.boundary, self.batch_shape, self.sites = boundary, batch_shape, tuple(guide.shape[2:])
        self.labels, self.offsets, self.truncation = census.labels, offsets, truncation
        self._census, self._guide = census, guide
        self._unit = torch.ones(len(guide), device=guide.device)
        self._coupling = Coupling(offsets, truncation, self._unit, guide, GUIDED_WEIGHT)

    @cached_property
    def _smoothness(self) -> Tensor:  # type: ignore[override]
        return self._unit.double() * GUIDED_WEIGHT

    @cached_property
    def _cost(self) -> Tensor:  # type: ignore[override]
        self._require_volumes(2)
        return volume.volume(self._census, 1)[..., : self.labels].float()

    def sweep(self, state: Tensor, potential: Tensor | None, step: float, dissent: int) -> Tensor:
        cost = self._census if potential is None else self._volume
        return sweep.sweep(cost, self._coupling, state, potential, step, dissent)

    def _cost_of(self, state: Tensor) -> Tensor:
        return cost_at(self._census, state)


def with_opposites(offsets: Sequence[tuple[int, int]]) -> Offsets:
    """The offsets and their opposites, once each and without (0, 0)."""
    return tuple(sorted({(sign * int(dy), sign * int(dx)) for dy, dx in offsets for sign in (1, -1)} - {(0, 0)}))


def _offsets(window: int | Sequence[tuple[int, int]]) -> Offsets:
    given = np.asarray(window)
    if given.dtype.kind in "iu":
        if given.ndim == 0 and given % 2 and 1 <= (reach := int(given) // 2) <= _MOST_REACH:
            return with_opposites([(dy, dx) for dy in range(reach + 1) for dx in range(-reach, reach + 1)])
        if given.shape[1:] == (2,) and 1 <= abs(given).max() <= _MOST_REACH:
            return with_opposites(given.tolist())
    raise ValueError(
        f"`window` must be an odd width from 3 to {2 * _MOST_REACH + 1}, or a list of (dy, dx) within {_MOST_REACH} "
        f"pixels, got {window!r}."
    )
