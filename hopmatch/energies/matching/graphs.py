"""Attributed graphs, as `MatchingEnergy.from_graphs` takes them."""

import math
from dataclasses import dataclass

from numpy.typing import ArrayLike

from hopmatch._arrays import Array, Boundary, SparseMatrix
from hopmatch._calls import public
from hopmatch._checks import require_square, whole_number
from hopmatch._memory import require_memory


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes, and edges with features. Build one with `from_matrix` or `from_edges`.

    Attributes:
        features: (..., n, n, F) float64, NaN where there is no edge.
    """

    features: Array

    @staticmethod
    @public
    def from_matrix(matrix: ArrayLike | SparseMatrix) -> "Graph":
        """The graph of an adjacency matrix.

        Args:
            matrix: (..., n, n), dense or SciPy sparse. An entry is its edge's feature, and 0 or NaN is no edge.

        Returns:
            A graph with one feature per edge.

        Raises:
            ValueError: If `matrix` is not square.

        Example:
            >>> import hopmatch as hm
            >>> hm.Graph.from_matrix([[0, 3], [0, 0]]).features[..., 0].tolist()
            [[nan, 3.0], [nan, nan]]
        """
        dense = matrix.toarray() if hasattr(matrix, "toarray") else matrix
        boundary = Boundary.of(dense, device=None, work=0)
        given = boundary.take(dense, "matrix").double()
        require_square(given.shape, "matrix")
        features = given.masked_fill((given == 0) | given.isinf(), math.nan)
        return Graph(boundary.give(features[..., None]))

    @staticmethod
    @public
    def from_edges(
        nodes: int, edges: ArrayLike, features: ArrayLike | None = None, *, directed: bool = False
    ) -> "Graph":
        """The graph of a list of edges.

        Args:
            nodes: How many there are.
            edges: (E, 2) pairs of nodes, counted from 0.
            features: (E,) or (..., E, F). Left out, all edges are alike.
            directed: Whether an edge leads only from its first node to its second.

        Returns:
            The graph.

        Raises:
            ValueError: If an edge names no node, or the features are not finite and one row for each edge.
            MemoryError: If a dense matrix of the nodes cannot fit.

        Example:
            >>> import hopmatch as hm
            >>> hm.Graph.from_edges(2, [[0, 1]], [3]).features[..., 0].tolist()
            [[nan, 3.0], [3.0, nan]]
        """
        boundary = Boundary.of(edges, features, device=None, work=0)
        nodes = whole_number(nodes, "nodes", 0)
        ends = boundary.take(edges, "edges")
        if ends.is_floating_point() or ends.shape[1:] != (2,) or ((ends < 0) | (ends >= nodes)).any():
            raise ValueError(f"`edges` must be integers (E, 2) from 0 to {nodes - 1}.")
        given = ends.new_ones(len(ends)) if features is None else boundary.take(features, "features")
        given = (given[:, None] if given.ndim == 1 else given).double()
        if given.ndim < 2 or given.shape[-2] != len(ends) or not given.isfinite().all():
            raise ValueError(f"`features` must be finite, and (E,) or (..., E, F) for E = {len(ends)} edges.")
        shape = *given.shape[:-2], nodes, nodes, given.shape[-1]
        what = f"A graph of {nodes} nodes"
        require_memory(32 * math.prod(shape), boundary.device, what, "Use from_pairs or fewer nodes.")
        dense = given.new_full(shape, math.nan)
        source, target = ends.long().unbind(1)
        dense[..., source, target, :] = given
        if not directed:
            dense[..., target, source, :] = given
        return Graph(boundary.give(dense))
