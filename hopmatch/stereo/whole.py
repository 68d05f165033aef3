"""From a checked pair to its maps, in one piece."""

from functools import partial
from types import ModuleType
from typing import NamedTuple

from torch import Tensor

from hopmatch._arrays import Array
from hopmatch._memory import require_memory
from hopmatch.solvers.base import Solver
from hopmatch.solvers.loop import Run, settle
from hopmatch.stereo import accurate, classic, fast
from hopmatch.stereo.correction import corrected_views
from hopmatch.stereo.costs import CensusCosts
from hopmatch.stereo.learned import FeatureCosts
from hopmatch.stereo.pair import Pair
from hopmatch_kernels.refine import refine
from hopmatch_kernels.resample import Field

Maps = tuple[Tensor, Tensor, Tensor]  # Disparity, validity and confidence, each (B, H, W).


class Matched(NamedTuple):
    maps: Maps
    run: Run | None  # Tiles keep no network.
    field: Field | None  # By which the right view's rows were moved.


def match_whole(
    pair: Pair,
    method: ModuleType = fast,
    solver: Solver | None = None,
    trace: bool = False,
    features: tuple[Array, Array] | None = None,
) -> Matched:
    """`method` is a preset. `features` replace its costs."""
    batch, _, height, width = pair.left.shape
    what = f"Matching {batch} x {width} x {height} pixels over {pair.labels} disparities in one piece"
    needed = method.working_memory(pair) + (0 if features is None else classic.working_memory(pair))
    require_memory(needed, pair.boundary.device, what, "Narrow the range, or set a lower `memory_budget`.")
    left, right, field = corrected_views(pair)
    costs = CensusCosts(pair, left, right) if features is None else FeatureCosts(features, pair, field)
    settled = method.run(pair, left, right, costs, partial(settle, solver=solver or method.SOLVER, trace=trace))
    disparity, valid, confidence = refine(settled.labels, settled.evidence, left.codes, right.codes, pair.low)
    if settled.surface is not None:
        disparity = accurate.on_planes(disparity, confidence, settled.surface + pair.low)
    if left.fill is not None:  # It might be data, such as a saturated lamp, so it keeps the value that was inferred.
        disparity = (settled.labels.float() + pair.low).where(left.fill, disparity)
    return Matched((disparity, valid, confidence), settled.run, field)
