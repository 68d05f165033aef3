import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.cross_check import NONE, Demands
from hopmatch_kernels.features import FLAT, HOLE
from hopmatch_kernels.numba_tools import Array, draw, empty, helper, inline, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import BYTES, WORDS, Lanes
from hopmatch_kernels.paths import Peaks

_ROWS = 32  # Rows of cells per work item.
_SPAN = BYTES // 2  # A register of labels.


def cross_check(
    left: Peaks, right_labels: Tensor, left_codes: Tensor, right_codes: Tensor, low: int, cell: int, demands: Demands
) -> tuple[Tensor, Tensor]:
    kept = empty(left.label.shape, np.int16)
    support = empty(left.label.shape, np.uint8)
    inputs = (tensor.numpy() for tensor in (left.label, left.margin, right_labels, left_codes, right_codes))
    items = len(kept) * -(-kept.shape[1] // _ROWS)
    run_parallel(_cross_check, items, kept.size, *inputs, low, cell, tuple(demands), kept, support)
    return torch.from_numpy(kept), torch.from_numpy(support)


@kernel
def _cross_check(
    queue: Array, label: Array, margin: Array, right_label: Array, base: Array, other: Array,
    low: int, cell: int, demands: tuple[int, int, int], kept: Array, support: Array,
) -> None:  # fmt: skip
    rows, columns = label.shape[1:]
    bands = -(-rows // _ROWS)
    # The labels and agreed margins of the last three rows, with an empty cell at each end.
    labels = np.zeros((3, columns + 2 + _SPAN), np.int16)
    margins = np.zeros((3, columns + 2 + _SPAN), np.int16)
    answers = np.empty(base.shape[2], np.int16)
    for item in draw(queue):
        b = item // bands
        top = item % bands * _ROWS
        for y in range(top - 1, min(top + _ROWS, rows) + 1):
            if 0 <= y < rows:
                _set_answers(right_label[b, y], other[b, y * cell], cell, answers)
                _agree(label[b, y], margin[b, y], base[b, y * cell], answers, low, cell, labels[y % 3], margins[y % 3])
            else:
                margins[y % 3] = 0
            if y > top:
                _judge(labels, margins, (y - 1) % 3, demands, kept[b, y - 1], support[b, y - 1])
                _drop_flat(base[b, (y - 1) * cell], cell, support[b, y - 1])


@helper
def _set_answers(right_label: Array, codes: Array, cell: int, answers: Array) -> None:
    """The right view's label at each pixel of a row, or NONE on a hole."""
    for x in range(0, len(codes), WORDS):
        answer = v.load_padded(right_label, x >> (cell - 1), WORDS, 0)
        if cell == 2:
            answer = v.pick(v.interleave(answer, answer), 0, 1, WORDS)
        v.store_clipped(answers, x, v.where(v.load_padded(codes, x, WORDS, 0) == HOLE, NONE, answer))


@inline
def _first_codes(codes: Array, column: int, cell: int) -> Lanes:
    if cell == 2:
        return v.pick(v.load_padded(codes, 2 * column, _SPAN, HOLE), 0, 2, WORDS)
    return v.load_padded(codes, column, WORDS, HOLE)


@helper
def _agree(
    label: Array, margin: Array, codes: Array, answers: Array, low: int, cell: int, labels: Array, margins: Array
) -> None:
    for column in range(0, len(label), WORDS):
        winners = v.load_padded(label, column, WORDS, 0)
        x = (v.lane_numbers(np.int32, WORDS) + column) * cell - low - v.cast(winners, np.int32)
        agreed = (v.distance(v.gather(answers, x, NONE), winners) <= 1) & (_first_codes(codes, column, cell) != HOLE)
        v.store(labels, column + 1, winners)
        v.store(margins, column + 1, v.where(agreed, v.cast(v.load_padded(margin, column, WORDS, 0), np.int16), 0))


@helper
def _judge(labels: Array, margins: Array, middle: int, demands: tuple[int, ...], kept: Array, support: Array) -> None:
    backing_to_keep, backing_to_support, margin_to_support = demands
    pitch = labels.shape[1]
    for column in range(0, len(kept), _SPAN):
        label = v.load(labels, middle * pitch + column + 1, _SPAN)
        margin = v.load(margins, middle * pitch + column + 1, _SPAN)
        backing = v.splat(np.int16(0), _SPAN)
        for row in range(3):
            for beside in range(3):
                at = row * pitch + column + beside
                backing += v.where(v.distance(v.load(labels, at, _SPAN), label) <= 1, v.load(margins, at, _SPAN), 0)
        measured = (margin >= margin_to_support) & (backing >= backing_to_support)
        v.store_clipped(kept, column, v.where((margin > 0) & (backing >= backing_to_keep), label, NONE))
        v.store_clipped(support, column, v.cast(v.where(measured, margin, 0), np.uint8))


@helper
def _drop_flat(codes: Array, cell: int, support: Array) -> None:
    for column in range(0, len(support), WORDS):
        margins = v.load_padded(support, column, WORDS, 0)
        v.store_clipped(support, column, v.where(_first_codes(codes, column, cell) == FLAT, 0, margins))
