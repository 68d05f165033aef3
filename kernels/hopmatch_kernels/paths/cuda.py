import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

from hopmatch_kernels import paths, volume
from hopmatch_kernels.paths import Peaks, Penalties
from hopmatch_kernels.triton_tools import block_for, kernel, launch, warps_for
from hopmatch_kernels.volume.cuda import ABSENT, ALIGNMENT

FRACTIONS = tl.constexpr(paths.FRACTIONS)
RIVAL_DISTANCE = tl.constexpr(paths.RIVAL_DISTANCE)
_PEAK_TILE = 2048

strongest_in_both_views = paths.one_view_at_a_time


def strongest(cost: Tensor, guide: Tensor, penalties: Penalties) -> Peaks:
    batch, height, width, labels = cost.shape
    if labels % ALIGNMENT:
        cost = pad(cost, (0, -labels % ALIGNMENT), value=volume.ABSENT)
    cost = cost.contiguous()
    groups, block = cost.shape[3] // ALIGNMENT, block_for(labels)
    messages = cost.new_empty((4, *cost.shape))  # One volume per direction, so that no two programs share a byte.
    pixels = batch * height * width
    constants = {"ALIGNMENT": ALIGNMENT, "LABELS": block}

    arguments = cost, guide, messages, *penalties, pixels, height, width, groups, *guide.stride()
    launch(_pass_messages, 2 * batch * (height + width), *arguments, **constants, warps=warps_for(block))

    peaks = Peaks(*(cost.new_empty(cost.shape[:3], dtype=dtype) for dtype in (torch.int16, torch.float32, torch.uint8)))
    tile = max(1, _PEAK_TILE // block)
    arguments = cost, messages, *peaks, pixels, groups
    launch(_find_peaks, triton.cdiv(pixels, tile), *arguments, **constants, PIXELS=tile, warps=warps_for(tile * block))
    return peaks


@kernel
def _pass_messages(
    cost: tl.tensor, guide: tl.tensor, messages: tl.tensor, step: int, jump: int, edge_jump: int,
    pixels: tl.int64, height: int, width: int, groups: int, item_stride: tl.int64, row_stride: int, pixel_stride: int,
    ALIGNMENT: tl.constexpr, LABELS: tl.constexpr,
) -> None:  # fmt: skip
    """One program walks one row or column in one direction, with the beliefs in registers."""
    backward, line = tl.program_id(0) % 2, tl.program_id(0) // 2 % (height + width)
    b = (tl.program_id(0) // 2 // (height + width)).to(tl.int64)
    vertical = line >= height
    steps, sign = tl.where(vertical, height, width), 1 - 2 * backward
    y = tl.where(vertical, backward * (height - 1), line).to(tl.int64)
    x = tl.where(vertical, line - height, backward * (width - 1)).to(tl.int64)
    depth, z = groups * ALIGNMENT, tl.arange(0, LABELS)
    at, stride = ((b * height + y) * width + x) * depth, sign * tl.where(vertical, width, 1) * depth
    messages += (2 * vertical.to(tl.int64) + backward) * pixels * depth
    guide += b * item_stride + y * row_stride + x * pixel_stride
    guide_stride = sign * tl.where(vertical, row_stride, pixel_stride)

    belief = tl.zeros((LABELS,), tl.int32)  # Equal beliefs send nothing.
    own, shade = tl.load(cost + at + z, mask=z < depth, other=ABSENT), tl.load(guide)
    shade_before = tl.zeros_like(shade)  # Any value serves the first pixel but `shade` itself: see triton_tools.
    while steps > 0:
        steps -= 1
        guide += guide_stride
        # The next pixel is fetched before this one is worked on, to hide the wait for memory.
        ahead = tl.multiple_of(at + stride, ALIGNMENT)
        own_next = tl.load(cost + ahead + z, mask=z < tl.where(steps > 0, depth, 0), other=ABSENT)
        shade_next = tl.load(guide, mask=steps > 0, other=0)
        cap = tl.maximum(jump - tl.abs(shade.to(tl.int32) - shade_before.to(tl.int32)), edge_jump)
        before = tl.gather(belief, tl.maximum(z - 1, 0), 0)
        after = tl.gather(belief, tl.minimum(z + 1, LABELS - 1), 0)
        message = tl.minimum(tl.minimum(belief, tl.minimum(before, after) + step) - tl.min(belief, 0), cap)
        tl.store(messages + tl.multiple_of(at, ALIGNMENT) + z, message.to(tl.uint8), mask=z < depth)
        belief = tl.minimum(own.to(tl.int32) + message, ABSENT)
        at, own, shade_before, shade = ahead, own_next, shade, shade_next


@kernel
def _find_peaks(
    cost: tl.tensor, messages: tl.tensor, label: tl.tensor, position: tl.tensor, margin: tl.tensor,
    pixels: tl.int64, groups: int, ALIGNMENT: tl.constexpr, LABELS: tl.constexpr, PIXELS: tl.constexpr,
) -> None:  # fmt: skip
    pixel = tl.program_id(0).to(tl.int64) * PIXELS + tl.arange(0, PIXELS)
    depth, z = groups * ALIGNMENT, tl.arange(0, LABELS)[None, :]
    inside = (pixel[:, None] < pixels) & (z < depth)
    total = tl.load(cost + pixel[:, None] * depth + z, mask=inside, other=ABSENT).to(tl.int32)
    for direction in tl.static_range(4):
        at = (direction * pixels + pixel[:, None]) * depth + z
        total += tl.load(messages + at, mask=inside, other=0).to(tl.int32)
    total = tl.minimum(total, ABSENT)

    keyed = tl.min(total * LABELS + z, 1)
    least, best = keyed // LABELS, keyed % LABELS
    away = z - best[:, None]
    before = tl.min(tl.where(away == -1, total, ABSENT), 1)
    after = tl.min(tl.where(away == 1, total, ABSENT), 1)
    rival = tl.min(tl.where(tl.abs(away) >= RIVAL_DISTANCE, total, ABSENT), 1)
    steeper = tl.maximum(before, after)
    slope = tl.maximum(steeper - least + 2 * tl.abs(before - after), 1)
    fraction = 3 * FRACTIONS // 2 * tl.abs(before - after) // slope
    fraction = tl.where(steeper == ABSENT, 0, tl.where(before < after, -fraction, fraction))
    tl.store(label + pixel, best.to(tl.int16), mask=pixel < pixels)
    tl.store(position + pixel, (best * FRACTIONS + fraction).to(tl.float32) * (1 / FRACTIONS), mask=pixel < pixels)
    tl.store(margin + pixel, (rival - least).to(tl.uint8), mask=pixel < pixels)
