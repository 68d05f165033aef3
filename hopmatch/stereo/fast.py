"""The default preset: census costs, and a network that starts from semi-global matching on a coarse volume."""

from dataclasses import dataclass

from torch import Tensor

from hopmatch.energies.grid.terms import with_opposites
from hopmatch.solvers.hopfield import Hopfield
from hopmatch.stereo.costs import CELL, Costs, items_at_once
from hopmatch.stereo.pair import Pair
from hopmatch.stereo.preset import Settle, Settled
from hopmatch.stereo.view import View
from hopmatch_kernels import paths
from hopmatch_kernels.cross_check import Checked, Demands, cross_check
from hopmatch_kernels.gaps import Prices, fill_gaps
from hopmatch_kernels.refine import Evidence

# Every link spans an odd number of rows, so all even rows update together, and then all odd ones.
OFFSETS = with_opposites([(1, 2), (1, -2), (3, 0), (1, 6), (7, 3), (5, -6)])
TRUNCATION = 3
SOLVER = Hopfield(step=1, iterations=1, dissent=5)

PENALTIES = paths.Penalties(step=11, jump=52, edge_jump=14)  # Rough choices.
# These two were chosen on nine public scenes and on blank, noisy walls, where chance matches have a backing near 100.
DEMANDS = Demands(backing_to_keep=40, backing_to_support=180, margin_to_support=25)
PRICES = Prices(distance=1, vertical=30, contrast=8, most_contrast=60, nearness=8, most_nearness=8, hiding=600)
FULL_SUPPORT = 80
_REACH = 2.5


def working_memory(pair: Pair) -> float:
    """Bytes, at most."""
    pixels, batch, device = pair.pixels, pair.left.shape[0], pair.boundary.device
    at_once = pixels / batch * min(batch, items_at_once(pixels // batch * pair.labels, device))
    view = pair.left.numel() * pair.left.itemsize
    # Codes, guides, cells and results, and both views once they are resampled. Each counts as three bytes or more.
    held = pixels * 34 + 2 * max(view, 3 * pixels)
    if device.type == "cpu":
        return held + at_once * (pair.labels + 64) * 0.2
    copies = 3 * view  # A view as it arrives, without its fill, and rescaled.
    return held + at_once * (pair.labels + 64) * 1.05 + copies  # A cell of each view has a cost and a total a label.


@dataclass(frozen=True, eq=False)
class Start:
    """Where the network begins."""

    peaks: paths.Peaks
    right_labels: Tensor  # (B, h, w) int16
    labels: Tensor  # (B, H, W) int16
    checked: Checked


def run(pair: Pair, left: View, right: View, costs: Costs, settle: Settle) -> Settled:
    return finish(pair, left, costs, begin(pair, left, right, costs), settle)


def begin(pair: Pair, left: View, right: View, costs: Costs) -> Start:
    """The labels on which both views agree, with the gaps filled from measured cells of a like colour."""
    peaks, right_labels = costs.semi_global((left.guide, right.guide), PENALTIES)
    checked = cross_check(peaks, right_labels, left.codes, right.codes, pair.low, CELL, DEMANDS)
    labels = fill_gaps(checked, peaks.label, right_labels, left.guide, pair.low, CELL, PRICES)
    return Start(peaks, right_labels, labels, checked)


def finish(pair: Pair, left: View, costs: Costs, start: Start, settle: Settle) -> Settled:
    """Let the winners mend edges and occlusions."""
    settled = settle(costs.energy(pair, left.guide, OFFSETS, TRUNCATION), start.labels)
    evidence = Evidence(start.peaks.position, start.checked.support, CELL, FULL_SUPPORT, _REACH)
    return Settled(settled, settled.state, evidence)
