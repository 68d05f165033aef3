"""How large the terms of a matching energy are. Temperatures and tolerances follow from it.

`costs` are (B, n, m + 1) with NULL last, and `choices` are those of them that a row is free to take.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from hopmatch.energies.base import or_one, typical_gap
from hopmatch.energies.matching.pairwise import Pairwise
from hopmatch_kernels.exchange import Edges, Listed


def typical_lead(costs: Tensor, choices: Tensor, pairwise: Pairwise | None) -> Tensor:
    """(B,) of a winner over its rivals."""
    if pairwise is None:
        return or_one(typical_gap(choices))
    # Pair terms spread the fields too. A diagonal state shows by how much.
    state = torch.eye(costs.shape[1], costs.shape[2] - 1).to(costs).expand(len(costs), -1, -1)
    return or_one(typical_gap((costs[..., :-1] + pairwise.mean_field(state)).detach()))


def amplification(pairwise: Pairwise, like: Tensor, optional: bool) -> Tensor:
    """(B,) the most by which the pair terms amplify a change in outputs `like` these, found by power iteration."""
    change = torch.randn(like.shape[1:], generator=torch.Generator().manual_seed(0)).to(like).expand_as(like)
    for _ in range(6):
        change = pairwise.mean_field(normalize(change.flatten(1), eps=1e-300).view_as(change)).detach()
        if not optional:  # What is common to a row or a column is then absorbed by the competition.
            change = change - change.mean(1, keepdim=True)
            change = change - change.mean(2, keepdim=True)
    return (change.flatten(1).norm(dim=1).log2() * 4).round().div(4).exp2()  # In steps, so it has no gradient.


def runner_up_gap(choices: Tensor) -> Tensor:
    """(B,) the typical lead of a row's best cost over its next different one, or infinity if there is none."""
    if not choices.numel():
        return choices.new_full((len(choices),), math.inf)
    choices = choices.mT if choices.shape[1] > choices.shape[2] else choices
    above = choices - choices.amin(2, keepdim=True)
    if above.shape[1] == above.shape[2]:
        above = above - above.amin(1, keepdim=True)
    gaps = torch.where(above > 0, above, math.inf).amin(2).sort(1).values
    return gaps[:, gaps.shape[1] // 4]


def field_size(costs: Tensor, edges: Edges, listed: Listed | None) -> Tensor:
    """(B,) about the sum of the magnitudes that go into one field, which sets its rounding error."""
    rows, neurons = max(costs.shape[1], 1), max(costs.shape[1] * (costs.shape[2] - 1), 1)
    size = edges.weight.abs().sum((1, 2)) / rows
    if not edges.gaussian and edges.table.numel():
        size = size * edges.table.abs().flatten(1).amax(1)
    if listed is not None:
        size = size + listed.cost.norm(1, 1) / neurons
    return size + costs.amin(2).nan_to_num(0, 0).abs().sum(1) / rows
