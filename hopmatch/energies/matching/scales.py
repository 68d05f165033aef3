"""How large the terms of a matching energy are. Temperatures and tolerances follow from it."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from hopmatch.energies.base import or_one, typical_gap
from hopmatch.energies.matching.pairwise import Pairwise
from hopmatch.energies.matching.unary import Unary
from hopmatch_kernels.exchange import Edges, Listed

FIELD_ROUNDING = 1e-11  # Of a field's size: room for the rounding errors of many updates in float64.
_POWER_ITERATIONS = 6  # Enough for a temperature, which need only be about right.


def typical_lead(unary: Unary, pairwise: Pairwise | None) -> Tensor:
    """(B,) of a winner over its rivals."""
    if pairwise is None:
        return or_one(typical_gap(unary.choices))
    # Pair terms spread the fields too. A diagonal state shows by how much.
    batch, rows, columns = unary.cost.shape
    state = torch.eye(rows, columns).to(unary.cost).expand(batch, -1, -1)
    field = unary.with_null[..., :-1] + pairwise.mean_field(state)
    return or_one(typical_gap(field.detach()))


def amplification(unary: Unary, pairwise: Pairwise) -> Tensor:
    """(B,) the most by which the pair terms amplify a change in the outputs, found by power iteration."""
    change = torch.randn(unary.cost.shape[1:], generator=torch.Generator().manual_seed(0))
    change = change.to(unary.cost).expand(unary.cost.shape)
    for _ in range(_POWER_ITERATIONS):
        direction = normalize(change.flatten(1), eps=1e-300).view_as(change)
        change = pairwise.mean_field(direction).detach()
        if not unary.optional:  # What is common to a row or a column is then absorbed by the competition.
            change = change - change.mean(1, keepdim=True)
            change = change - change.mean(2, keepdim=True)
    gain = change.flatten(1).norm(dim=1)
    return (gain.log2() * 4).round().div(4).exp2()  # In quarter octaves, so that it does not move with the costs.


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
    rows = max(costs.shape[1], 1)
    neurons = max(costs[..., :-1].shape[1:].numel(), 1)
    size = edges.weight.abs().sum((1, 2)) / rows
    if not edges.gaussian and edges.table.numel():
        size = size * edges.table.abs().flatten(1).amax(1)
    if listed is not None:
        size = size + listed.cost.norm(1, 1) / neurons
    return size + costs.amin(2).nan_to_num(0, 0).abs().sum(1) / rows
