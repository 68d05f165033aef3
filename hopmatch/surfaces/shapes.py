"""The sizes and shapes of regions, and how they compare under a transform."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hopmatch.geometry.hypotheses import SIZE_TOLERANCE
from hopmatch.geometry.network import Placed, odds_against, typical
from hopmatch.geometry.sites import Sites, take
from hopmatch.geometry.transform import scale_of
from hopmatch.surfaces.regions import Regions

_LEAST_NOISE = 0.04  # Of size and of stretch.
_MOST_COST = 3.0  # Of an attribute. A region may be cut or merged, and still be in its place.


@dataclass(frozen=True, eq=False)
class Shapes:
    """V sets of regions, in the coordinates of their sites."""

    sites: Sites
    size: Tensor  # (V, n) the logarithm of the square root of the area
    stretch: Tensor  # (V, n) complex: 0 if round, near 1 in length if thin, at twice the angle of the long axis

    @staticmethod
    def of(sets: Sequence[Regions], device: torch.device, mirrored: Sequence[bool]) -> "Shapes":
        """A mirrored set has its x axis reversed."""
        centroids, sizes, stretches = [], [], []
        for regions, mirror in zip(sets, mirrored, strict=True):
            (xx, xy), (_, yy), sign = *regions.covariances.transpose(1, 2, 0), -1 if mirror else 1
            centroids.append(torch.from_numpy(regions.centroids * (sign, 1)).to(device))
            sizes.append(torch.from_numpy(np.log(regions.areas) / 2))
            stretches.append(torch.from_numpy((xx - yy + 2j * sign * xy) / np.maximum(xx + yy, regions.areas / 7)))
        sites = Sites.of(centroids)
        size, stretch = (pad_sequence(parts, batch_first=True).to(device) for parts in (sizes, stretches))
        return Shapes(sites, size + scale_of(sites.frame).log()[:, None], stretch)

    def __getitem__(self, sets: Tensor) -> "Shapes":
        return Shapes(self.sites[sets], self.size[sets], self.stretch[sets])

    def under(self, matrix: Tensor) -> tuple[Tensor, Tensor]:
        """(B, n) each: the sizes and stretches after the transforms (B, 3, 3)."""
        turn = torch.complex(matrix[:, 0, 0], matrix[:, 1, 0])[:, None]
        return self.size + turn.abs().log(), self.stretch * turn.sgn().square()

    def rarity(self) -> Tensor:
        """(V, n) one over the root of each region's number of look-alikes. On a floor plan, the odd rooms decide."""
        looks = torch.stack([self.size, self.stretch.abs()], -1).float()
        step = looks.shape[1] // 512 + 1
        alike = (torch.cdist(looks, looks[:, ::step]) < SIZE_TOLERANCE).sum(2) * step
        return alike.clamp(min=1).double().rsqrt()

    @cached_property
    def spreads(self) -> tuple[Tensor, Tensor]:
        """(V,) each: about the root mean square difference in size, and in stretch, of two regions taken at random."""
        share = self.sites.present / self.sites.present.sum(1, keepdim=True)
        size, stretch = (own - (own * share).sum(1, keepdim=True) for own in (self.size, self.stretch))
        return (2 * (size.square() * share).sum(1)).sqrt(), (2 * (_length(stretch).square() * share).sum(1)).sqrt()


def shape_costs(scene: Shapes, models: Shapes, placed: Placed, state: Tensor) -> Tensor:
    """The log odds against each pair in `placed.near` from size and stretch, with tolerances measured on `state`."""
    columns, costs = torch.cat([state[..., None], placed.near], 2), []
    attributes = zip(scene.under(placed.matrix), (models.size, models.stretch), models.spreads, strict=True)
    for axes, (own, other, spread) in enumerate(attributes, 1):
        error = _length(own[..., None] - take(other, columns))
        noise = (1.3 * typical(error[..., 0].masked_fill(state < 0, torch.nan))).clamp(min=_LEAST_NOISE)
        costs.append(odds_against(error[..., 1:], noise, spread / axes, axes).clamp_(max=_MOST_COST / axes))
    return costs[0] + costs[1]


def _length(values: Tensor) -> Tensor:
    """`abs`, which for complex numbers spends most of its time on guarding against overflow."""
    return (values.real.square() + values.imag.square()).sqrt_() if values.is_complex() else values.abs()
