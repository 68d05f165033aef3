import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import probes
from hopmatch_kernels.features.cuda import HOLE
from hopmatch_kernels.probes import Search, algebra
from hopmatch_kernels.triton_tools import block_for, jit_shared, kernel, launch
from hopmatch_kernels.triton_words import bit_count

_COLUMNS_AT_ONCE = 64
RANKS_AT_ONCE = tl.constexpr(4)
HEIGHT = tl.constexpr(probes.HEIGHT)
WIDTH = tl.constexpr(probes.WIDTH)
ROWS = tl.constexpr(probes.ROWS)
COLUMNS = tl.constexpr(probes.COLUMNS)
ROW_STEP = tl.constexpr(probes.ROW_STEP)
COLUMN_STEP = tl.constexpr(probes.COLUMN_STEP)
OUTER_BITS = tl.constexpr(0xFF << probes.OUTER_SHIFT)
WORST = tl.constexpr(probes.WORST)
RIVAL_ROWS = tl.constexpr(probes.RIVAL_ROWS)
NOISE_GAIN = tl.constexpr(probes.NOISE_GAIN)
_place = jit_shared(algebra.place)
_row_shift = jit_shared(algebra.row_shift)
_grey = jit_shared(algebra.grey)
_haar = jit_shared(algebra.haar)
_fraction = jit_shared(algebra.fraction)


def probe(codes: tuple[Tensor, Tensor], guides: tuple[Tensor, Tensor], search: Search) -> Tensor:
    batch, bands, height, width = guides[0].shape
    found = codes[0].new_empty((probes.FIELDS, batch, search.rows * search.columns), dtype=torch.float64)
    constants = {"SHIFTS": block_for(2 * search.reach + 1), "BLOCK": _COLUMNS_AT_ONCE}
    launch(_probe, batch * found.shape[2], *codes, *guides, found, *search, bands, height, width, **constants)
    return found


@kernel
def _probe(
    base: tl.tensor, other: tl.tensor, base_guide: tl.tensor, other_guide: tl.tensor, found: tl.tensor,
    rows: int, columns: int, low: int, labels: int, reach: int, bands: int, height: int, width: int,
    SHIFTS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """One program seeks one patch."""
    patch = tl.program_id(0)
    plane = tl.cast(height, tl.int64) * width
    b = patch // (rows * columns)
    y = _place((patch // columns % rows).to(tl.int64), rows, height - HEIGHT)
    x = _place(patch % columns, columns, width - WIDTH)
    corner = y * width + x
    base += b * plane
    other += b * plane
    cost, margin, shift, match_x = _seek(base + corner, other, y, x - low, labels, reach, height, width, SHIFTS, BLOCK)
    match = (y + shift) * width + match_x

    square = tl.arange(0, WIDTH * WIDTH)
    inside = square < HEIGHT * WIDTH
    at = tl.where(inside, square // WIDTH * width + square % WIDTH, 0)
    holes = tl.where(_has_hole(base + corner + at, width) | _has_hole(other + match + at, width), 1, 0)
    guide = (bands, plane, width, inside)
    left, left_x, left_y, left_fine = _squares(base_guide + b * bands * plane + corner + at, guide)
    right, right_x, right_y, right_fine = _squares(other_guide + b * bands * plane + match + at, guide)
    across = left_x + right_x
    down = left_y + right_y
    sums = (_dot(across, 1), _dot(down, 1), _dot(left, 1), _dot(right, 1))
    products = (
        _dot(across, across), _dot(across, down), _dot(down, down), _dot(across, left), _dot(across, right),
        _dot(down, left), _dot(down, right), _dot(left, left), _dot(left, right), _dot(right, right),
    )  # fmt: skip
    apart = left_fine - right_fine
    noise = tl.minimum(_dot(left_fine, left_fine) + _dot(right_fine, right_fine), _dot(apart, apart))
    fraction, precision = _fraction(sums, products, noise, tl.full((), HEIGHT * WIDTH, tl.float64), _root)

    usable = (cost < WORST) & (tl.max(holes, 0) == 0)
    fields = (match_x + WIDTH // 2, y + HEIGHT // 2, shift + fraction, precision, margin, noise / NOISE_GAIN)
    for field in tl.static_range(len(fields)):
        tl.store(found + field * tl.num_programs(0) + patch, tl.where(usable, fields[field].to(tl.float64), 0.0))


@triton.jit
def _seek(
    patch: tl.tensor, other: tl.tensor, y: tl.tensor, landing: tl.tensor, labels: tl.tensor, reach: tl.tensor,
    height: tl.tensor, width: tl.tensor, SHIFTS: tl.constexpr, BLOCK: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:  # fmt: skip
    """The least cost, its margin, its shift in rows and its column. `landing` is the column of label 0."""
    batch = tl.arange(0, SHIFTS // RANKS_AT_ONCE)[:, None]
    rank = batch * RANKS_AT_ONCE + tl.arange(0, RANKS_AT_ONCE)[None, :]
    leasts = tl.full(rank.shape, WORST, tl.int32)
    columns = tl.zeros_like(rank)
    start = tl.maximum(landing - labels + 1, 0)
    end = tl.minimum(landing, width - WIDTH - 1)
    while start <= end:
        column = start + tl.arange(0, BLOCK)[None, :]
        first = 0
        while first <= 2 * reach:
            ranks = first + tl.arange(0, RANKS_AT_ONCE)[:, None]
            row = y + _row_shift(ranks)
            exists = (ranks <= 2 * reach) & (row >= 0) & (row < height - HEIGHT) & (column <= end)
            total = _bits_apart(patch, other + tl.where(exists, row * width + column, 0), width)
            keyed = tl.min(tl.where(exists, total, WORST) * BLOCK + column - start, 1)[None, :]
            is_less = (batch * RANKS_AT_ONCE == first) & (keyed // BLOCK < leasts)
            columns = tl.where(is_less, start + keyed % BLOCK, columns)
            leasts = tl.where(is_less, keyed // BLOCK, leasts)
            first += RANKS_AT_ONCE
        start += BLOCK
    best = tl.min(leasts * SHIFTS + rank)
    shift = _row_shift(best % SHIFTS)
    rival = tl.min(tl.where(tl.abs(_row_shift(rank) - shift) >= RIVAL_ROWS, leasts, WORST))
    return best // SHIFTS, rival - best // SHIFTS, shift, tl.sum(tl.where(rank == best % SHIFTS, columns, 0))


@triton.jit
def _bits_apart(patch: tl.tensor, corners: tl.tensor, width: tl.tensor) -> tl.tensor:
    """How many of the outer census bits differ between a patch and each of those at `corners`."""
    total = 0
    for line in tl.static_range(1, ROWS + 1):
        down = width * (line * ROW_STEP)
        for pixel in tl.static_range(COLUMNS):
            apart = tl.load(corners + down + pixel * COLUMN_STEP) ^ tl.load(patch + down + pixel * COLUMN_STEP)
            total += bit_count(apart & OUTER_BITS)
    return total


@triton.jit
def _has_hole(codes: tl.tensor, width: tl.tensor) -> tl.tensor:
    above = (tl.load(codes) == HOLE) | (tl.load(codes + 1) == HOLE)
    return above | (tl.load(codes + width) == HOLE) | (tl.load(codes + width + 1) == HOLE)


@triton.jit
def _shade(pixels: tl.tensor, guide: tl.tuple) -> tl.tensor:
    bands, plane, _, inside = guide
    first = tl.load(pixels, mask=inside, other=0).to(tl.int32)
    middle = tl.load(pixels + bands // 2 * plane, mask=inside, other=0).to(tl.int32)
    return _grey(first, middle, tl.load(pixels + (bands - 1) * plane, mask=inside, other=0).to(tl.int32))


@triton.jit
def _squares(pixels: tl.tensor, guide: tl.tuple) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    below = pixels + guide[2]
    return _haar(_shade(pixels, guide), _shade(pixels + 1, guide), _shade(below, guide), _shade(below + 1, guide))


@triton.jit
def _dot(first: tl.tensor, second: tl.tensor) -> tl.tensor:
    return tl.sum(first * second, 0).to(tl.float64)


@triton.jit
def _root(value: tl.tensor) -> tl.tensor:
    return tl.sqrt(value)
