from typing import Any

import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.numba_tools import Array, draw, empty, helper, inline, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import WORDS, Lanes
from hopmatch_kernels.planes import COST_STEPS, MOMENTS, NEURONS, OUTSIDE, Measured, Pooling, Prices, algebra
from hopmatch_kernels.superpixels import NOBODY, Superpixels
from hopmatch_kernels.superpixels.cpu import cell_of

_about_means = inline(algebra.about_means)
_say = inline(algebra.say)
_pooled = inline(algebra.pooled)
_fitted = inline(algebra.fitted)
_price = inline(algebra.price)
Maps = tuple[Array, Array, Array, Array]  # The tensors of a Measured.


def moments(superpixels: Superpixels, measured: Measured, tolerance: float) -> Tensor:
    members = superpixels.members.numpy()
    centres = superpixels.centres.numpy()
    batch, rows, columns, _ = members.shape
    out = empty((batch, MOMENTS, rows, columns), np.float32)
    position = measured.position.numpy()
    weight = measured.weight.numpy()
    run_parallel(
        _moments, batch * rows, 4 * weight.size, members, centres, position, weight, np.float32(tolerance), out
    )
    return torch.from_numpy(out)


def refit(planes: Tensor, moments: Tensor, centres: Tensor, pooling: Pooling) -> Tensor:
    out = empty(planes.shape, np.float32)
    settings = *pooling[:2], *map(np.float32, pooling[2:])
    arguments = planes.numpy(), moments.numpy(), centres.numpy(), settings, out
    run_parallel(_refit, len(out) * out.shape[2], out.size * (2 * pooling.radius + 1) ** 2, *arguments)
    return torch.from_numpy(out)


def costs(planes: Tensor, members: Tensor, measured: Measured, prices: Prices) -> Tensor:
    out = empty((*members.shape[:3], NEURONS), np.float32)
    maps = tuple(tensor.numpy() for tensor in measured[:4])
    arguments = planes.numpy(), members.numpy(), maps, measured[4:], tuple(map(np.float32, prices)), out
    run_parallel(_costs, len(out) * out.shape[1], 25 * measured.position.numel(), *arguments)
    return torch.from_numpy(out)


@inline
def low(first: Lanes, second: Any) -> Lanes:
    return v.minimum(first, second)


@inline
def high(first: Lanes, second: Any) -> Lanes:
    return v.maximum(first, second)


@inline
def _where(mask: Lanes, yes: Any, no: Lanes) -> Lanes:
    return v.where(mask, yes, no)


@inline
def _over(top: Any, bottom: Any) -> Any:
    return top / bottom


@inline
def _larger(first: float, second: float) -> Any:
    return max(np.float32(first), np.float32(second))


@kernel
def _moments(
    queue: Array, members: Array, centres: Array, position: Array, weight: Array, tolerance: float, out: Array
) -> None:
    rows, columns = members.shape[1:3]
    zero = np.float32(0)
    for item in draw(queue):
        b, row = item // rows, item % rows
        for column in range(columns):
            level = centres[b, 2, row, column]
            origin = np.floor(centres[b, 0, row, column]), np.floor(centres[b, 1, row, column]), np.floor(level)
            sums = zero, zero, zero, zero, zero, zero, zero, zero, zero
            for member in members[b, row, column]:
                if member == NOBODY:
                    break
                y, x = cell_of(member, row, column)
                z = position[b, y, x]
                cell = np.float32(weight[b, y, x]), np.float32(x), np.float32(y), z, zero, zero, zero, zero, zero
                sums = _pooled(sums, cell, np.float32(abs(z - level) < tolerance), origin)
            for place, moment in enumerate(_about_means(sums, origin, _larger, _over)):
                out[b, place, row, column] = moment


@kernel
def _refit(queue: Array, planes: Array, moments: Array, centres: Array, settings: Any, out: Array) -> None:
    rows, columns = planes.shape[2:]
    for item in draw(queue):
        b, row = item // rows, item % rows
        for column in range(0, columns, WORDS):
            for place, part in enumerate(_refit_some(planes[b], moments[b], centres[b], settings, row, column)):
                v.store_clipped(out[b, place, row], column, part)


@inline
def _three(layers: Array, first: int, row: int, column: int) -> tuple[Lanes, Lanes, Lanes]:
    """The sites from (row, column) on in three consecutive layers, with 0 outside the row."""
    return (
        v.load_padded(layers[first, row], column, WORDS, 0),
        v.load_padded(layers[first + 1, row], column, WORDS, 0),
        v.load_padded(layers[first + 2, row], column, WORDS, 0),
    )


@inline
def _refit_some(planes: Array, moments: Array, centres: Array, settings: Any, row: int, column: int) -> Any:
    radius, stride, tolerance, widening, contrast, ridge = settings
    plane = _three(planes, 0, row, column)
    origin = _three(centres, 0, row, column)
    colour = _three(centres, 3, row, column)
    zero = v.splat(np.float32(0), WORDS)
    sums = zero, zero, zero, zero, zero, zero, zero, zero, zero
    reach = radius * stride
    for y in range(row - reach, row + reach + 1, stride):
        if not 0 <= y < planes.shape[1]:
            continue
        for x in range(column - reach, column + reach + 1, stride):
            site = _three(moments, 0, y, x) + _three(moments, 3, y, x) + _three(moments, 6, y, x)
            scales = widening * np.float32(max(abs(y - row), abs(x - column))) + tolerance, contrast
            share = _say(site, plane, colour, _three(centres, 3, y, x), scales, high, _over)
            sums = _pooled(sums, site, share, origin)
    return _fitted(_about_means(sums, origin, high, _over), plane, ridge, _where, _over)


@kernel
def _costs(queue: Array, planes: Array, members: Array, maps: Maps, span: Any, prices: Any, out: Array) -> None:
    rows, columns = members.shape[1:3]
    for item in draw(queue):
        b, row = item // rows, item % rows
        item_maps = maps[0][b], maps[1][b], maps[2][b], maps[3][b]
        for column in range(columns):
            _site_costs(planes[b], members[b, row, column], row, column, item_maps, span, prices, out[b, row, column])


@helper
def _site_costs(
    planes: Array, members: Array, row: int, column: int, maps: Maps, span: Any, prices: Any, out: Array
) -> None:
    cost, position, weight, right = maps
    lowest, labels = span
    a = v.load(planes[0, row, column], 0, NEURONS)
    b = v.load(planes[1, row, column], 0, NEURONS)
    c = v.load(planes[2, row, column], 0, NEURONS)
    total = v.splat(np.int32(0), NEURONS)
    for member in members:
        if member == NOBODY:
            break
        y, x = cell_of(member, row, column)
        label = a * x + b * y + c
        inside = v.minimum(v.maximum(label, 0), labels - 1)
        fraction = position[y, x] - np.floor(position[y, x] + np.float32(0.5))
        read = v.minimum(v.maximum(label - fraction, 0), labels - 1)
        below = v.cast(read, np.int32)
        first = v.cast(v.gather(cost[y, x], below, 0), np.float32)
        second = v.cast(v.gather(cost[y, x], below + 1, 0), np.float32)
        matching = first + (second - first) * (read - v.cast(below, np.float32))
        landing = ((2 * x - lowest + 1) - v.cast(inside + 0.5, np.int32)) >> 1
        cell = position[y, x], np.float32(weight[y, x]), v.gather(right[y], landing, OUTSIDE)
        paid = _price(label, inside, matching, cell, prices, low, high, _where)
        total += v.cast(paid * COST_STEPS, np.int32)
    v.store(out, 0, v.cast(total, np.float32) * (1 / COST_STEPS))
