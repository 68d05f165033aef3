"""Where a grid energy gets the cost of each label at each pixel."""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import torch
from torch import Tensor

from hopmatch._memory import require_memory
from hopmatch.energies.base import or_one, per_item, typical_gap
from hopmatch_kernels.volume import Census, volume
from hopmatch_kernels.volume.reference import cost_at


class CostSource(ABC):
    """A volume of costs, which need not exist in memory until all of it is asked for."""

    def __init__(self, shape: tuple[int, ...], device: torch.device) -> None:
        self.shape = shape  # (B, H, W, Z)
        self.device = device

    @abstractmethod
    def volume(self) -> Tensor:
        """(B, H, W, Z) all costs, in floating point and with their gradient."""

    @abstractmethod
    def at(self, state: Tensor) -> Tensor:
        """(B, H, W) the costs of the labels in `state`."""

    def for_winners(self) -> Tensor | Census:
        """What a sweep that keeps no potentials reads."""
        return self.normalised

    def floats(self) -> Tensor:
        """The volume in at least single precision."""
        cost = self.volume()
        return cost if cost.dtype == torch.float64 else cost.float()

    def scale(self) -> Tensor:
        """(B,) the typical lead of a pixel's best label."""
        return or_one(typical_gap(self.floats().flatten(1, 2)))

    @cached_property
    def unit(self) -> Tensor:
        """(B,) float64, the energy of one unit of `normalised`: a power of two, so that ties stay ties."""
        if self.volume().dtype != torch.float64:
            return torch.ones(self.shape[0], dtype=torch.float64, device=self.device)
        return self.scale().detach().log2().round().exp2()

    @cached_property
    def normalised(self) -> Tensor:
        """The volume in float32, for the kernels. Doubles shed their offset and scale, to keep their differences."""
        cost = self.volume().detach()
        if cost.dtype == torch.float64:
            cost = (cost - cost.amin(-1, keepdim=True)).div_(per_item(self.unit, cost))
        return cost.float().contiguous()


class StoredVolume(CostSource):
    """Costs (B, H, W, Z) that are given."""

    def __init__(self, cost: Tensor) -> None:
        super().__init__(tuple(cost.shape), cost.device)
        if not cost.is_floating_point():
            cost = cost.to(torch.float32 if cost.itemsize <= 2 else torch.float64)
        self._cost = cost

    def volume(self) -> Tensor:
        return self._cost

    def at(self, state: Tensor) -> Tensor:
        return self._cost.detach().gather(-1, state.long()[..., None])[..., 0]


class CensusVolume(CostSource):
    """Costs that are computed from two images' census codes where they are needed."""

    def __init__(self, census: Census, pixels: tuple[int, ...], device: torch.device) -> None:
        super().__init__((*pixels, census.labels), device)
        self._census = census
        self._stored: Tensor | None = None

    def volume(self) -> Tensor:
        if self._stored is None:
            require_volumes(2, self.shape, self.device)
            self._stored = volume(self._census, 1)[..., : self._census.labels].float()
        return self._stored

    def at(self, state: Tensor) -> Tensor:
        return cost_at(self._census, state)

    def for_winners(self) -> Census:
        return self._census


def require_volumes(count: int, shape: tuple[int, ...], device: torch.device) -> None:
    """Refuse work that needs `count` float32 volumes of that shape, if they cannot fit."""
    what = f"A volume of {' x '.join(map(str, shape))} graded neurons"
    require_memory(4 * count * math.prod(shape), device, what, "Use fewer pixels or labels.")
