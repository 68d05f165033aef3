"""Attributed graphs, and the pair terms between two of them."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from hopmatch._arrays import Array, Boundary
from hopmatch._calls import public
from hopmatch._checks import require_square, whole_number
from hopmatch._memory import require_memory
from hopmatch.energies.base import or_one
from hopmatch.energies.matching.pairwise import Pairwise, Pattern, neighbour_lists, no_edges
from hopmatch_kernels.exchange import Edges, Listed
from hopmatch_kernels.exchange.reference import pair_terms

_MOST_LISTED = 2**22  # Pairs of edges. Up to here, listing them all is faster than working them out on demand.
_MOST_RANK = 48


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes, and edges with features. Build one with `from_matrix` or `from_edges`."""

    features: Array  # (..., n, n, F) float64, NaN where there is no edge

    @staticmethod
    @public
    def from_matrix(matrix: Array) -> "Graph":
        """From (..., n, n), dense or SciPy sparse. An entry is its edge's feature, and 0 or NaN is no edge."""
        matrix = matrix.toarray() if hasattr(matrix, "toarray") else matrix
        boundary = Boundary.of(matrix, device=None, work=0)
        given = boundary.take(matrix, "matrix").double()
        require_square(given.shape, "matrix")
        return Graph(boundary.give(given.masked_fill((given == 0) | given.isinf(), math.nan)[..., None]))

    @staticmethod
    @public
    def from_edges(nodes: int, edges: Array, features: Array | None = None, *, directed: bool = False) -> "Graph":
        """From pairs of nodes (E, 2), with features (E,) or (..., E, F). Left out, all edges are alike."""
        boundary, nodes = Boundary.of(edges, features, device=None, work=0), whole_number(nodes, "nodes", 0)
        ends = boundary.take(edges, "edges")
        if ends.is_floating_point() or ends.shape[1:] != (2,) or ((ends < 0) | (ends >= nodes)).any():
            raise ValueError(f"`edges` must be integers (E, 2) from 0 to {nodes - 1}.")
        given = ends.new_ones(len(ends)) if features is None else boundary.take(features, "features")
        given = (given[:, None] if given.ndim == 1 else given).double()
        if given.ndim < 2 or given.shape[-2] != len(ends) or not given.isfinite().all():
            raise ValueError(f"`features` must be finite, and (E,) or (..., E, F) for E = {len(ends)} edges.")
        shape = *given.shape[:-2], nodes, nodes, given.shape[-1]
        require_memory(
            32 * math.prod(shape), boundary.device, f"A graph of {nodes} nodes", "Use from_pairs or fewer nodes."
        )
        dense = given.new_full(shape, math.nan)
        for source, target in [ends.long().T, ends.long().T.flip(0)][: 1 if directed else 2]:
            dense[..., source, target, :] = given
        return Graph(boundary.give(dense))


@dataclass(frozen=True, eq=False)
class GraphAffinity(Pairwise):
    """Minus half the sum over i != j of exp(-|first[i, j] - second[p_i, p_j]|^2), where both edges exist."""

    first: Tensor  # (B or 1, n, n, F) in widths, infinite where there is no edge
    second: Tensor

    @staticmethod
    def of(first: Tensor, second: Tensor, width: float | None) -> "GraphAffinity":
        """From features with NaN for no edge."""
        loops = (
            torch.eye(graph.shape[1], dtype=torch.bool, device=graph.device)[..., None] for graph in (first, second)
        )
        absent = [graph.isnan().any(-1, keepdim=True) | own for graph, own in zip((first, second), loops, strict=True)]
        unit: Tensor | float | None = width
        if unit is None:
            values = first.detach().masked_fill(absent[0], math.nan)
            spread = (
                (values - values.nanmean((1, 2), keepdim=True))
                .square()
                .nanmean((1, 2), keepdim=True)
                .sum(3, keepdim=True)
            )
            size = values.abs().nanmean((1, 2, 3), keepdim=True)
            unit = or_one(torch.where(spread > 1e-20 * size**2, spread.sqrt(), size)) / 3
        return GraphAffinity(
            *((graph / unit).masked_fill(own, math.inf) for graph, own in zip((first, second), absent, strict=True))
        )

    @cached_property
    def _on_demand(self) -> Edges:
        graphs = self.first.detach(), self.second.detach()
        directed = not all(torch.equal(graph, graph.transpose(1, 2)) for graph in graphs)
        first, second = (torch.stack([graph, graph.transpose(1, 2)][: 1 + directed], 1) for graph in graphs)
        neighbour = neighbour_lists(first[..., 0].isfinite())
        feature = first.gather(3, neighbour.clamp(min=0)[..., None].expand(-1, -1, -1, -1, first.shape[4])).nan_to_num(
            0, 0
        )
        neighbour, feature = (lists.transpose(1, 2).flatten(2, 3).contiguous() for lists in (neighbour, feature))
        ones, anchor = torch.ones_like(feature[:1, ..., 0]), second.new_zeros((1, *second.shape[3:]))
        return Edges(
            neighbour.int(), feature, ones / (1 + directed), ones, second.mT.contiguous(), anchor, gaussian=True
        )

    @cached_property
    def listed(self) -> Listed | None:  # type: ignore[override]
        edges = self._on_demand
        sides, rows, columns = edges.table.shape[1], self.first.shape[1], self.second.shape[1]
        lines = edges.table[0].mT  # (sides, m, m, F)
        others = neighbour_lists(lines[..., 0].isfinite())
        if (
            len(self.first) > 1
            or len(self.second) > 1
            or not 0 < edges.neighbour.numel() * others[0].numel() <= _MOST_LISTED
        ):
            return None
        # The axes are row, column, side, the row's edge and the column's edge, so each neuron's entries lie together.
        own = edges.neighbour.view(rows, 1, sides, -1, 1)
        own_feature = edges.feature.view(rows, 1, sides, -1, 1, lines.shape[3])
        other_feature = lines.gather(2, others.clamp(min=0)[..., None].expand(-1, -1, -1, lines.shape[3]))
        other, other_feature = others.transpose(0, 1)[:, :, None].int(), other_feature.transpose(0, 1)[:, :, None]
        exists = (own >= 0) & (other >= 0)
        at = exists.flatten().nonzero()[:, 0]
        apart = (own_feature - other_feature).square_().sum(-1).flatten().index_select(0, at)
        counts = torch.nn.functional.pad(exists.sum((2, 3, 4)), (0, 1)).flatten()
        partner = (own * (columns + 1) + other).flatten().index_select(0, at)
        return Listed(
            torch.nn.functional.pad(counts.cumsum(0), (1, 0)), partner, apart.neg_().exp_().div_(-sides)[None]
        )

    @cached_property
    def edges(self) -> Edges:  # type: ignore[override]
        return (
            self._on_demand
            if self.listed is None
            else no_edges(self.first.shape[1], self.second.shape[1], self.first.device)
        )

    def evaluate(self, state: Tensor) -> Tensor:
        return pair_terms(self._on_demand, state).sum((1, 2)) / 2

    def mean_field(self, graded: Tensor) -> Tensor:
        first, second = self._factors
        return -(first @ graded[:, None] @ second.mT + first.mT @ graded[:, None] @ second).sum(1) / 2

    def patterns(self, item: int) -> tuple[Pattern, Pattern]:
        graphs = [graph[item % len(graph)].detach() for graph in (self.first, self.second)]
        edges = [graph[..., 0].isfinite() for graph in graphs]
        features = torch.cat([graph[own] for graph, own in zip(graphs, edges, strict=True)])
        mixed = features @ torch.arange(2, 2 + features.shape[1]).to(features).sqrt()
        labels = (mixed.round(decimals=7).unique(return_inverse=True)[1] + 1).split([int(own.sum()) for own in edges])
        first, second = (
            Pattern(own.long().masked_scatter_(own, values), own) for own, values in zip(edges, labels, strict=True)
        )
        return first, second

    def floor(self, optional: bool) -> Tensor:
        """Every edge of the graph that has fewer lies on its like."""
        first, second = (graph[..., 0].isfinite().sum((1, 2)) for graph in (self.first, self.second))
        return torch.minimum(first, second).double() / -2

    @cached_property
    def _factors(self) -> tuple[Tensor, Tensor]:
        """(B, R, n, n) and (B, R, m, m) whose products sum to about the kernel, by pivoted Cholesky on all edges."""
        batch = max(len(self.first), len(self.second))
        features = torch.cat([graph.expand(batch, -1, -1, -1).flatten(1, 2) for graph in (self.first, self.second)], 1)
        exists, features = features[..., 0].isfinite(), features.nan_to_num(0, 0)
        left, factors = exists.double(), features.new_zeros((batch, 0, exists.shape[1]))
        for _ in range(_MOST_RANK):
            worst, pivot = left.max(1, keepdim=True)
            centre = features.gather(1, pivot[..., None].expand(-1, -1, features.shape[2]))
            known = (factors.gather(2, pivot[:, None].expand(-1, factors.shape[1], -1)).mT @ factors)[:, 0]
            factor = (
                (torch.exp(-(features - centre).square().sum(2)) * exists - known)
                * (worst > 1e-4)
                / worst.clamp(min=1e-4).sqrt()
            )
            left, factors = left - factor.square(), torch.cat([factors, factor[:, None]], 1)
            if left.max() <= 1e-4:
                break
        n, m = self.first.shape[1], self.second.shape[1]
        return factors[..., : n * n].unflatten(2, (n, n)), factors[..., n * n :].unflatten(2, (m, m))
