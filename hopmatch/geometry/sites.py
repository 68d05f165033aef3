"""Sets of points with their neighbourhoods, padded into a batch."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hopmatch._statistics import median
from hopmatch.geometry.transform import homogeneous
from hopmatch_kernels import proximity

_LINKED = 6  # Each point is linked to this many of its neighbours, and to those that are linked to it.
_FAR = 1e6  # Where padding lies, in a set whose own spread is about 1.
_TREE_PAYS = 12_000
_THIN, _TWIN = 0.25, 0.04  # Shares of a neighbourhood's extent.


@dataclass(frozen=True, eq=False)
class Sites:
    """V sets of up to n points in float64, each moved and scaled to lie around the origin."""

    position: Tensor  # (V, n, D)
    present: Tensor  # (V, n) bool, False on padding
    frame: Tensor  # (V, D + 1, D + 1), from the caller's coordinates to these
    neighbour: Tensor  # (V, n, k) int64, nearest first, with k < proximity.FEW
    reach: Tensor  # (V, n, k) the distances to them, infinite on padding
    spacing: Tensor  # (V, n) the side of the square that a point has to itself among its neighbours

    @staticmethod
    def of(sets: Sequence[Tensor]) -> "Sites":
        """From the points (n, D) of each set."""
        points = pad_sequence(list(sets), batch_first=True, padding_value=torch.nan)
        present = points[..., 0].isfinite()
        centre = median(points, 1)
        size = (points - centre[:, None]).norm(dim=-1).nanmean(1)
        size = torch.where(size > 0, size, 1)
        position = ((points - centre[:, None]) / size[:, None, None]).nan_to_num(_FAR)
        linear = torch.eye(points.shape[2]).to(points) / size[:, None, None]
        neighbour, reach = _nearest_others(position, present)
        close = reach[..., :4].masked_fill(reach[..., :4].isinf(), torch.nan)
        spacing = close.nanmean(-1).nan_to_num(1).clamp(min=1e-6)
        return Sites(position, present, homogeneous(linear, centre, centre * 0), neighbour, reach, spacing)

    def __getitem__(self, sets: Tensor) -> "Sites":
        tensors = (getattr(self, own.name) for own in fields(self))
        return Sites(*(own.expand(len(sets), *own.shape[1:]) if len(own) == 1 else own[sets] for own in tensors))

    @cached_property
    def links(self) -> Tensor:
        """(n, slots) int32: the sites that each one of the first set is linked to, in order, padded with -1."""
        count, near = self.position.shape[1], self.neighbour[0, :, :_LINKED]
        own = torch.arange(count, device=near.device)[:, None]
        pairs = torch.cat([own * count + near, near * count + own]).unique()
        row = pairs // count
        slot = torch.arange(len(pairs), device=near.device) - torch.searchsorted(row, row)
        links = near.new_full((count, int(slot.max()) + 1 if len(slot) else 0), -1)
        return links.index_put_((row, slot), pairs % count).int()

    def dimension(self, index: Tensor) -> Tensor:
        """(V, k) int64: in how many directions the points spread around some sites, as 1 along a road.

        It is 0 for a near copy of an earlier site, where a match is no further evidence.
        """
        neighbour, apart = take(self.neighbour, index)[..., :8], take(self.reach, index)[..., :8]
        reach = apart.nan_to_num(posinf=0)
        if not reach.shape[-1]:
            return torch.zeros_like(index)
        offset = (take(self.position, neighbour) - take(self.position, index)[..., None, :]) * (reach > 0)[..., None]
        spread = torch.linalg.eigvalsh(offset.mT @ offset)
        is_near = apart < _TWIN * reach.amax(-1, keepdim=True)
        return (spread > _THIN**2 * spread[..., -1:]).sum(-1) * ~(is_near & (neighbour < index[..., None])).any(-1)

    def into(self, other: "Sites", matrix: Tensor) -> Tensor:
        """Transforms from these sites to `other`, restated in the callers' coordinates."""
        return torch.linalg.solve(other.frame, matrix @ self.frame)


def take(values: Tensor, index: Tensor) -> Tensor:
    """`values[v, index[v, ...]]` for values (V or 1, n, ...). An index of -1 gives the last site."""
    sets = values.shape[0]
    if sets == 1 or not values.stride(0):
        return values[0][index]
    return values[torch.arange(sets, device=index.device).view(-1, *[1] * (index.ndim - 1)), index]


def _nearest_others(position: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    sets, count, _ = position.shape
    if sets == 1 and count > _TREE_PAYS and position.is_cpu:
        from scipy.spatial import KDTree

        points = position[0].numpy()
        nearest = torch.from_numpy(KDTree(points).query(points, proximity.FEW, workers=torch.get_num_threads())[1])[
            None
        ]
    else:
        nearest = proximity.nearest_few(position.float(), position.float())[..., :count].long()
    # A site comes first in its own list, unless earlier ones lie in the same place.
    is_past = (nearest[..., :-1] == torch.arange(count, device=position.device)[:, None]).cummax(2).values
    neighbour = nearest[..., 1:].where(is_past, nearest[..., :-1])
    reach = (take(position, neighbour) - position[:, :, None]).norm(dim=-1)
    return neighbour, reach.where(present[..., None] & take(present, neighbour), torch.inf)
