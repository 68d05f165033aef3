"""The default preset: census costs, and a network that starts from messages passed over a coarse volume."""

import torch
from torch import Tensor

from hopmatch.energies.grid import CensusEnergy, with_opposites
from hopmatch.solvers.hopfield import Hopfield
from hopmatch.stereo.pair import Pair, View
from hopmatch.stereo.preset import Settle, Settled
from hopmatch_kernels import paths
from hopmatch_kernels.cross_check import cross_check
from hopmatch_kernels.refine import Evidence
from hopmatch_kernels.volume import Census

# Every link spans an odd number of rows, so all even rows update together, and then all odd ones.
OFFSETS = with_opposites([(1, 2), (1, -2), (3, 0), (1, 6), (7, 3), (5, -6)])
TRUNCATION = 3
SOLVER = Hopfield(step=1, iterations=1, dissent=4)

_CELL = 2  # Messages pass between squares of this many pixels, at full resolution in disparity.
_GRADIENT_CAP = 7
_BLIND = 11  # A little below the cost of a wrong match.
_PENALTIES = paths.Penalties(step=11, jump=52, edge_jump=14)
_FULL_SUPPORT = 60
_REACH = 2.5
_NEURONS_AT_ONCE = {"cpu": 2**25, "cuda": 2**30}  # A batch's coarse volumes are built in parts of about this size.


def working_memory(pair: Pair) -> float:
    """Bytes, at most."""
    return pair.pixels * 48 + pair.pixels / len(pair.left) * (pair.labels + 64) * 1.25


def run(pair: Pair, left: View, right: View, settle: Settle) -> Settled:
    """Start from the labels on which both views' messages agree, and let the winners mend edges and occlusions."""
    census = Census(left.codes, right.codes, -1, pair.low, pair.labels, _GRADIENT_CAP, _BLIND)
    peaks, right_labels = _pass_messages(census, left.guide, right.guide)
    start, support = cross_check(peaks, right_labels, left.codes, right.codes, pair.low, _CELL)
    settled = settle(CensusEnergy(census, left.guide, OFFSETS, TRUNCATION, pair.boundary, pair.batch_shape), start)
    return Settled(settled, settled.state, Evidence(peaks.position, support, _CELL, _FULL_SUPPORT, _REACH))


def _pass_messages(census: Census, left: Tensor, right: Tensor) -> tuple[paths.Peaks, Tensor]:
    items = max(1, _NEURONS_AT_ONCE.get(left.device.type, 2**28) // (census.own[0].numel() * census.labels))
    parts = []
    for first in range(0, len(left), items):
        some = slice(first, first + items)
        cells = some, left.shape[1] // 2, slice(None, None, _CELL), slice(None, None, _CELL)
        part = census._replace(own=census.own[some], other=census.other[some])
        peaks, right_labels = paths.strongest_in_both_views(part, (left[cells], right[cells]), _CELL, _PENALTIES)
        parts.append((*peaks, right_labels))
    whole = parts[0] if len(parts) == 1 else tuple(map(torch.cat, zip(*parts, strict=True)))
    return paths.Peaks(*whole[:3]), whole[3]
