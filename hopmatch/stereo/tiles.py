"""Cuts a pair into overlapping tiles that each fit a memory budget."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from types import ModuleType

import numpy as np
import torch

from hopmatch.solvers.base import Solver
from hopmatch.stereo.costs import CELL
from hopmatch.stereo.offsets import within
from hopmatch.stereo.pair import Pair
from hopmatch.stereo.shrinking import cut, span
from hopmatch.stereo.view import levels_for_parts
from hopmatch.stereo.whole import Maps, match_whole
from hopmatch_kernels.superpixels import SIDE

_MARGIN = 64  # Pixels, over which the paths of semi-global matching have forgotten where they began.
_LEAST_SIDE = 64
_ALIGNMENT = CELL * SIDE  # Windows start at multiples of this, so that all tiles have the same cells and superpixels.


@dataclass(frozen=True)
class Tile:
    """A part of the result, and the windows of equal size from which it is computed."""

    rows: range
    columns: range
    window_rows: range
    left_columns: range
    right_columns: range


def plan(
    height: int, width: int, low: int, labels: int, fits: Callable[[int, int], bool], part: Tile | None = None
) -> list[Tile]:
    """The fewest tiles whose windows `fits(height, width)`, over an image or a `part` of it."""
    all_rows, all_columns = (range(height), range(width)) if part is None else (part.rows, part.columns)
    rows, columns = _even(len(all_rows)), _even(len(all_columns))

    def window(rows: int, columns: int) -> tuple[int, int]:
        return min(height, rows + 2 * _MARGIN), min(width, columns + 2 * _MARGIN + _even(labels))

    while not fits(*window(rows + _ALIGNMENT, columns + _ALIGNMENT)):
        if max(rows, columns) <= _LEAST_SIDE:
            raise MemoryError(
                f"Not even a small tile with {labels} disparities fits `memory_budget`. Raise it, or narrow the range."
            )
        # Tiles overlap more from side to side, so they are kept about twice as wide as high.
        narrower = columns > _LEAST_SIDE and (columns > 2 * rows or rows <= _LEAST_SIDE)
        if narrower:
            columns = _smaller(columns)
        else:
            rows = _smaller(rows)
    rows, columns = _evened_out(rows, len(all_rows)), _evened_out(columns, len(all_columns))
    tall, wide = window(rows, columns)

    tiles = []
    for y, x in product(all_rows[::rows], all_columns[::columns]):
        left = span(x - _MARGIN - labels, wide, width, _ALIGNMENT)
        right = max(0, min(x - _MARGIN - labels - low, width - len(left)))
        core = range(y, min(y + rows, all_rows.stop)), range(x, min(x + columns, all_columns.stop))
        tiles.append(Tile(*core, span(y - _MARGIN, tall, height, _ALIGNMENT), left, range(right, right + len(left))))
    return tiles


def _smaller(side: int) -> int:
    """An even side, about a fifth shorter."""
    return side * 2 // 5 * 2


def _even(size: int) -> int:
    return size + size % 2


def _evened_out(side: int, size: int) -> int:
    """The least even side that takes no more tiles to cover `size`. A sliver at the end would cost a whole window."""
    return _even(math.ceil(size / math.ceil(size / side)))


def plan_for(pair: Pair, method: ModuleType, budget: float) -> list[Tile]:
    """The tiles of one item of `pair`."""

    def fits(height: int, width: int) -> bool:
        part = pair.left[:1, :, :height, :width]
        return method.working_memory(replace(pair, left=part)) + 16 * part.numel() <= budget

    return plan(pair.left.shape[2], pair.left.shape[3], pair.low, pair.labels, fits)


def match_tile(windows: Pair, tile: Tile, method: ModuleType, solver: Solver | None = None) -> Maps:
    """The maps of a tile, from a pair that holds its two windows, and the whole image's range and field."""
    shift = tile.left_columns.start - tile.right_columns.start
    top = tile.rows.start - tile.window_rows.start
    side = tile.columns.start - tile.left_columns.start
    field = windows.field and within(windows.field, tile.window_rows.start, tile.right_columns.start)
    maps = match_whole(replace(windows, low=windows.low - shift, field=field), method, solver).maps
    core = np.s_[:, top : top + len(tile.rows), side : side + len(tile.columns)]
    disparity, valid, confidence = (values[core] for values in maps)
    return disparity + shift, valid, confidence


def match_tiled(pair: Pair, method: ModuleType, solver: Solver | None, budget: float) -> Maps:
    """Only one tile at a time is on the computing device."""
    shape = len(pair.left), *pair.left.shape[2:]
    maps = [pair.left.new_empty(shape, dtype=dtype) for dtype in (torch.float32, torch.bool, torch.float32)]
    levels = levels_for_parts((pair.left, pair.right), pair.boundary.device)
    for item, tile in product(range(len(pair.left)), plan_for(pair, method, budget)):
        left = cut(pair.left[item, None], tile.window_rows, tile.left_columns)
        right = cut(pair.right[item, None], tile.window_rows, tile.right_columns)
        field = pair.field and pair.field._replace(nodes=pair.field.nodes[item, None])
        item_levels = levels and [view[item, None] for view in levels]
        windows = replace(pair, left=left, right=right, field=field, levels=item_levels)
        for whole, part in zip(maps, match_tile(windows, tile, method, solver), strict=True):
            cut(whole[item], tile.rows, tile.columns).copy_(part[0])
    return maps[0], maps[1], maps[2]
