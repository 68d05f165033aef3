"""The costs of a band of CELLS rows of cells on the CPU, as quads: (columns, depth), with a byte for each row."""

import numpy as np

from hopmatch_kernels.features import FLAT, HOLE
from hopmatch_kernels.numba_tools import Array, helper, inline
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import WORDS, Lanes
from hopmatch_kernels.paths import quads
from hopmatch_kernels.paths.quads import CELLS, Four
from hopmatch_kernels.volume import ABSENT
from hopmatch_kernels.volume.cpu import Terms, compare, landing

PLANES = 7  # The three bytes of the base view's codes, its blind cost, and the three of the other view's.
_OTHER = 4


@helper
def unpack(base: Array, other: Array, terms: Terms, y: int, cell: int, planes: Array) -> None:
    """Fill `planes` (PLANES, length) from every `cell`-th row of codes from `y` on."""
    pitch = planes.shape[1]
    last = len(base) - 1
    rows = min(y, last), min(y + cell, last), min(y + 2 * cell, last), min(y + 3 * cell, last)
    for at in range(0, base.shape[1], WORDS):
        first, second, gradient, blind = quads.transposed(
            _base_words(base[rows[0]], terms, at), _base_words(base[rows[1]], terms, at),
            _base_words(base[rows[2]], terms, at), _base_words(base[rows[3]], terms, at),
        )  # fmt: skip
        quads.store(planes, at, first)
        quads.store(planes, pitch + at, second)
        quads.store(planes, 2 * pitch + at, gradient)
        quads.store(planes, 3 * pitch + at, blind)
    for at in range(0, pitch, WORDS):
        first, second, gradient, _ = quads.transposed(
            _other_words(other[rows[0]], terms, at), _other_words(other[rows[1]], terms, at),
            _other_words(other[rows[2]], terms, at), _other_words(other[rows[3]], terms, at),
        )  # fmt: skip
        quads.store(planes, _OTHER * pitch + at, first)
        quads.store(planes, (_OTHER + 1) * pitch + at, second)
        quads.store(planes, (_OTHER + 2) * pitch + at, gradient)


@inline
def _base_words(codes: Array, terms: Terms, at: int) -> Lanes:
    """The blind cost takes the byte that a code leaves free."""
    words = v.load_padded(codes, at, WORDS, HOLE)
    return v.reinterpret(v.where(words == FLAT, words, words | terms[4] << 24), np.uint8)


@inline
def _other_words(codes: Array, terms: Terms, at: int) -> Lanes:
    return v.reinterpret(landing(codes, terms, at), np.uint8)


@helper
def census_band(planes: Array, terms: Terms, width: int, cell: int, first: int, rows: int, out: Array) -> None:
    """Fill `out` for the columns from `first`, from the `planes` of the first and the last row of pixels in a cell."""
    sign, _, labels, gradient_cap, _ = terms
    pitch = planes.shape[2]
    count, depth = out.shape
    cap = quads.filled(gradient_cap)
    exists = quads.repeated(0xFFFFFFFF >> 8 * (CELLS - rows))
    mirror = 0 if sign > 0 else width - 1
    for column in range(count):
        x = (first + column) * cell
        last_x = min(x + cell - 1, width - 1)
        upper = _code(planes, x, pitch)
        lower = _code(planes, PLANES * pitch + last_x, pitch)
        upper_at = _OTHER * pitch + mirror + sign * x
        lower_at = (PLANES + _OTHER) * pitch + mirror + sign * last_x
        z = 0
        while z < v.opaque(depth):
            total = compare(upper, _codes(planes, upper_at + z, pitch), cap)
            if cell == 2:
                total += compare(lower, _codes(planes, lower_at + z, pitch), cap)
            quads.store(out, column * depth + z, total & exists)
            z += WORDS
    _mark_absent(labels, out)


@helper
def stored_band(volume: Array, top: int, first: int, rows: int, out: Array) -> None:
    """The same from a `volume` (H, W, Z)."""
    for column in range(len(out)):
        for z in range(0, out.shape[1], WORDS):
            words = v.splat(np.uint32(0), WORDS)
            for row in range(rows):
                words |= v.cast(v.load_padded(volume[top + row, first + column], z, WORDS, 0), np.uint32) << 8 * row
            v.store(out[column], z, words)
    _mark_absent(volume.shape[2], out)


@inline
def _mark_absent(labels: int, out: Array) -> None:
    count, depth = out.shape
    absent = v.where(quads.label_numbers() < labels - depth + WORDS, 0, quads.filled(ABSENT))
    for column in range(count if labels < depth else 0):
        at = (column + 1) * depth - WORDS
        quads.store(out, at, quads.load(out, at) | absent)


@inline
def _code(planes: Array, at: int, pitch: int) -> Four:
    return (
        quads.load_one(planes, at), quads.load_one(planes, at + pitch),
        quads.load_one(planes, at + 2 * pitch), quads.load_one(planes, at + 3 * pitch),
    )  # fmt: skip


@inline
def _codes(planes: Array, at: int, pitch: int) -> tuple[Lanes, Lanes, Lanes]:
    return quads.load(planes, at), quads.load(planes, at + pitch), quads.load(planes, at + 2 * pitch)
