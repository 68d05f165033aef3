"""A map of how telling it is for a predicted point to land in each place, for scoring millions of hypotheses."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from hopmatch._statistics import median

STEPS = 8  # Of worth per unit of log odds.
_SIZE = 512
_MOST_LOG_ODDS = 6.0


@dataclass(frozen=True, eq=False)
class Raster:
    worth: Tensor  # (G, G) uint8 by row y and column x
    origin: tuple[float, float]
    cells: float  # Per unit of length.
    blur: float  # The error that a hypothesis may have, in units of length.

    @staticmethod
    def of(points: Tensor, spacing: Tensor, noise: float) -> "Raster":
        """For points (m, 2) with their spacings. Near a point in a crowd, landing is worth less."""
        middle = median(points, 0)
        reach = 3 * (points - middle).abs().amax(1).quantile(0.85)  # A stray point must not make the cells coarse.
        low = points.amin(0).maximum(middle - reach)
        extent = float((points.amax(0).minimum(middle + reach) - low).max())
        cells = _SIZE / (1.1 * extent + 24 * noise)
        origin, blur = low - 0.05 * extent - 12 * noise, max(3 * noise, 0.8 / cells)
        worth = _stamped(((points - origin) * cells).float(), (spacing.float() / blur).square() / 8, blur * cells)
        return Raster(worth, (float(origin[0]), float(origin[1])), cells, blur)

    def at(self, points: Tensor) -> Tensor:
        """The worth of points (..., 2), which is 0 outside the map."""
        x, y = (
            ((points - points.new_tensor(self.origin)) * self.cells).nan_to_num(0).clamp(0, _SIZE - 1).int().unbind(-1)
        )
        return self.worth.flatten()[y * _SIZE + x]


def _stamped(sites: Tensor, peaks: Tensor, blur: float) -> Tensor:
    """The worth of each cell, from sites (m, 2) whose odds fall from their `peaks` (m,). Lengths are in cells."""
    high = min(float(peaks.quantile(0.9)), math.exp(_MOST_LOG_ODDS))
    reach = math.ceil(blur * math.sqrt(max(math.sqrt(high) - 1, 1)))  # Where such odds have fallen to 1.
    cell = sites.clamp(-_SIZE, 2 * _SIZE).floor()[..., None] + torch.arange(-reach, reach + 1, device=sites.device)
    is_inside = (cell > 0) & (cell < _SIZE - 1)
    error = ((cell + 0.5 - sites[..., None]) / blur).square().where(is_inside, math.inf)
    odds = peaks[:, None, None] / (1 + error[:, 1, :, None] + error[:, 0, None]).square()
    worth = (odds.log_().clamp_(0, _MOST_LOG_ODDS) * STEPS).to(torch.uint8)
    x, y = cell.long().clamp_(0, _SIZE - 1).unbind(1)
    places = y[:, :, None] * _SIZE + x[:, None]
    return worth.new_zeros(_SIZE**2).scatter_reduce_(0, places.flatten(), worth.flatten(), "amax").view(_SIZE, _SIZE)
