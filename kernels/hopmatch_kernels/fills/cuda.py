import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import fills
from hopmatch_kernels.triton_tools import INF, kernel, launch, row_tile

_BLOCK = 256
LEAST_SIZE = tl.constexpr(fills.LEAST_SIZE)
COMMON = tl.constexpr(fills.COMMON)
ROUNDS = tl.constexpr(fills.ROUNDS)
TAIL = tl.constexpr(fills.TAIL)
FAR = tl.constexpr(fills.FAR)
FLAT_EXTENT = tl.constexpr(fills.FLAT_EXTENT)


def bounds(samples: Tensor) -> Tensor:
    out = samples.new_empty((len(samples), 2))
    launch(_bounds, len(samples), samples, out, samples.shape[1], BLOCK=fills.MOST_SAMPLES, warps=8)
    return out


def blank(image: Tensor, bounds: Tensor) -> tuple[Tensor, Tensor]:
    batch, channels, height, width = image.shape
    out = image.new_empty(image.shape, dtype=bounds.dtype)
    is_fill = image.new_empty((batch, height, width), dtype=torch.bool)
    programs = batch * height * triton.cdiv(width, _BLOCK)
    launch(_blank, programs, image, bounds, out, is_fill, channels, height, width, *image.stride(), BLOCK=_BLOCK)
    return out, is_fill


@triton.jit
def _ends(values: tl.tensor, kept: tl.tensor, tail: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """The values beyond which one of every `tail` kept ones lies, or 0 if none is kept."""
    count = tl.sum(kept.to(tl.int32), 0)
    rank = tl.maximum(count - 1, 0) // tail
    return tl.where(count > 0, _smallest(values, kept, rank), 0), tl.where(
        count > 0, -_smallest(-values, kept, rank), 0
    )


@triton.jit
def _smallest(values: tl.tensor, kept: tl.tensor, rank: tl.tensor) -> tl.tensor:
    values = tl.where(kept, values, INF)
    least = tl.min(values, 0)
    while tl.sum((values <= least).to(tl.int32), 0) <= rank:
        least = tl.min(tl.where(values > least, values, INF), 0)
    return least


@triton.jit
def _suspect(values: tl.tensor, kept: tl.tensor, value: tl.tensor, often: tl.tensor) -> tl.tensor:
    copies = tl.sum((kept & (values == value)).to(tl.int32), 0)
    return tl.where(copies >= often, tl.where(tl.abs(value) >= LEAST_SIZE, value, float("nan")), float("nan"))


@kernel
def _bounds(samples: tl.tensor, out: tl.tensor, count: int, BLOCK: tl.constexpr) -> None:
    b = tl.program_id(0).to(tl.int64)
    k = tl.arange(0, BLOCK)
    values = tl.load(samples + b * count + k, mask=k < count, other=INF)
    kept = tl.abs(values) < INF
    often = tl.sum(kept.to(tl.int32), 0) // COMMON + 2
    is_suspect = k < 0
    for _ in tl.static_range(ROUNDS):
        dark, bright = _ends(values, kept, COMMON)
        below = _suspect(values, kept, dark, often)
        above = _suspect(values, kept, bright, often)
        is_suspect |= (values == below) | (values == above)
        kept &= ~(values <= below) & ~(values >= above)

    dark, bright = _ends(values, kept, TAIL)
    gap = FAR * tl.where(bright > dark, bright - dark, FLAT_EXTENT)
    low = tl.max(tl.where(is_suspect & (values < dark - gap), values, -INF), 0)
    high = tl.min(tl.where(is_suspect & (values > bright + gap), values, INF), 0)
    tl.store(out + 2 * b, tl.where(low > -INF, low, float("nan")))
    tl.store(out + 2 * b + 1, tl.where(high < INF, high, float("nan")))


@kernel
def _blank(
    image: tl.tensor, bounds: tl.tensor, out: tl.tensor, is_fill: tl.tensor, channels: int, height: int, width: int,
    item_stride: tl.int64, band_stride: tl.int64, row_stride: tl.int64, pixel_stride: tl.int64, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    b, y, x = row_tile(height, width, BLOCK)
    inside = x < width
    low, high = tl.load(bounds + 2 * b), tl.load(bounds + 2 * b + 1)
    image += b * item_stride + y * row_stride
    in_any_band = x < 0
    band = 0
    while band < channels:
        values = tl.load(image + band * band_stride + x * pixel_stride, mask=inside, other=0).to(low.dtype)
        beyond = (values <= low) | (values >= high)
        at = ((b * channels + band) * height + y) * width + x
        tl.store(out + at, tl.where(beyond, float("nan"), values), mask=inside)
        in_any_band |= beyond
        band += 1
    tl.store(is_fill + (b * height + y) * width + x, in_any_band, mask=inside)
