import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import features
from hopmatch_kernels.triton_tools import INF, kernel, launch, row_tile

_BLOCK = 256
GRADIENT_SHIFT = tl.constexpr(features.GRADIENT_SHIFT)
ZERO_GRADIENT = tl.constexpr(features.ZERO_GRADIENT)
GUIDE_BLACK = tl.constexpr(features.GUIDE_BLACK)
TAIL = tl.constexpr(features.TAIL)
FLAT = tl.constexpr(features.FLAT)
HOLE = tl.constexpr(features.HOLE)


def levels(samples: Tensor, contrast: float) -> Tensor:
    batch, channels, height, width = samples.shape
    out = samples.new_empty((batch, 2), dtype=torch.float32)
    arguments = samples, out, contrast, height, width, *samples.stride()
    launch(_levels, batch, *arguments, CHANNELS=channels, BLOCK=features.MOST_SAMPLES, warps=8)
    return out


def describe(image: Tensor, levels: Tensor) -> tuple[Tensor, Tensor]:
    batch, channels, height, width = image.shape
    codes = image.new_empty((batch, height, width), dtype=torch.int32)
    guide = image.new_empty((batch, 3 if channels == 3 else 1, height, width), dtype=torch.uint8)
    programs = batch * height * triton.cdiv(width, _BLOCK)
    arguments = image, levels.contiguous(), codes, guide, height, width, *image.stride()
    launch(_describe, programs, *arguments, CHANNELS=channels, BLOCK=_BLOCK)
    return codes, guide


@triton.jit
def _grey(view: tl.tuple, y: tl.tensor, x: tl.tensor, CHANNELS: tl.constexpr) -> tl.tensor:
    image, height, width, band_stride, row_stride, pixel_stride = view
    y, x = tl.minimum(tl.maximum(y, 0), height - 1), tl.minimum(tl.maximum(x, 0), width - 1)
    pointer = image + y.to(tl.int64) * row_stride + x.to(tl.int64) * pixel_stride
    total = tl.load(pointer).to(tl.float32)
    for band in tl.static_range(1, CHANNELS):
        pointer += band_stride
        total += tl.load(pointer).to(tl.float32) * (2.0 if CHANNELS == 3 and band == 1 else 1.0)
    return total + (total - total)  # Infinity becomes NaN.


@triton.jit
def _across(view: tl.tuple, y: tl.tensor, x: tl.tensor, CHANNELS: tl.constexpr) -> tl.tensor:
    return _grey(view, y, x + 1, CHANNELS) - _grey(view, y, x - 1, CHANNELS)


@triton.jit
def _guide(values: tl.tensor, black: tl.tensor, gain: tl.tensor) -> tl.tensor:
    level = (values - black) * gain + GUIDE_BLACK
    return tl.minimum(tl.where(level > 0, level, 0.0), 255.0).to(tl.uint8)


@kernel
def _levels(
    samples: tl.tensor, out: tl.tensor, contrast: float, height: int, width: int, item_stride: tl.int64,
    band_stride: tl.int64, row_stride: tl.int64, pixel_stride: tl.int64, CHANNELS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    b, k = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    view = (samples + b * item_stride, height, width, band_stride, row_stride, pixel_stride)
    grey = _grey(view, k // width, k % width, CHANNELS)
    known = (grey == grey) & (k < height * width)
    count, dark, bright = tl.sum(known.to(tl.int32), 0), tl.where(known, grey, INF), tl.where(known, grey, -INF)
    outer, beyond = tl.max(bright, 0) - tl.min(dark, 0), tl.maximum(count - 1, 0) // TAIL
    while beyond > 0:
        dark, bright = tl.where(k == tl.argmin(dark, 0), INF, dark), tl.where(k == tl.argmax(bright, 0), -INF, bright)
        beyond -= 1
    black = tl.min(dark, 0)
    inner = tl.max(bright, 0) - black
    tl.store(out + 2 * b, tl.where(count > 0, black, 0.0))
    tl.store(out + 2 * b + 1, tl.div_rn(contrast, tl.where(inner > 0, inner, tl.where(outer > 0, outer, 1.0))))


@kernel
def _describe(
    image: tl.tensor, levels: tl.tensor, codes: tl.tensor, guide: tl.tensor, height: int, width: int,
    item_stride: tl.int64, band_stride: tl.int64, row_stride: int, pixel_stride: int,
    CHANNELS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    b, y, x = row_tile(height, width, BLOCK)
    inside = x < width
    image += b * item_stride
    view = (image, height, width, band_stride, row_stride, pixel_stride)
    black, gain = tl.load(levels + 2 * b), tl.load(levels + 2 * b + 1)

    centre = _grey(view, y, x, CHANNELS)
    sobel = _across(view, y, x, CHANNELS) * 2 + _across(view, y - 1, x, CHANNELS) + _across(view, y + 1, x, CHANNELS)
    gradient = tl.where(sobel == sobel, sobel, 0.0) * (gain * 0.5) + (ZERO_GRADIENT + 0.5)
    code = tl.minimum(tl.maximum(gradient, 0.0), 2.0 * ZERO_GRADIENT).to(tl.int32) << GRADIENT_SHIFT
    for reach in tl.static_range(1, 3):
        for place in tl.static_range(9):  # The order of features.CENSUS.
            if place != 4:
                other = _grey(view, y + (place // 3 - 1) * reach, x + (place % 3 - 1) * reach, CHANNELS)
                code |= (other < centre).to(tl.int32) << (8 * (reach - 1) + place - place // 5)
    tl.store(codes + (b * height + y) * width + x, tl.where(centre == centre, code, HOLE), mask=inside)

    if CHANNELS == 3:
        pointer = image + y.to(tl.int64) * row_stride + x.to(tl.int64) * pixel_stride
        for band in tl.static_range(3):
            level = _guide(tl.load(pointer, mask=inside, other=0).to(tl.float32) * 4, black, gain)
            tl.store(guide + ((b * 3 + band) * height + y) * width + x, level, mask=inside)
            pointer += band_stride
    else:
        tl.store(guide + (b * height + y) * width + x, _guide(centre, black, gain), mask=inside)
