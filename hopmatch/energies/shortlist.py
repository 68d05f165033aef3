"""The rows x columns array for things in space, where only the few columns near a row are worth its while."""

from functools import cached_property

import torch
from torch import Tensor

from hopmatch._arrays import Boundary
from hopmatch.energies.matching import MatchingEnergy
from hopmatch.energies.matching_inputs import require_array
from hopmatch.energies.pairwise import Affinity
from hopmatch_kernels import shortlist
from hopmatch_kernels.exchange import Edges

_TOLERANCE = 1e-9  # Costs are log odds, so their size is known.


class ShortlistEnergy(MatchingEnergy):
    """A MatchingEnergy that forbids every pair that is not listed. Winner sweeps never build its whole array."""

    def __init__(self, lists: shortlist.Shortlists) -> None:
        (batch, self.rows, _), self.columns, device = lists.cost.shape, lists.position.shape[1], lists.cost.device
        self.boundary, self.batch_shape, self.sites = Boundary(device, device), (batch,), (self.rows,)
        self.dtype, self._optional = torch.float32, True
        self._lists = shortlist.Shortlists(*(part.contiguous() for part in lists))

    @cached_property
    def pairwise(self) -> Affinity:  # type: ignore[override]
        _, _, neighbour, offset, sharpness, position = self._lists
        table, weight = position.mT[:, None, None].contiguous(), torch.ones_like(sharpness[:1])
        return Affinity(Edges(neighbour[None], offset, weight, sharpness, table, position, gaussian=True))

    @cached_property
    def _unary(self) -> Tensor:  # type: ignore[override]
        column, cost = self._lists[:2]
        require_array((len(cost), self.rows, self.columns), cost.device)
        forbidden = cost.new_full((len(cost), self.rows, self.columns), torch.inf)
        return forbidden.scatter_reduce_(2, column.long(), cost, "amin")

    @cached_property
    def _row_null(self) -> Tensor:  # type: ignore[override]
        return torch.zeros_like(self._lists.cost[..., 0])

    @cached_property
    def _column_null(self) -> Tensor:  # type: ignore[override]
        return torch.zeros_like(self._lists.position[..., 0])

    def admitted(self, state: Tensor) -> Tensor:
        """`state` in int32, with NULL in place of the columns that are forbidden."""
        return state.int().masked_fill(self._cost_of(state).isinf(), -1)

    def evaluate(self, state: Tensor) -> Tensor:
        return self._cost_of(state).where(state >= 0, 0).sum(1) + self.pairwise.evaluate(state)

    def sweep(self, state: Tensor, potential: Tensor | None, step: float, dissent: int) -> Tensor:
        if potential is not None:
            return super().sweep(state, potential, step, dissent)
        new_state, restless = shortlist.sweep(self._lists, state, _TOLERANCE)
        state.copy_(new_state)
        return restless

    def _cost_of(self, state: Tensor) -> Tensor:
        return self._lists.cost.where(self._lists.column == state[..., None], torch.inf).amin(2)
