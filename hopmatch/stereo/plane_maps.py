"""The network of planes as pixels see it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from hopmatch._calls import public
from hopmatch._memory import require_memory
from hopmatch.energies.grid.planes import PlaneEnergy
from hopmatch.solvers.base import Network
from hopmatch.solvers.loop import Run
from hopmatch.solvers.solution import Solution


@dataclass(frozen=True, eq=False)
class Pixels:
    """Which superpixel each pixel belongs to.

    Attributes:
        owner: (B, h, w) the site of each cell of 2 x 2 pixels.
        size: (H, W) in pixels.
        labels: How many there are.
    """

    owner: Tensor
    size: tuple[int, ...]
    labels: int

    def at_cells(self, values: Tensor) -> Tensor:
        """(B, C, h, w) from the values (B, C, ...) of the sites."""
        index = self.owner.long().flatten(1)[:, None].expand(-1, values.shape[1], -1)
        return values.flatten(2).gather(2, index).unflatten(2, self.owner.shape[1:])

    def at_pixels(self, cells: Tensor) -> Tensor:
        """(B, H, W) from (B, h, w)."""
        return self._interleaved([self._side_by_side(cells, cells)] * 2)

    def surface(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        """The labels that the sites' planes (B, 3, ...) give the cells (B, h, w), and the pixels (B, H, W)."""
        a, b, c = self.at_cells(planes).unbind(1)
        y, x = (torch.arange(size, device=planes.device, dtype=planes.dtype) for size in a.shape[1:])
        cells = a * x + b * y[:, None] + c
        across, down = a * 0.25, b * 0.25  # A pixel's centre lies a quarter of a cell from the cell's.
        rows = [self._side_by_side(row - across, row + across) for row in (cells - down, cells + down)]
        return cells, self._interleaved(rows).clamp_(0, self.labels - 1)

    def _side_by_side(self, even: Tensor, odd: Tensor) -> Tensor:
        return torch.stack([even, odd], 3).flatten(2)[..., : self.size[1]]

    def _interleaved(self, rows: list[Tensor]) -> Tensor:
        return torch.stack(rows, 2).flatten(1, 2)[:, : self.size[0]]


@dataclass(frozen=True, eq=False)
class PlaneRun(Run):
    """Rounds of a network of planes as one run. Its solution has the outputs per pixel and label, as a volume's has."""

    energy: PlaneEnergy
    pixels: Pixels

    @staticmethod
    def of(rounds: Sequence[Run], pixels: Pixels) -> "PlaneRun":
        history = rounds[0].history[:1]
        for run in rounds:  # Each begins where the one before ended.
            begun = history[-1][2] if history else 0.0
            history += [(energy, changed, begun + seconds) for energy, changed, seconds in run.history[1:]]
        last = rounds[-1]
        assert isinstance(last.energy, PlaneEnergy)
        return PlaneRun(last.energy, last.network, last.state, history, pixels)

    def planes(self) -> Tensor:
        """(B, 3, H, W) the winners."""
        return self.energy.winners(self.state)

    @public
    def solution(self) -> Solution:
        network = _AtPixels(self, self.network.converged)
        return replace(super().solution(), state=self.energy.export(network.winners()), _network=network)


@dataclass(frozen=True, eq=False)
class _AtPixels(Network):
    """A label's output at a pixel is that of the strongest plane through it, as a share of all the labels' outputs."""

    run: PlaneRun
    converged: Tensor

    def winners(self) -> Tensor:
        return self._labels(self.run.planes())

    def graded(self) -> Tensor:
        pixels, outputs = self.run.pixels, self.run.network.graded()
        shape = len(outputs), *pixels.size, pixels.labels
        what = f"A volume of {' x '.join(map(str, shape))} graded neurons"
        require_memory(4 * math.prod(shape), outputs.device, what, "Use fewer pixels or labels.")
        volume = outputs.new_zeros(shape)
        for planes, output in zip(self.run.energy.planes.unbind(4), outputs.unbind(3), strict=True):
            output = pixels.at_pixels(pixels.at_cells(output[:, None])[:, 0])
            volume.scatter_reduce_(3, self._labels(planes)[..., None], output[..., None], "amax")
        return volume.div_(volume.sum(3, keepdim=True))

    def _labels(self, planes: Tensor) -> Tensor:
        return self.run.pixels.surface(planes)[1].round().long()
