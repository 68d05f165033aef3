import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.features import CENSUS, GRADIENT_SHIFT, GUIDE_BLACK, HOLE, MOST_SAMPLES, TAIL, ZERO_GRADIENT
from hopmatch_kernels.numba_tools import Array, draw, empty, helper, inline, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import WORDS, Lanes

_BAND = 32  # Rows per work item.
_OFFSETS = np.array(CENSUS)
_BITS = len(CENSUS)
_TRIPLE = 4 * WORDS  # Holds WORDS interleaved colour pixels. Other lane counts than powers of two compile badly.


def levels(samples: Tensor, contrast: float) -> Tensor:
    out = np.empty((len(samples), 2), np.float32)
    _levels(samples.numpy().astype(np.float32, "C").reshape(*samples.shape[:2], -1), contrast, out)
    return torch.from_numpy(out)


@kernel
def _levels(samples: Array, contrast: float, out: Array) -> None:
    batch, channels, size = samples.shape
    ends = np.empty((2, MOST_SAMPLES // TAIL + 1), np.float32)  # The darkest values, and the brightest negated.
    for b in range(batch):
        kept = ends[:, : size // TAIL + 1]
        count = 0
        for at in range(kept.shape[1]):
            kept[0, at] = kept[1, at] = np.inf
        for at in range(size):
            value = samples[b, 0, at]
            for band in range(1, channels):
                value += samples[b, band, at] * np.float32(2 if channels == 3 and band == 1 else 1)
            if value - value == 0:
                _insert(kept[0], value)
                _insert(kept[1], -value)
                count += 1
        rank = max(count - 1, 0) // TAIL
        inner, outer = -kept[1, rank] - kept[0, rank], -kept[1, 0] - kept[0, 0]
        out[b, 0] = kept[0, rank] if count else 0
        out[b, 1] = np.float32(contrast) / (inner if inner > 0 else outer if outer > 0 else np.float32(1))


@inline
def _insert(ordered: Array, value: float) -> None:
    at = len(ordered) - 1
    if value < ordered[at]:
        while at and value < ordered[at - 1]:
            ordered[at] = ordered[at - 1]
            at -= 1
        ordered[at] = value


def rows_of(image: Tensor) -> Array:
    """(B, C, H, W) as a contiguous array, or as (B, 1, H, 3 W) if it has three bands that are interleaved."""
    batch, channels, height, width = image.shape
    interleaved = channels == 3 and image.stride(1) == 1
    pixels = np.ascontiguousarray(image.numpy().transpose(0, 2, 3, 1) if interleaved else image.numpy())
    return pixels.reshape(batch, -1, height, 3 * width if interleaved else width)


def describe(image: Tensor, levels: Tensor) -> tuple[Tensor, Tensor]:
    batch, channels, height, width = image.shape
    rows = rows_of(image)
    codes = empty((batch, height, width), np.int32)
    guide = empty((batch, 3 if channels == 3 else 1, height, width), np.uint8)
    bands = batch * -(-height // _BAND)
    run_parallel(_describe, bands, 2 * codes.size, rows, np.ascontiguousarray(levels.numpy()), codes, guide)
    return torch.from_numpy(codes), torch.from_numpy(guide)


@kernel
def _describe(queue: Array, rows: Array, levels: Array, codes: Array, guide: Array) -> None:
    height, width = codes.shape[1:]
    bands = -(-height // _BAND)
    grey = np.empty((_BAND + 4, width + 4 + WORDS), np.float32)
    for item in draw(queue):
        b, top = item // bands, item % bands * _BAND
        _describe_band(rows[b], levels[b, 0], levels[b, 1], top, grey, codes[b], guide[b])


@helper
def _describe_band(rows: Array, black: float, gain: float, top: int, grey: Array, codes: Array, guide: Array) -> None:
    height, width = codes.shape
    bottom = min(top + _BAND, height)
    for y in range(top - 2, bottom + 2):
        line = grey[y - top + 2]
        source = min(max(y, 0), height - 1)
        for x in range(0, width, WORDS):
            if len(guide) == 3:
                red, green, blue = _colours(rows, source, x, width)
                total = red + green * 2 + blue
                if top <= y < bottom:
                    v.store_clipped(guide[0, y], x, _guide(red * 4, black, gain))
                    v.store_clipped(guide[1, y], x, _guide(green * 4, black, gain))
                    v.store_clipped(guide[2, y], x, _guide(blue * 4, black, gain))
            else:
                total = v.splat(np.float32(0), WORDS)
                for band in range(len(rows)):
                    total += v.load_floats(rows[band, source], x)
            total += total - total  # Infinity becomes NaN.
            if len(guide) == 1 and top <= y < bottom:
                v.store_clipped(guide[0, y], x, _guide(total, black, gain))
            v.store(line, x + 2, total)
        line[0] = line[1] = line[2]
        line[width + 3] = line[width + 2] = line[width + 1]
    for y in range(top, bottom):
        for x in range(0, width, WORDS):
            v.store_clipped(codes[y], x, _codes(grey, (y - top + 2) * grey.shape[1] + x + 2, gain))


@inline
def _colours(rows: Array, y: int, x: int, width: int) -> tuple[Lanes, Lanes, Lanes]:
    if len(rows) == 3:
        return v.load_floats(rows[0, y], x), v.load_floats(rows[1, y], x), v.load_floats(rows[2, y], x)
    pixels = v.load_padded(rows[0, y], 3 * x, _TRIPLE, 0)
    red, green, blue = v.pick(pixels, 0, 3, WORDS), v.pick(pixels, 1, 3, WORDS), v.pick(pixels, 2, 3, WORDS)
    return v.cast(red, np.float32), v.cast(green, np.float32), v.cast(blue, np.float32)


@inline
def _guide(values: Lanes, black: float, gain: float) -> Lanes:
    level = v.minimum(v.maximum((values - black) * gain + GUIDE_BLACK, 0), 255)
    return v.cast(v.cast(level, np.int32), np.uint8)


@inline
def _codes(grey: Array, at: int, gain: float) -> Lanes:
    pitch = grey.shape[1]
    centre = v.load(grey, at, WORDS)
    sobel = _across(grey, at) * 2 + _across(grey, at - pitch) + _across(grey, at + pitch)
    gradient = v.where(sobel == sobel, sobel, 0) * (gain * 0.5) + (ZERO_GRADIENT + 0.5)
    codes = v.cast(v.minimum(v.maximum(gradient, 0), 2 * ZERO_GRADIENT), np.int32) << GRADIENT_SHIFT
    for bit in range(_BITS):
        darker = v.load(grey, at + _OFFSETS[bit, 0] * pitch + _OFFSETS[bit, 1], WORDS) < centre
        codes = v.where(darker, codes | (1 << bit), codes)
    return v.where(centre == centre, codes, HOLE)


@inline
def _across(grey: Array, at: int) -> Lanes:
    return v.load(grey, at + 1, WORDS) - v.load(grey, at - 1, WORDS)
