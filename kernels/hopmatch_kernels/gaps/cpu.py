import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.cross_check import NONE, Checked
from hopmatch_kernels.gaps import Prices
from hopmatch_kernels.numba_tools import Array, draw, empty, helper, inline, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import BYTES, WORDS

_BANDS = 4  # Work items per image. Each scans all rows for the sources above and below its own.
_NEVER = 2**30  # The price of a source that does not exist.
_LABEL_BITS = 16
_LABEL = 2**_LABEL_BITS - 1
_NO_OFFER = _NEVER * 4 << _LABEL_BITS | NONE
Cells = tuple[Array, Array, Array]  # Of one item: labels, support and the guide.


def fill_gaps(
    checked: Checked, guesses: Tensor, right_labels: Tensor, guide: Tensor, low: int, cell: int, prices: Prices
) -> Tensor:
    state = empty((len(guide), *guide.shape[2:]), np.int16)
    inputs = (tensor.numpy() for tensor in (*checked, guesses, right_labels, guide))
    run_parallel(_fill_gaps, len(guide) * _BANDS, 2 * guesses.numel(), *inputs, low, cell, tuple(prices), state)
    return torch.from_numpy(state)


@kernel
def _fill_gaps(
    queue: Array, labels: Array, support: Array, guesses: Array, right_labels: Array, guide: Array,
    low: int, cell: int, prices: tuple[int, ...], state: Array,
) -> None:  # fmt: skip
    rows, columns = labels.shape[1:]
    band = -(-rows // _BANDS)
    above = np.empty(columns + WORDS, np.int32)
    below = np.empty((band + 1, columns + WORDS), np.int32)
    filled = np.empty(columns + WORDS, np.int16)
    for item in draw(queue):
        b = item // _BANDS
        top = item % _BANDS * band
        bottom = min(top + band, rows)
        above[:] = -1
        below[max(bottom - top, 0)] = -1
        for y in range(rows - 1, top - 1, -1):
            _note_sources(support[b, y], y, below[min(y + 1, bottom) - top], below[min(y, bottom) - top])
        for y in range(bottom if top < rows else 0):
            _note_sources(support[b, y], y, above, above)
            if y >= top:
                cells = labels[b], support[b], guide[b]
                if _fill_row(cells, right_labels[b, y], y, above, below[y - top], low, cell, prices, filled):
                    _fill_rest(guesses[b, y], filled)
                _spread(filled, cell, state[b], y * cell)


@inline
def _note_sources(support: Array, y: int, before: Array, nearest: Array) -> None:
    """Set `nearest` to `y` in the columns with support, and to `before` in the others."""
    for x in range(0, len(support), WORDS):
        v.store(nearest, x, v.where(v.load_padded(support, x, WORDS, 0) > 0, y, v.load(before, x, WORDS)))


@inline
def _next(row: Array, start: int, is_source: bool) -> int:
    """The first column from `start` on that has support, or that has none. The row's length if there is no such."""
    for x in range(start, len(row), BYTES):
        values = v.load_padded(row, x, BYTES, 0)
        found = v.bits(values > 0) if is_source else v.bits(values == 0)
        if found:
            return min(x + v.first_bit(found), len(row))
    return len(row)


@helper
def _fill_row(
    cells: Cells, right_labels: Array, y: int, above: Array, below: Array, low: int, cell: int,
    prices: tuple[int, ...], filled: Array,
) -> bool:  # fmt: skip
    """Whether gaps are left."""
    labels, support, _ = cells
    row_labels = labels[y]
    columns = len(row_labels)
    for x in range(0, columns, WORDS):
        v.store(filled, x, v.load_padded(row_labels, x, WORDS, 0))
    any_left = False
    start = _next(support[y], 0, False)
    while start < columns:
        stop = _next(support[y], start, True)
        background = min(row_labels[start - 1] if start else NONE, row_labels[stop] if stop < columns else NONE)
        after = stop if stop < columns else -1
        for x in range(start, stop):
            if row_labels[np.uint64(x)] != NONE:
                continue
            gap = y, x, background
            best = _NO_OFFER
            best = min(best, _offer(cells, right_labels, gap, (y, start - 1), 0, low, cell, prices))
            best = min(best, _offer(cells, right_labels, gap, (y, after), 1, low, cell, prices))
            best = min(best, _offer(cells, right_labels, gap, (np.int64(above[np.uint64(x)]), x), 2, low, cell, prices))
            best = min(best, _offer(cells, right_labels, gap, (np.int64(below[np.uint64(x)]), x), 3, low, cell, prices))
            filled[np.uint64(x)] = best & _LABEL
            any_left |= best & _LABEL == NONE
        start = _next(support[y], stop, False)
    return any_left


@inline
def _offer(
    cells: Cells, right_labels: Array, gap: tuple[int, int, int], source: tuple[int, int], rank: int, low: int,
    cell: int, prices: tuple[int, ...],
) -> int:  # fmt: skip
    """The price of a source, its rank and its label, packed so that the best is the least."""
    labels, _, guide = cells
    y, x, background = gap
    row, column = source
    per_cell, vertical, per_step, most_contrast, nearness, most_nearness, hiding = prices
    if row < 0 or column < 0:
        return _NO_OFFER
    label: int = np.int64(labels[np.uint64(row), np.uint64(column)])
    contrast = 0
    for band in 0, len(guide) // 2, len(guide) - 1:
        here = np.int64(guide[np.uint64(band), np.uint64(y * cell), np.uint64(x * cell)])
        contrast = max(contrast, abs(here - guide[np.uint64(band), np.uint64(row * cell), np.uint64(column * cell)]))
    landing = x * cell - low - label
    inside = min(max(landing, 0), guide.shape[2] - 1)
    hides = (inside == landing) & (right_labels[np.uint64(inside >> (cell - 1))] < label - 1)
    price = per_cell * (abs(row - y) + abs(column - x)) + vertical * (rank > 1) + hiding * hides
    price += per_step * min(contrast, most_contrast)
    price += nearness * min(max(label - background, -most_nearness), most_nearness)
    return (price * 4 + rank) << _LABEL_BITS | label


@helper
def _fill_rest(guesses: Array, filled: Array) -> None:
    columns = len(guesses)
    start = 0
    for column in range(columns + 1):
        if column == columns or filled[column] != NONE:
            nearest = min(filled[start - 1] if start else NONE, filled[column] if column < columns else NONE)
            for gap in range(start, column):
                filled[gap] = guesses[gap] if nearest == NONE else nearest
            start = column + 1


@helper
def _spread(filled: Array, cell: int, state: Array, y: int) -> None:
    """From a row of cells to its pixels."""
    for row in range(y, min(y + cell, len(state))):
        for column in range(0, len(filled) - WORDS, WORDS):
            labels = v.load(filled, column, WORDS)
            if cell == 2:
                v.store_clipped(state[row], 2 * column, v.interleave(labels, labels))
            else:
                v.store_clipped(state[row], column, labels)
