import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.cross_check import NONE
from hopmatch_kernels.features import FLAT, HOLE
from hopmatch_kernels.numba_tools import Array, draw, empty, helper, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import WORDS
from hopmatch_kernels.paths import Peaks

_ROWS = 16  # Rows of cells per work item.


def cross_check(
    left: Peaks, right_labels: Tensor, left_codes: Tensor, right_codes: Tensor, low: int, cell: int, backing: int
) -> tuple[Tensor, Tensor]:
    state, support = empty(left_codes.shape, np.int16), empty(left.margin.shape, np.uint8)
    inputs = (tensor.numpy() for tensor in (left.label, left.margin, right_labels, left_codes, right_codes))
    items = -(-support.shape[0] * support.shape[1] // _ROWS)
    run_parallel(_cross_check, items, 3 * support.size, *inputs, low, cell, backing, state, support)
    return torch.from_numpy(state), torch.from_numpy(support)


@kernel
def _cross_check(
    queue: Array, label: Array, margin: Array, right_label: Array, own: Array, other: Array,
    low: int, cell: int, backing: int, state: Array, support: Array,
) -> None:  # fmt: skip
    batch, rows, columns = label.shape
    filled, backed = np.empty(columns + WORDS, np.int16), np.empty(columns, np.int16)
    for item in draw(queue):
        for row in range(item * _ROWS, min((item + 1) * _ROWS, batch * rows)):
            b, y = row // rows, row % rows
            codes = own[b, y * cell], other[b, y * cell]
            backed[:] = -backing
            for near in range(max(y - 1, 0), min(y + 2, rows)):
                _add_backing(label[b, y], label[b, near], margin[b, near], backed)
            _check_row(label[b, y], margin[b, y], right_label[b, y], codes, low, cell, backed, filled, support[b, y])
            _fill_row(label[b, y], filled, cell, state[b], y * cell)


@helper
def _add_backing(label: Array, near_label: Array, near_margin: Array, backed: Array) -> None:
    for shift in range(-1, 2):
        first, near_first = np.uint64(shift < 0), np.uint64(shift > 0)
        for step in range(np.uint64(len(label) - abs(shift))):
            alike = np.uint16(near_label[near_first + step] - label[first + step] + 1) <= 2
            backed[first + step] += near_margin[near_first + step] * alike


@helper
def _check_row(
    label: Array, margin: Array, right_label: Array, codes: tuple[Array, Array], low: int, cell: int,
    backed: Array, filled: Array, support: Array,
) -> None:  # fmt: skip
    own, other = codes
    for column in range(len(label)):
        x = column * cell - low - label[column]
        inside = min(max(x, 0), len(own) - 1)
        code = own[np.uint64(column * cell)]
        agreed = (abs(right_label[np.uint64(inside >> (cell - 1))] - label[column]) <= 1) & (backed[column] >= 0)
        kept = agreed & (margin[column] > 0) & (code != HOLE) & (inside == x) & (other[np.uint64(inside)] != HOLE)
        filled[column] = label[column] if kept else NONE
        support[column] = margin[column] * (kept & (code != FLAT))


@helper
def _fill_row(label: Array, filled: Array, cell: int, state: Array, y: int) -> None:
    columns, start = len(label), 0
    for column in range(columns + 1):
        if column == columns or filled[column] != NONE:
            if start < column:
                nearest = min(filled[start - 1] if start else NONE, filled[column] if column < columns else NONE)
                for gap in range(start, column):
                    filled[gap] = label[gap] if nearest == NONE else nearest
            start = column + 1
    for row in range(y, min(y + cell, len(state))):
        for column in range(0, columns, WORDS):
            labels = v.load(filled, column, WORDS)
            if cell == 2:
                v.store_clipped(state[row], 2 * column, v.interleave(labels, labels))
            else:
                v.store_clipped(state[row], column, labels)
