"""An image as the costs see it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from hopmatch_kernels import features, fills
from hopmatch_kernels.features.reference import percentiles
from hopmatch_kernels.resample import Field, resample_views

_SAMPLES = 20  # Per axis, to find an image's levels. There may be up to twice as many.
_CONTRAST = 200.0  # Steps of the guide from the 2nd to the 98th percentile of brightness.


@dataclass(frozen=True, eq=False)
class View:
    image: Tensor  # (B, C, H, W) uint8, uint16 or float32
    codes: Tensor  # (B, H, W) int32
    guide: Tensor  # (B, 1 or 3, H, W) uint8
    fill: Tensor | None  # (B, H, W) bool, where an unmarked fill was made a hole. None if it is known to be nowhere.
    levels: Tensor  # (B, 2) float32, as `features.describe` takes them


def views_of(*images: Tensor, levels: list[Tensor] | None = None) -> list[View]:
    """Of one image or two. Each is brought to its own `levels`, so a difference in exposure does not matter."""
    blanked = [without_fill(image) for image in images]
    readable = [_three_bands(narrowed(image)) for image, _ in blanked]
    levels = levels or features.levels_of_views([_samples(image) for image in readable], _CONTRAST)
    return _described(readable, [fill for _, fill in blanked], levels)


def levels_for_parts(images: Sequence[Tensor], device: torch.device) -> list[Tensor] | None:
    """The levels of whole images, so that their tiles agree. None for a dtype that is rescaled tile by tile."""
    if any(image.itemsize > 2 and image.dtype != torch.float32 for image in images):
        return None
    return [view.levels for view in views_of(*(_samples(image).contiguous().to(device) for image in images))]


def resampled(views: Sequence[View], blur: Tensor, field: Field | None) -> list[View]:
    """One view or two, blurred, and with the rows of the last moved by a field."""
    images = resample_views([view.image for view in views], blur, field)
    return _described(images, [view.fill for view in views], [view.levels for view in views])


def _described(images: list[Tensor], fills: list[Tensor | None], levels: list[Tensor]) -> list[View]:
    parts = zip(images, features.describe_views(images, levels), fills, levels, strict=True)
    return [View(image, codes, guide, fill, view_levels) for image, (codes, guide), fill, view_levels in parts]


def without_fill(image: Tensor) -> tuple[Tensor, Tensor | None]:
    """The image with NaN for a fill such as -9999, which would set its levels and be matched, and `View.fill`."""
    if image.itemsize == 1:
        return image, None
    is_wide = image.itemsize > 2 and image.dtype != torch.float32
    samples = _samples(image).to(torch.float64 if is_wide else torch.float32).flatten(1)
    step = math.ceil(samples.shape[1] / fills.MOST_SAMPLES)
    bounds = fills.bounds(samples[:, ::step].contiguous())
    if image.is_cpu and bounds.isnan().all():  # Elsewhere, to look would be to wait.
        return image, None
    return fills.blank(image, bounds)


def narrowed(image: Tensor) -> Tensor:
    """The image in a dtype that the kernels read. Wide types shed their offset and scale first, which loses nothing."""
    if image.dtype in (torch.uint8, torch.uint16, torch.float32):
        return image
    if image.itemsize <= 2:
        return image.float()
    dark, spread = (level[:, None, None, None] for level in percentiles(_samples(image).double()))
    ordinary = (dark.abs() < 4 * spread) & (spread.log2().abs() < 40)  # There is nothing to shed.
    if image.is_cpu and ordinary.all():
        return image.float()
    offset, scale = dark.masked_fill(ordinary, 0), torch.exp2(-spread.log2().round()).masked_fill(ordinary, 1)
    return (image.double() - offset).mul_(scale).float()


def _three_bands(image: Tensor) -> Tensor:
    """More than three bands are averaged into three, so that the guide still sees edges of colour."""
    if image.shape[1] <= 3:
        return image
    groups = ([band.float() for band in image[:, first::3].unbind(1)] for first in range(3))
    return torch.stack([sum(bands[1:], bands[0]) / len(bands) for bands in groups], 1)


def _samples(image: Tensor) -> Tensor:
    rows, columns = image.shape[2] // _SAMPLES | 1, image.shape[3] // _SAMPLES | 1
    return image[:, :, rows // 2 :: rows, columns // 2 :: columns]
