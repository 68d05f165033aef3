from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import resample as interface
from hopmatch_kernels.features.cuda import of_view
from hopmatch_kernels.resample import Field, algebra
from hopmatch_kernels.triton_tools import jit_shared, kernel, launch, row_tile

_BLOCK = 128
SPACING = tl.constexpr(interface.SPACING)
NODE_STEPS = tl.constexpr(interface.NODE_STEPS)
FARTHEST = tl.constexpr(interface.FARTHEST)
RUN = tl.constexpr(interface.RUN)
PHASES = tl.constexpr(interface.PHASES)
BLUR_STEPS = tl.constexpr(interface.BLUR_STEPS)
_between = jit_shared(algebra.between)
_taps = jit_shared(algebra.taps)


def resample(image: Tensor, blur: Tensor, field: Field | None) -> Tensor:
    return resample_views([image], blur, field)[0]


def resample_views(images: Sequence[Tensor], blur: Tensor, field: Field | None) -> list[Tensor]:
    batch, bands, height, width = images[0].shape
    outs = [image.new_empty(image.shape) for image in images]
    views = [(image, out, *image.stride()) for image, out in zip(images, outs, strict=True)]
    lattice = (blur, 0, 0, 0, 0) if field is None else (*field, *field.nodes.shape[1:])  # No row of nodes is read.
    arguments = *views[-1], *views[0], blur, *lattice, batch, bands, height, width
    white = 0 if outs[0].is_floating_point() else torch.iinfo(outs[0].dtype).max
    programs = len(views) * batch * height * triton.cdiv(width, _BLOCK)
    launch(_resample, programs, *arguments, WHITE=white, BLOCK=_BLOCK, warps=2)
    return outs


@kernel
def _resample(
    image: tl.tensor, out: tl.tensor,
    item_stride: tl.int64, band_stride: tl.int64, row_stride: tl.int64, pixel_stride: tl.int64,
    left_image: tl.tensor, left_out: tl.tensor,
    left_item: tl.int64, left_band: tl.int64, left_row: tl.int64, left_pixel: tl.int64,
    blurs: tl.tensor, nodes: tl.tensor, top: int, side: int, rows: int, columns: int,
    batch: int, bands: int, height: int, width: int, WHITE: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """Items past `batch` are left views, which the field does not move."""
    item, y, x = row_tile(height, width, BLOCK)
    right = (image, out, item_stride, band_stride, row_stride, pixel_stride, columns)
    left = (left_image, left_out, left_item, left_band, left_row, left_pixel, 0)
    b, chosen = of_view(item, batch, right, left)
    image, out, item_stride, band_stride, row_stride, pixel_stride, columns = chosen
    blur = tl.load(blurs + b).to(tl.float32) * (1 / BLUR_STEPS)
    field = (nodes + b * rows * columns, top, side, columns)
    layout = (height, row_stride, pixel_stride)
    image += b * item_stride
    out += (b * bands * height + y) * width + x
    pitch = tl.cast(height, tl.int64) * width
    here = tl.minimum(x, width - 1)
    phases = tl.full((BLOCK,), FARTHEST * PHASES, tl.int32)
    if columns > 0:
        phases = _phases(field, y, here)
    if (blur == 0) & (tl.max(tl.abs(phases - FARTHEST * PHASES), 0) == 0):  # As on a sound, clean pair.
        for band in range(bands):
            pixels = tl.load(image + band * band_stride + y * row_stride + here * pixel_stride)
            tl.store(out + band * pitch, pixels, mask=x < width)
    else:
        for band in range(bands):
            plane = image + band * band_stride
            centre = _down_column(plane, layout, y, here, phases, blur)
            if blur > 0:
                before = tl.maximum(here - 1, 0)
                after = tl.minimum(here + 1, width - 1)
                change = _rise(_down_column(plane, layout, y, before, _phases(field, y, before), blur), centre)
                change += _rise(_down_column(plane, layout, y, after, _phases(field, y, after), blur), centre)
                centre += change * blur
            if WHITE:
                centre = tl.minimum(tl.maximum(centre + 0.5, 0.0), WHITE)
            tl.store(out + band * pitch, centre.to(out.dtype.element_ty), mask=x < width)


@triton.jit
def _phases(field: tl.tuple, y: tl.tensor, x: tl.tensor) -> tl.tensor:
    """The offsets in PHASES, plus FARTHEST pixels, so that they are not negative."""
    nodes, top, side, columns = field
    y -= top
    x = tl.minimum(x // RUN * RUN + RUN // 2 - side, (columns - 1) * SPACING - 1)
    above = nodes + y // SPACING * columns + x // SPACING
    below = above + columns
    exists = x >= 0
    first = _between(tl.load(above, exists, 0), tl.load(below, exists, 0), y % SPACING, SPACING)
    second = _between(tl.load(above + 1, exists, 0), tl.load(below + 1, exists, 0), y % SPACING, SPACING)
    unit = SPACING * SPACING * NODE_STEPS // PHASES
    return (_between(first, second, x % SPACING, SPACING) + unit // 2 + FARTHEST * PHASES * unit) // unit


@triton.jit
def _down_column(
    plane: tl.tensor, layout: tl.tuple, y: tl.tensor, x: tl.tensor, phases: tl.tensor, blur: tl.tensor
) -> tl.tensor:
    nearest = (phases + PHASES // 2) // PHASES
    past = phases - nearest * PHASES
    sign = tl.where(past < 0, -1, 1)
    row = y + nearest - FARTHEST
    behind, ahead, beyond = _taps(tl.abs(past).to(tl.float32) * (1 / PHASES), blur)
    centre = _values(plane, layout, row, x)
    change = _rise(_values(plane, layout, row - sign, x), centre) * behind
    change += _rise(_values(plane, layout, row + sign, x), centre) * ahead
    change += _rise(_values(plane, layout, row + 2 * sign, x), centre) * beyond
    return centre + change


@triton.jit
def _values(plane: tl.tensor, layout: tl.tuple, y: tl.tensor, x: tl.tensor) -> tl.tensor:
    height, row_stride, pixel_stride = layout
    return tl.load(plane + tl.minimum(tl.maximum(y, 0), height - 1) * row_stride + x * pixel_stride).to(tl.float32)


@triton.jit
def _rise(other: tl.tensor, centre: tl.tensor) -> tl.tensor:
    rise = other - centre
    return tl.where(rise - rise == 0, rise, 0.0)
