"""Each lane is a row and a column. The turns t and -t share their products."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import turns
from hopmatch_kernels.triton_tools import INF, kernel, launch, row_tile

HARMONICS = tl.constexpr(turns.HARMONICS)
TURNS = tl.constexpr(turns.TURNS)
COSINES = tl.constexpr(tuple(turns.COSINES.ravel().tolist()))
SINES = tl.constexpr(tuple(turns.SINES.ravel().tolist()))
_ROWS, _COLUMNS = 8, 32  # Two pairs for each thread, which holds 4 * HARMONICS sums for each.


def correlate(rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
    batch, height, _, _, rings = rows.shape
    width = columns.shape[4]
    score = rows.new_empty((batch, 2, height, width))
    turn = torch.empty_like(score, dtype=torch.uint8)
    programs = batch * triton.cdiv(height, _ROWS) * triton.cdiv(width, _COLUMNS)
    launch(_correlate, programs, rows, columns, score, turn, height, width, rings, ROWS=_ROWS, COLUMNS=_COLUMNS)
    return score, turn


@kernel
def _correlate(
    rows: tl.tensor, columns: tl.tensor, score: tl.tensor, turn: tl.tensor, height: int, width: int, rings: int,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    b, band, column = row_tile(tl.cdiv(height, ROWS), width, COLUMNS)
    row = band * ROWS + tl.arange(0, ROWS)[:, None]
    column = column[None, :]
    rows += (b * height + tl.minimum(row, height - 1)) * HARMONICS * 2 * rings
    columns += b * HARMONICS * 2 * rings * width + tl.minimum(column, width - 1)
    plain, mirrored = (), ()
    for harmonic in tl.static_range(HARMONICS):
        first = 2 * harmonic * rings
        cc, cs, sc, ss = _sum_over_rings(rows + first, columns + first * width, width, rings, ROWS, COLUMNS)
        plain += (cc + ss, sc - cs)
        mirrored += (cc - ss, -sc - cs)
    inside = (row < height) & (column < width)
    for side in tl.static_range(2):
        best, best_turn = _best_turn(mirrored if side else plain)
        at = ((2 * b + side) * height + row) * width + column
        tl.store(score + at, best, mask=inside)
        tl.store(turn + at, best_turn.to(tl.uint8), mask=inside)


@triton.jit
def _sum_over_rings(
    rows: tl.tensor, columns: tl.tensor, width: int, rings: int, ROWS: tl.constexpr, COLUMNS: tl.constexpr
) -> tl.tuple:
    """For one harmonic, the products of the rows' cosine and sine terms with the columns'."""
    cc = tl.zeros((ROWS, COLUMNS), tl.float32)
    cs = tl.zeros_like(cc)
    sc = tl.zeros_like(cc)
    ss = tl.zeros_like(cc)
    ring = 0
    while ring < rings:
        row_cosine = tl.load(rows + ring)
        row_sine = tl.load(rows + rings + ring)
        cosine = tl.load(columns + ring * width)
        sine = tl.load(columns + (rings + ring) * width)
        cc += cosine * row_cosine
        cs += sine * row_cosine
        sc += cosine * row_sine
        ss += sine * row_sine
        ring += 1
    return cc, cs, sc, ss


@triton.jit
def _best_turn(terms: tl.tuple) -> tuple[tl.tensor, tl.tensor]:
    """`terms` has the factor of each harmonic's cosine, and then of its sine."""
    best = tl.full(terms[0].shape, -INF, tl.float32)
    best_turn = tl.zeros(terms[0].shape, tl.int32)
    for t in tl.static_range(TURNS // 2 + 1):
        even, odd = 0.0, 0.0
        for harmonic in tl.static_range(HARMONICS):
            even += terms[2 * harmonic] * COSINES[t * HARMONICS + harmonic]
            odd += terms[2 * harmonic + 1] * SINES[t * HARMONICS + harmonic]
        value = even + tl.abs(odd)
        best_turn = tl.where(value > best, tl.where(odd < 0, (TURNS - t) % TURNS, t), best_turn)
        best = tl.where(value > best, value, best)
    return best, best_turn
