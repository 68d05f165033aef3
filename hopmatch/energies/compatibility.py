"""Zhang's (1996) array of on-off neurons, in which penalties only encourage a one-to-one state."""

from dataclasses import dataclass

import torch
from torch import Tensor

from hopmatch._arrays import Boundary
from hopmatch.energies.base import Energy, per_item

_AREA_WEIGHT, _DISTANCE_WEIGHT = 0.1, 0.8  # W1 = W2 and W3


@dataclass(eq=False)
class CompatibilityEnergy(Energy):
    """E = -sum C[i,k,j,l] V_ik V_jl + sum_i (1 - sum_k V_ik)^2 + sum_k (1 - sum_i V_ik)^2 over different neurons.

    C = W1 alike[i,k] + W2 alike[j,l] + W3 F(rows[i,j], columns[k,l]), where F is 1 for distances that differ by less
    than `threshold` and else -1. Only active neurons send, so C is never built. There is one item in the batch.
    """

    alike: Tensor  # (n, m) 1 where the areas agree, else -1
    rows: Tensor  # (n, n) distances
    columns: Tensor  # (m, m)
    threshold: float
    boundary: Boundary

    def __post_init__(self) -> None:
        self.batch_shape, self.sites = (), tuple(self.alike.shape)

    def check_state(self, state: Tensor, name: str) -> Tensor:
        if ((state < 0) | (state > 1)).any():
            raise ValueError(f"`{name}` must hold 0 and 1 only.")
        return state

    def evaluate(self, state: Tensor) -> Tensor:
        active = state[0].double()
        penalty = (1 - active.sum(0)).square().sum() + (1 - active.sum(1)).square().sum()
        return (penalty - (self._received(state[0]) * active).sum())[None]

    def guess(self) -> Tensor:
        """Every pair whose areas agree is on."""
        return (self.alike > 0).long()[None]

    def scale(self) -> Tensor:
        return self.alike.new_full((1,), 4.0)

    def potential(self, state: Tensor, *, at_rest: bool) -> Tensor:
        return self._field(state[0], self._received(state[0]))[None]

    def sweep(self, state: Tensor, potential: Tensor | None, step: float, dissent: int) -> Tensor:
        """In each row in turn, the neuron whose potential is most at odds with its output switches."""
        active, restless = state[0], False
        received = self._received(active)
        for i in range(len(active)):
            drive = field = self._field(active, received, slice(i, i + 1))[0]
            if potential is not None:
                drive = potential[0, i].lerp_(field, step)
            sign = 1 - 2 * active[i]
            restless |= bool((field * sign < -1e-9).any())
            k = int((drive * sign).argmin())
            if field[k] * sign[k] < -1e-9:
                received += self._sent(i, k) * sign[k]
                active[i, k] += sign[k]
        return torch.tensor([restless], device=state.device)

    def outputs(self, potential: Tensor, state: Tensor, temperature: Tensor) -> Tensor:
        return torch.sigmoid(-potential / per_item(temperature, potential))

    def _sent(self, j: int, column: int) -> Tensor:
        """C[:, :, j, column]"""
        near = (self.rows[j, :, None] - self.columns[column]).abs() < self.threshold
        sent = _AREA_WEIGHT * (self.alike + self.alike[j, column]) + _DISTANCE_WEIGHT * (2 * near.double() - 1)
        sent[j, column] = 0
        return sent

    def _received(self, active: Tensor) -> Tensor:
        return sum((self._sent(*neuron) for neuron in active.nonzero().tolist()), torch.zeros_like(self.alike))

    def _field(self, active: Tensor, received: Tensor, rows: slice = slice(None)) -> Tensor:
        """The energy with each neuron on, less that with it off."""
        others = active[rows].sum(1, keepdim=True) + active.sum(0) - 2 * active[rows]
        return 2 * (others - 1 - received[rows])
