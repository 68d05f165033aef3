from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import features
from hopmatch_kernels.triton_tools import INF, kernel, launch

REACH = tl.constexpr(2)  # Of the census.
LANES = tl.constexpr(32)  # A warp reads a column a lane, and hands the greys to the lanes beside it ...
COLUMNS = tl.constexpr(LANES - 2 * REACH)  # ... so that it can describe this many ...
ROWS = tl.constexpr(8)  # ... over this many rows.
GRADIENT_SHIFT = tl.constexpr(features.GRADIENT_SHIFT)
ZERO_GRADIENT = tl.constexpr(features.ZERO_GRADIENT)
GUIDE_BLACK = tl.constexpr(features.GUIDE_BLACK)
TAIL = tl.constexpr(features.TAIL)
FLAT = tl.constexpr(features.FLAT)
HOLE = tl.constexpr(features.HOLE)


def levels(samples: Tensor, contrast: float) -> Tensor:
    return levels_of_views([samples], contrast)[0]


def describe(image: Tensor, levels: Tensor) -> tuple[Tensor, Tensor]:
    return describe_views([image], [levels])[0]


def levels_of_views(samples: Sequence[Tensor], contrast: float) -> list[Tensor]:
    batch, channels, height, width = samples[0].shape
    found = [view.new_empty((batch, 2), dtype=torch.float32) for view in samples]
    views = [(view, out, *view.stride()) for view, out in zip(samples, found, strict=True)]
    arguments = *views[0], *views[-1], contrast, batch, height, width
    launch(_levels, len(views) * batch, *arguments, CHANNELS=channels, BLOCK=features.MOST_SAMPLES, warps=8)
    return found


def describe_views(images: Sequence[Tensor], levels: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
    batch, channels, height, width = images[0].shape
    described = []
    views = []
    for image, view_levels in zip(images, levels, strict=True):
        codes = image.new_empty((batch, height, width), dtype=torch.int32)
        guide = image.new_empty((batch, 3 if channels == 3 else 1, height, width), dtype=torch.uint8)
        described.append((codes, guide))
        views.append((image, view_levels.contiguous(), codes, guide, *image.stride()))
    programs = len(views) * batch * triton.cdiv(height, ROWS.value) * triton.cdiv(width, COLUMNS.value)
    launch(_describe, programs, *views[0], *views[-1], batch, height, width, CHANNELS=channels, warps=1)
    return described


@triton.jit
def of_view(item: tl.tensor, batch: tl.tensor, first: tl.tuple, second: tl.tuple) -> tuple[tl.tensor, tl.tuple]:
    """In a launch for two views: an item's place in its batch, and the arguments of its view."""
    view = item.to(tl.uint32) // batch.to(tl.uint32)
    chosen = ()
    for k in tl.static_range(len(first)):  # `tl.where` would compile to an indexed read of the parameters.
        of_first = tl.cast(first[k], tl.int64)
        of_second = tl.cast(second[k], tl.int64)
        chosen += ((of_first + (of_second - of_first) * view.to(tl.int64)).to(first[k].dtype),)
    return item - (view * batch).to(tl.int64), chosen


@triton.jit
def _pixel(view: tl.tuple, y: tl.tensor, x: tl.tensor) -> tl.tensor:
    """Where a pixel's first band is. Edge pixels repeat."""
    image, height, width, _, row_stride, pixel_stride = view
    y, x = tl.minimum(tl.maximum(y, 0), height - 1), tl.minimum(tl.maximum(x, 0), width - 1)
    return image + y.to(tl.int64) * row_stride + x.to(tl.int64) * pixel_stride


@triton.jit
def _grey(view: tl.tuple, y: tl.tensor, x: tl.tensor, CHANNELS: tl.constexpr) -> tl.tensor:
    pointer = _pixel(view, y, x)
    total = tl.load(pointer).to(tl.float32)
    for band in tl.static_range(1, CHANNELS):
        pointer += view[3]
        total += tl.load(pointer).to(tl.float32) * (2.0 if CHANNELS == 3 and band == 1 else 1.0)
    if pointer.dtype.element_ty.is_floating():
        total += total - total  # Infinity becomes NaN.
    return total


@triton.jit
def _guide(values: tl.tensor, black: tl.tensor, gain: tl.tensor) -> tl.tensor:
    level = (values - black) * gain + GUIDE_BLACK
    return tl.minimum(tl.where(level > 0, level, 0.0), 255.0).to(tl.uint8)


@kernel
def _levels(
    samples: tl.tensor, out: tl.tensor,
    item_stride: tl.int64, band_stride: tl.int64, row_stride: tl.int64, pixel_stride: tl.int64,
    right_samples: tl.tensor, right_out: tl.tensor,
    right_item: tl.int64, right_band: tl.int64, right_row: tl.int64, right_pixel: tl.int64,
    contrast: float, batch: int, height: int, width: int, CHANNELS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    left = (samples, out, item_stride, band_stride, row_stride, pixel_stride)
    right = (right_samples, right_out, right_item, right_band, right_row, right_pixel)
    b, chosen = of_view(tl.program_id(0).to(tl.int64), batch, left, right)
    samples, out, item_stride, band_stride, row_stride, pixel_stride = chosen
    k = tl.arange(0, BLOCK)
    view = (samples + b * item_stride, height, width, band_stride, row_stride, pixel_stride)
    grey = _grey(view, k // width, k % width, CHANNELS)
    known = (grey == grey) & (k < height * width)
    count = tl.sum(known.to(tl.int32), 0)
    dark = tl.where(known, grey, INF)
    bright = tl.where(known, grey, -INF)
    outer = tl.max(bright, 0) - tl.min(dark, 0)
    beyond = tl.maximum(count - 1, 0) // TAIL
    while beyond > 0:
        dark, bright = tl.where(k == tl.argmin(dark, 0), INF, dark), tl.where(k == tl.argmax(bright, 0), -INF, bright)
        beyond -= 1
    black = tl.min(dark, 0)
    inner = tl.max(bright, 0) - black
    tl.store(out + 2 * b, tl.where(count > 0, black, 0.0))
    tl.store(out + 2 * b + 1, tl.div_rn(contrast, tl.where(inner > 0, inner, tl.where(outer > 0, outer, 1.0))))


@kernel
def _describe(
    image: tl.tensor, levels: tl.tensor, codes: tl.tensor, guide: tl.tensor,
    item_stride: tl.int64, band_stride: tl.int64, row_stride: int, pixel_stride: int,
    right_image: tl.tensor, right_levels: tl.tensor, right_codes: tl.tensor, right_guide: tl.tensor,
    right_item: tl.int64, right_band: tl.int64, right_row: int, right_pixel: int,
    batch: int, height: int, width: int, CHANNELS: tl.constexpr,
) -> None:  # fmt: skip
    tiles = tl.cdiv(width, COLUMNS)
    strips = tl.cdiv(height, ROWS)
    item = (tl.program_id(0) // tiles // strips).to(tl.int64)
    strip = tl.program_id(0) // tiles % strips
    lane = tl.arange(0, LANES)
    x = tl.program_id(0) % tiles * COLUMNS + lane - REACH
    is_inner = (lane >= REACH) & (lane < REACH + COLUMNS)
    left = (image, levels, codes, guide, item_stride, band_stride, row_stride, pixel_stride)
    right = (right_image, right_levels, right_codes, right_guide, right_item, right_band, right_row, right_pixel)
    b, chosen = of_view(item, batch, left, right)
    image, levels, codes, guide, item_stride, band_stride, row_stride, pixel_stride = chosen
    image += b * item_stride
    view = (image, height, width, band_stride, row_stride, pixel_stride)
    black = tl.load(levels + 2 * b)
    gain = tl.load(levels + 2 * b + 1)

    greys = ()
    for row in tl.static_range(ROWS + 2 * REACH):
        grey = _grey(view, strip * ROWS + (row - REACH), x, CHANNELS)
        line = ()
        for dx in tl.static_range(-REACH, REACH + 1):
            line += (tl.gather(grey, (lane + dx) & LANES - 1, 0) if dx else grey,)
        greys += (line,)
    shades = ()
    for row in tl.static_range(ROWS):
        if CHANNELS == 3:
            pixel = _pixel(view, strip * ROWS + row, x)
            for band in tl.static_range(3):
                shades += (tl.load(pixel + band * band_stride).to(tl.float32) * 4,)
        else:
            shades += (greys[row + REACH][REACH],)

    bands: tl.constexpr = len(shades) // ROWS
    for row in tl.static_range(ROWS):
        y = strip * ROWS + row
        inside = is_inner & (x < tl.where(y < height, width, 0))
        tl.store(codes + (b * height + y) * width + x, _code(greys, row + REACH, gain), mask=inside)
        for band in tl.static_range(bands):
            level = _guide(shades[row * bands + band], black, gain)
            tl.store(guide + ((b * bands + band) * height + y) * width + x, level, mask=inside)


@triton.jit
def _code(greys: tl.tuple, ROW: tl.constexpr, gain: tl.tensor) -> tl.tensor:
    """Of the middle pixel in a row of `greys`."""
    centre = greys[ROW][REACH]
    sobel = (greys[ROW][REACH + 1] - greys[ROW][REACH - 1]) * 2
    sobel += greys[ROW - 1][REACH + 1] - greys[ROW - 1][REACH - 1]
    sobel += greys[ROW + 1][REACH + 1] - greys[ROW + 1][REACH - 1]
    gradient = tl.where(sobel == sobel, sobel, 0.0) * (gain * 0.5) + (ZERO_GRADIENT + 0.5)
    code = tl.minimum(tl.maximum(gradient, 0.0), 2.0 * ZERO_GRADIENT).to(tl.int32) << GRADIENT_SHIFT
    for reach in tl.static_range(1, REACH + 1):
        for place in tl.static_range(9):  # The order of features.CENSUS.
            if place != 4:
                other = greys[ROW + (place // 3 - 1) * reach][REACH + (place % 3 - 1) * reach]
                code |= (other < centre).to(tl.int32) << (8 * (reach - 1) + place - place // 5)
    return tl.where(centre == centre, code, HOLE)
