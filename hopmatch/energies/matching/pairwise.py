"""Pair terms of a matching energy, in forms that never build the (nm)^2 array."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch_kernels.exchange import Edges, Listed
from hopmatch_kernels.exchange.reference import pair_terms

_MOST_DENSE = 2**22  # Entries of a full table of pair costs: 32 MB for each item.
_DENSE_FASTER = 16  # Roughly, per entry, than a list.


class Pattern(NamedTuple):
    """A graph as the exact searches see it."""

    labels: Tensor  # (n, n) small integers
    edges: Tensor  # (n, n) bool: the entries that can add to the energy


@dataclass(frozen=True, eq=False)
class Pairwise(ABC):
    """Terms between the neurons of different rows and columns, in float64."""

    @property
    @abstractmethod
    def edges(self) -> Edges:
        """The terms that the kernels work out on demand."""

    @property
    def listed(self) -> Listed | None:
        """The terms that the kernels look up."""
        return None

    def evaluate(self, state: Tensor) -> Tensor:
        """(B,) their sum in `state`."""
        return pair_terms(self.edges, state).sum((1, 2)) / 2

    @abstractmethod
    def mean_field(self, graded: Tensor) -> Tensor:
        """(B, n, m) what graded outputs (B, n, m) add to each neuron's field."""

    def patterns(self, item: int) -> tuple[Pattern, Pattern] | None:
        """Graphs on the rows and the columns such that a state that makes their labels equal is low, or None."""
        return None

    def floor(self, optional: bool) -> Tensor | float:
        """(B or 1,) a bound below which these terms cannot sum. If `optional`, any row may be unmatched."""
        return -torch.inf


def no_edges(rows: int, columns: int, device: torch.device) -> Edges:
    """The edges of a linear energy."""
    slots = torch.zeros((1, rows, 0), dtype=torch.float64, device=device)
    table = slots.new_zeros((1, 1, 1, 1, columns))
    anchor = slots.new_zeros((1, columns, 1))
    return Edges(slots.int(), slots[..., None], slots, slots, table, anchor, gaussian=False)


def neighbour_lists(adjacent: Tensor) -> Tensor:
    """(B, n, slots) the columns where each row of (B, n, n) is true, in order, padded with -1."""
    slots = int(adjacent.sum(-1).max()) if adjacent.numel() else 0
    present, order = adjacent.to(torch.uint8).sort(dim=-1, descending=True, stable=True)
    return order[..., :slots].masked_fill(present[..., :slots] == 0, -1)


@dataclass(frozen=True, eq=False)
class Product(Pairwise):
    """The sum over i != j of flow[i, j] * distance[p_i, p_j]. Both are (B or 1, size, size) with a zero diagonal."""

    flow: Tensor
    distance: Tensor

    @cached_property
    def sides(self) -> tuple[Tensor, Tensor]:
        """Both as (B or 1, sides, size, size), such that row i's field is the sum over sides of flow q distance^T."""
        flow, distance = self.flow, self.distance
        if torch.equal(distance, distance.mT) and not distance.requires_grad:
            return (flow + flow.mT)[:, None], distance[:, None]
        if torch.equal(flow, flow.mT) and not flow.requires_grad:
            return flow[:, None], (distance + distance.mT)[:, None]
        return torch.stack([flow, flow.mT], 1), torch.stack([distance, distance.mT], 1)

    @cached_property
    def edges(self) -> Edges:
        flow, distance = (side.detach() for side in self.sides)
        neighbour = neighbour_lists(flow != 0)
        feature = flow.gather(-1, neighbour.clamp(min=0))
        neighbour, feature = (lists.transpose(1, 2).flatten(2).contiguous() for lists in (neighbour, feature))
        anchor = distance.new_zeros((1, distance.shape[-1], 1))
        table = distance[:, :, :, None].contiguous()
        return Edges(neighbour.int(), feature[..., None], feature, feature, table, anchor, gaussian=False)

    def mean_field(self, graded: Tensor) -> Tensor:
        flow, distance = self.sides
        return (flow @ graded[:, None] @ distance.mT).sum(1)

    def patterns(self, item: int) -> tuple[Pattern, Pattern] | None:
        """A sum of products is least when the factors are in opposite order."""
        flow = self.flow[item % len(self.flow)].detach()
        distance = self.distance[item % len(self.distance)].detach()
        first = Pattern(_ranks(-flow), flow != 0)
        second = Pattern(_ranks(distance), distance != 0)
        return (first, second) if first.labels.max() == second.labels.max() else None

    def floor(self, optional: bool) -> Tensor | float:
        """By the rearrangement inequality, with zeros for the rows or columns that the shorter side lacks."""
        if optional:
            return -torch.inf
        size = max(self.flow.shape[1], self.distance.shape[1])
        apart = ~torch.eye(size, dtype=torch.bool, device=self.flow.device)
        flow, distance = (
            pad(matrix.detach(), (0, size - matrix.shape[1]) * 2)[:, apart] for matrix in (self.flow, self.distance)
        )
        return (flow.sort(1).values * distance.sort(1, descending=True).values).sum(1)


def _ranks(matrix: Tensor) -> Tensor:
    """The place of each entry among the different ones, with the diagonal last."""
    values = matrix.clone().fill_diagonal_(torch.inf)
    return values.unique(return_inverse=True)[1]


@dataclass(frozen=True, eq=False)
class PairList(Pairwise):
    """A cost for each listed pair of neurons."""

    ends: Tensor  # (2, pairs) int64, each neuron as i * (m + 1) + k
    cost: Tensor  # (B or 1, pairs)
    shape: tuple[int, int]

    @cached_property
    def edges(self) -> Edges:
        return no_edges(*self.shape, self.cost.device)

    @cached_property
    def listed(self) -> Listed:
        rows, columns = self.shape
        neurons = rows * (columns + 1)
        costs = self.cost.detach()
        if 0 < neurons**2 < min(_MOST_DENSE, _DENSE_FASTER * costs.shape[1]):
            places = (self.ends * neurons + self.ends.flip(0)).flatten()
            dense = costs.new_zeros((len(costs), neurons**2)).index_add_(1, places, costs.repeat(1, 2))
            start = torch.arange(neurons + 1, device=costs.device) * neurons
            return Listed(start, partner=places[:0].int(), cost=dense)
        owner, order = self.ends.flatten().int().sort(stable=True)
        start = pad(owner.bincount(minlength=neurons).cumsum(0), (1, 0))
        cost = costs.repeat(1, 2).index_select(1, order)
        partner = self.ends.flip(0).flatten().int().index_select(0, order)
        return Listed(start, partner, cost)

    def evaluate(self, state: Tensor) -> Tensor:
        active = (state[..., None] == torch.arange(self.shape[1] + 1, device=state.device)).flatten(1)
        both_on = active.index_select(1, self.ends[0]) & active.index_select(1, self.ends[1])
        return (self.cost * both_on).sum(1)

    def mean_field(self, graded: Tensor) -> Tensor:
        outputs = pad(graded, (0, 1)).flatten(1)
        field = torch.zeros_like(outputs)
        for receiver, sender in self.ends, self.ends.flip(0):
            field = field.index_add(1, receiver, self.cost * outputs.index_select(1, sender))
        return field.view(len(graded), self.shape[0], -1)[..., :-1]
