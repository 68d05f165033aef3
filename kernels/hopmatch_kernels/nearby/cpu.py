from typing import Any

import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.links import SLOTS
from hopmatch_kernels.nearby import (
    INVERSE,
    MASK,
    SAMPLES,
    TINT,
    TINTS,
    UNSEEN,
    VIEW,
    WEIGHING_STEPS,
    WEIGHING_TAIL,
    Columns,
    Odds,
    Rows,
    Shapes,
    algebra,
)
from hopmatch_kernels.numba_tools import Array, draw, empty, helper, inline, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import WORDS
from hopmatch_kernels.proximity import tiles
from hopmatch_kernels.proximity.cpu import farthest, insert_nearer
from hopmatch_kernels.proximity.tiles import TILE

_applied = inline(algebra.applied)
_composed = inline(algebra.composed)
_inverted = inline(algebra.inverted)
_separation = inline(algebra.separation)
_intersection_over_union = inline(algebra.intersection_over_union)
_place_cost = inline(algebra.place_cost)
_ROWS = 64  # Per work item.


def _arrays(*groups: Any) -> list[Any]:
    return [tuple(part.numpy() for part in group) for group in groups]


def candidates(
    rows: Rows, spacing: Tensor, columns: Columns, shapes: Shapes, alike: Tensor, worth: Tensor, odds: Odds
) -> tuple[Tensor, Tensor, Tensor]:
    batch, motions, count = spacing.shape
    column = empty((*spacing.shape, SLOTS), np.int32)
    cost = empty(column.shape, np.float32)
    remoteness = empty(tuple(spacing.shape), np.float32)
    work = remoteness.size * (50 if odds.is_listed else 150)
    row_arrays, column_arrays, shape_arrays, looks = _arrays(rows, columns, shapes, (spacing, alike, worth))
    position, unit, room, extent = column_arrays
    table = [position, unit[:, None], room[:, None]]
    if extent.size:
        table.append(extent)
    queries = 0 if odds.is_listed else motions * count
    tiled = tiles.tiled(np.concatenate(table, 1), position.shape[1], queries)
    inputs = row_arrays, column_arrays, shape_arrays, (*looks, tiled), tuple(map(float, odds))
    blocks = -(-count // _ROWS)
    run_parallel(_candidates, batch * motions * blocks, work, *inputs, (column, cost, remoteness))
    return torch.from_numpy(column), torch.from_numpy(cost), torch.from_numpy(remoteness)


@kernel
def _candidates(queue: Array, rows: Any, columns: Any, shapes: Any, more: Any, odds: Any, results: Any) -> None:
    _, motions, count = rows[1].shape
    blocks = -(-count // _ROWS)
    boxes = tiles.padded_count(more[3][2])
    scratch = np.empty(TILE, np.float32), (np.empty(boxes, np.float32), np.empty(boxes, np.float32))
    for item in draw(queue):
        b, h = divmod(item // blocks, motions)
        first = item % blocks * _ROWS
        _list_rows(rows, columns, shapes, more, odds, b, h, first, min(first + _ROWS, count), scratch, results)


@inline
def _log(value: float) -> float:
    return np.log(np.float32(value))


@helper
def _list_rows(
    rows: Any, columns: Any, shapes: Any, more: Any, odds: Any, b: int, h: int, first: int, last: int, scratch: Any,
    results: Any,
) -> None:  # fmt: skip
    probes, leverages, doubts, noises = rows
    position = columns[0][b]
    unit = columns[1][b]
    room = columns[2][b]
    extent = columns[3][b]
    spacing = more[0][b, h]
    alike = more[1][b]
    worth = more[2][b]
    packed = more[3][0][b], more[3][1][b], more[3][2][b], more[3][3][b]
    column = results[0][b, h]
    cost = results[1][b, h]
    remoteness = results[2][b, h]
    tail, reach, dimensions, toll, slack, overlap, most_place, tint, is_listed = odds
    noise = noises[b, h] * noises[b, h]
    for i in range(first, last):
        v.store(cost, i * SLOTS, v.splat(np.float32(np.inf), SLOTS))
        v.store(column, i * SLOTS, v.splat(np.int32(-1), SLOTS))
        remoteness[i] = np.inf
        if not doubts[b, i] > 0:
            continue
        probe = probes[b, h, i]
        of_row = noise * doubts[b, i]  # The two parts of an offset's variance.
        of_fit = noise * leverages[b, h, i]
        is_mirrored = len(alike) > 1 and _signed_area(probe) < 0
        ranked = alike[1 if is_mirrored else 0, i]
        if is_listed:
            remoteness[i] = 0
            _nearest_listed(probe, of_row, of_fit, position, unit, ranked, reach, scratch[0], column[i])
        else:
            remoteness[i] = _nearest(probe, of_row, of_fit, packed, reach, scratch, column[i])
        for slot in range(SLOTS):
            k = column[i, slot]
            if k < 0:
                break
            distance = _squared_distance(probe, position, k)
            variance = of_row * unit[k] * unit[k] + of_fit
            total = _place_cost(distance, variance, min(room[k], spacing[i]), tail, dimensions, _log)
            if len(extent):
                left = max(0, 1 - slack * np.sqrt(variance / max(distance, 1e-30)))
                offset = (probe[0, 0] - position[0, k]) * left, (probe[0, 1] - position[1, k]) * left
                total = min(total, most_place) - overlap * _overlap(shapes, b, i, k, probe, offset)
                total += tint * _difference_in_colour(shapes[1][b, i], shapes[3][b, k])
            for rank in range(len(ranked)):
                total -= worth[rank] * (ranked[rank] == k)
            cost[i, slot] = total + toll


@inline
def _axes(probe: Array) -> Any:
    """A region's axes under the motion, as the columns of (xx, xy, yx, yy)."""
    return probe[1, 0] - probe[0, 0], probe[2, 0] - probe[0, 0], probe[1, 1] - probe[0, 1], probe[2, 1] - probe[0, 1]


@inline
def _signed_area(probe: Array) -> float:
    xx, xy, yx, yy = _axes(probe)
    return xx * yy - xy * yx


@inline
def _squared_distance(probe: Array, position: Array, k: int) -> float:
    distance = np.float32(0)
    for axis in range(len(position)):
        distance += (probe[0, axis] - position[axis, k]) * (probe[0, axis] - position[axis, k])
    return distance


@inline
def _difference_in_colour(record: Array, other: Array) -> float:
    """From -1 to 1, and 0 if either has no colour."""
    total = np.float32(0)
    for at in range(TINT, TINT + TINTS):
        total += (record[at] - other[at]) * (record[at] - other[at])
    return min(np.sqrt(total), 2) - 1 if total >= 0 else 0.0


@inline
def _nearest_listed(
    probe: Array, of_row: float, of_fit: float, position: Array, unit: Array, listed: Array, reach: float,
    errors: Array, column: Array,
) -> None:  # fmt: skip
    """Fill `column` from the columns that are `listed`, by insertion."""
    count = 0
    for k in listed:
        error = _squared_distance(probe, position, k) / (unit[k] * unit[k] * of_row + of_fit) if k >= 0 else np.inf
        if error < reach:
            at = count
            while at and errors[at - 1] > error:
                errors[at] = errors[at - 1]
                column[at] = column[at - 1]
                at -= 1
            errors[at] = error
            column[at] = k
            count += 1


@inline
def _nearest(
    probe: Array, of_row: float, of_fit: float, packed: Any, reach: float, scratch: Any, column: Array
) -> float:
    """Fill `column`, and return the least squared distance over room^2.

    The packed table's rows are the columns' places, their units, their rooms and, for regions, their extents.
    """
    table, places, low, high = packed
    errors, bounds = scratch
    axes = probe.shape[1]
    is_region = len(table) > axes + 2
    spread = area = np.float32(0)
    if is_region:
        xx, xy, yx, yy = _axes(probe)
        spread = xx * xx + xy * xy + yx * yx + yy * yy
        area = abs(_signed_area(probe))
    for at in range(0, len(bounds[0]), WORDS):
        gap = tiles.gaps(probe[0], low, high, at)
        unit = v.load_padded(high[axes], at, WORDS, 1)
        room = v.load_padded(high[axes + 1], at, WORDS, 1)
        least = gap / (unit * unit * of_row + of_fit)
        if is_region:
            extents = v.load_padded(high[axes + 2], at, WORDS, 0) + spread
            least = _separation(gap, unit * unit * of_row + of_fit, extents, np.float32(1), np.float32(1))
        v.store(bounds[0], at, least)
        v.store(bounds[1], at, gap / (room * room))

    kept = v.splat(np.float32(reach), SLOTS)
    order = v.splat(np.int32(-1), SLOTS)
    remoteness = np.float32(np.inf)
    tile = tiles.first_tile(bounds[0])
    after = 0
    while tile >= 0:
        at = tile * TILE
        distance = v.splat(np.float32(0), TILE)
        for axis in range(axes):
            apart = v.load_padded(table[axis], at, TILE, 0) - probe[0, axis]
            distance += apart * apart
        units = v.load_padded(table[axes], at, TILE, 1)
        rooms = v.load_padded(table[axes + 1], at, TILE, 0)
        remoteness = v.lowest(v.minimum(distance / (rooms * rooms), remoteness))
        variance = units * units * of_row + of_fit
        if is_region:
            spreads = v.load_padded(table[axes + 2], at, TILE, 0)
            areas = v.load_padded(table[axes + 3], at, TILE, 1)
            error = _separation(distance, variance, spreads + spread, area, areas)
        else:
            error = distance / variance
        kept, order = insert_nearer(kept, order, v.where(rooms > 0, error, np.inf), at, errors)
        tile = after = tiles.next_tile(bounds, (farthest(kept), remoteness), tile, after, table.shape[1])
    v.store(column, 0, order)
    tiles.restore(column, places)
    return remoteness


@inline
def _overlap(shapes: Any, b: int, i: int, k: int, probe: Array, offset: Any) -> float:
    """The intersection over union of row i and column k, whose centroids are `offset` apart."""
    row_mask = shapes[0][b, i]
    row = shapes[1][b, i]
    column_mask = shapes[2][b, k]
    column = shapes[3][b, k]
    xx, xy, yx, yy = _axes(probe)
    inverse = column[INVERSE], column[INVERSE + 1], column[INVERSE + 2], column[INVERSE + 3]
    onto = _composed(inverse, (xx, xy, np.float32(offset[0]), yx, yy, np.float32(offset[1])))
    share = _share_inside(row, onto, column_mask, column)
    return _intersection_over_union(share, _share_inside(column, _inverted(onto), row_mask, row)) if share else 0.0


@inline
def _share_inside(record: Array, onto: Any, mask: Array, other: Array) -> float:
    """The share of one region's samples that `onto` takes into another's mask."""
    view = other[VIEW], other[VIEW + 1], other[VIEW + 2], other[VIEW + 3], other[VIEW + 4], other[VIEW + 5]
    inside = seen = 0
    for at in range(0, SAMPLES, WORDS):
        x, y = _applied(onto, v.load(record, at, WORDS), v.load(record, SAMPLES + at, WORDS))
        within = (v.distance(x, 0) < 1) & (v.distance(y, 0) < 1)
        word = v.gather(mask, v.cast(v.where(within, (y + 1) * (MASK / 2), -1), np.int32), 0)
        bit = v.cast(v.where(within, (x + 1) * (MASK / 2), 0), np.int32) & (MASK - 1)
        hit = (word >> bit) & 1 != 0
        x, y = _applied(view, x, y)
        inside += v.count_bits(v.bits(hit))
        seen += v.count_bits(v.bits(hit | ((v.distance(x, 0) < 1) & (v.distance(y, 0) < 1))))
    return inside / (seen + UNSEEN * (SAMPLES - seen))


def weigh(rows: Rows, columns: Columns, state: Tensor, least: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    target = empty((*state.shape, columns.position.shape[1]), np.float32)
    weight = empty(tuple(state.shape), np.float32)
    noise = np.empty(tuple(state.shape[:2]), np.float32)
    arguments = *_arrays(rows, columns), state.numpy(), least.numpy(), (target, weight, noise)
    run_parallel(_weigh, noise.size, 15 * weight.size, *arguments)
    return torch.from_numpy(target), torch.from_numpy(weight), torch.from_numpy(noise)


@kernel
def _weigh(queue: Array, rows: Any, columns: Any, states: Array, least: Array, results: Any) -> None:
    errors = np.empty(states.shape[2], np.float32)
    for item in draw(queue):
        b, h = divmod(item, states.shape[1])
        results[2][b, h] = _weigh_pairs(
            rows, columns, b, h, states[b, h], least[b], errors, results[0][b, h], results[1][b, h]
        )


@helper
def _weigh_pairs(
    rows: Any, columns: Any, b: int, h: int, state: Array, least: float, errors: Array, target: Array, weight: Array
) -> float:
    probes = rows[0][b, h]
    leverage = rows[1][b, h]
    doubt = rows[2][b]
    before = rows[3][b, h]
    position = columns[0][b]
    unit = columns[1][b]
    axes = len(position)
    pairs = 0
    logs = np.float32(0)
    for i in range(len(state)):
        k = max(state[i], 0)
        distance = _squared_distance(probes[i], position, k)
        for axis in range(axes):
            target[i, axis] = position[axis, k]
        weight[i] = 0
        if state[i] >= 0 and distance < np.inf:
            weight[i] = 1 / (unit[k] * unit[k] * doubt[i])
            errors[pairs] = distance / (unit[k] * unit[k] * doubt[i] + leverage[i])
            logs += _log(errors[pairs] + least * least)
            pairs += 1
    variance = np.exp((logs + _log(before * before)) / (pairs + 1))  # The geometric mean is a robust start.
    for _ in range(WEIGHING_STEPS):
        total = axes * before * before / (WEIGHING_TAIL + axes * before * before / variance)
        for at in range(pairs):
            total += errors[at] / (WEIGHING_TAIL + errors[at] / variance)
        variance = max(total * (WEIGHING_TAIL + axes) / (axes * (pairs + 1)), least * least)
    at = 0
    for i in range(len(state)):
        if weight[i] > 0:
            trust = 1 / (1 + errors[at] / (variance * 4 * (WEIGHING_TAIL + axes)))
            weight[i] *= trust * trust
            at += 1
    return np.sqrt(variance)
