"""The plain Hopfield net."""

import math
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Self, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import pad

from hopmatch._arrays import Boundary, Device, SparseMatrix, as_tensor
from hopmatch._calls import public
from hopmatch._checks import require_square
from hopmatch._memory import require_memory
from hopmatch.energies.base import WINNER_LEAD, GradedEnergy, Search, flatten_batch, or_one, per_item
from hopmatch.energies.ejections import with_ejections
from hopmatch_kernels import flips
from hopmatch_kernels.chains import gpu_chains

_DENSE = 0.25  # Above this share of non-zero weights, whole rows are faster to add.
_RATES = 0.065, 0.0015  # A rough choice, like the length of an anneal and the temperatures.
_FOLLOWING = 0.4  # The share of the way that graded outputs go in one iteration. Below a half, they do not swing.

Variable = TypeVar("Variable", bound=Hashable)


class BinaryEnergy(GradedEnergy):
    """Choose s_i = +-1 so as to minimise -s.W.s / 2 - b.s. Graded outputs are (..., n, 2), for -1 and for +1.

    Args:
        weights: W, as (..., n, n) or as one SciPy or torch sparse matrix. It need not be symmetric.
        bias: b, as (..., n).
        device: Where to compute.

    Attributes:
        variables: The name of each neuron: its index, or its key in the dict given to `from_qubo`.

    Raises:
        ValueError: If `weights` is not square, `bias` does not fit it, or either is not finite.
        MemoryError: If a dense matrix cannot fit.

    Example:
        >>> import hopmatch as hm
        >>> energy = hm.BinaryEnergy([[0, -2], [-2, 0]], bias=[1, 0])  # The two inhibit each other.
        >>> hm.minimize(energy).state.tolist()
        [1, -1]
    """

    variables: Sequence[Hashable]
    _bias: Tensor  # (B, n)
    _weight: Tensor  # (B or 1, entries) of the symmetric part of W, without its diagonal
    _ends: Tensor | None  # (2, entries) their rows and columns, or None if all n * n are there
    _offset: Tensor  # (B or 1,) what no state changes

    @public
    def __init__(
        self, weights: ArrayLike | SparseMatrix, bias: ArrayLike | None = None, *, device: Device = None
    ) -> None:
        boundary = Boundary.of(weights, bias, device=device, work=0)
        self._assemble(boundary, weights, bias)

    def _assemble(self, boundary: Boundary, weights: ArrayLike | SparseMatrix, bias: ArrayLike | None) -> None:
        matrix = _take_matrix(boundary, weights, "weights")
        size = matrix.shape[-1]
        biases = _take_bias(boundary, bias, size)
        self.boundary = boundary
        self.batch_shape = np.broadcast_shapes(matrix.shape[:-2], biases.shape[:-1])
        self.sites = (size,)
        self.variables = range(size)
        self._bias = flatten_batch(biases.expand(*self.batch_shape, size), 1)
        if matrix.is_sparse or _is_mostly_zeros(matrix):
            matrix = matrix.to_sparse()
            both = (matrix + matrix.T).coalesce()
            values = both.values() / 2
            rows, columns = both.indices()
            self._offset = -values[rows == columns].sum()[None] / 2
            self._ends = both.indices()[:, rows != columns]
            self._weight = values[rows != columns][None]
        else:
            matrix = flatten_batch(matrix if matrix.ndim == 2 else matrix.expand(*self.batch_shape, size, size), 2)
            diagonal = matrix.diagonal(0, 1, 2)
            self._offset = -diagonal.sum(1) / 2
            self._ends = None
            self._weight = ((matrix + matrix.mT) / 2 - diagonal.diag_embed()).flatten(1)

    @classmethod
    @public
    def from_qubo(
        cls, matrix: ArrayLike | SparseMatrix | Mapping[tuple[Variable, Variable], float], *, device: Device = None
    ) -> Self:
        """The energy x.Q.x over x_i in {0, 1}, where x = (s + 1) / 2: `state > 0` is x.

        Args:
            matrix: Q, dense or sparse, or a dict `{(u, v): value}` as dimod and OpenJij hold it. If its variables
                are whole numbers from 0 up, they are the neurons' indices. Others come in order of appearance.
            device: Where to compute.

        Returns:
            The energy, whose `variables` name its neurons.

        Raises:
            ValueError: If Q is not square and finite, or a key is not a pair.

        Example:
            >>> import hopmatch as hm
            >>> energy = hm.BinaryEnergy.from_qubo({("a", "a"): -1, ("b", "b"): -2, ("a", "b"): 5})
            >>> dict(zip(energy.variables, (hm.minimize(energy).state > 0).tolist()))
            {'a': False, 'b': True}
        """
        if isinstance(matrix, Mapping) and not hasattr(matrix, "tocoo"):  # SciPy's DOK matrices are dicts too.
            sparse, variables = _from_pairs(matrix)
            energy = cls.from_qubo(sparse, device=device)
            energy.variables = variables
            return energy
        boundary = Boundary.of(matrix, device=device, work=0)
        given = _take_matrix(boundary, matrix, "matrix")
        rows, columns = (given.sum(axis).to_dense() for axis in (-1, -2))
        energy = object.__new__(cls)
        energy._assemble(boundary, given * -0.5, (rows + columns) / -4)
        energy._offset = energy._offset + rows.sum(-1).flatten() / 4
        return energy

    def check_state(self, state: Tensor, name: str) -> Tensor:
        if (state.abs() != 1).any():
            raise ValueError(f"`{name}` must hold -1 and 1 only. For zeros and ones, pass 2 * x - 1.")
        return state.int().contiguous()

    def evaluate(self, state: Tensor) -> Tensor:
        spins = state.double()
        return self._offset - (spins * (self._received(spins) / 2 + self._bias)).sum(1)

    def guess(self) -> Tensor:
        return torch.where(self._bias < 0, -1, 1).int()

    def scale(self) -> Tensor:
        """The root mean square of a field among random states."""
        weight, bias = self._weight.detach(), self._bias.detach()
        unit = or_one(weight.abs().sum(1) + bias.abs().sum(1))[:, None]  # Squares of the values might overflow.
        power = (weight / unit).square().sum(1) + (bias / unit).square().sum(1)
        return or_one((power / max(1, self.sites[0])).sqrt() * unit[:, 0])

    def potential(self, state: Tensor, *, at_rest: bool) -> Tensor:
        """In units of the scale, and positive towards +1. At rest, the state is all that is known."""
        if at_rest:
            return state.double()
        field = self._received(state.double()) + self._bias
        return field.detach() / self._unit[:, None]

    def sweep(self, state: Tensor, potential: Tensor | None, step: float, dissent: int) -> Tensor:
        potential = state.double() if potential is None else potential
        new_state, new_potential, could_move = flips.descend(self._network, state, potential, step)
        state.copy_(new_state)
        potential.copy_(new_potential)
        return could_move

    def outputs(self, potential: Tensor, state: Tensor, temperature: Tensor) -> Tensor:
        lead = potential * per_item(self._unit / temperature, potential) + WINNER_LEAD * state
        return torch.stack([-lead, lead], -1).sigmoid()

    def temperatures(self) -> tuple[Tensor, Tensor, Tensor]:
        scale = self.scale()
        return 2.5 * scale, scale / 30, scale / 100

    def search(self) -> Search:
        (size,) = self.sites
        links = self._weight.shape[1] / (6 if self._ends is None else 1)  # Dense ones go about six times as fast.
        search = Search(
            advance=partial(flips.anneal, self._network),
            state=self.guess(),
            temperature=self.scale() / self._unit,
            sweeps=2 * size + 100,
            nanoseconds=1.5 * size + links / 20 + 50,
            rates=_RATES,
            labels=0,
            gpu_chains=gpu_chains(self._bias.device, size, fits=size <= flips.MOST_LANES),
        )
        return with_ejections(search, self._network)

    def mean_field(self, graded: Tensor | None) -> Tensor:
        field = self._bias if graded is None else self._received(graded[..., 1] - graded[..., 0]) + self._bias
        return torch.stack([field, -field], -1)

    def activate(self, field: Tensor, temperature: Tensor, duals: Tensor | None) -> tuple[Tensor, Tensor]:
        """Outputs follow slowly, since neurons that all inhibit one another would otherwise swing together."""
        graded = (field / per_item(-temperature, field)).softmax(-1)
        graded = graded if duals is None else duals.lerp(graded, _FOLLOWING)
        return graded, graded

    def decide(self, graded: Tensor) -> Tensor:
        return graded.argmax(-1).int() * 2 - 1

    def _received(self, spins: Tensor) -> Tensor:
        """(B, n) W.s"""
        if self._ends is None:
            return (spins[:, None] @ self._weight.unflatten(1, 2 * self.sites))[:, 0]
        receiver, sender = self._ends
        return torch.zeros_like(spins).index_add(1, receiver, self._weight * spins.index_select(1, sender))

    @cached_property
    def _unit(self) -> Tensor:
        """(B,) the power of two by which the kernels' weights are divided. Items that share weights share it."""
        unit = self.scale().log2().round().exp2()
        return unit.amax().expand_as(unit) if len(self._weight) < len(unit) else unit

    @cached_property
    def _network(self) -> flips.Network:
        (size,) = self.sites
        if self._ends is None:
            column = self._bias.new_empty(0, dtype=torch.int32)
            counts = column.new_full((size,), size)
        else:
            column = self._ends[1].int()
            counts = self._ends[0].bincount(minlength=size)
        unit = self._unit[:, None]
        weight = self._weight.detach() / unit[: len(self._weight)]
        bias = self._bias.detach() / unit
        return flips.Network(pad(counts.cumsum(0), (1, 0)), column, weight.contiguous(), bias.contiguous())


def _from_pairs(terms: Mapping[Any, float]) -> tuple[Any, Sequence[Hashable]]:
    """The sparse matrix of `{(u, v): value}`, and the variable of each of its rows."""
    from scipy.sparse import coo_array

    for key in terms:
        if not isinstance(key, tuple) or len(key) != 2:
            raise ValueError(f"The keys of a QUBO must be pairs, got {key!r}. Write a linear term as (u, u).")
    ends = [variable for pair in terms for variable in pair]
    variables: Sequence[Any] = list(dict.fromkeys(ends))
    if all(isinstance(variable, int | np.integer) and variable >= 0 for variable in variables):
        size = int(max(variables, default=-1)) + 1
        require_memory(64 * size, torch.device("cpu"), f"A QUBO up to variable {size - 1}", "Name them by strings.")
        variables = range(size)
    else:
        places = {variable: place for place, variable in enumerate(variables)}
        ends = [places[variable] for variable in ends]
    rows, columns = np.array(ends, np.int64).reshape(-1, 2).T
    values = as_tensor(list(terms.values()), "matrix").double().numpy()
    return coo_array((values, (rows, columns)), (len(variables), len(variables))), variables


def _take_matrix(boundary: Boundary, matrix: Any, name: str) -> Tensor:
    """Finite and square in float64, as a dense tensor or a sparse one of coordinates."""
    shape = tuple(np.shape(matrix))
    require_square(shape, name)
    if hasattr(matrix, "tocoo"):
        entries = matrix.tocoo()
        ends = boundary.take(np.stack([entries.row, entries.col]), name)
        values = boundary.take(entries.data, name)
        given = torch.sparse_coo_tensor(ends, values.double(), shape, check_invariants=True).coalesce()
    elif isinstance(matrix, Tensor) and matrix.layout != torch.strided and len(shape) == 2:
        given = matrix.to_sparse_coo().to(boundary.device, torch.float64).coalesce()
    else:
        require_memory(32 * math.prod(shape), boundary.device, f"A dense matrix {shape}", "Pass a sparse one.")
        given = boundary.take(matrix, name).to_dense().double()
    if not (given.values() if given.is_sparse else given).isfinite().all():
        raise ValueError(f"`{name}` holds NaN or infinity. Use finite numbers.")
    return given


def _take_bias(boundary: Boundary, bias: ArrayLike | None, size: int) -> Tensor:
    if bias is None:
        return torch.zeros(size, dtype=torch.float64, device=boundary.device)
    given = boundary.take(bias, "bias").double()
    if given.shape[-1:] != (size,) or not given.isfinite().all():
        raise ValueError(f"`bias` must be finite and have the shape (..., {size}), got {tuple(given.shape)}.")
    return given


def _is_mostly_zeros(matrix: Tensor) -> bool:
    """Whether a dense matrix is better kept sparse. Zeros that need a gradient must stay."""
    return matrix.ndim == 2 and not matrix.requires_grad and bool(matrix.count_nonzero() < _DENSE * matrix.numel())
