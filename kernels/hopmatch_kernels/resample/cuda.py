import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import resample as interface
from hopmatch_kernels.resample import Field, algebra
from hopmatch_kernels.triton_tools import jit_shared, kernel, launch, row_tile

_BLOCK = 256
SPACING = tl.constexpr(interface.SPACING)
NODE_STEPS = tl.constexpr(interface.NODE_STEPS)
FARTHEST = tl.constexpr(interface.FARTHEST)
RUN = tl.constexpr(interface.RUN)
PHASES = tl.constexpr(interface.PHASES)
BLUR_STEPS = tl.constexpr(interface.BLUR_STEPS)
_between = jit_shared(algebra.between)
_taps = jit_shared(algebra.taps)


def resample(image: Tensor, blur: Tensor, field: Field | None) -> Tensor:
    batch, bands, height, width = image.shape
    out = image.new_empty(image.shape)
    lattice = (blur, 0, 0, 0, 0) if field is None else (*field, *field.nodes.shape[1:])  # No row of nodes is read.
    arguments = image, out, blur, *lattice, bands, height, width, *image.stride()
    white = 0 if image.is_floating_point() else torch.iinfo(image.dtype).max
    launch(_resample, batch * height * triton.cdiv(width, _BLOCK), *arguments, WHITE=white, BLOCK=_BLOCK)
    return out


@kernel
def _resample(
    image: tl.tensor, out: tl.tensor, blurs: tl.tensor, nodes: tl.tensor, top: int, side: int, rows: int, columns: int,
    bands: int, height: int, width: int, item_stride: tl.int64, band_stride: tl.int64, row_stride: tl.int64,
    pixel_stride: tl.int64, WHITE: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    b, y, x = row_tile(height, width, BLOCK)
    blur = tl.load(blurs + b).to(tl.float32) * (1 / BLUR_STEPS)
    field = (nodes + b * rows * columns, top, side, columns)
    layout = (height, row_stride, pixel_stride)
    here = tl.minimum(x, width - 1)
    phases = _phases(field, y, here)
    for band in range(bands):
        plane = image + b * item_stride + band * band_stride
        own = _down_column(plane, layout, y, here, phases, blur)
        if blur > 0:
            before = tl.maximum(here - 1, 0)
            after = tl.minimum(here + 1, width - 1)
            change = _rise(_down_column(plane, layout, y, before, _phases(field, y, before), blur), own)
            change += _rise(_down_column(plane, layout, y, after, _phases(field, y, after), blur), own)
            own += change * blur
        if WHITE:
            own = tl.minimum(tl.maximum(own + 0.5, 0.0), WHITE)
        tl.store(out + ((b * bands + band) * height + y) * width + x, own.to(out.dtype.element_ty), mask=x < width)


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
    own = _values(plane, layout, row, x)
    change = _rise(_values(plane, layout, row - sign, x), own) * behind
    change += _rise(_values(plane, layout, row + sign, x), own) * ahead
    change += _rise(_values(plane, layout, row + 2 * sign, x), own) * beyond
    return own + change


@triton.jit
def _values(plane: tl.tensor, layout: tl.tuple, y: tl.tensor, x: tl.tensor) -> tl.tensor:
    height, row_stride, pixel_stride = layout
    return tl.load(plane + tl.minimum(tl.maximum(y, 0), height - 1) * row_stride + x * pixel_stride).to(tl.float32)


@triton.jit
def _rise(other: tl.tensor, own: tl.tensor) -> tl.tensor:
    rise = other - own
    return tl.where(rise - rise == 0, rise, 0.0)
