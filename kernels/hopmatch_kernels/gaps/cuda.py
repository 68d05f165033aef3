import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels.cross_check import Checked
from hopmatch_kernels.cross_check.cuda import NONE
from hopmatch_kernels.gaps import Prices
from hopmatch_kernels.triton_tools import block_for, kernel, launch, warps_for

NEVER = tl.constexpr(2**30)  # The price of a source that does not exist.
_ROWS, _COLUMNS = 64, 16  # Cells that are scanned at once.


def fill_gaps(
    checked: Checked, guesses: Tensor, right_labels: Tensor, guide: Tensor, low: int, cell: int, prices: Prices
) -> Tensor:
    batch, bands, height, width = guide.shape
    rows, columns = guesses.shape[1:]
    sources = guide.new_empty((batch, 2, rows, columns), dtype=torch.int32)
    programs = 2 * batch * triton.cdiv(columns, _COLUMNS)
    launch(_scan_columns, programs, checked.support, sources, rows, columns, ROWS=_ROWS, COLUMNS=_COLUMNS)

    state = guide.new_empty((batch, height, width), dtype=torch.int16)
    block = block_for(columns, 256)
    arguments = *checked, sources, guesses, right_labels, guide, state, low, *prices, bands, height, width
    launch(_fill_gaps, batch * rows, *arguments, CELL=cell, BLOCK=block, warps=warps_for(block, 2))
    return state


@triton.jit
def _latest(earlier: tl.tensor, later: tl.tensor) -> tl.tensor:
    return tl.where(later < 0, earlier, later)


@kernel
def _scan_columns(
    support: tl.tensor, sources: tl.tensor, rows: int, columns: int, ROWS: tl.constexpr, COLUMNS: tl.constexpr
) -> None:
    """The row of the nearest source above each cell, and of that below it, or -1. A program walks one way."""
    tiles = tl.cdiv(columns, COLUMNS)
    walk = (tl.program_id(0) // tiles).to(tl.int64)
    upwards = walk % 2 == 1
    column = tl.program_id(0) % tiles * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    reached = tl.full((1, COLUMNS), -1, tl.int32)
    first = 0
    while first < rows:
        step = first + tl.arange(0, ROWS)[:, None]
        row = tl.where(upwards, rows - 1 - step, step)
        inside = (step < rows) & (column < columns)
        is_source = tl.load(support + (walk // 2 * rows + row) * columns + column, mask=inside, other=0) > 0
        nearest = tl.maximum(tl.associative_scan(tl.where(is_source, step, -1), 0, _latest), reached)
        source = tl.where(nearest < 0, -1, tl.where(upwards, rows - 1 - nearest, nearest))
        tl.store(sources + (walk * rows + row) * columns + column, source, mask=inside)
        reached = tl.max(nearest, 0)[None, :]
        first += ROWS


@kernel
def _fill_gaps(
    labels: tl.tensor, support: tl.tensor, sources: tl.tensor, guesses: tl.tensor, right_labels: tl.tensor,
    guide: tl.tensor, state: tl.tensor, low: int, per_cell: int, vertical: int, per_step: int, most_contrast: int,
    nearness: int, most_nearness: int, hiding: int, bands: int, height: int, width: int,
    CELL: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """One program fills one row of cells."""
    rows = tl.cdiv(height, CELL)
    columns = tl.cdiv(width, CELL)
    b = (tl.program_id(0) // rows).to(tl.int64)
    y = (tl.program_id(0) % rows).to(tl.int64)
    x = tl.arange(0, BLOCK)
    inside = x < columns
    line = (b * rows + y) * columns
    filled = tl.load(labels + line + x, mask=inside, other=NONE).to(tl.int32)
    is_gap = inside & (filled == NONE)
    marked = tl.where(tl.load(support + line + x, mask=inside, other=0) > 0, x, -1)
    before = tl.associative_scan(marked, 0, _latest)
    after = tl.associative_scan(marked, 0, _latest, reverse=True)
    background = tl.minimum(
        tl.load(labels + line + before, mask=before >= 0, other=NONE),
        tl.load(labels + line + after, mask=after >= 0, other=NONE),
    )

    least = tl.full((BLOCK,), NEVER, tl.int32)
    for rank in tl.static_range(4):
        if rank < 2:
            row = y + tl.zeros_like(x)
            column = before if rank == 0 else after
        else:
            row = tl.load(sources + ((2 * b + rank - 2) * rows + y) * columns + x, mask=is_gap, other=-1).to(tl.int64)
            column = x
        exists = is_gap & (row >= 0) & (column >= 0)
        label = tl.load(labels + (b * rows + row) * columns + column, mask=exists, other=NONE).to(tl.int32)
        contrast = tl.zeros_like(x)
        for band in range(bands):
            plane = guide + (b * bands + band) * height * width
            here = tl.load(plane + (y * width + x) * CELL, mask=exists, other=0).to(tl.int32)
            there = tl.load(plane + (row * width + column) * CELL, mask=exists, other=0).to(tl.int32)
            contrast = tl.maximum(contrast, tl.abs(here - there))
        landing = x * CELL - low - label
        in_view = exists & (landing >= 0) & (landing < width)
        hides = tl.load(right_labels + line + landing // CELL, mask=in_view, other=NONE) < label - 1
        price = per_cell * (tl.abs(row - y).to(tl.int32) + tl.abs(column - x)) + vertical * (rank // 2)
        price += tl.where(hides, hiding, 0) + per_step * tl.minimum(contrast, most_contrast)
        price += nearness * tl.minimum(tl.maximum(label - background, -most_nearness), most_nearness)
        cheaper = exists & (price < least)
        filled = tl.where(cheaper, label, filled)
        least = tl.where(cheaper, price, least)

    if tl.max((inside & (filled == NONE)).to(tl.int32), 0) > 0:
        known = tl.where(filled == NONE, -1, filled)
        behind = tl.associative_scan(known, 0, _latest)
        ahead = tl.associative_scan(known, 0, _latest, reverse=True)
        filled = tl.minimum(tl.where(behind < 0, NONE, behind), tl.where(ahead < 0, NONE, ahead))
        filled = tl.where(filled == NONE, tl.load(guesses + line + x, mask=inside, other=0).to(tl.int32), filled)
    for dy in tl.static_range(CELL):
        for dx in tl.static_range(CELL):
            in_image = x * CELL + dx < tl.where(y * CELL + dy < height, width, 0)
            tl.store(state + (b * height + y * CELL + dy) * width + x * CELL + dx, filled.to(tl.int16), mask=in_image)
