"""The default preset: census costs, and a network that starts from messages passed over a coarse volume."""

from dataclasses import dataclass

import torch
from torch import Tensor

from hopmatch.energies.grid import CensusEnergy, with_opposites
from hopmatch.solvers.hopfield import Hopfield
from hopmatch.stereo.pair import Pair
from hopmatch.stereo.preset import Settle, Settled
from hopmatch.stereo.view import View
from hopmatch_kernels import paths
from hopmatch_kernels.cross_check import Demands, cross_check
from hopmatch_kernels.gaps import Prices, fill_gaps
from hopmatch_kernels.refine import Evidence
from hopmatch_kernels.volume import Census

# Every link spans an odd number of rows, so all even rows update together, and then all odd ones.
OFFSETS = with_opposites([(1, 2), (1, -2), (3, 0), (1, 6), (7, 3), (5, -6)])
TRUNCATION = 3
SOLVER = Hopfield(step=1, iterations=1, dissent=5)

CELL = 2  # Messages pass between squares of this many pixels, at full resolution in disparity.
_GRADIENT_CAP = 7
_BLIND = 11  # A little below the cost of a wrong match.
PENALTIES = paths.Penalties(step=11, jump=52, edge_jump=14)
# These two were chosen on nine public scenes and on blank, noisy walls, where chance matches have a backing near 100.
DEMANDS = Demands(backing_to_keep=40, backing_to_support=180, margin_to_support=25)
PRICES = Prices(distance=1, vertical=30, contrast=8, most_contrast=60, nearness=8, most_nearness=8, hiding=600)
FULL_SUPPORT = 80
_REACH = 2.5
_NEURONS_AT_ONCE = {"cpu": 2**25, "cuda": 2**30}  # A batch's coarse volumes are built in parts of about this size.


def working_memory(pair: Pair) -> float:
    """Bytes, at most."""
    pixels, batch, device = pair.pixels, pair.left.shape[0], pair.boundary.device
    at_once = pixels / batch * min(batch, _items_at_once(pixels // batch * pair.labels, device))
    view = pair.left.numel() * pair.left.itemsize
    # Codes, guides, cells and results, and both views once they are resampled. Each counts as three bytes or more.
    held = pixels * 34 + 2 * max(view, 3 * pixels)
    if device.type == "cpu":
        return held + at_once * (pair.labels + 64) * 0.2
    copies = 3 * view  # A view as it arrives, without its fill, and rescaled.
    return held + at_once * (pair.labels + 64) * 1.3 + copies  # A cell stores a cost and four messages a label.


@dataclass(frozen=True, eq=False)
class Start:
    """Where the network begins."""

    census: Census
    peaks: paths.Peaks
    right_labels: Tensor  # (B, h, w) int16
    labels: Tensor  # (B, H, W) int16
    support: Tensor  # (B, h, w) uint8


def run(pair: Pair, left: View, right: View, settle: Settle) -> Settled:
    return finish(pair, left, begin(pair, left, right), settle)


def begin(pair: Pair, left: View, right: View) -> Start:
    """The labels on which both views' messages agree, with the gaps filled from measured cells of a like colour."""
    census = Census(left.codes, right.codes, -1, pair.low, pair.labels, _GRADIENT_CAP, _BLIND)
    peaks, right_labels = _pass_messages(census, left.guide, right.guide)
    checked = cross_check(peaks, right_labels, left.codes, right.codes, pair.low, CELL, DEMANDS)
    labels = fill_gaps(checked, peaks.label, right_labels, left.guide, pair.low, CELL, PRICES)
    return Start(census, peaks, right_labels, labels, checked.support)


def finish(pair: Pair, left: View, start: Start, settle: Settle) -> Settled:
    """Let the winners mend edges and occlusions."""
    settled = settle(
        CensusEnergy(start.census, left.guide, OFFSETS, TRUNCATION, pair.boundary, pair.batch_shape), start.labels
    )
    return Settled(settled, settled.state, Evidence(start.peaks.position, start.support, CELL, FULL_SUPPORT, _REACH))


def _items_at_once(neurons: int, device: torch.device) -> int:
    return max(1, _NEURONS_AT_ONCE.get(device.type, 2**28) // neurons)


def _pass_messages(census: Census, left: Tensor, right: Tensor) -> tuple[paths.Peaks, Tensor]:
    batch, height, width = census.own.shape
    items, parts = _items_at_once(height * width * census.labels, left.device), []
    if items >= batch:
        return paths.strongest_in_both_views(census, (left, right), CELL, PENALTIES)
    for first in range(0, batch, items):
        some = slice(first, first + items)
        part = census._replace(own=census.own[some], other=census.other[some])
        peaks, right_labels = paths.strongest_in_both_views(part, (left[some], right[some]), CELL, PENALTIES)
        parts.append((*peaks, right_labels))
    whole = tuple(map(torch.cat, zip(*parts, strict=True)))
    return paths.Peaks(*whole[:3]), whole[3]
