import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels.triton_tools import kernel, launch

_BLOCK = 512


def remap(images: Tensor, corners: Tensor, fractions: Tensor) -> Tensor:
    batch, height, width, bands = images.shape
    out = images.new_empty((batch, *corners.shape, bands), dtype=torch.float32)
    places = corners.numel()
    programs = batch * triton.cdiv(places * bands, _BLOCK)
    launch(_remap, programs, images, corners, fractions, out, height, width, bands, places, BLOCK=_BLOCK)
    return out


@triton.jit
def _down_column(first: tl.tensor, stride: int, fraction: tl.tensor, inside: tl.tensor) -> tl.tensor:
    above = tl.load(first, mask=inside, other=0).to(tl.float32)
    below = tl.load(first + stride, mask=inside, other=0).to(tl.float32)
    return above + fraction * (below - above)


@kernel
def _remap(
    images: tl.tensor, corners: tl.tensor, fractions: tl.tensor, out: tl.tensor,
    height: int, width: int, bands: int, places: int, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    values = places * bands
    tiles = tl.cdiv(values, BLOCK)
    b = (tl.program_id(0) // tiles).to(tl.int64)
    at = tl.program_id(0) % tiles * BLOCK + tl.arange(0, BLOCK)
    inside = at < values
    place = at // bands
    corner = tl.load(corners + place, mask=inside, other=0)
    across = tl.load(fractions + place, mask=inside, other=0)
    down = tl.load(fractions + places + place, mask=inside, other=0)
    first = images + b * height * width * bands + (corner * bands + at % bands)
    before = _down_column(first, width * bands, down, inside)
    after = _down_column(first + bands, width * bands, down, inside)
    tl.store(out + b * values + at, before + across * (after - before), mask=inside)
