import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.features import HOLE
from hopmatch_kernels.numba_tools import Array, draw, empty, helper, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import WORDS
from hopmatch_kernels.refine import Evidence

_ROWS = 16  # Rows of cells per work item.
Settings = tuple[int, int, float]  # The fields of Evidence after its two tensors.
Maps = tuple[Array, Array, Array]


def refine(
    state: Tensor, evidence: Evidence, left_codes: Tensor, right_codes: Tensor, low: int
) -> tuple[Tensor, Tensor, Tensor]:
    disparity, valid, confidence = (empty(state.shape, dtype) for dtype in (np.float32, np.uint8, np.float32))
    inputs = (tensor.numpy() for tensor in (state, evidence.position, evidence.support, left_codes, right_codes))
    items = len(state) * -(-evidence.support.shape[1] // _ROWS)
    run_parallel(_refine, items, 2 * valid.size, *inputs, evidence[2:], low, (disparity, valid, confidence))
    return torch.from_numpy(disparity), torch.from_numpy(valid.view(bool)), torch.from_numpy(confidence)


@kernel
def _refine(
    queue: Array, state: Array, position: Array, support: Array, base: Array, other: Array,
    settings: Settings, low: int, maps: Maps,
) -> None:  # fmt: skip
    height, width = state.shape[1:]
    cell = settings[0]
    rows = support.shape[1]
    bands = -(-rows // _ROWS)
    # The last three rows of cells, stretched to pixels, with an empty cell at each end.
    positions = np.zeros((3, width + 4 + 2 * WORDS), np.float32)
    weights = np.zeros((3, width + 4 + 2 * WORDS), np.float32)
    for item in draw(queue):
        b, top = item // bands, item % bands * _ROWS
        for row in range(top - 2, min(top + _ROWS, rows)):
            _stretch(position[b], support[b], row + 1, settings, positions[(row + 1) % 3], weights[(row + 1) % 3])
            for y in range(max(row, top) * cell, min((row + 1) * cell, height)):
                out = maps[0][b, y], maps[1][b, y], maps[2][b, y]
                _refine_row(state[b, y], positions, weights, row % 3, base[b, y], other[b, y], settings, low, out)


@helper
def _stretch(position: Array, support: Array, row: int, settings: Settings, positions: Array, weights: Array) -> None:
    cell, full_support, _ = settings
    inside = min(max(row, 0), len(support) - 1)
    for column in range(0, support.shape[1], WORDS):
        place = v.load_floats(position[inside], column)
        weight = v.load_floats(support[inside], column)
        weight = v.minimum(weight, full_support if inside == row else 0)
        if cell == 2:
            v.store(positions, 2 * column + 2, v.interleave(place, place))
            v.store(weights, 2 * column + 2, v.interleave(weight, weight))
        else:
            v.store(positions, column + 1, place)
            v.store(weights, column + 1, weight)


@helper
def _refine_row(
    state: Array, positions: Array, weights: Array, middle: int, base: Array, other: Array, settings: Settings,
    low: int, out: Maps,
) -> None:  # fmt: skip
    cell, full_support, reach = settings
    pitch = positions.shape[1]
    for x in range(0, len(state), WORDS):
        label = v.cast(v.load_padded(state, x, WORDS, 0), np.int32)
        winner = v.cast(label, np.float32)
        weight = moment = v.splat(np.float32(0), WORDS)
        for row in range(3):
            for column in range(3):
                at = row * pitch + x + column * cell
                offset = v.load(positions, at, WORDS) - winner
                vote = v.where(v.distance(offset, 0) <= reach, v.load(weights, at, WORDS), 0)
                weight = weight + vote
                moment = moment + vote * offset
        at = middle * pitch + x + cell
        supported = (v.distance(v.load(positions, at, WORDS), winner) <= reach) & (v.load(weights, at, WORDS) > 0)
        has_data = v.load_padded(base, x, WORDS, HOLE) != HOLE
        seen = has_data & (v.gather(other, v.lane_numbers(np.int32, WORDS) + (x - low) - label, HOLE) != HOLE)
        disparity = v.cast(label + low, np.float32) + moment / v.maximum(weight, 1)
        v.store_clipped(out[0], x, v.where(has_data, disparity, np.nan))
        v.store_clipped(out[1], x, v.cast(seen & supported, np.uint8))
        v.store_clipped(out[2], x, v.minimum(v.where(seen, weight, 0) * (1 / (9 * full_support)), 1))
