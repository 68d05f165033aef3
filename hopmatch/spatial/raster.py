"""A map of how telling it is for a predicted point to land in each place, for scoring millions of hypotheses."""

from dataclasses import dataclass

import torch
from torch import Tensor

from hopmatch._statistics import median
from hopmatch_kernels import proximity

STEPS = 8  # Of worth per unit of log odds.
_SIZE = 512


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
        steps = torch.arange(_SIZE, device=points.device) + 0.5
        centres, sites = torch.cartesian_prod(steps, steps).flip(1), ((points - origin) * cells).float()
        site = proximity.nearest(centres[None], sites[None])[0].long()
        error = (centres - sites[site]).square().sum(1) / (blur * cells) ** 2
        odds = (spacing.float()[site] / blur).square() / 8 / (1 + error).square()
        worth = (odds.log().clamp(0, 6) * STEPS).to(torch.uint8).view(_SIZE, _SIZE)
        return Raster(worth, (float(origin[0]), float(origin[1])), cells, blur)

    def at(self, points: Tensor) -> Tensor:
        """The worth of points (..., 2), which is 0 outside the map."""
        x, y = (
            ((points - points.new_tensor(self.origin)) * self.cells).nan_to_num(0).clamp(0, _SIZE - 1).int().unbind(-1)
        )
        return self.worth.flatten()[y * _SIZE + x]
