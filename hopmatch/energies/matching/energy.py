"""The rows x columns array: a column, or none, for each row, and no column twice."""

import math
from functools import cached_property, partial
from typing import TypedDict, Unpack

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch._arrays import Array, Boundary, Device, densified, is_sparse, shape_of
from hopmatch._calls import public
from hopmatch._checks import positive_number
from hopmatch.assignment.linear import Status, linear_assignment
from hopmatch.energies.base import (
    GradedEnergy,
    Search,
    competitive_sigmoid,
    flatten_batch,
    or_one,
    per_item,
    typical_gap,
)
from hopmatch.energies.matching.graphs import Graph, GraphAffinity
from hopmatch.energies.matching.inputs import (
    joint_shape,
    output_dtype,
    require_array,
    take_costs,
    take_neurons,
    take_null,
    take_square,
)
from hopmatch.energies.matching.isomorphism import isomorphism
from hopmatch.energies.matching.pairwise import PairList, Pairwise, Product, no_edges
from hopmatch.energies.matching.scales import amplification, field_size, runner_up_gap, typical_lead
from hopmatch.energies.matching.search import matching_search
from hopmatch.energies.matching.sinkhorn import balance, equilibrium
from hopmatch.energies.matching.subgraph import subgraph
from hopmatch_kernels.exchange import Problem, exchange

_EXCITATION = 0.025  # Of each neuron by itself in mean-field dynamics, as a share of the pair terms' strength.
_SAMPLED_ROWS = 8  # They tell the scale of the costs to within the factor of two that a schedule needs.
_AT_REST_SINGLE, _AT_REST_DOUBLE = 1e-6, 1e-10  # Relative changes in graded outputs of float32 and of float64.
_ROUNDING = 1e-12  # The share by which two sums of the same terms may differ.


class Options(TypedDict, total=False):
    """The constructor's arguments that the other ways to build a MatchingEnergy pass on."""

    row_null: float | Array | None
    column_null: float | Array | None
    fixed: Array | None


class MatchingEnergy(GradedEnergy):
    """Choose a different column p_i for each row i so as to minimise

        sum unary[i, p_i] + the pair terms + the NULL costs of the rows and columns that stay unmatched

    Without NULL costs, min(n, m) pairs are matched. With either, any number may be, and the other one is 0.

    Args:
        unary: (..., n, m), of any real dtype. +inf forbids a pair.
        row_null: The cost of leaving a row unmatched: a number, or (..., n). +inf forbids it.
        column_null: The cost of leaving a column unmatched: a finite number, or (..., m).
        fixed: (P, 2) rows and the columns that they must have, in any order.
        device: Where to compute.
    """

    @public
    def __init__(
        self,
        unary: Array,
        *,
        row_null: float | Array | None = None,
        column_null: float | Array | None = None,
        fixed: Array | None = None,
        device: Device = None,
    ) -> None:
        shape = shape_of(unary, "unary")
        if len(shape) < 2:
            raise ValueError(f"`unary` must be (..., rows, columns), got the shape {shape}.")
        self.boundary = Boundary.of(unary, device=device, work=math.prod(shape))
        require_array(shape, self.boundary.device)
        self.batch_shape, self.sites, self.rows, self.columns = shape[:-2], shape[-2:-1], shape[-2], shape[-1]
        given = self.boundary.take(unary, "unary")
        self.dtype = output_dtype(given)
        self._unary = flatten_batch(take_costs(self.boundary, given, "unary", finite=False), 2)
        self._optional = row_null is not None or column_null is not None
        self._row_null = take_null(self.boundary, row_null, shape[:-1], "row_null", finite=False)
        self._column_null = take_null(self.boundary, column_null, (*shape[:-2], shape[-1]), "column_null", finite=True)
        self.pairwise: Pairwise | None = None
        if fixed is not None:
            self._fix(*take_neurons(self.boundary, fixed, "fixed", 1, (self.rows, self.columns)))

    @classmethod
    @public
    def from_qap(
        cls,
        flow: Array,
        distance: Array,
        *,
        unary: Array | None = None,
        device: Device = None,
        **options: Unpack[Options],
    ) -> "MatchingEnergy":
        """The sum over i and j of flow[i, j] * distance[p_i, p_j], for (..., n, n) and (..., m, m).

        Either may be sparse, SciPy's or torch's. An absent entry is 0.
        """
        for matrix in filter(is_sparse, (flow, distance)):
            require_array(tuple(matrix.shape), torch.device("cpu"))
        flow, distance = densified(flow), densified(distance)
        boundary = Boundary.of(flow, distance, device=device, work=math.prod(np.shape(flow)))
        first, second = take_square(boundary, flow, "flow"), take_square(boundary, distance, "distance")
        shape = joint_shape(first.shape[:-1], second.shape[:-1], unary)
        diagonals = first.diagonal(0, -2, -1), second.diagonal(0, -2, -1)
        own = diagonals[0][..., None] * diagonals[1][..., None, :]
        energy = cls._with(boundary, own.expand(shape), unary, options)
        energy.dtype = output_dtype(boundary.take(flow, "flow"))
        matrices = (matrix - own.diag_embed() for matrix, own in zip((first, second), diagonals, strict=True))
        energy.pairwise = Product(*(energy.per_batch(matrix, 2) for matrix in matrices))
        return energy

    @classmethod
    @public
    def from_graphs(
        cls, first: Graph | Array, second: Graph | Array, *, width: float | None = None, unary: Array | None = None,
        device: Device = None, **options: Unpack[Options],
    ) -> "MatchingEnergy":  # fmt: skip
        """An edge with the feature f, laid on one with g, adds -exp(-|f - g|^2 / width^2): half per direction.

        Args:
            first: A Graph, or a matrix as `Graph.from_matrix` takes it. Its nodes are the rows.
            second: The same for the columns.
            width: Left out, a third of the features' standard deviation.
            unary: (..., n, m) the costs of pairing nodes.
            device: Where to compute.
            options: As for the constructor.
        """
        features = [
            (graph if isinstance(graph, Graph) else Graph.from_matrix(graph)).features for graph in (first, second)
        ]
        boundary = Boundary.of(*features, device=device, work=0)
        own, other = (boundary.take(part, "features") for part in features)
        if own.shape[-1] != other.shape[-1]:
            raise ValueError(
                f"The graphs' edges must have as many features, got {own.shape[-1]} and {other.shape[-1]}."
            )
        shape = joint_shape(own.shape[:-2], other.shape[:-2], unary)
        energy = cls._with(boundary, own.new_zeros(shape), unary, options)
        width = None if width is None else positive_number(width, "width")
        if energy.rows and energy.columns:
            energy.pairwise = GraphAffinity.of(energy.per_batch(own, 3), energy.per_batch(other, 3), width)
        return energy

    @classmethod
    @public
    def from_pairs(
        cls, unary: Array, pairs: Array, costs: Array, *, device: Device = None, **options: Unpack[Options]
    ) -> "MatchingEnergy":
        """Each line (i, k, j, l) of `pairs` adds its one of `costs` (..., P) if row i has column k and row j has l."""
        energy = cls(unary, device=device, **options)
        i, k, j, q = take_neurons(energy.boundary, pairs, "pairs", 2, (energy.rows, energy.columns))
        given = take_costs(energy.boundary, costs, "costs", finite=True)
        if given.shape not in (i.shape, (*energy.batch_shape, len(i))):
            raise ValueError(f"`costs` must have one value for each of the {len(i)} pairs, got {tuple(given.shape)}.")
        given, alone, apart = energy.per_batch(given, 1), (i == j) & (k == q), (i != j) & (k != q)
        own = given[:, alone].expand(len(energy._unary), -1)  # A neuron paired with itself has a unary cost.
        energy._unary = (
            energy._unary.flatten(1).index_add(1, (i * energy.columns + k)[alone], own).view_as(energy._unary)
        )
        ends = torch.stack([i * (energy.columns + 1) + k, j * (energy.columns + 1) + q])
        energy.pairwise = PairList(ends[:, apart], given[:, apart], (energy.rows, energy.columns))
        return energy

    @classmethod
    def _with(cls, boundary: Boundary, own: Tensor, unary: Array | None, options: Options) -> "MatchingEnergy":
        energy = cls(own if unary is None else own + boundary.take(unary, "unary"), **options)
        energy.boundary = boundary
        return energy

    def equilibrium(self, temperature: float, iterations: int) -> Tensor | None:
        if self.pairwise is not None:
            return None
        gap = typical_gap(self._choices[:, :: self.rows // _SAMPLED_ROWS + 1])
        tolerance = _AT_REST_SINGLE if self.dtype == torch.float32 else _AT_REST_DOUBLE
        return equilibrium(self.mean_field(None), self._slack, temperature, gap, iterations, tolerance)

    def per_batch(self, tensor: Tensor, axes: int) -> Tensor:
        """Flatten the batch axes of a tensor with `axes` axes of its own to B, or to 1 if it has none."""
        own = tensor.shape[tensor.ndim - axes :]
        return flatten_batch(tensor if tensor.ndim == axes else tensor.expand(*self.batch_shape, *own), axes)

    def check_state(self, state: Tensor, name: str) -> Tensor:
        ordered = state.sort(1).values
        if ((state < -1) | (state >= self.columns)).any():
            raise ValueError(f"`{name}` must hold columns from 0 to {self.columns - 1}, or -1.")
        if ((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any():
            raise ValueError(f"`{name}` gives one column to several rows.")
        if not self._optional and ((state >= 0).sum(1) != (pairs := min(self.rows, self.columns))).any():
            raise ValueError(f"`{name}` must match {pairs} pairs, because the energy has no NULL costs.")
        if name == "start" and not self.evaluate(state).isfinite().all():
            raise ValueError("`start` holds a forbidden pair, or leaves a row unmatched that must be matched.")
        return state.int().contiguous()

    def evaluate(self, state: Tensor) -> Tensor:
        total = self._linear(state)
        return total if self.pairwise is None else total + self.pairwise.evaluate(state)

    def _linear(self, state: Tensor) -> Tensor:
        index = self._with_null(state)
        chosen = pad(self._unary, (0, 1)) if not self.columns else self._unary
        chosen = chosen.gather(2, state.long().clamp(min=0)[..., None])[..., 0]
        unmatched = pad(self._column_null, (0, 1)).scatter(1, index, 0)
        return torch.where(state >= 0, chosen, self._row_null).sum(1) + unmatched.sum(1)

    def guess(self) -> Tensor:
        """The Hungarian method's answer when the pair terms are left out."""
        return self._assign(self._costs.detach())

    def scale(self) -> Tensor:
        return self._scale

    def potential(self, state: Tensor, *, at_rest: bool) -> Tensor:
        potential = self._problem.unary.clone()
        settled = potential if at_rest else exchange(self._problem, state, potential, 1.0, frozen=True)[1]
        assert settled is not None
        return settled

    def sweep(self, state: Tensor, potential: Tensor | None, step: float, dissent: int) -> Tensor:
        new_state, new_potential, restless = exchange(self._problem, state, potential, step, frozen=False)
        state.copy_(new_state)
        if potential is not None and new_potential is not None:
            potential.copy_(new_potential)
        return restless

    def outputs(self, potential: Tensor, state: Tensor, temperature: Tensor) -> Tensor:
        return competitive_sigmoid(potential, self._with_null(state), temperature)[..., :-1]

    def temperatures(self) -> tuple[Tensor, Tensor, Tensor]:
        size = max(self.rows, self.columns, 1)
        if self.pairwise is not None:
            gap = typical_gap(self._choices)
            hot = or_one(self._coupling / size + gap)  # Above coupling / size, undecided outputs are stable.
            cold = or_one(self._coupling + gap) / (50 * size)
            return hot, cold, cold / 2
        nudge = torch.minimum(runner_up_gap(self._choices), self._scale) / 500
        return self._scale, nudge / (300 * size), nudge

    def search(self) -> Search:
        return matching_search(self._problem, self.pairwise, self.guess())

    def hints(self, seconds: float) -> list[Tensor]:
        """An exact copy of one graph in the other, for the items whose pair terms have one."""
        found = [self._exact_copy(item, seconds) for item in range(len(self._unary))]
        if not any(found):
            return []
        guess = self.guess()
        state = torch.stack(
            [guess.new_tensor(pairs) if pairs else own for pairs, own in zip(found, guess, strict=True)]
        )
        return [torch.where(self.evaluate(state).isfinite()[:, None], state, guess)]

    def is_minimum(self, state: Tensor) -> bool:
        """Whether the pair terms are at their floor, and the others as low as the Hungarian method can make them."""
        floor = self._linear(self.guess()) + (0 if self.pairwise is None else self.pairwise.floor(self._optional))
        return bool((self.evaluate(state) <= floor + _ROUNDING * floor.abs()).all())

    def mean_field(self, graded: Tensor | None) -> Tensor:
        field = pad(self._costs, (0, 0, 0, 1))
        if graded is None or self.pairwise is None:
            return field
        # Self-excitation adds the same to every one-to-one state, but makes undecided outputs unstable.
        excitation = (0.5 - graded) * per_item(self._coupling * _EXCITATION, graded)
        return field + pad(self.pairwise.mean_field(graded) + excitation, (0, 1, 0, 1))

    def activate(self, field: Tensor, temperature: Tensor, duals: Tensor | None) -> tuple[Tensor, Tensor]:
        return balance(field, self._slack, temperature, duals)[:2]

    def decide(self, graded: Tensor) -> Tensor:
        """The one-to-one state that agrees most with the outputs."""
        shares = torch.cat([graded, 1 - graded.sum(2, keepdim=True)], 2)
        costs = (-shares.clamp(min=1e-300).log()).masked_fill(self._costs.isinf(), torch.inf)
        return self._assign(costs)

    def _exact_copy(self, item: int, seconds: float) -> list[int] | None:
        patterns = None if self.pairwise is None else self.pairwise.patterns(item)
        if patterns is None:
            return None
        first, second = patterns
        whole = isomorphism(first.labels, second.labels) if self.rows == self.columns else None
        return whole or subgraph(first, second, self._unary[item].isfinite(), seconds)

    def _assign(self, costs: Tensor) -> Tensor:
        shaped = costs.reshape(*self.batch_shape, *costs.shape[1:])  # So that an error names the caller's item.
        solve = partial(linear_assignment, shaped[..., :-1], unmatched_cost=shaped[..., -1] if self._optional else None)
        found = solve(strict=False)
        failed = (found.status != Status.OPTIMAL).nonzero().tolist()
        for item in failed:
            if found.status[tuple(item)] == Status.ROUNDED:
                continue
            which = f"Batch item {', '.join(map(str, item))}" if item else "The energy"
            raise ValueError(f"{which} is infeasible: too many pairs are forbidden. Allow more, or give NULL costs.")
        if failed:  # A GPU may have rounded small costs beside huge ones.
            found = solve(strict=True)
        return flatten_batch(found.assignment, 1).int()

    @cached_property
    def _costs(self) -> Tensor:
        """(B, n, m + 1) the cost of each column and then of NULL, equal to the energy's up to a constant."""
        costs = torch.cat([self._unary - self._column_null[:, None], self._row_null[..., None]], 2)
        if self._optional or not costs[..., :-1].numel():
            return costs
        # Where every row, or every column, must be matched, its offset does not matter. NULL then costs 0.
        offset = self._unary.amin(2 if self.rows <= self.columns else 1, keepdim=True)
        return pad(self._unary - offset.nan_to_num(0, 0), (0, 1))

    @property
    def _slack(self) -> tuple[int, int]:
        """How many columns, and how many rows, may stay unmatched."""
        rows, columns = self.rows, self.columns
        return (columns, rows) if self._optional else (max(columns - rows, 0), max(rows - columns, 0))

    @property
    def _choices(self) -> Tensor:
        return self._costs.detach()[..., : None if self._optional else -1]

    @cached_property
    def _scale(self) -> Tensor:
        return typical_lead(self._costs, self._choices, self.pairwise)

    @cached_property
    def _coupling(self) -> Tensor:
        assert self.pairwise is not None
        return amplification(self.pairwise, self._unary.detach(), self._optional)

    @cached_property
    def _problem(self) -> Problem:
        costs = self._costs.detach().contiguous()
        edges = no_edges(self.rows, self.columns, costs.device) if self.pairwise is None else self.pairwise.edges
        listed = None if self.pairwise is None else self.pairwise.listed
        return Problem(costs, edges, listed, self._optional, 1e-11 * field_size(costs, edges, listed))

    def _with_null(self, state: Tensor) -> Tensor:
        return state.long() % (self.columns + 1)

    def _fix(self, rows: Tensor, columns: Tensor) -> None:
        pairs = len((rows * self.columns + columns).unique())
        if len(rows.unique()) < pairs or len(columns.unique()) < pairs:
            raise ValueError("`fixed` gives a row two columns, or a column two rows.")
        barred = torch.zeros(self._unary.shape[1:], dtype=torch.bool, device=rows.device)
        barred[rows], barred[:, columns] = True, True
        barred[rows, columns] = False
        self._unary = self._unary.masked_fill(barred, math.inf)
        self._row_null = self._row_null.index_fill(1, rows, math.inf)
