"""Message passing that streams through a volume twice and stores a quarter of a byte per neuron.

A work item is half of the rows of one view. First the halves pass their vertical messages inwards, to the middle, and
note the beliefs that enter each band of rows. Then each takes up the other's beliefs and works outwards, where a band
gets all four messages and is read off while it is still in the cache.

Four cells advance together, as `quads`: a band's four rows along them, and four of its columns down them.
"""

import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.numba_tools import Array, allocator, draw, empty, helper, inline, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import WORDS, Lanes
from hopmatch_kernels.paths import Peaks, Penalties, costs, quads
from hopmatch_kernels.paths.peaks import find_labels, find_rivals, measure
from hopmatch_kernels.paths.quads import CELLS
from hopmatch_kernels.volume import ABSENT, Census
from hopmatch_kernels.volume.cpu import Terms

_STRETCH = 32  # Columns whose costs are computed at once, and are still in the nearest cache when they are used.
_SHADES = 2 * WORDS  # Pixels that hold WORDS cells.
Source = tuple[Array, Array, Array, Terms, int]  # Stored costs or none, both views' codes, the terms and the cell.
Band = tuple[int, int, int, int]  # The view, the item, the first row of cells, and how many rows there are.
Caps = tuple[Array, Array]  # The price of a jump from above, (CELLS + 1, columns) bytes, and from the left, as quads.


def strongest(cost: Tensor, guide: Tensor, penalties: Penalties) -> Peaks:
    no_codes = np.empty((0, 0, 0), np.int32)
    shades = np.ascontiguousarray(guide.numpy()[:, None])
    source = np.ascontiguousarray(cost.numpy()), no_codes, no_codes, (0, 0, cost.shape[3], 0, 0), 1
    return _run(source, (shades, shades), 1, penalties)[0]


def strongest_in_both_views(
    left: Census, guides: tuple[Tensor, Tensor], cell: int, penalties: Penalties
) -> tuple[Peaks, Tensor]:
    source = np.empty((0, 0, 0, 0), np.uint8), left.base.numpy(), left.other.numpy(), left[2:], cell
    return _run(source, (guides[0].numpy(), guides[1].numpy()), 2, penalties)


def _run(source: Source, guides: tuple[Array, Array], views: int, penalties: Penalties) -> tuple[Peaks, Tensor]:
    batch, _, *pixels = guides[0].shape
    depth = v.round_up(source[3][2], WORDS)
    height, width = (-(-size // source[4]) for size in pixels)
    # The beliefs of four columns are followed by the least of each. Two more rows hold what the halves hand over.
    notes = empty((views, batch, -(-height // CELLS) + 2, -(-width // CELLS), depth + WORDS), np.uint32)
    label = empty((views, batch, height, width), np.int16)
    position = empty(label.shape[1:], np.float32)
    margin = empty(label.shape[1:], np.uint8)
    arguments = source, guides, tuple(penalties), notes, (label, position, margin)
    for inwards in True, False:
        run_parallel(_pass_halves, 2 * views * batch, label.size * depth / 12, inwards, *arguments)
    return Peaks(*map(torch.from_numpy, (label[0], position, margin))), torch.from_numpy(label[-1])


@kernel
def _pass_halves(
    queue: Array, inwards: bool, source: Source, guides: tuple[Array, Array], penalties: tuple[int, int, int],
    notes: Array, peaks: tuple[Array, Array, Array],
) -> None:  # fmt: skip
    views, _, height, width = peaks[0].shape
    bands = notes.shape[2] - 2
    columns = notes.shape[3] * CELLS
    depth = notes.shape[4] - WORDS
    cost = _quads(columns, depth)
    _forget(cost[width:])  # Cells past the image cost nothing, so they send nothing into it.
    total_bytes = v.aligned_bytes(columns * depth * CELLS)
    total = total_bytes.view(np.uint32).reshape(columns, depth)
    tiles = _quads(CELLS, depth), _quads(CELLS, depth)
    along = _quads(2, depth + WORDS)
    pitch = (source[1].shape[2] + depth) // WORDS * WORDS + WORDS
    planes = _quads(2 * costs.PLANES, pitch).reshape(2, costs.PLANES, pitch)
    caps = np.empty((CELLS + 1, columns + WORDS), np.uint8), np.empty(columns + WORDS, np.uint32)
    labels = np.empty((columns, CELLS), np.int16)
    rivals = np.empty((columns, CELLS), np.uint8)
    around = np.empty((3, width + WORDS), np.uint8)
    by_cell = total_bytes.reshape(columns, depth, CELLS)
    for item in draw(queue):
        view, lower, b = item % views, item // views % 2, item // views // 2
        first, last = (bands // 2, bands) if lower else (0, bands // 2)
        down = np.int64(inwards != (lower == 1))
        beliefs = notes[view, b, down]
        if inwards:
            _forget(beliefs)
        for done in range(last - first):
            number = first + done if down else last - 1 - done
            top = number * CELLS
            band = view, b, top, min(CELLS, height - top)
            note = notes[view, b, 2 + number]
            _set_caps(guides[view][b, guides[view].shape[1] // 2], source[4], top, penalties, caps)
            _unpack(source, band, planes)
            for start in range(0, width, _STRETCH):
                _set_costs(source, band, planes, start, cost[start : min(start + _STRETCH, width)])
                some = start // CELLS, min(start + _STRETCH, columns) // CELLS
                if inwards:
                    _pass_inwards(cost, caps[0], some, penalties[0], down, beliefs, note, tiles[0])
                else:
                    _pass_both_ways(cost, caps[0], some, penalties[0], down, beliefs, note, tiles, total)
            if inwards:
                continue
            _pass_along(cost, caps[1], width, penalties[0], along, total)
            find_labels(total, labels)
            if view == 0:
                find_rivals(total, labels, rivals)
            for row in range(band[3]):
                label = peaks[0][view, b, top + row]
                for x in range(width):
                    label[x] = labels[x, np.uint64(row)]
                if view == 0:
                    measure(by_cell, row, label, rivals, around, peaks[1][b, top + row], peaks[2][b, top + row])


@allocator
def _quads(rows: int, columns: int) -> Array:
    return v.aligned_bytes(rows * columns * CELLS).view(np.uint32).reshape(rows, columns)


@inline
def _terms_of(source: Source, view: int) -> Terms:
    terms = source[3]
    return 2 * view - 1, terms[1], terms[2], terms[3], terms[4]


@helper
def _unpack(source: Source, band: Band, planes: Array) -> None:
    stored, left, right, _, cell = source
    view, b, top, _ = band
    if not len(stored):
        base, other = (right, left) if view else (left, right)
        for step in range(cell):
            costs.unpack(base[b], other[b], _terms_of(source, view), top * cell + step, cell, planes[step])


@helper
def _set_costs(source: Source, band: Band, planes: Array, first: int, out: Array) -> None:
    """Of the columns from `first`."""
    stored, left, _, _, cell = source
    view, b, top, rows = band
    if len(stored):
        costs.stored_band(stored[b], top, first, rows, out)
    else:
        costs.census_band(planes, _terms_of(source, view), left.shape[2], cell, first, rows, out)


@inline
def _transpose(tile: Array, first: int, out: Array, out_first: int) -> None:
    """From four columns with a byte for each row to four rows with a byte for each column, or back."""
    depth = tile.shape[1]
    z = 0
    while z < v.opaque(depth):
        at = first * depth + z
        a, b, c, d = quads.transposed(
            quads.load(tile, at), quads.load(tile, at + depth),
            quads.load(tile, at + 2 * depth), quads.load(tile, at + 3 * depth),
        )  # fmt: skip
        at = out_first * depth + z
        quads.store(out, at, a)
        quads.store(out, at + depth, b)
        quads.store(out, at + 2 * depth, c)
        quads.store(out, at + 3 * depth, d)
        z += WORDS


@inline
def _copy(source: Array, target: Array) -> None:
    at = 0
    while at < v.opaque(source.size):
        v.store(target, at, v.load(source, at, WORDS))
        at += WORDS


@helper
def _forget(beliefs: Array) -> None:
    """Equal beliefs send nothing, so they start a line."""
    for at in range(0, beliefs.size, WORDS):
        quads.store(beliefs, at, quads.filled(0))


@helper
def _set_caps(guide: Array, cell: int, top: int, penalties: tuple[int, int, int], caps: Caps) -> None:
    """The price of a jump into each cell of a band and of the row below it."""
    _, jump, edge_jump = penalties
    vertical, lateral = caps
    last = len(guide) - 1
    for row in range(CELLS + 1):
        here = guide[min((top + row) * cell, last)]
        above = guide[min(max(top + row - 1, 0) * cell, last)]
        for x in range(0, len(lateral) - WORDS + 1, WORDS):
            shade = _shades(here, x, cell)
            contrast = v.distance(shade, _shades(above, x, cell))
            v.store(vertical[row], x, v.maximum(v.subtract_saturated(jump, contrast), edge_jump))
            if row < CELLS:
                contrast = v.distance(shade, _shades(here, x - 1, cell))
                cap = v.cast(v.maximum(v.subtract_saturated(jump, contrast), edge_jump), np.uint32)
                v.store(lateral, x, v.load(lateral, x, WORDS) >> 8 | cap << 24)


@inline
def _shades(row: Array, x: int, cell: int) -> Lanes:
    if cell == 2:
        return v.pick(v.load_padded(row, 2 * x, _SHADES, 0), 0, 2, WORDS)
    return v.load_padded(row, x, WORDS, 0)


@inline
def _vertical_cap(caps: Array, quad: int, row: int, down: int) -> Lanes:
    return quads.from_cells(v.load(caps, (row + 1 - down) * caps.shape[1] + quad * CELLS, CELLS))


@helper
def _pass_inwards(
    cost: Array, caps: Array, some: tuple[int, int], step: int, down: int, beliefs: Array, note: Array, tile: Array
) -> None:
    """Note the beliefs of `some` quads of columns, and move them through the band."""
    for quad in range(*some):
        _transpose(cost, quad * CELLS, tile, 0)
        _copy(beliefs[quad], note[quad])
        for done in range(CELLS):
            row = done if down else CELLS - 1 - done
            _step(tile, row, _vertical_cap(caps, quad, row, down), step, beliefs, quad, None, None)


@helper
def _pass_both_ways(
    cost: Array, caps: Array, some: tuple[int, int], step: int, down: int, beliefs: Array, note: Array,
    tiles: tuple[Array, Array], total: Array,
) -> None:  # fmt: skip
    """Set `total` to `cost` plus both vertical messages, in `some` quads of columns."""
    tile, sums = tiles
    for quad in range(*some):
        _transpose(cost, quad * CELLS, tile, 0)
        for done in range(CELLS):
            row = done if down else CELLS - 1 - done
            back = CELLS - 1 - row
            source = sums if 2 * done >= CELLS else tile  # The two directions cross halfway.
            _step(tile, row, _vertical_cap(caps, quad, row, down), step, beliefs, quad, source, sums)
            _step(tile, back, _vertical_cap(caps, quad, back, 1 - down), step, note, quad, source, sums)
        _transpose(sums, 0, total, quad * CELLS)


@helper
def _pass_along(cost: Array, caps: Array, width: int, step: int, beliefs: Array, total: Array) -> None:
    """Each step waits for the one before, so both directions advance side by side."""
    _forget(beliefs)
    for x in range(width):
        _step(cost, x, quads.load_one(caps, x), step, beliefs, 0, total, total)
        _step(cost, width - 1 - x, quads.load_one(caps, width - x), step, beliefs, 1, total, total)


@inline
def _step(
    cost: Array, place: int, cap: Lanes, step: int, beliefs: Array, line: int, source: Array, total: Array | None
) -> None:
    """Move `beliefs[line]` on to the cells `cost[place]`. There, `total` becomes `source` plus their message."""
    depth = cost.shape[1]
    start = line * beliefs.shape[1]
    least = quads.load(beliefs, start + depth)
    absent = quads.filled(ABSENT)
    quads.store(beliefs, start + depth, absent)  # It follows the last block.
    before = absent
    here = quads.load(beliefs, start)
    lowest = absent
    z = 0
    while z < v.opaque(depth):
        after = quads.load(beliefs, start + z + WORDS)
        nearby = v.minimum(quads.labels_before(before, here), quads.labels_after(here, after))
        message = v.minimum(v.minimum(here, v.add_saturated(nearby, step)) - least, cap)
        at = place * depth + z
        belief = v.add_saturated(quads.load(cost, at), message)
        if total is not None:
            quads.store(total, at, v.add_saturated(quads.load(source, at), message))
        quads.store(beliefs, start + z, belief)
        lowest = v.minimum(lowest, belief)
        before = here
        here = after
        z += WORDS
    quads.store(beliefs, start + depth, quads.lowest(lowest))
