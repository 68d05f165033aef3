"""Sets of places with their neighbourhoods, padded into a batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hopmatch._arrays import Floats
from hopmatch._statistics import median
from hopmatch_kernels import proximity

_SAME_PLACE = 0.04  # In spacings. A rough choice.
_LINKED = 10  # Of the nearest, the item itself included. On real photographs 7 and 16 do as well, and 16 is slower.
_FAR = 1e9  # Where padding lies, in a set whose own radius is 1.
_CLOSE = 4  # The neighbours whose mean distance is the spacing. `nearby.algebra.place_cost` assumes this number.


@dataclass(frozen=True, eq=False)
class Items:
    """B sets of up to n places, each moved and scaled to lie around the origin with a radius of about 1.

    Attributes:
        points: (B, n, D) on the host, 0 on padding.
        counts: (B,) how many each set has.
        centre: (B, D) in the caller's coordinates.
        radius: (B,) in the caller's units.
        position: (B, n, D) float32 on the device, far away on padding.
        present: (B, n) bool on the device, false on padding.
    """

    points: Floats
    counts: NDArray[np.int64]
    centre: Floats
    radius: Floats
    position: Tensor
    present: Tensor

    @staticmethod
    def of(sets: Sequence[Floats], device: torch.device, least_radius: Floats | float = 0.0) -> "Items":
        """From the points (n, D) of each set. Medians keep stray points from setting the scale."""
        counts = np.array([len(points) for points in sets])
        points = padded(sets, np.nan)
        centre = quantile(points, counts, 0.5)
        points -= centre[:, None]
        distance = np.hypot.reduce(points, 2)
        radius = np.maximum(quantile(distance, counts, 0.75), least_radius)
        radius = np.where(radius > 0, radius, quantile(distance, counts, 1))
        points /= radius[:, None, None]
        present = ~np.isnan(distance)
        position = upload(np.where(present[..., None], points, _FAR), device)
        points = np.where(present[..., None], points, 0)
        return Items(points, counts, centre, radius, position, upload(present, device))

    @cached_property
    def nearest(self) -> tuple[Tensor, Tensor]:
        """(B, n, k) each: every item's nearest ones, itself included, and the distances to them in rising order."""
        count = self.position.shape[1]
        index, distance = proximity.nearest_few(self.position, self.position)
        return index[..., :count], distance[..., :count]

    @cached_property
    def spacing(self) -> Tensor:
        """(B, n) the mean distance to the nearest few others, or 0 on padding. A lone item has a spacing of 1."""
        close = self.nearest[1][..., 1 : _CLOSE + 1]
        close = close.where(close < _FAR / 2, torch.nan)
        return close.nanmean(2).nan_to_num_(1).clamp_(min=1e-6).mul_(self.present)

    @cached_property
    def links(self) -> Tensor:
        """(B, n, k) int32: the items that are among one another's nearest, padded with -1."""
        index, distance = (part[..., :_LINKED] for part in self.nearest)
        if index.shape[2] < _LINKED:
            return index.contiguous()
        reach = distance[..., -1]
        return index.where(distance < torch.minimum(reach[..., None], take(reach, index)), -1)

    @cached_property
    def copies(self) -> Tensor:
        """(B, n) how many items lie in each one's place, itself included. Together they are the evidence of one."""
        return (self.nearest[1] < _SAME_PLACE * self.spacing[..., None]).sum(2).clamp_(min=1)

    def median(self, values: Tensor) -> Tensor:
        """(B,) of values (B, n), without the padding."""
        return median(values.where(self.present, torch.nan), 1)

    def restated(self, matrix: Floats, other: "Items") -> Floats:
        """Homogeneous matrices (B, ...) from these coordinates to those of `other`, in the callers' coordinates."""
        return other.denormaliser() @ matrix @ self.normaliser()

    def normaliser(self) -> Floats:
        """(B, D + 1, D + 1) from the caller's coordinates to these."""
        return _scaling(1 / self.radius, -self.centre / self.radius[:, None])

    def denormaliser(self) -> Floats:
        return _scaling(self.radius, self.centre)


def _scaling(factor: Floats, shift: Floats) -> Floats:
    matrix = np.eye(shift.shape[1] + 1) * factor[:, None, None]
    matrix[:, :-1, -1] = shift
    matrix[:, -1, -1] = 1
    return matrix


def padded(parts: Sequence[NDArray[Any]], fill: float = 0) -> NDArray[Any]:
    """A new array that stacks `parts`, whose first axes may differ in length."""
    lengths = np.array([len(part) for part in parts])
    if lengths.min() == lengths.max():
        return np.array(parts)
    whole = np.full((len(parts), lengths.max(), *parts[0].shape[1:]), fill, parts[0].dtype)
    whole[np.arange(lengths.max()) < lengths[:, None]] = np.concatenate(parts)
    return whole


def quantile(values: Floats, counts: NDArray[Any], share: float) -> Floats:
    """(B, ...) along the second axis of values that are padded with NaN."""
    return np.sort(values, 1)[np.arange(len(values)), np.ceil(share * (counts - 1)).astype(int)]


def upload(array: NDArray[Any], device: torch.device) -> Tensor:
    """`array` on `device`, with floats as float32, and without waiting for it."""
    dtype = np.float32 if array.dtype.kind == "f" else array.dtype
    return upload_exactly(np.ascontiguousarray(array, dtype), device)


def upload_exactly(array: NDArray[Any], device: torch.device) -> Tensor:
    """As `upload`, in the array's dtype. On the CPU it may share the array's memory: never write to it."""
    return torch.from_numpy(np.ascontiguousarray(array)).to(device, non_blocking=True)


def download(*tensors: Tensor) -> list[NDArray[Any]]:
    """The tensors in NumPy, with a single wait for their device."""
    if not tensors[0].is_cuda:
        return [tensor.numpy(force=True) for tensor in tensors]
    copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
    torch.cuda.synchronize(tensors[0].device)
    return [copy.numpy() for copy in copies]


def take(values: Tensor, index: Tensor) -> Tensor:
    """`values[b, index[b, ...]]` for values (B, n, ...) and an index that is not negative."""
    flat = index.flatten(1).long()
    rest = values.shape[2:]
    spread = flat.view(*flat.shape, *[1] * len(rest)).expand(*flat.shape, *rest)
    picked = values.gather(1, spread)
    return picked.view(*index.shape, *rest)
