"""The rows x columns array: a column, or none, for each row, and no column twice."""

import math
from dataclasses import replace
from functools import cached_property, partial
from typing import Self, Unpack

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import pad

from hopmatch._arrays import Boundary, Device, SparseMatrix, densified, is_sparse, shape_of
from hopmatch._calls import public
from hopmatch._checks import positive_number
from hopmatch.assignment.linear import Status, linear_assignment
from hopmatch.energies.base import (
    GradedEnergy,
    Search,
    competitive_sigmoid,
    or_one,
    per_item,
    require_one_to_one,
    typical_gap,
)
from hopmatch.energies.matching import inputs
from hopmatch.energies.matching.affinity import GraphAffinity
from hopmatch.energies.matching.graphs import Graph
from hopmatch.energies.matching.inputs import Options
from hopmatch.energies.matching.isomorphism import isomorphism
from hopmatch.energies.matching.pairwise import PairList, Pairwise, Product, no_edges
from hopmatch.energies.matching.scales import FIELD_ROUNDING, amplification, field_size, runner_up_gap, typical_lead
from hopmatch.energies.matching.search import matching_search
from hopmatch.energies.matching.sinkhorn import balance, equilibrium
from hopmatch.energies.matching.subgraph import subgraph
from hopmatch.energies.matching.unary import Unary
from hopmatch_kernels.exchange import Problem, exchange

_EXCITATION = 0.025  # Of a neuron by itself in mean-field dynamics, over the pair terms' strength. A rough choice.
_SAMPLED_ROWS = 8  # They tell the scale of the costs to within the factor of two that a schedule needs.
_AT_REST_SINGLE = 1e-6  # The relative change that graded outputs in float32 can still show ...
_AT_REST_DOUBLE = 1e-10  # ... and one that leaves those in float64 fit for finite differences.
_ROUNDING = 1e-12  # The share by which two sums of the same terms may differ.


class MatchingEnergy(GradedEnergy):
    """Choose a different column p_i for each row i so as to minimise

        sum unary[i, p_i] + the pair terms + the NULL costs of the rows and columns that stay unmatched

    Without NULL costs, min(n, m) pairs are matched. With either, any number may be, and the other one is 0.

    Args:
        unary: (..., n, m), of any real dtype. +inf forbids a pair. Results are tensors if it is one.
        row_null: The cost of leaving a row unmatched: a number, or (..., n). +inf forbids it.
        column_null: The cost of leaving a column unmatched: a finite number, or (..., m).
        fixed: (P, 2) rows and the columns that they must have, in any order.
        device: Where to compute.

    Attributes:
        rows: n.
        columns: m.
        pairwise: The pair terms that `from_qap`, `from_graphs` or `from_pairs` gave it, or None.

    Raises:
        ValueError: If a shape does not fit, a cost is NaN or -inf, or `fixed` is not one-to-one.
        MemoryError: If the array cannot fit.

    Example:
        >>> import hopmatch as hm
        >>> energy = hm.MatchingEnergy([[4, 1], [9, 9]], row_null=5)
        >>> hm.minimize(energy).state.tolist()
        [1, -1]
    """

    @public
    def __init__(
        self,
        unary: ArrayLike,
        *,
        row_null: ArrayLike | None = None,
        column_null: ArrayLike | None = None,
        fixed: ArrayLike | None = None,
        device: Device = None,
    ) -> None:
        shape = shape_of(unary, "unary")
        boundary = Boundary.of(unary, device=device, work=math.prod(shape))
        terms, dtype = inputs.take_unary(boundary, unary, row_null, column_null, fixed)
        self._assemble(terms, None, boundary, shape[:-2], dtype)

    @classmethod
    @public
    def from_qap(
        cls,
        flow: ArrayLike | SparseMatrix,
        distance: ArrayLike | SparseMatrix,
        *,
        unary: ArrayLike | None = None,
        device: Device = None,
        **options: Unpack[Options],
    ) -> Self:
        """The quadratic assignment problem: the sum over i and j of flow[i, j] * distance[p_i, p_j].

        Args:
            flow: (..., n, n), dense or sparse, SciPy's or torch's. An absent entry is 0.
            distance: (..., m, m), likewise.
            unary: (..., n, m) further costs of giving a row a column.
            device: Where to compute.
            options: `row_null`, `column_null` and `fixed`, as for the constructor.

        Returns:
            The energy, with a row for each facility and a column for each location.

        Raises:
            ValueError: If a matrix is not square and finite, or `unary` does not fit them.
            MemoryError: If the array cannot fit.

        Example:
            >>> import hopmatch as hm
            >>> flow = [[0, 9, 0], [0, 0, 1], [0, 0, 0]]
            >>> distance = [[0, 5, 2], [5, 0, 5], [1, 5, 0]]
            >>> solution = hm.minimize(hm.MatchingEnergy.from_qap(flow, distance))
            >>> solution.state.tolist(), float(solution.energy)
            ([2, 0, 1], 14.0)
        """
        for matrix in filter(is_sparse, (flow, distance)):
            inputs.require_array(shape_of(matrix, "matrix"), torch.device("cpu"))
        dense_flow, dense_distance = densified(flow), densified(distance)
        boundary = Boundary.of(dense_flow, dense_distance, device=device, work=math.prod(np.shape(dense_flow)))
        flows = inputs.take_square(boundary, dense_flow, "flow")
        distances = inputs.take_square(boundary, dense_distance, "distance")
        shape = inputs.joint_shape(flows.shape[:-1], distances.shape[:-1], unary)
        batch_shape = shape[:-2]

        # The terms with i = j concern one neuron each.
        flow_diagonal = flows.diagonal(0, -2, -1)
        distance_diagonal = distances.diagonal(0, -2, -1)
        cost = (flow_diagonal[..., None] * distance_diagonal[..., None, :]).expand(shape)
        if unary is not None:
            cost = cost + boundary.take(unary, "unary")
        terms, _ = inputs.take_unary(boundary, cost, **options)
        pairwise = Product(
            inputs.per_batch(flows - flow_diagonal.diag_embed(), batch_shape, 2),
            inputs.per_batch(distances - distance_diagonal.diag_embed(), batch_shape, 2),
        )
        dtype = inputs.output_dtype(boundary.take(dense_flow, "flow"))
        return cls._of(terms, pairwise, boundary, batch_shape, dtype)

    @classmethod
    @public
    def from_graphs(
        cls,
        first: Graph | ArrayLike | SparseMatrix,
        second: Graph | ArrayLike | SparseMatrix,
        *,
        width: float | None = None,
        unary: ArrayLike | None = None,
        device: Device = None,
        **options: Unpack[Options],
    ) -> Self:
        """An edge with the feature f, laid on one with g, adds -exp(-|f - g|^2 / width^2): half per direction.

        Args:
            first: A Graph, or a matrix as `Graph.from_matrix` takes it. Its nodes are the rows.
            second: The same for the columns.
            width: Left out, a third of the features' standard deviation.
            unary: (..., n, m) the costs of pairing nodes.
            device: Where to compute.
            options: `row_null`, `column_null` and `fixed`, as for the constructor.

        Returns:
            The energy, whose state gives each node of `first` one of `second`.

        Raises:
            ValueError: If the edges differ in their number of features, `width` is not positive, or `unary` does
                not fit the graphs.

        Example:
            >>> import hopmatch as hm
            >>> first = hm.Graph.from_edges(3, [[0, 1], [1, 2]], [1.0, 5.0])
            >>> second = hm.Graph.from_edges(3, [[0, 1], [1, 2]], [5.0, 1.0])
            >>> hm.minimize(hm.MatchingEnergy.from_graphs(first, second)).state.tolist()
            [2, 1, 0]
        """
        graphs = [graph if isinstance(graph, Graph) else Graph.from_matrix(graph) for graph in (first, second)]
        boundary = Boundary.of(*(graph.features for graph in graphs), device=device, work=0)
        of_rows, of_columns = (boundary.take(graph.features, "features") for graph in graphs)
        if of_rows.shape[-1] != of_columns.shape[-1]:
            raise ValueError(
                f"The graphs' edges must have as many features, got {of_rows.shape[-1]} and {of_columns.shape[-1]}."
            )
        shape = inputs.joint_shape(of_rows.shape[:-2], of_columns.shape[:-2], unary)
        batch_shape = shape[:-2]
        cost = of_rows.new_zeros(shape)
        if unary is not None:
            cost = cost + boundary.take(unary, "unary")
        terms, dtype = inputs.take_unary(boundary, cost, **options)
        width = None if width is None else positive_number(width, "width")
        pairwise = None
        if 0 not in shape[-2:]:
            pairwise = GraphAffinity.of(
                inputs.per_batch(of_rows, batch_shape, 3), inputs.per_batch(of_columns, batch_shape, 3), width
            )
        return cls._of(terms, pairwise, boundary, batch_shape, dtype)

    @classmethod
    @public
    def from_pairs(
        cls, unary: ArrayLike, pairs: ArrayLike, costs: ArrayLike, *, device: Device = None, **options: Unpack[Options]
    ) -> Self:
        """Pair terms that are listed one by one.

        Args:
            unary: (..., n, m), as for the constructor.
            pairs: (P, 4) integers. The line (i, k, j, l) applies if row i has column k and row j has column l.
            costs: (..., P) what each line then adds.
            device: Where to compute.
            options: `row_null`, `column_null` and `fixed`, as for the constructor.

        Returns:
            The energy.

        Raises:
            ValueError: If a line names a neuron outside the array, or `costs` are not finite and one for each line.

        Example:
            >>> import hopmatch as hm
            >>> energy = hm.MatchingEnergy.from_pairs([[0, 1], [1, 0]], pairs=[[0, 0, 1, 1]], costs=[5])
            >>> hm.minimize(energy).state.tolist()
            [1, 0]
        """
        shape = shape_of(unary, "unary")
        boundary = Boundary.of(unary, device=device, work=math.prod(shape))
        terms, dtype = inputs.take_unary(boundary, unary, **options)
        batch_shape = shape[:-2]
        rows, columns = shape[-2:]
        row, column, other_row, other_column = inputs.take_neurons(boundary, pairs, "pairs", 2, (rows, columns))
        given = inputs.take_costs(boundary, costs, "costs", finite=True)
        if given.shape not in (row.shape, (*batch_shape, len(row))):
            raise ValueError(f"`costs` must have one value for each of the {len(row)} pairs, got {tuple(given.shape)}.")
        given = inputs.per_batch(given, batch_shape, 1)

        # A neuron paired with itself has a unary cost. Two in one row or column are never on together.
        alone = (row == other_row) & (column == other_column)
        apart = (row != other_row) & (column != other_column)
        terms = terms.adding(row[alone], column[alone], given[:, alone])
        ends = torch.stack([row * (columns + 1) + column, other_row * (columns + 1) + other_column])
        pairwise = PairList(ends[:, apart], given[:, apart], (rows, columns))
        return cls._of(terms, pairwise, boundary, batch_shape, dtype)

    @classmethod
    def _of(
        cls,
        unary: Unary,
        pairwise: Pairwise | None,
        boundary: Boundary,
        batch_shape: tuple[int, ...],
        dtype: torch.dtype | None,
    ) -> Self:
        energy = object.__new__(cls)
        energy._assemble(unary, pairwise, boundary, batch_shape, dtype)
        return energy

    def _assemble(
        self,
        unary: Unary,
        pairwise: Pairwise | None,
        boundary: Boundary,
        batch_shape: tuple[int, ...],
        dtype: torch.dtype | None,
    ) -> None:
        self.boundary = boundary
        self.batch_shape = batch_shape
        self.dtype = dtype
        self.rows, self.columns = unary.cost.shape[1:]
        self.sites = (self.rows,)
        self.pairwise = pairwise
        self._unary = unary

    @property
    def is_empty(self) -> bool:
        """Whether there are no neurons."""
        return not self._unary.cost.numel()

    def for_gradients(self) -> Self:
        # `replace` builds the terms anew from their fields, so their caches stay behind.
        pairwise = None if self.pairwise is None else replace(self.pairwise)
        return self._of(replace(self._unary), pairwise, self.boundary, self.batch_shape, self.dtype)

    def equilibrium(self, temperature: float, iterations: int) -> Tensor | None:
        if self.pairwise is not None:
            return None
        gap = typical_gap(self._unary.choices[:, :: self.rows // _SAMPLED_ROWS + 1])
        tolerance = _AT_REST_SINGLE if self.dtype == torch.float32 else _AT_REST_DOUBLE
        return equilibrium(self.mean_field(None), self._unary.slack, temperature, gap, iterations, tolerance)

    def check_state(self, state: Tensor, name: str) -> Tensor:
        if ((state < -1) | (state >= self.columns)).any():
            raise ValueError(f"`{name}` must hold columns from 0 to {self.columns - 1}, or -1.")
        require_one_to_one(state, name)
        pairs = min(self.rows, self.columns)
        if not self._unary.optional and ((state >= 0).sum(1) != pairs).any():
            raise ValueError(f"`{name}` must match {pairs} pairs, because the energy has no NULL costs.")
        if name == "start" and not self.evaluate(state).isfinite().all():
            raise ValueError("`start` holds a forbidden pair, or leaves a row unmatched that must be matched.")
        return state.int().contiguous()

    def evaluate(self, state: Tensor) -> Tensor:
        total = self._unary.evaluate(state)
        return total if self.pairwise is None else total + self.pairwise.evaluate(state)

    def guess(self) -> Tensor:
        """The Hungarian method's answer when the pair terms are left out."""
        return self._assign(self._unary.with_null.detach())

    def scale(self) -> Tensor:
        return self._scale

    def potential(self, state: Tensor, *, at_rest: bool) -> Tensor:
        potential = self._problem.unary.clone()
        if at_rest:
            return potential
        _, settled, _ = exchange(self._problem, state, potential, 1.0, frozen=True)
        assert settled is not None
        return settled

    def sweep(self, state: Tensor, potential: Tensor | None, step: float, dissent: int) -> Tensor:
        new_state, new_potential, could_move = exchange(self._problem, state, potential, step, frozen=False)
        state.copy_(new_state)
        if potential is not None and new_potential is not None:
            potential.copy_(new_potential)
        return could_move

    def outputs(self, potential: Tensor, state: Tensor, temperature: Tensor) -> Tensor:
        return competitive_sigmoid(potential, self._unary.null_last(state), temperature)[..., :-1]

    def temperatures(self) -> tuple[Tensor, Tensor, Tensor]:
        size = max(self.rows, self.columns, 1)
        # The last temperature is well below the bias, and that below any gap that matters. The factors are rough.
        if self.pairwise is not None:
            gap = typical_gap(self._unary.choices)
            hot = or_one(self._coupling / size + gap)  # Above coupling / size, undecided outputs are stable.
            cold = or_one(self._coupling + gap) / (50 * size)
            return hot, cold, cold / 2
        nudge = torch.minimum(runner_up_gap(self._unary.choices), self._scale) / 500
        return self._scale, nudge / (300 * size), nudge

    def search(self) -> Search:
        return matching_search(self._problem, self.pairwise, self.guess())

    def hints(self, seconds: float) -> list[Tensor]:
        """An exact copy of one graph in the other, for the items whose pair terms have one."""
        found = [self._exact_copy(item, seconds) for item in range(len(self._unary.cost))]
        if not any(found):
            return []
        guess = self.guess()
        state = guess.clone()
        for item, columns in enumerate(found):
            if columns:
                state[item] = state.new_tensor(columns)
        return [torch.where(self.evaluate(state).isfinite()[:, None], state, guess)]

    def is_minimum(self, state: Tensor) -> bool:
        """Whether the pair terms are at their floor, and the others as low as the Hungarian method can make them."""
        floor = self._unary.evaluate(self.guess())
        if self.pairwise is not None:
            floor = floor + self.pairwise.floor(self._unary.optional)
        return bool((self.evaluate(state) <= floor + _ROUNDING * floor.abs()).all())

    def mean_field(self, graded: Tensor | None) -> Tensor:
        field = pad(self._unary.with_null, (0, 0, 0, 1))
        if graded is None or self.pairwise is None:
            return field
        # Self-excitation adds the same to every one-to-one state, but makes undecided outputs unstable.
        excitation = (0.5 - graded) * per_item(self._coupling * _EXCITATION, graded)
        return field + pad(self.pairwise.mean_field(graded) + excitation, (0, 1, 0, 1))

    def activate(self, field: Tensor, temperature: Tensor, duals: Tensor | None) -> tuple[Tensor, Tensor]:
        return balance(field, self._unary.slack, temperature, duals)[:2]

    def decide(self, graded: Tensor) -> Tensor:
        """The one-to-one state that agrees most with the outputs."""
        shares = torch.cat([graded, 1 - graded.sum(2, keepdim=True)], 2)
        costs = (-shares.clamp(min=1e-300).log()).masked_fill(self._unary.with_null.isinf(), torch.inf)
        return self._assign(costs)

    def _exact_copy(self, item: int, seconds: float) -> list[int] | None:
        patterns = None if self.pairwise is None else self.pairwise.patterns(item)
        if patterns is None:
            return None
        first, second = patterns
        whole = isomorphism(first.labels, second.labels) if self.rows == self.columns else None
        return whole or subgraph(first, second, self._unary.cost[item].isfinite(), seconds)

    def _assign(self, costs: Tensor) -> Tensor:
        """The cheapest state under costs (B, n, m + 1) with NULL last."""
        null = costs[..., -1] if self._unary.optional else None
        solve = partial(linear_assignment, costs[..., :-1], unmatched_cost=null)
        found = solve(strict=False)
        failed = (found.status != Status.OPTIMAL).nonzero()[:, 0].tolist()
        for item in failed:
            if found.status[item] != Status.ROUNDED:
                place = ", ".join(map(str, np.unravel_index(item, self.batch_shape)))
                which = f"Batch item {place}" if self.batch_shape else "The energy"
                raise ValueError(
                    f"{which} is infeasible: too many pairs are forbidden. Allow more, or give NULL costs."
                )
        if failed:  # A GPU may have rounded small costs beside huge ones.
            found = solve(strict=True)
        return found.assignment.int()

    @cached_property
    def _scale(self) -> Tensor:
        return typical_lead(self._unary, self.pairwise)

    @cached_property
    def _coupling(self) -> Tensor:
        assert self.pairwise is not None
        return amplification(self._unary, self.pairwise)

    @cached_property
    def _problem(self) -> Problem:
        """The energy as the kernels take it."""
        costs = self._unary.with_null.detach().contiguous()
        edges = no_edges(self.rows, self.columns, costs.device) if self.pairwise is None else self.pairwise.edges
        listed = None if self.pairwise is None else self.pairwise.listed
        tolerance = FIELD_ROUNDING * field_size(costs, edges, listed)
        return Problem(costs, edges, listed, self._unary.optional, tolerance)
