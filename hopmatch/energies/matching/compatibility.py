"""Zhang's (1996) array of on-off neurons, in which penalties only encourage a one-to-one state."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch._arrays import Boundary
from hopmatch.energies.base import Energy, per_item

_ALIKE_WEIGHT = 0.1  # W1 and W2
_DISTANCE_WEIGHT = 0.8  # W3
_ROUNDING = 1e-9  # A field that is smaller is a tie.


class Comparison(NamedTuple):
    """What one network knows of its n rows and m columns, in float64."""

    alike: Tensor  # (n, m) 1 where a row and a column agree by themselves, else -1
    rows: Tensor  # (n, n) distances, at the scale of the columns'
    columns: Tensor  # (m, m)
    threshold: Tensor  # ()


@dataclass(eq=False)
class CompatibilityEnergy(Energy):
    """E = -sum C[i,k,j,l] V_ik V_jl + sum_i (1 - sum_k V_ik)^2 + sum_k (1 - sum_i V_ik)^2 over different neurons.

    C = W1 alike[i,k] + W2 alike[j,l] + W3 F(rows[i,j], columns[k,l]), where F is 1 for distances that differ by less
    than `threshold` and else -1. Only active neurons send, so C is never built.

    The tensors are those of B Comparisons, padded with 0. Where `alike` is 0, there is no neuron.
    """

    alike: Tensor  # (B, n, m)
    rows: Tensor  # (B, n, n)
    columns: Tensor  # (B, m, m)
    threshold: Tensor  # (B,)
    boundary: Boundary
    batch_shape: tuple[int, ...]

    def __post_init__(self) -> None:
        self.sites = tuple(self.alike.shape[1:])
        self._exists = self.alike != 0
        self._items = torch.arange(len(self.alike), device=self.alike.device)

    @staticmethod
    def of(comparisons: Sequence[Comparison], boundary: Boundary, is_batch: bool = True) -> "CompatibilityEnergy":
        """A network for each. Unless `is_batch`, there is one, and results have no batch axis."""
        alike, rows, columns, thresholds = zip(*comparisons, strict=True)
        shape = (len(comparisons),) if is_batch else ()
        stacked = _stacked(alike), _stacked(rows), _stacked(columns), torch.stack(thresholds)
        return CompatibilityEnergy(*stacked, boundary, shape)

    def check_state(self, state: Tensor, name: str) -> Tensor:
        if ((state < 0) | (state > self._exists.long())).any():
            raise ValueError(f"`{name}` must hold 0 and 1 only, and 0 on padding.")
        return state

    def evaluate(self, state: Tensor) -> Tensor:
        active = state.double()
        of_columns = ((1 - active.sum(1)).square() * self._exists.any(1)).sum(1)
        of_rows = ((1 - active.sum(2)).square() * self._exists.any(2)).sum(1)
        return of_columns + of_rows - (self._received(state) * active).sum((1, 2))

    def guess(self) -> Tensor:
        """Every pair that is alike is on."""
        return (self.alike > 0).long()

    def scale(self) -> Tensor:
        return torch.full_like(self.threshold, 4.0)  # With the default gain of `Hopfield`, the temperature is then 1.

    def potential(self, state: Tensor, *, at_rest: bool) -> Tensor:
        return self._field(state, self._received(state))

    def sweep(self, state: Tensor, potential: Tensor | None, step: float, dissent: int) -> Tensor:
        """In each row in turn, the neuron whose potential is most at odds with its output switches."""
        could_move = torch.zeros_like(self._items, dtype=torch.bool)
        received = self._received(state)
        for i in range(state.shape[1]):
            field = self._field(state, received, slice(i, i + 1))[:, 0]
            drive = field if potential is None else potential[:, i].lerp_(field, step)
            sign = 1 - 2 * state[:, i]
            would_gain = (field * sign < -_ROUNDING) & self._exists[:, i]
            could_move |= would_gain.any(1)
            k = (drive * sign).where(self._exists[:, i], torch.inf).argmin(1)
            change = (sign * would_gain)[self._items, k]
            if change.any():
                received += self._sent(torch.full_like(k, i), k) * change[:, None, None]
                state[self._items, i, k] += change
        return could_move

    def outputs(self, potential: Tensor, state: Tensor, temperature: Tensor) -> Tensor:
        return torch.sigmoid(-potential / per_item(temperature, potential)) * self._exists

    def _sent(self, j: Tensor, column: Tensor) -> Tensor:
        """C[:, :, j, column] of each network, for one neuron (B,) of each."""
        apart = self.rows[self._items, j, :, None] - self.columns[self._items, column, None]
        near = apart.abs_() < self.threshold[:, None, None]
        alike = self.alike + self.alike[self._items, j, column, None, None]
        sent = _ALIKE_WEIGHT * alike + _DISTANCE_WEIGHT * (2 * near.double() - 1)
        is_itself = (j * sent.shape[2] + column)[:, None]
        return sent.flatten(1).scatter_(1, is_itself, 0).view_as(sent)

    def _received(self, active: Tensor) -> Tensor:
        is_on, neurons = active.flatten(1).sort(descending=True, stable=True)
        received = torch.zeros_like(self.alike)
        for rank in range(int(is_on.sum(1).max())):
            j, column = neurons[:, rank] // active.shape[2], neurons[:, rank] % active.shape[2]
            received += self._sent(j, column) * is_on[:, rank, None, None]
        return received

    def _field(self, active: Tensor, received: Tensor, rows: slice = slice(None)) -> Tensor:
        """The energy with each neuron on, less that with it off."""
        others = active[:, rows].sum(2, keepdim=True) + active.sum(1, keepdim=True) - 2 * active[:, rows]
        return 2 * (others - 1 - received[:, rows])


def _stacked(matrices: Sequence[Tensor]) -> Tensor:
    height, width = (max(matrix.shape[axis] for matrix in matrices) for axis in range(2))
    return torch.stack([pad(matrix, (0, width - matrix.shape[1], 0, height - len(matrix))) for matrix in matrices])
