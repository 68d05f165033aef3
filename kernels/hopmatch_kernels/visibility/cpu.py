import numpy as np
from torch import Tensor

from hopmatch_kernels.numba_tools import Array, draw, helper, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import WORDS
from hopmatch_kernels.visibility import Sight

_LANES = 2 * WORDS
_UNSEEN = 2**14  # Above every label.
Settings = tuple[int, int, int, int, int]  # The fields of a Sight after its tensors.


def recost(cost: Tensor, sight: Sight) -> None:
    rows = [tensor.flatten(0, 1).numpy() for tensor in (cost, *sight[:3])]
    run_parallel(_recost, len(rows[0]), cost.numel() / 30, *rows, sight[3:])


@kernel
def _recost(queue: Array, cost: Array, filled: Array, support: Array, right_labels: Array, settings: Settings) -> None:
    seen = np.empty(settings[2], np.int16)
    for row in draw(queue):
        _recost_row(cost[row], filled[row], support[row], right_labels[row], settings, seen)


@helper
def _recost_row(cost: Array, filled: Array, support: Array, right: Array, settings: Settings, seen: Array) -> None:
    low, labels, width, truncation, in_front = settings
    for x in range(width):  # From right to left, so that a cell's labels land on consecutive entries.
        seen[width - 1 - x] = right[np.uint64(x >> 1)]
    for column in range(len(filled)):
        for first in range(0, 0 if support[column] else labels, _LANES):
            z = v.lane_numbers(np.int16, _LANES) + first
            behind = v.load_padded(seen, width - 1 - 2 * column + low + first, _LANES, _UNSEEN)
            price = v.minimum(v.distance(z, filled[column]), truncation)
            price = v.where(z > behind + 1, price + in_front, price)
            v.store_clipped(cost[column, :labels], first, v.cast(price, np.uint8))
