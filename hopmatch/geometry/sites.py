"""Sets of points with their neighbourhoods, padded into a batch."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hopmatch.geometry.transform import homogeneous

NEIGHBOURS = 15
_FAR = 1e6  # Where padding lies, in a set whose own spread is about 1.
_AT_ONCE = 2**22
_TREE_PAYS = 400
_THIN, _TWIN = 0.25, 0.04  # Shares of a neighbourhood's extent.


@dataclass(frozen=True, eq=False)
class Sites:
    """V sets of up to n points in float64, each moved and scaled to lie around the origin."""

    position: Tensor  # (V, n, D)
    present: Tensor  # (V, n) bool, False on padding
    frame: Tensor  # (V, D + 1, D + 1), from the caller's coordinates to these
    neighbour: Tensor  # (V, n, k) int64, nearest first, with k <= NEIGHBOURS
    reach: Tensor  # (V, n, k) the distances to them, infinite on padding
    spacing: Tensor  # (V, n) the side of the square that a point has to itself among its neighbours

    @staticmethod
    def of(sets: Sequence[Tensor]) -> "Sites":
        """From the points (n, D) of each set."""
        points = pad_sequence(list(sets), batch_first=True, padding_value=torch.nan)
        present = points[..., 0].isfinite()
        centre = points.nanmedian(1).values
        size = (points - centre[:, None]).norm(dim=-1).nanmean(1)
        size = torch.where(size > 0, size, 1)
        position = ((points - centre[:, None]) / size[:, None, None]).nan_to_num(_FAR)
        linear = torch.eye(points.shape[2]).to(points) / size[:, None, None]
        neighbour, reach = _nearest_others(position, present)
        close = reach[..., :4].masked_fill(reach[..., :4].isinf(), torch.nan)
        spacing = close.nanmean(-1).nan_to_num(1).clamp(min=1e-6)
        return Sites(position, present, homogeneous(linear, centre, centre * 0), neighbour, reach, spacing)

    def __getitem__(self, sets: Tensor) -> "Sites":
        return Sites(*(tensor[sets] for tensor in vars(self).values()))

    def dimension(self, index: Tensor) -> Tensor:
        """(V, k) int64: in how many directions the points spread around some sites, as 1 along a road.

        It is 0 for a near copy of an earlier site, where a match is no further evidence.
        """
        neighbour, reach = take(self.neighbour, index)[..., :8], take(self.reach, index)[..., :8].nan_to_num(posinf=0)
        if not reach.shape[-1]:
            return torch.zeros_like(index)
        offset = (take(self.position, neighbour) - take(self.position, index)[..., None, :]) * (reach > 0)[..., None]
        spread = torch.linalg.eigvalsh(offset.mT @ offset)
        is_near = take(self.reach, index)[..., :8] < _TWIN * reach.amax(-1, keepdim=True)
        return (spread > _THIN**2 * spread[..., -1:]).sum(-1) * ~(is_near & (neighbour < index[..., None])).any(-1)

    def into(self, other: "Sites", matrix: Tensor) -> Tensor:
        """Transforms from these sites to `other`, restated in the callers' coordinates."""
        return torch.linalg.solve(other.frame, matrix @ self.frame)


def take(values: Tensor, index: Tensor) -> Tensor:
    """`values[v, index[v, ...]]` for values (V or 1, n, ...). An index of -1 gives the last site."""
    if len(values) == 1:
        return values[0][index]
    return values[torch.arange(len(index), device=index.device).view(-1, *[1] * (index.ndim - 1)), index]


def _nearest_others(position: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    sets, count, _ = position.shape
    if sets == 1 and count > _TREE_PAYS:
        from scipy.spatial import KDTree

        points = position[0].numpy(force=True)
        reach, neighbour = (
            torch.from_numpy(part).to(position.device) for part in KDTree(points).query(points, NEIGHBOURS + 1)
        )
        return neighbour[None, :, 1:], reach[None, :, 1:]
    site, found = torch.arange(count, device=position.device), []
    for rows in site.split(max(1, _AT_ONCE // (sets * count))):
        apart = torch.cdist(position[:, rows], position, compute_mode="donot_use_mm_for_euclid_dist")
        apart.masked_fill_((rows[:, None] == site) | ~present[:, None] | ~present[:, rows, None], torch.inf)
        found.append(apart.topk(min(NEIGHBOURS, count - 1), largest=False))
    reach, neighbour = (torch.cat(parts, 1) for parts in zip(*found, strict=True))
    return neighbour, reach
