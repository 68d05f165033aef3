"""The plain Hopfield net."""

import math
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch._arrays import Array, Boundary, Device, as_tensor
from hopmatch._calls import public
from hopmatch._checks import require_square
from hopmatch._memory import require_memory
from hopmatch.energies.base import GradedEnergy, Search, flatten_batch, or_one, per_item
from hopmatch.energies.ejections import with_ejections
from hopmatch_kernels import flips
from hopmatch_kernels.chains import gpu_chains

_DENSE = 0.25  # Above this share of non-zero weights, whole rows are faster to add.
_RATES = 0.065, 0.0015


class BinaryEnergy(GradedEnergy):
    """Choose s_i = +-1 so as to minimise -s.W.s / 2 - b.s. Graded outputs are (..., n, 2), for -1 and for +1.

    Args:
        weights: W, as (..., n, n) or as one SciPy or torch sparse matrix. It need not be symmetric.
        bias: b, as (..., n).
        device: Where to compute.

    Attributes:
        variables: The name of each neuron: its index, or its key in the dict given to `from_qubo`.
    """

    @public
    def __init__(self, weights: Array, bias: Array | None = None, *, device: Device = None) -> None:
        self.boundary = Boundary.of(weights, bias, device=device, work=0)
        matrix = _take_matrix(self.boundary, weights, "weights")
        size = matrix.shape[-1]
        given = (
            matrix.new_zeros(size, layout=torch.strided) if bias is None else self.boundary.take(bias, "bias").double()
        )
        if given.shape[-1:] != (size,) or not given.isfinite().all():
            raise ValueError(f"`bias` must be finite and have the shape (..., {size}), got {tuple(given.shape)}.")
        self.batch_shape, self.sites = np.broadcast_shapes(matrix.shape[:-2], given.shape[:-1]), (size,)
        self.variables: Sequence[Hashable] = range(size)
        self._bias = flatten_batch(given.expand(*self.batch_shape, size), 1)
        if (
            not matrix.is_sparse
            and matrix.ndim == 2
            and matrix.count_nonzero() < _DENSE * size**2
            and not matrix.requires_grad
        ):
            matrix = matrix.to_sparse()
        if matrix.is_sparse:
            both = (matrix + matrix.T).coalesce()
            (rows, columns), values = both.indices(), both.values() / 2
            self._offset = -values[rows == columns].sum()[None] / 2
            self._ends, self._weight = both.indices()[:, rows != columns], values[rows != columns][None]
        else:
            matrix = flatten_batch(matrix if matrix.ndim == 2 else matrix.expand(*self.batch_shape, size, size), 2)
            diagonal = matrix.diagonal(0, 1, 2)
            self._offset, self._ends = -diagonal.sum(1) / 2, None  # type: ignore[assignment]
            self._weight = ((matrix + matrix.mT) / 2 - diagonal.diag_embed()).flatten(1)

    @classmethod
    @public
    def from_qubo(cls, matrix: Array | Mapping[Any, float], *, device: Device = None) -> "BinaryEnergy":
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
        energy = cls(given * -0.5, (rows + columns) / -4)
        energy.boundary, energy._offset = boundary, energy._offset + rows.sum(-1).flatten() / 4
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
        return (
            state.double() if at_rest else (self._received(state.double()) + self._bias).detach() / self._unit[:, None]
        )

    def sweep(self, state: Tensor, potential: Tensor | None, step: float, dissent: int) -> Tensor:
        potential = state.double() if potential is None else potential
        new_state, new_potential, restless = flips.descend(self._network, state, potential, step)
        state.copy_(new_state)
        potential.copy_(new_potential)
        return restless

    def outputs(self, potential: Tensor, state: Tensor, temperature: Tensor) -> Tensor:
        lead = potential * per_item(self._unit / temperature, potential) + 1e-4 * state  # The winner wins a tie.
        return torch.stack([-lead, lead], -1).sigmoid()

    def temperatures(self) -> tuple[Tensor, Tensor, Tensor]:
        scale = self.scale()
        return 2.5 * scale, scale / 30, scale / 100

    def search(self) -> Search:
        size, links = self.sites[0], self._weight.shape[1] / (1 if self._ends is not None else 6)
        heat, advance = self.scale() / self._unit, partial(flips.anneal, self._network)
        nanoseconds = 1.5 * size + links / 20 + 50
        chains = gpu_chains(heat.device, size, fits=size <= flips.MOST_LANES)
        search = Search(advance, self.guess(), heat, 2 * size + 100, nanoseconds, _RATES, 0, gpu_chains=chains)
        return with_ejections(search, self._network)

    def mean_field(self, graded: Tensor | None) -> Tensor:
        field = self._bias if graded is None else self._received(graded[..., 1] - graded[..., 0]) + self._bias
        return torch.stack([field, -field], -1)

    def activate(self, field: Tensor, temperature: Tensor, duals: Tensor | None) -> tuple[Tensor, Tensor]:
        """Outputs follow slowly, since neurons that all inhibit one another would otherwise swing together."""
        graded = (field / per_item(-temperature, field)).softmax(-1)
        graded = graded if duals is None else duals.lerp(graded, 0.4)
        return graded, graded

    def decide(self, graded: Tensor) -> Tensor:
        return graded.argmax(-1).int() * 2 - 1

    def _received(self, spins: Tensor) -> Tensor:
        if self._ends is None:
            return (spins[:, None] @ self._weight.unflatten(1, 2 * self.sites))[:, 0]
        return torch.zeros_like(spins).index_add(1, self._ends[0], self._weight * spins.index_select(1, self._ends[1]))

    @cached_property
    def _unit(self) -> Tensor:
        """(B,) the power of two by which the kernels' weights are divided. Items that share weights share it."""
        unit = self.scale().log2().round().exp2()
        return unit.amax().expand_as(unit) if len(self._weight) < len(unit) else unit

    @cached_property
    def _network(self) -> flips.Network:
        size, unit = self.sites[0], self._unit[:, None]
        column = self._bias.new_empty(0, dtype=torch.int32) if self._ends is None else self._ends[1].int()
        counts = column.new_full((size,), size) if self._ends is None else self._ends[0].bincount(minlength=size)
        weight, bias = self._weight.detach() / unit[: len(self._weight)], self._bias.detach() / unit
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
        ends, values = boundary.take(np.stack([entries.row, entries.col]), name), boundary.take(entries.data, name)
        given = torch.sparse_coo_tensor(ends, values.double(), shape, check_invariants=True).coalesce()
    elif isinstance(matrix, Tensor) and matrix.layout != torch.strided and len(shape) == 2:
        given = matrix.to_sparse_coo().to(boundary.device, torch.float64).coalesce()
    else:
        require_memory(32 * math.prod(shape), boundary.device, f"A dense matrix {shape}", "Pass a sparse one.")
        given = boundary.take(matrix, name).to_dense().double()
    if not (given.values() if given.is_sparse else given).isfinite().all():
        raise ValueError(f"`{name}` holds NaN or infinity. Use finite numbers.")
    return given
