import math

import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.features import HOLE
from hopmatch_kernels.numba_tools import Array, draw, helper, inline, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import BYTES, WORDS, Lanes
from hopmatch_kernels.probes import (
    COLUMN_STEP,
    COLUMNS,
    FIELDS,
    HEIGHT,
    NOISE_GAIN,
    OUTER_SHIFT,
    RIVAL_ROWS,
    ROW_STEP,
    ROWS,
    WIDTH,
    WORST,
    Search,
    algebra,
)

_place = inline(algebra.place)
_row_shift = inline(algebra.row_shift)
_grey = inline(algebra.grey)
_haar = inline(algebra.haar)
_fraction = helper(algebra.fraction)
_SQUARES = HEIGHT * WIDTH
_SUMS = 16
Views = tuple[Array, Array]
Corner = tuple[int, int]  # The first row and column of a patch.


def probe(codes: tuple[Tensor, Tensor], guides: tuple[Tensor, Tensor], search: Search) -> Tensor:
    batch = len(codes[0])
    found = np.zeros((FIELDS, batch, search.rows * search.columns))
    views = [(left.numpy(), right.numpy()) for left, right in (codes, guides)]
    work = found[0].size * (search.labels + BYTES) * search.reach / 2
    run_parallel(_probe, batch * search.rows, work, *views, tuple(search), found)
    return torch.from_numpy(found)


@kernel
def _probe(queue: Array, codes: Views, guides: Views, search: tuple[int, ...], found: Array) -> None:
    rows, columns, low, labels, reach = search
    height, width = codes[0].shape[1:]
    strip = np.zeros((2 * reach + ROWS * ROW_STEP, width + 2 * BYTES), np.uint8)
    pattern = v.aligned_bytes(ROWS * COLUMNS * BYTES)
    leasts = np.empty(2 * reach + 1, np.uint8)
    sums = np.empty((_SUMS, WIDTH), np.int32)
    for item in draw(queue):
        b = item // rows
        y = _place(item % rows, rows, height - HEIGHT)
        _fill_strip(codes[1][b], y - reach + ROW_STEP, strip)
        for column in range(columns):
            x = _place(column, columns, width - WIDTH)
            first = max(x - low - labels + 1, 0)
            count = min(x - low, width - WIDTH - 1) - first + 1
            if count <= 0:
                continue
            _spread(codes[0][b], y, x, pattern)
            match, margin = _seek(strip, pattern, y, height, (first, count), leasts)
            if not (_has_hole(codes[0][b], (y, x)) or _has_hole(codes[1][b], match)):
                _add_up(guides[0][b], guides[1][b], (y, x), match, sums)
                _report(sums, y, match, margin, found, b, item % rows * columns + column)


@helper
def _fill_strip(codes: Array, top: int, strip: Array) -> None:
    """The outer census bits of the rows from `top` on."""
    for y in range(max(top, 0), min(top + len(strip), len(codes))):
        for x in range(0, codes.shape[1], WORDS):
            v.store(strip[y - top], x, v.cast(v.load_padded(codes[y], x, WORDS, 0) >> OUTER_SHIFT, np.uint8))


@helper
def _spread(codes: Array, y: int, x: int, pattern: Array) -> None:
    """Repeat each of a patch's census bytes over a vector."""
    for row in range(ROWS):
        for column in range(COLUMNS):
            bits = np.uint8(codes[y + (row + 1) * ROW_STEP, x + column * COLUMN_STEP] >> OUTER_SHIFT)
            v.store(pattern, (row * COLUMNS + column) * BYTES, v.splat(bits, BYTES))


@helper
def _seek(
    strip: Array, pattern: Array, y: int, height: int, span: tuple[int, int], leasts: Array
) -> tuple[Corner, int]:
    """The best match in a `span` of columns, and its margin. `leasts` is scratch for the best cost of each row."""
    first, count = span
    reach = len(leasts) // 2
    best = reach
    for rank in range(len(leasts)):
        row = reach + _row_shift(rank)
        lanes = v.splat(np.uint8(WORST), BYTES)
        for start in range(0, count if 0 <= y + row - reach < height - HEIGHT else 0, BYTES):
            lanes = v.minimum(lanes, _costs(strip, pattern, row, first + start, count - start))
        leasts[row] = v.lowest(lanes)
        best = row if leasts[row] < leasts[best] else best
    rival = WORST
    for row in range(len(leasts)):
        rival = min(rival, leasts[row] if abs(row - best) >= RIVAL_ROWS else WORST)
    start = places = 0
    while not places:
        places = v.bits(_costs(strip, pattern, best, first + start, count - start) == leasts[best])
        start += BYTES
    return (y + best - reach, first + start - BYTES + v.first_bit(places)), rival - leasts[best]


@inline
def _costs(strip: Array, pattern: Array, top: int, side: int, count: int) -> Lanes:
    """Of the matches that start in one row of the strip, and WORST after `count` of them."""
    at = top * strip.shape[1] + side
    total = v.splat(np.uint8(0), BYTES)
    for row in range(ROWS):
        for column in range(COLUMNS):
            seen = v.load(strip, at + row * ROW_STEP * strip.shape[1] + column * COLUMN_STEP, BYTES)
            total += v.popcount(seen ^ v.load(pattern, (row * COLUMNS + column) * BYTES, BYTES))
    return v.where(v.lane_numbers(np.uint8, BYTES) < min(count, BYTES), total, WORST)


@helper
def _has_hole(codes: Array, corner: Corner) -> bool:
    holes = 0
    for y in range(corner[0], corner[0] + HEIGHT + 1):
        for step in range(2):
            holes |= v.bits(v.load(codes, y * codes.shape[1] + corner[1] + step, WIDTH) == HOLE)
    return holes != 0


@inline
def _shade(guide: Array, at: int) -> Lanes:
    bands, height, width = guide.shape
    first = v.cast(v.load(guide, at, WIDTH), np.int32)
    middle = v.cast(v.load(guide, at + bands // 2 * height * width, WIDTH), np.int32)
    last = v.cast(v.load(guide, at + (bands - 1) * height * width, WIDTH), np.int32)
    return _grey(first, middle, last)


@inline
def _squares(guide: Array, corner: Corner, row: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    width = guide.shape[2]
    at = (corner[0] + row) * width + corner[1]
    return _haar(_shade(guide, at), _shade(guide, at + 1), _shade(guide, at + width), _shade(guide, at + width + 1))


@helper
def _add_up(base: Array, other: Array, corner: Corner, match: Corner, sums: Array) -> None:
    """Per column: what `algebra.fraction` takes, then the diagonal energy of both patches and of their difference."""
    for term in range(_SUMS):
        v.store(sums, term * WIDTH, v.splat(np.int32(0), WIDTH))
    for row in range(HEIGHT):
        left, left_x, left_y, left_fine = _squares(base, corner, row)
        right, right_x, right_y, right_fine = _squares(other, match, row)
        x = left_x + right_x
        y = left_y + right_y
        terms = (
            x, y, left, right,
            x * x, x * y, y * y, x * left, x * right, y * left, y * right, left * left, left * right, right * right,
            left_fine * left_fine + right_fine * right_fine, (left_fine - right_fine) * (left_fine - right_fine),
        )  # fmt: skip
        for term in range(_SUMS):
            v.store(sums, term * WIDTH, v.load(sums, term * WIDTH, WIDTH) + terms[term])


@inline
def _total(sums: Array, term: int) -> float:
    return np.float64(v.total(v.load(sums, term * WIDTH, WIDTH)))


@inline
def _root(value: float) -> float:
    return math.sqrt(value)


@helper
def _report(sums: Array, y: int, match: Corner, margin: int, found: Array, b: int, patch: int) -> None:
    firsts = _total(sums, 0), _total(sums, 1), _total(sums, 2), _total(sums, 3)
    products = (
        _total(sums, 4), _total(sums, 5), _total(sums, 6), _total(sums, 7), _total(sums, 8),
        _total(sums, 9), _total(sums, 10), _total(sums, 11), _total(sums, 12), _total(sums, 13),
    )  # fmt: skip
    noise = min(_total(sums, 14), _total(sums, 15))
    fraction, precision = _fraction(firsts, products, noise, _SQUARES, _root)
    found[0, b, patch] = match[1] + WIDTH / 2
    found[1, b, patch] = y + HEIGHT / 2
    found[2, b, patch] = match[0] - y + fraction
    found[3, b, patch] = precision
    found[4, b, patch] = margin
    found[5, b, patch] = noise / NOISE_GAIN
