"""Vectors that hold WORDS labels of four cells: a word for each label, and in it a byte for each cell.

So a range of labels is padded to WORDS and not to BYTES, and four cells share each search for a least value. In memory,
quads are arrays of uint32.
"""

import numpy as np

from hopmatch_kernels.numba_tools import Array, inline
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import BYTES, WORDS, Lanes

CELLS = 4
Four = tuple[Lanes, Lanes, Lanes, Lanes]


def _swap(words: int) -> Lanes:
    return v.shuffle(lambda lanes: [(lane ^ CELLS * words) % lanes for lane in range(lanes)])


def _mix(size: int, half: int) -> Lanes:
    """Of each two neighbouring groups of `size` bytes, takes one from both vectors."""
    return v.shuffle(lambda lanes: [(at & ~size) + half * size + bool(at & size) * lanes for at in range(lanes)])


_swap_8, _swap_4, _swap_2, _swap_1 = map(_swap, (8, 4, 2, 1))
_even_bytes = _mix(1, 0)
_odd_bytes = _mix(1, 1)
_even_pairs = _mix(2, 0)
_odd_pairs = _mix(2, 1)
_first_word = v.shuffle(lambda lanes: list(range(CELLS)) * WORDS)
# For neighbouring blocks (first, second), as `lanes_before` and `lanes_after`:
labels_before = v.shuffle(lambda lanes: range(lanes - CELLS, 2 * lanes - CELLS))
labels_after = v.shuffle(lambda lanes: range(CELLS, lanes + CELLS))


@inline
def load(quads: Array, at: int) -> Lanes:
    return v.reinterpret(v.load(quads, at, WORDS), np.uint8)


@inline
def store(quads: Array, at: int, block: Lanes) -> None:
    v.store(quads, at, v.reinterpret(block, np.uint32))


@inline
def repeated(word: int) -> Lanes:
    """One value for each cell, at every label."""
    return v.reinterpret(v.splat(np.uint32(word), WORDS), np.uint8)


@inline
def load_one(quads: Array, at: int) -> Lanes:
    """The same from a word in memory."""
    return from_cells(v.reinterpret(v.load(quads, at, 1), np.uint8))


@inline
def from_cells(cells: Lanes) -> Lanes:
    """The same from a vector of CELLS bytes."""
    return _first_word(cells, cells)


@inline
def filled(value: int) -> Lanes:
    return v.splat(np.uint8(value), BYTES)


@inline
def label_numbers() -> Lanes:
    return v.lane_numbers(np.uint8, BYTES) >> 2


@inline
def lowest(block: Lanes) -> Lanes:
    """Each cell's least value, at every label."""
    block = v.minimum(block, _swap_8(block, block))
    block = v.minimum(block, _swap_4(block, block))
    block = v.minimum(block, _swap_2(block, block))
    return v.minimum(block, _swap_1(block, block))


@inline
def transposed(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Four:
    """In each word, byte j of the i-th result is byte i of the j-th argument."""
    first, second = _even_bytes(a, b), _odd_bytes(a, b)
    third, fourth = _even_bytes(c, d), _odd_bytes(c, d)
    return _even_pairs(first, third), _even_pairs(second, fourth), _odd_pairs(first, third), _odd_pairs(second, fourth)
