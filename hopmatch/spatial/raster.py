"""A map of how telling it is for a predicted point to land in each place, for scoring millions of hypotheses."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from hopmatch._statistics import median

STEPS = 8  # Of worth per unit of log odds.

# Rough choices.
_SIZE = 512  # Cells a side. At a byte each, the map stays in a CPU's cache.
_MOST_LOG_ODDS = 6.0
_BLUR = 3  # In deviations of the noise ...
_LEAST_BLUR = 0.8  # ... and in cells.


@dataclass(frozen=True, eq=False)
class Raster:
    """The log odds, in steps, that a point which lands in a cell is an inlier.

    Attributes:
        worth: (G, G) uint8 by row y and column x.
        origin: The place of the first cell's corner.
        corner: (2,) the same on the device.
        cells: Per unit of length.
        blur: The error that a hypothesis may have, in units of length.
    """

    worth: Tensor
    origin: tuple[float, float]
    corner: Tensor
    cells: float
    blur: float

    @staticmethod
    def of(points: Tensor, spacing: Tensor, noise: float) -> "Raster":
        """For points (m, 2) with their spacings. Near a point in a crowd, landing is worth less."""
        middle = median(points, 0)
        reach = 3 * (points - middle).abs().amax(1).quantile(0.85)  # A stray point must not make the cells coarse.
        low = points.amin(0).maximum(middle - reach)
        high = points.amax(0).minimum(middle + reach)
        extent = float((high - low).max())

        # The margin is a twentieth of the extent and four blurs.
        cells = _SIZE / (1.1 * extent + 24 * noise)
        corner = low - 0.05 * extent - 12 * noise
        blur = max(_BLUR * noise, _LEAST_BLUR / cells)
        sites = ((points - corner) * cells).float()
        peaks = (spacing.float() / blur).square() / 8
        x, y = corner.tolist()
        return Raster(_stamped(sites, peaks, blur * cells), (x, y), corner, cells, blur)

    def at(self, points: Tensor) -> Tensor:
        """The worth of points (..., 2), which is 0 outside the map."""
        cell = ((points - self.corner) * self.cells).nan_to_num(0).clamp(0, _SIZE - 1)
        x, y = cell.int().unbind(-1)
        return self.worth.flatten()[y * _SIZE + x]


def _stamped(sites: Tensor, peaks: Tensor, blur: float) -> Tensor:
    """The worth of each cell, from sites (m, 2) whose odds fall from their `peaks` (m,). Lengths are in cells."""
    high = min(float(peaks.quantile(0.9)), math.exp(_MOST_LOG_ODDS))
    reach = math.ceil(blur * math.sqrt(max(math.sqrt(high) - 1, 1)))  # Where such odds have fallen to 1.
    steps = torch.arange(-reach, reach + 1, device=sites.device)
    cell = sites.clamp(-_SIZE, 2 * _SIZE).floor()[..., None] + steps  # (m, 2, steps)
    is_inside = (cell > 0) & (cell < _SIZE - 1)
    error = ((cell + 0.5 - sites[..., None]) / blur).square().where(is_inside, math.inf)
    odds = peaks[:, None, None] / (1 + error[:, 1, :, None] + error[:, 0, None]).square()
    worth = (odds.log_().clamp_(0, _MOST_LOG_ODDS) * STEPS).to(torch.uint8)
    x, y = cell.long().clamp_(0, _SIZE - 1).unbind(1)
    places = y[:, :, None] * _SIZE + x[:, None]
    best = worth.new_zeros(_SIZE**2).scatter_reduce_(0, places.flatten(), worth.flatten(), "amax")
    return best.view(_SIZE, _SIZE)
