"""Checks a stereo pair and its range, and brings both into the form that the presets work on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hopmatch._arrays import Array, Boundary, Device, as_tensor
from hopmatch.energies.grid import MOST_LABELS
from hopmatch_kernels import features

MOST_BANDS = 32
MOST_WIDTH = 65_536
_FARTHEST = 2**20
_SAMPLES = 20  # Per axis, to find an image's levels.
_CONTRAST = 200.0  # Steps of the guide from the 2nd to the 98th percentile of brightness.


@dataclass(frozen=True, eq=False)
class Pair:
    """Two views (B, C, H, W) in which label z stands for the disparity `low + z`."""

    left: Tensor
    right: Tensor
    low: int
    labels: int
    boundary: Boundary
    batch_shape: tuple[int, ...]

    @staticmethod
    def of(left: Array, right: Array, disparities: Any, device: Device) -> "Pair":
        """Check the caller's arguments. The images stay where they are until they are described."""
        if isinstance(left, Tensor) != isinstance(right, Tensor):
            raise TypeError("`left` and `right` must both be tensors (C, H, W) or both NumPy arrays (H, W, C).")
        first, second = _channels_first(left, "left"), _channels_first(right, "right")
        if first.shape != second.shape:
            raise ValueError(
                f"The views must have the same size and channels, got the shapes {tuple(np.shape(left))} and "
                f"{tuple(np.shape(right))}. Rectify or crop them to one size."
            )
        low, high = (0, 63) if disparities is None else check_range(disparities)  # A stand-in, until it is found.
        labels = high - low + 1
        boundary = Boundary.of(left, right, device=device, work=first[:, 0].numel() * labels)
        pair = Pair(first, second, low, labels, boundary, (len(first),) if np.ndim(left) == 4 else ())
        if not isinstance(left, np.ma.MaskedArray) and not isinstance(right, np.ma.MaskedArray):
            return pair
        known = [~_channels_first(np.ma.getmaskarray(image), "mask").all(1) for image in (left, right)]
        return pair.with_holes(known, None)

    def with_holes(self, masks: Sequence[Array | None] | None, nodata: float | None) -> "Pair":
        """The pair with NaN where a mask is false, or where every band is `nodata`."""
        if masks is None and nodata is None:
            return self
        if masks is not None and not (isinstance(masks, tuple | list) and len(masks) == 2):
            raise ValueError("`masks` must be a pair (left, right). Each is true where there is data, or None.")
        images = []
        for image, mask in zip((self.left, self.right), masks or (None, None), strict=True):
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
            images.append(image.to(torch.float64 if is_wide else torch.float32).masked_fill(hole, math.nan))
        return replace(self, left=images[0], right=images[1])

    @property
    def pixels(self) -> int:
        return len(self.left) * math.prod(self.left.shape[2:])

    def export(self, maps: Tensor) -> Array:
        """Give (B, H, W) back in the layout that goes with the caller's images."""
        channel = () if self.boundary.home is None else (1,)
        return self.boundary.give(maps.reshape(*self.batch_shape, *channel, *maps.shape[1:]))


@dataclass(frozen=True, eq=False)
class View:
    """One image as the costs see it."""

    image: Tensor  # (B, C, H, W) uint8, uint16 or float32
    codes: Tensor  # (B, H, W) int32
    guide: Tensor  # (B, 1 or 3, H, W) uint8


def describe_views(pair: Pair) -> tuple[View, View]:
    """Each view is brought to its own levels, so a difference in exposure does not matter."""
    images = [_three_bands(narrowed(image.to(pair.boundary.device))) for image in (pair.left, pair.right)]
    dark, spread = _percentiles(features.brightness(torch.cat([_samples(image).float() for image in images])))
    levels = torch.stack([dark, _CONTRAST / spread], 1).view(2, -1, 2)
    left, right = (View(image, *features.describe(image, own)) for image, own in zip(images, levels, strict=True))
    return left, right


def _three_bands(image: Tensor) -> Tensor:
    """More than three bands are averaged into three, so that the guide still sees edges of colour."""
    if image.shape[1] <= 3:
        return image
    groups = ([band.float() for band in image[:, first::3].unbind(1)] for first in range(3))
    return torch.stack([sum(bands[1:], bands[0]) / len(bands) for bands in groups], 1)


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
    if width > MOST_WIDTH:
        raise ValueError(f"`{name}` is {width} pixels wide, and the limit is {MOST_WIDTH}. Match it in parts.")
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


def _samples(image: Tensor) -> Tensor:
    rows, columns = (size // _SAMPLES | 1 for size in image.shape[2:])
    return image[:, :, rows // 2 :: rows, columns // 2 :: columns]


def _percentiles(values: Tensor) -> tuple[Tensor, Tensor]:
    """(B,) each: the 2nd percentile of the finite values of (B, ...), and a spread above zero.

    Order statistics, unlike sums, come out the same on every device.
    """
    ordered = values.flatten(1).nan_to_num(math.inf, math.inf, math.inf).sort().values
    last = ((ordered < math.inf).sum(1, keepdim=True) - 1).clamp(min=0)
    ranks = torch.cat([last * 0, last // 50, last - last // 50, last], 1)
    least, dark, bright, most = ordered.gather(1, ranks).nan_to_num(0, 0).unbind(1)
    return dark, torch.where(bright > dark, bright - dark, torch.where(most > least, most - least, 1))


def narrowed(image: Tensor) -> Tensor:
    """The image in a dtype that the kernels read. Wide types shed their offset and scale first, which loses nothing."""
    if image.dtype in (torch.uint8, torch.uint16, torch.float32):
        return image
    if image.itemsize <= 2:
        return image.float()
    image = image.double()
    dark, spread = (level[:, None, None, None] for level in _percentiles(_samples(image)))
    return (image - dark).mul_(torch.exp2(-spread.log2().round())).float()
