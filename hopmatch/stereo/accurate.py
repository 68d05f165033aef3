"""A network whose neurons are planes, which carry a surface across blank, hidden and unseen parts of a view."""

from dataclasses import replace
from functools import partial
from itertools import islice

import torch
from torch import Tensor

from hopmatch.solvers.hopfield import Hopfield
from hopmatch.solvers.loop import settle as settle_with
from hopmatch.stereo import fast
from hopmatch.stereo.costs import Costs
from hopmatch.stereo.pair import Pair
from hopmatch.stereo.plane_maps import Pixels, PlaneRun
from hopmatch.stereo.planes import PlaneNetwork
from hopmatch.stereo.preset import Settle, Settled
from hopmatch.stereo.view import View
from hopmatch_kernels.cross_check import NONE

SOLVER = Hopfield(step=1, iterations=2)
ROUNDS = 4  # Each takes a tenth of the time. Further ones gain less than 0.05 of bad-2.

# These were chosen with the constants of the planes.
_SURE = 10  # A cell with a greater margin than this keeps its own label ...
_OFF_PLANE = 1.5  # ... if that is further than this from its superpixel's plane.
_ON_PLANE = 3.0  # A pixel this near to its plane is placed between it and the measurement ...
_MOST_MEASURED = 0.7  # ... at most this far towards the measurement.


def working_memory(pair: Pair) -> float:
    """Bytes, at most."""
    return fast.working_memory(pair) + pair.pixels * (60 + (pair.labels + 64) / 4)


def run(pair: Pair, left: View, right: View, costs: Costs, settle: Settle) -> Settled:
    """Settle the planes from the fast preset's start. One sweep of that preset's network then fits their edges."""
    start = fast.begin(pair, left, right, costs)
    network = PlaneNetwork(pair, left.guide, start, costs.of_cells())
    pixels = Pixels(network.sites.owner, start.labels.shape[1:], pair.labels)
    settled = PlaneRun.of(list(islice(network.rounds(settle), ROUNDS)), pixels)
    cells, surface = pixels.surface(settled.planes())
    labels = _with_fine_structure(start, pixels, cells, surface)
    edges = fast.finish(pair, left, costs, replace(start, labels=labels), partial(settle_with, solver=fast.SOLVER))
    return Settled(settled, edges.labels, edges.evidence, surface)


def on_planes(measured: Tensor, confidence: Tensor, planar: Tensor) -> Tensor:
    """Draw disparities towards their planes, the further the less confident they are. All are (B, H, W)."""
    off = measured - planar
    return torch.where(off.abs() <= _ON_PLANE, planar + off * confidence.clamp(max=_MOST_MEASURED), measured)


def _with_fine_structure(start: fast.Start, pixels: Pixels, cells: Tensor, surface: Tensor) -> Tensor:
    """(B, H, W) the planes' labels, except on poles, wires and openings that are narrower than a superpixel."""
    is_sure = (start.checked.labels != NONE) & (start.peaks.margin > _SURE)
    stands_out = is_sure & ((start.peaks.position - cells).abs() > _OFF_PLANE)
    kept = pixels.at_pixels(start.peaks.label.masked_fill(~stands_out, -1))
    return torch.where(kept < 0, surface.round().short(), kept).contiguous()
