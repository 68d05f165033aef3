"""The pair terms between two attributed graphs."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch.energies.base import or_one
from hopmatch.energies.matching.pairwise import Pairwise, Pattern, neighbour_lists, no_edges
from hopmatch_kernels.exchange import Edges, Listed
from hopmatch_kernels.exchange.reference import pair_terms

_MOST_LISTED = 2**22  # Pairs of edges. Up to here, listing them all is faster than working them out on demand.
_MOST_RANK = 48  # Of the factored kernel: a rough cap on the time of a mean field ...
_RESIDUAL = 1e-4  # ... which is not reached if no affinity is off by more than this.


@dataclass(frozen=True, eq=False)
class GraphAffinity(Pairwise):
    """Minus half the sum over i != j of exp(-|first[i, j] - second[p_i, p_j]|^2), where both edges exist."""

    first: Tensor  # (B or 1, n, n, F) in widths, infinite where there is no edge
    second: Tensor

    @staticmethod
    def of(first: Tensor, second: Tensor, width: float | None) -> "GraphAffinity":
        """From features with NaN for no edge."""
        unit = _default_width(first.detach()) if width is None else width
        first, second = ((graph / unit).masked_fill(_is_absent(graph), math.inf) for graph in (first, second))
        return GraphAffinity(first, second)

    @cached_property
    def edges(self) -> Edges:
        if self.listed is None:
            return self._on_demand
        return no_edges(self.first.shape[1], self.second.shape[1], self.first.device)

    @cached_property
    def listed(self) -> Listed | None:
        if len(self.first) > 1 or len(self.second) > 1:
            return None
        edges = self._on_demand
        rows, columns = self.first.shape[1], self.second.shape[1]
        second = edges.table[0].mT  # (sides, m, m, F)
        sides, features = len(second), second.shape[3]
        neighbours = neighbour_lists(second[..., 0].isfinite())
        if not 0 < edges.neighbour.numel() * neighbours[0].numel() <= _MOST_LISTED:
            return None

        # The axes are row, column, side, the row's edge and the column's edge, so each neuron's entries lie together.
        other_row = edges.neighbour.view(rows, 1, sides, -1, 1)
        other_column = neighbours.transpose(0, 1)[:, :, None].int()
        row_feature = edges.feature.view(rows, 1, sides, -1, 1, features)
        column_feature = _features_at(second, neighbours).transpose(0, 1)[:, :, None]

        exists = (other_row >= 0) & (other_column >= 0)
        entries = exists.flatten().nonzero()[:, 0]
        counts = pad(exists.sum((2, 3, 4)), (0, 1)).flatten()  # NULL has no entries.
        partner = (other_row * (columns + 1) + other_column).flatten().index_select(0, entries)
        apart = (row_feature - column_feature).square_().sum(-1).flatten().index_select(0, entries)
        cost = apart.neg_().exp_().div_(-sides)
        return Listed(pad(counts.cumsum(0), (1, 0)), partner, cost[None])

    def evaluate(self, state: Tensor) -> Tensor:
        return pair_terms(self._on_demand, state).sum((1, 2)) / 2

    def mean_field(self, graded: Tensor) -> Tensor:
        first, second = self._factors
        outgoing = first @ graded[:, None] @ second.mT
        incoming = first.mT @ graded[:, None] @ second
        return -(outgoing + incoming).sum(1) / 2

    def patterns(self, item: int) -> tuple[Pattern, Pattern]:
        """Edges with equal features get equal labels, from 1. No edge is 0."""
        first, second = (graph[item % len(graph)].detach() for graph in (self.first, self.second))
        first_edges, second_edges = first[..., 0].isfinite(), second[..., 0].isfinite()
        features = torch.cat([first[first_edges], second[second_edges]])
        mixed = features @ torch.arange(2, 2 + features.shape[1]).to(features).sqrt()  # One number for each edge.
        labels = mixed.round(decimals=7).unique(return_inverse=True)[1] + 1
        count = int(first_edges.sum())
        return (
            Pattern(first_edges.long().masked_scatter_(first_edges, labels[:count]), first_edges),
            Pattern(second_edges.long().masked_scatter_(second_edges, labels[count:]), second_edges),
        )

    def floor(self, optional: bool) -> Tensor:
        """Every edge of the graph that has fewer lies on its like."""
        first, second = (graph[..., 0].isfinite().sum((1, 2)) for graph in (self.first, self.second))
        return torch.minimum(first, second).double() / -2

    @cached_property
    def _on_demand(self) -> Edges:
        """Directed graphs have two sides: the edges that leave a node, and those that reach it."""
        graphs = self.first.detach(), self.second.detach()
        sides = 1 if all(torch.equal(graph, graph.transpose(1, 2)) for graph in graphs) else 2
        first, second = (torch.stack([graph, graph.transpose(1, 2)][:sides], 1) for graph in graphs)
        neighbour = neighbour_lists(first[..., 0].isfinite())
        feature = _features_at(first, neighbour).nan_to_num(0, 0)
        neighbour, feature = (lists.transpose(1, 2).flatten(2, 3).contiguous() for lists in (neighbour, feature))
        ones = torch.ones_like(feature[:1, ..., 0])
        return Edges(
            neighbour=neighbour.int(),
            feature=feature,
            weight=ones / sides,
            sharpness=ones,
            table=second.mT.contiguous(),
            anchor=second.new_zeros((1, *second.shape[3:])),
            gaussian=True,
        )

    @cached_property
    def _factors(self) -> tuple[Tensor, Tensor]:
        """(B, R, n, n) and (B, R, m, m) whose products sum to about the kernel, by pivoted Cholesky on all edges."""
        batch = max(len(self.first), len(self.second))
        features = torch.cat([graph.expand(batch, -1, -1, -1).flatten(1, 2) for graph in (self.first, self.second)], 1)
        exists = features[..., 0].isfinite()
        features = features.nan_to_num(0, 0)
        residual = exists.double()  # Of the kernel's diagonal.
        factors = features.new_zeros((batch, 0, exists.shape[1]))
        for _ in range(_MOST_RANK):
            worst, pivot = residual.max(1, keepdim=True)
            centre = features.take_along_dim(pivot[..., None], 1)
            affinity = torch.exp(-(features - centre).square().sum(2)) * exists
            explained = (factors.take_along_dim(pivot[:, None], 2).mT @ factors)[:, 0]
            factor = (affinity - explained) * (worst > _RESIDUAL) / worst.clamp(min=_RESIDUAL).sqrt()
            residual = residual - factor.square()
            factors = torch.cat([factors, factor[:, None]], 1)
            if residual.max() <= _RESIDUAL:
                break
        n, m = self.first.shape[1], self.second.shape[1]
        return factors[..., : n * n].unflatten(2, (n, n)), factors[..., n * n :].unflatten(2, (m, m))


def _is_absent(graph: Tensor) -> Tensor:
    """(B, n, n, 1) where there is no edge, or only a loop."""
    is_loop = torch.eye(graph.shape[1], dtype=torch.bool, device=graph.device)[..., None]
    return graph.isnan().any(-1, keepdim=True) | is_loop


def _default_width(graph: Tensor) -> Tensor:
    """(B, 1, 1, 1) a third of the features' standard deviation or, if they are all alike, of their size."""
    values = graph.masked_fill(_is_absent(graph), math.nan)
    centred = values - values.nanmean((1, 2), keepdim=True)
    variance = centred.square().nanmean((1, 2), keepdim=True).sum(3, keepdim=True)
    size = values.abs().nanmean((1, 2, 3), keepdim=True)
    return or_one(torch.where(variance > 1e-20 * size**2, variance.sqrt(), size)) / 3


def _features_at(graph: Tensor, neighbour: Tensor) -> Tensor:
    """(..., n, slots, F) of a graph (..., n, n, F) at its lists of neighbours. Unused slots get those of node 0."""
    index = neighbour.clamp(min=0)[..., None]
    return graph.gather(-2, index.expand(*neighbour.shape, graph.shape[-1]))
