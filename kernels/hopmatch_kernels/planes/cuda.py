from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import planes as interface
from hopmatch_kernels.planes import Measured, Pooling, Prices, algebra
from hopmatch_kernels.superpixels import Superpixels
from hopmatch_kernels.superpixels.cuda import FEATURES, MEMBERS, NOBODY, SIDE, cell_of, program_site
from hopmatch_kernels.triton_tools import jit_shared, kernel, launch, row_tile

NEURONS = tl.constexpr(interface.NEURONS)
MOMENTS = tl.constexpr(interface.MOMENTS)
COST_STEPS = tl.constexpr(interface.COST_STEPS)
OUTSIDE = tl.constexpr(float(interface.OUTSIDE))
_about_means = jit_shared(algebra.about_means)
_say = jit_shared(algebra.say)
_pooled = jit_shared(algebra.pooled)
_fitted = jit_shared(algebra.fitted)
_price = jit_shared(algebra.price)
_BLOCK = 64


def moments(superpixels: Superpixels, measured: Measured, tolerance: float) -> Tensor:
    owner, members, centres = superpixels
    out = centres.new_empty((len(owner), interface.MOMENTS, *members.shape[1:3]))
    arguments = members, centres, measured.position, measured.weight, tolerance, out, *owner.shape[1:]
    launch(_moments, members.shape[:3].numel(), *arguments, warps=1)
    return out


def refit(planes: Tensor, moments: Tensor, centres: Tensor, pooling: Pooling) -> Tensor:
    batch, _, rows, columns = planes.shape
    out = torch.empty_like(planes)
    programs = batch * rows * triton.cdiv(columns, _BLOCK)
    launch(_refit, programs, planes, moments, centres, *pooling, out, rows, columns, BLOCK=_BLOCK, warps=2)
    return out


def costs(planes: Tensor, members: Tensor, measured: Measured, prices: Prices) -> Tensor:
    out = torch.empty_like(planes[:, 0])
    launch(
        _costs, members.shape[:3].numel(), planes, members, *measured, *prices, out, *measured.cost.shape[1:], warps=2
    )
    return out


@triton.jit
def low(first: tl.tensor, second: tl.tensor) -> tl.tensor:
    return tl.minimum(first, second)


@triton.jit
def high(first: tl.tensor, second: tl.tensor) -> tl.tensor:
    return tl.maximum(first, second)


@triton.jit
def _where(mask: tl.tensor, yes: tl.tensor, no: tl.tensor) -> tl.tensor:
    return tl.where(mask, yes, no)


@triton.jit
def _over(top: tl.tensor, bottom: tl.tensor) -> tl.tensor:
    return tl.div_rn(top, bottom)


@triton.jit
def three(layers: tl.tensor, pitch: tl.tensor, exists: tl.tensor) -> Any:
    """The entries at `layers` and in the two layers after, `pitch` apart, with 0 where they do not exist."""
    return (
        tl.load(layers, mask=exists, other=0.0),
        tl.load(layers + pitch, mask=exists, other=0.0),
        tl.load(layers + 2 * pitch, mask=exists, other=0.0),
    )


@kernel
def _moments(
    members: tl.tensor, centres: tl.tensor, position: tl.tensor, weight: tl.tensor, tolerance: float, out: tl.tensor,
    height: int, width: int,
) -> None:  # fmt: skip
    b, row, column = program_site(height, width)
    sites = tl.cdiv(height, SIDE) * tl.cdiv(width, SIDE)
    site = row * tl.cdiv(width, SIDE) + column
    member = tl.load(members + (b * sites + site) * MEMBERS + tl.arange(0, MEMBERS)).to(tl.int32)
    y, x = cell_of(member, row, column)
    centre = three(centres + b * FEATURES * sites + site, sites, True)
    origin = tl.floor(centre[0]), tl.floor(centre[1]), tl.floor(centre[2])
    z = tl.load(position + (b * height + y) * width + x, mask=member != NOBODY, other=0.0)
    counts = (member != NOBODY) & (tl.abs(z - centre[2]) < tolerance)
    w = tl.load(weight + (b * height + y) * width + x, mask=counts, other=0).to(tl.float32)
    dx, dy, dz = x - origin[0], y - origin[1], z - origin[2]
    wx, wy = w * dx, w * dy
    sums = (
        tl.sum(w, 0), tl.sum(wx, 0), tl.sum(wy, 0), tl.sum(w * dz, 0),
        tl.sum(wx * dx, 0), tl.sum(wx * dy, 0), tl.sum(wy * dy, 0), tl.sum(wx * dz, 0), tl.sum(wy * dz, 0),
    )  # fmt: skip
    result = _about_means(sums, origin, high, _over)
    for place in tl.static_range(MOMENTS):
        tl.store(out + (b * MOMENTS + place) * sites + site, result[place])


@kernel
def _refit(
    planes: tl.tensor, moments: tl.tensor, centres: tl.tensor, radius: int, stride: int, tolerance: float,
    widening: float, contrast: float, ridge: float, out: tl.tensor, rows: int, columns: int, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    b, row, column = row_tile(rows, columns, BLOCK)
    sites = rows * columns
    site = row * columns + column
    inside = column < columns
    moments += b * MOMENTS * sites + site
    centres += b * FEATURES * sites + site
    plane = three(planes + b * 3 * sites + site, sites, inside)
    origin = three(centres, sites, inside)
    colour = three(centres + 3 * sites, sites, inside)
    zero = tl.zeros((BLOCK,), tl.float32)
    sums = zero, zero, zero, zero, zero, zero, zero, zero, zero
    side = 2 * radius + 1
    place = 0
    while place < side * side:
        dy, dx = (place // side - radius) * stride, (place % side - radius) * stride
        exists = (column + dx >= 0) & (column + dx < tl.where((row + dy >= 0) & (row + dy < rows), columns, 0))
        at = moments + (dy * columns + dx)
        weight, x, y = three(at, sites, exists)
        z, xx, xy = three(at + 3 * sites, sites, exists)
        yy, xz, yz = three(at + 6 * sites, sites, exists)
        other = weight, x, y, z, xx, xy, yy, xz, yz
        other_colour = three(centres + (3 * sites + dy * columns + dx), sites, exists)
        scales = zero + (widening * tl.maximum(tl.abs(dy), tl.abs(dx)).to(tl.float32) + tolerance), zero + contrast
        sums = _pooled(sums, other, _say(other, plane, colour, other_colour, scales, high, _over), origin)
        place += 1
    result = _fitted(_about_means(sums, origin, high, _over), plane, ridge, _where, _over)
    for part in tl.static_range(3):
        tl.store(out + (b * 3 + part) * sites + site, result[part], mask=inside)


@kernel
def _costs(
    planes: tl.tensor, members: tl.tensor, cost: tl.tensor, position: tl.tensor, weight: tl.tensor, right: tl.tensor,
    lowest: int, labels: int, most: float, unseen: float, hiding: float, depth: float, anchor: float, reach: float,
    out: tl.tensor, height: int, width: int, pitch: int,
) -> None:  # fmt: skip
    item, row, column = program_site(height, width)
    sites = tl.cdiv(height, SIDE) * tl.cdiv(width, SIDE)
    site = row * tl.cdiv(width, SIDE) + column
    neuron = tl.arange(0, NEURONS)
    a, b, c = three(planes + (item * 3 * sites + site) * NEURONS + neuron[None, :], sites * NEURONS, True)
    member = tl.load(members + (item * sites + site) * MEMBERS + tl.arange(0, MEMBERS)[:, None]).to(tl.int32)
    exists = member != NOBODY
    y, x = cell_of(member, row, column)
    line = (item * height + y) * width
    label = a * x.to(tl.float32) + b * y.to(tl.float32) + c
    measured = tl.load(position + line + x, mask=exists, other=0.0)
    last = tl.cast(labels - 1, tl.float32)
    inside = tl.minimum(tl.maximum(label, 0.0), last)
    read = tl.minimum(tl.maximum(label - (measured - tl.floor(measured + 0.5)), 0.0), last)
    below = read.to(tl.int32)
    first = tl.load(cost + (line + x) * pitch + below, mask=exists, other=0).to(tl.float32)
    second = tl.load(cost + (line + x) * pitch + tl.minimum(below + 1, labels - 1), mask=exists, other=0).to(tl.float32)
    matching = first + (second - first) * (read - below.to(tl.float32))
    landing = (2 * x - lowest + 1 - (inside + 0.5).to(tl.int32)) >> 1
    cell = (
        measured,
        tl.load(weight + line + x, mask=exists, other=0).to(tl.float32),
        tl.load(right + line + landing, mask=exists & (landing >= 0) & (landing < width), other=OUTSIDE),
    )
    paid = _price(label, inside, matching, cell, (most, unseen, hiding, depth, anchor, reach), low, high, _where)
    total = tl.sum(tl.where(exists, (paid * COST_STEPS).to(tl.int32), 0), 0)
    tl.store(out + (item * sites + site) * NEURONS + neuron, total.to(tl.float32) * (1 / COST_STEPS))
