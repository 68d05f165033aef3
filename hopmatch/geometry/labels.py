"""Labels predicted points with observed ones or NULL, for the tasks whose predictions are not a similarity."""

import math

import torch
from torch import Tensor

from hopmatch.energies.graphs import Graph
from hopmatch.energies.matching import MatchingEnergy
from hopmatch.geometry.chance import within
from hopmatch.solvers.hopfield import Hopfield
from hopmatch.solvers.loop import Run, settle

GATE = 4.0  # Standard deviations beyond which a pair is never made.
_LINKED = 4


def label(predicted: Tensor, observed: Tensor, noise: float, area: Tensor, pair_term: bool = False) -> Run:
    """Settle the MAP energy of each hypothesis, starting from all NULL.

    A pair costs its squared error over 2 noise^2, less the log odds of a true pair against clutter. NULL costs 0.

    Args:
        predicted: (H, n, D), NaN where a point cannot be seen.
        observed: (m, D), on a surface.
        noise: Along each axis.
        area: (m,) of that surface per observed point, around each.
        pair_term: Also reward neighbours whose distance is as predicted.
    """
    error = torch.cdist(predicted.nan_to_num(1e30), observed, compute_mode="donot_use_mm_for_euclid_dist").div_(noise)
    odds = (4 * area / (2 * math.pi * noise**2)).log().clamp(min=3)
    too_far = ~(error < GATE)
    unary = error.square_().div_(2).sub_(odds).masked_fill_(too_far, math.inf)  # In place, as it can be large.
    if pair_term:
        apart = (predicted[:, :, None] - predicted[:, None]).norm(dim=-1)
        closest = apart.nan_to_num(math.inf).topk(min(_LINKED + 1, apart.shape[2]), largest=False).values
        near = apart <= closest[..., -1:]
        graphs = apart.where(near | near.mT, math.nan), torch.cdist(observed, observed)
        energy = MatchingEnergy.from_graphs(
            *(Graph(own[..., None]) for own in graphs), width=2 * noise, unary=unary, row_null=0.0
        )
    else:
        energy = MatchingEnergy(unary, row_null=0.0)
    return settle(energy, torch.full_like(unary[..., 0], -1, dtype=torch.int32), Hopfield(step=1))


def chance_of(
    predicted: Tensor, observed: Tensor, state: Tensor, noise: float, area: Tensor, dimension: Tensor
) -> Tensor:
    """(H, n) the probability that clutter lies as near as each partner, or 1. No fit counts as below the noise."""
    radius = ((predicted - observed[state]).square().sum(-1).clamp(min=noise**2) / area[state]).sqrt()
    return torch.where(state >= 0, within(radius, dimension[state]), 1).nan_to_num(1)
