"""Checks a stereo pair and its range."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hopmatch._arrays import Array, Boundary, Device, as_tensor
from hopmatch._calls import public
from hopmatch._memory import require_memory
from hopmatch.energies.grid.terms import MOST_LABELS
from hopmatch_kernels.resample import Field

MOST_BANDS = 32
MOST_WIDTH = 65_536
_FARTHEST = 2**20


@dataclass(frozen=True, eq=False)
class Layout:
    """How the caller's maps are laid out."""

    boundary: Boundary
    batch_shape: tuple[int, ...]
    vertical: bool

    def export(self, maps: Tensor) -> Any:
        """Give (B, H, W) back in the layout that goes with the caller's images."""
        maps = maps.mT.contiguous() if self.vertical else maps
        channel = () if self.boundary.home is None else (1,)
        return self.boundary.give(maps.reshape(*self.batch_shape, *channel, *maps.shape[1:]))

    def restore(self, maps: Array) -> Tensor:
        """Undo `export`, wherever the maps are."""
        tensor = torch.as_tensor(maps).reshape(-1, *maps.shape[-2:])
        return tensor.mT if self.vertical else tensor


@dataclass(frozen=True, eq=False)
class Pair:
    """Two views (B, C, H, W) in which label z stands for the disparity `low + z`."""

    left: Tensor
    right: Tensor
    low: int
    labels: int
    boundary: Boundary
    batch_shape: tuple[int, ...]
    align: bool = True  # Whether rows that are off are corrected ...
    field: Field | None = None  # ... and by what, if that is known already.
    vertical: bool = False  # Whether the caller's images were transposed to give these views.
    levels: list[Tensor] | None = None  # For a tile, those of the whole views.

    @staticmethod
    def of(
        left: Array, right: Array, disparities: Any, device: Device, align: bool = True, vertical: bool = False
    ) -> "Pair":
        """Check the caller's arguments. The images stay where they are until they are described."""
        if isinstance(left, Tensor) != isinstance(right, Tensor):
            raise TypeError("`left` and `right` must both be tensors (C, H, W) or both NumPy arrays (H, W, C).")
        first, second = _channels_first(left, "left"), _channels_first(right, "right")
        if first.shape != second.shape:
            raise ValueError(
                f"The views must have the same size and channels, got the shapes {tuple(np.shape(left))} and "
                f"{tuple(np.shape(right))}. Rectify or crop them to one size."
            )
        if vertical:
            first, second = first.mT, second.mT
        if first.shape[3] > MOST_WIDTH:
            extent = "high" if vertical else "wide"
            raise ValueError(
                f"`left` is {first.shape[3]} pixels {extent}, and the limit is {MOST_WIDTH}. Match it in parts."
            )
        low, high = (0, 63) if disparities is None else check_range(disparities)  # A stand-in, until it is found.
        labels = high - low + 1
        boundary = Boundary.of(left, right, device=device, work=first[:, 0].numel() * labels)
        batch_shape = (len(first),) if np.ndim(left) == 4 else ()
        pair = Pair(first, second, low, labels, boundary, batch_shape, bool(align), None, bool(vertical))
        if not isinstance(left, np.ma.MaskedArray) and not isinstance(right, np.ma.MaskedArray):
            return pair
        known = [~_channels_first(np.ma.getmaskarray(np.asanyarray(image)), "mask").all(1) for image in (left, right)]
        return pair.with_holes(known, None)

    def with_holes(self, masks: Sequence[Array | None] | None, nodata: float | None) -> "Pair":
        """The pair with NaN where a mask is false, or where every band is `nodata`."""
        if masks is None and nodata is None:
            return self
        if masks is not None and not (isinstance(masks, tuple | list) and len(masks) == 2):
            raise ValueError("`masks` must be a pair (left, right). Each is true where there is data, or None.")
        images = []
        for view, mask in zip((self.left, self.right), masks or (None, None), strict=True):
            image = view.mT if self.vertical else view
            hole = torch.zeros_like(image[:, :1], dtype=torch.bool)
            if nodata is not None:
                hole |= ((image if image.is_floating_point() else image.double()) == nodata).all(1, keepdim=True)
            if mask is not None:
                known = as_tensor(mask, "masks").to(image.device)
                if known.shape[-2:] != image.shape[2:] or known.numel() not in (hole.numel(), hole[0].numel()):
                    raise ValueError(
                        f"A mask must have the images' size {tuple(image.shape[2:])}, got {tuple(known.shape)}."
                    )
                hole |= ~known.bool().reshape(-1, 1, *image.shape[2:])
            is_wide = image.itemsize > 2 and image.dtype != torch.float32
            image = image.to(torch.float64 if is_wide else torch.float32).masked_fill(hole, math.nan)
            images.append(image.mT if self.vertical else image)
        return replace(self, left=images[0], right=images[1])

    def over(self, disparities: tuple[int, int]) -> "Pair":
        """The pair with the range (low, high)."""
        low, high = disparities
        return replace(self, low=low, labels=high - low + 1)

    @property
    def pixels(self) -> int:
        return self.left.numel() // self.left.shape[1]

    @property
    def disparities(self) -> tuple[int, int]:
        return self.low, self.low + self.labels - 1

    @property
    def layout(self) -> Layout:
        return Layout(self.boundary, self.batch_shape, self.vertical)


@public
def take_pair(
    left: Array,
    right: Array,
    disparities: tuple[int, int] | None,
    masks: tuple[Array | None, Array | None] | None,
    nodata: float | None,
    device: Device,
    align: bool = True,
    vertical: bool = False,
) -> Pair:
    """The checked pair with its holes, unless its result cannot fit in memory."""
    pair = Pair.of(left, right, disparities, device, align, vertical).with_holes(masks, nodata)
    require_memory(
        9 * pair.pixels, pair.left.device, f"A result of {pair.pixels:,} pixels", "Stream it with `hopmatch stereo`."
    )
    return pair


def _channels_first(image: Array, name: str) -> Tensor:
    image = image.data if isinstance(image, np.ma.MaskedArray) else image
    tensor, shape = as_tensor(image, name).detach(), tuple(np.shape(image))
    if isinstance(image, Tensor):
        layout, remedy = "a tensor (C, H, W) or (B, C, H, W)", f"If channels come last, pass `{name}.movedim(-1, -3)`."
    else:
        layout, remedy = "an array (H, W) or (H, W, C)", f"If channels come first, pass `np.moveaxis({name}, -3, -1)`."
    if len(shape) not in (2, 3, 4) or 0 in shape:
        raise ValueError(f"`{name}` must be {layout} with no empty axis, got the shape {shape}.")
    if len(shape) > 2 and not isinstance(image, Tensor):
        tensor = tensor.movedim(-1, -3)
    tensor = tensor[(None,) * (4 - len(shape))]
    _, channels, height, width = tensor.shape
    stray = width if isinstance(image, Tensor) else height  # The axis on which misplaced channels would be.
    if channels > MOST_BANDS or (channels > 4 and stray <= 4):
        raise ValueError(
            f"`{name}` must be {layout} with at most {MOST_BANDS} channels, but the shape {shape} gives it {channels}. "
            + remedy
        )
    return tensor


def check_range(disparities: Any) -> tuple[int, int]:
    try:
        low, high = map(float, disparities)
    except (TypeError, ValueError):
        raise ValueError(
            f"`disparities` must be the range to search as (low, high), such as (0, 63), got {disparities!r}."
        ) from None
    if low > high:
        raise ValueError(f"The range of disparities {low:g} to {high:g} is empty. Give the lower end first.")
    if not (abs(low) <= _FARTHEST and abs(high) <= _FARTHEST and math.ceil(high) - math.floor(low) < MOST_LABELS):
        raise ValueError(
            f"The range of disparities {low:g} to {high:g} is too large to hold in memory: the limit is "
            f"{MOST_LABELS} disparities, none beyond {_FARTHEST}. Narrow the range or shrink the images."
        )
    return math.floor(low), math.ceil(high)
