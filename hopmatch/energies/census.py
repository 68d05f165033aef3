"""The volume of the stereo presets, whose costs are worked out where they are needed."""

from functools import cached_property

import torch
from torch import Tensor

from hopmatch._arrays import Boundary
from hopmatch.energies.grid import GUIDED_WEIGHT, GridEnergy
from hopmatch_kernels import sweep, volume
from hopmatch_kernels.sweep import Coupling, Offsets
from hopmatch_kernels.volume.reference import cost_at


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
