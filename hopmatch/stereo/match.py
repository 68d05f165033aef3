"""The public stereo calls."""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from hopmatch._arrays import Array, Device
from hopmatch._calls import public
from hopmatch._checks import positive_number, require_one_of
from hopmatch._memory import require_memory
from hopmatch.solvers.base import Solver
from hopmatch.solvers.loop import Run
from hopmatch.solvers.solution import Solution
from hopmatch.stereo.blocks import field_of
from hopmatch.stereo.diagnosis import StereoWarning, after_matching, surveyed
from hopmatch.stereo.offsets import row_offset
from hopmatch.stereo.pair import Layout, Pair
from hopmatch.stereo.pipeline import PRESETS, Matched, match_whole
from hopmatch.stereo.survey import survey, with_range
from hopmatch.stereo.tiles import match_tiled
from hopmatch_kernels.resample import Field

Preset = Literal["fast", "accurate", "classic"]
_BUDGETS = {"cpu": 2e9, "cuda": 8e9}
_ONE_FIT = 2304  # Pixels a side, three blocks, up to which one quadratic describes the row offsets.


@dataclass(frozen=True, eq=False)
class StereoMatch:
    """What `match_stereo` found. Maps are (H, W) for NumPy images, and (1, H, W) or (B, 1, H, W) for tensors.

    Attributes:
        disparity: float32 pixels, x_right = x_left - disparity. NaN only where the left image has no data.
        valid: bool, False where the value was inferred from its surroundings.
        confidence: float32 in [0, 1].
        disparities: The range that was searched.
    """

    disparity: Array
    valid: Array
    confidence: Array
    disparities: tuple[int, int]
    _run: Run | None = field(repr=False)
    _rows: tuple[Field | None, Layout] | None = field(default=None, repr=False)

    @cached_property
    def row_offset(self) -> Array:
        """y_right - y_left, as it was corrected: float32 pixels, laid out like `disparity` and NaN where that is.

        It is 0 if the rows were in line, if too little matches to tell, and with `align=False`. For a vertical pair it
        is the offset along x.
        """
        if self._rows is None:
            raise ValueError("A compiled match keeps no row offsets. Call it eagerly.")
        offsets, layout = self._rows
        return layout.export(row_offset(offsets, layout.restore(self.disparity)))

    @cached_property
    def network(self) -> Solution:
        """The left view's neurons, with both outputs. Label z stands for the disparity `disparities[0] + z`."""
        if self._run is None:
            raise ValueError("A tiled or compiled match keeps no network. Raise `memory_budget`, or call it eagerly.")
        return self._run.solution()


@public
def match_stereo(
    left: Array,
    right: Array,
    disparities: tuple[int, int] | None = None,
    preset: Preset = "fast",
    *,
    masks: tuple[Array | None, Array | None] | None = None,
    nodata: float | None = None,
    features: tuple[Array, Array] | None = None,
    solver: Solver | None = None,
    trace: bool = False,
    memory_budget: float | None = None,
    align: bool = True,
    vertical: bool = False,
    device: Device = None,
) -> StereoMatch:
    """Find the disparity of every pixel of the left view of a rectified pair.

    Args:
        left: A NumPy image (H, W) or (H, W, C), or a tensor (C, H, W) or (B, C, H, W). Any real dtype and value range.
        right: The other view, of the same shape.
        disparities: The range (low, high) to search, both ends included. It may be negative. Left out, it is found.
        preset: "fast", "accurate", or "classic" for the published network on correlation costs.
        masks: For each view, None or a map that is true where it has data. NaN is always a hole.
        nodata: A pixel with this value in every band is a hole.
        features: Feature maps of both views, laid out like the images. Their cosine replaces the preset's cost.
        solver: Replaces the preset's dynamics. `Hopfield()` lets the network settle completely.
        trace: Record each sweep in `.network.trace`.
        memory_budget: Bytes of working memory, past which the pair is matched in tiles. 2 GB, or 8 GB on a GPU.
        align: Find and correct a smooth vertical offset of up to 8 pixels between the views. See `.row_offset`.
        vertical: `left` is the upper camera and `right` the lower, so that y_lower = y_upper - disparity.
        device: Where to compute.

    Returns:
        A dense map of disparities, with what was measured and how surely.

    Example:
        >>> import numpy as np
        >>> import hopmatch as hm
        >>> left = np.random.default_rng(0).random((96, 128))
        >>> match = hm.match_stereo(left, np.roll(left, (2, -5), (0, 1)), (0, 15))
        >>> round(float(match.disparity[48, 64])), round(float(match.row_offset[48, 64]))
        (5, 2)
    """
    require_one_of(preset, "preset", PRESETS)
    plain = masks is None and nodata is None and features is None and solver is None and memory_budget is None
    if torch.compiler.is_compiling() and plain and disparities is not None and device is None and not trace:
        low, high = disparities
        disparity, valid, confidence = _match_stereo_op(
            left.detach(), right.detach(), low, high, preset, align, vertical
        )
        return StereoMatch(disparity, valid, confidence, (low, high), None)

    pair = take_pair(left, right, disparities, masks, nodata, device, align, vertical)
    sure = None
    if disparities is None:
        found = survey(pair)
        sure = found.sure
        pair = with_range(pair, found.disparities)
    maps, run, offsets = match_pair(pair, preset, memory_budget, solver, trace, features)
    if sure is not None or (pair.left.is_cpu and len(pair.left) == 1):  # Otherwise, looking would wait for a GPU.
        for note in after_matching(pair, maps, sure):
            warnings.warn(note, StereoWarning, stacklevel=3)
    disparity, valid, confidence = map(pair.layout.export, maps)
    return StereoMatch(disparity, valid, confidence, pair.disparities, run, (offsets, pair.layout))


@public
def check_stereo(
    left: Array,
    right: Array,
    disparities: tuple[int, int] | None = None,
    *,
    vertical: bool = False,
    device: Device = None,
) -> list[str]:
    """Say whether the views look swapped or unrectified, or the range clips the scene. Empty if all is well.

    The views are judged as they are, so it also tells of rows that `match_stereo` would correct.
    """
    return surveyed(Pair.of(left, right, disparities, device, False, vertical), disparities is not None)[1]


@public
def take_pair(
    left: Array,
    right: Array,
    disparities: tuple[int, int] | None,
    masks: tuple[Array | None, Array | None] | None,
    nodata: float | None,
    device: Device,
    align: bool = True,
    vertical: bool = False,
) -> Pair:
    """The checked pair with its holes, unless its result cannot fit in memory."""
    pair = Pair.of(left, right, disparities, device, align, vertical).with_holes(masks, nodata)
    require_memory(
        9 * pair.pixels, pair.left.device, f"A result of {pair.pixels:,} pixels", "Stream it with `hopmatch stereo`."
    )
    return pair


@public
def match_pair(
    pair: Pair,
    preset: Preset,
    memory_budget: float | None,
    solver: Solver | None = None,
    trace: bool = False,
    features: tuple[Array, Array] | None = None,
) -> Matched:
    """In one piece, or past the budget in tiles, which keep no network."""
    budget = _BUDGETS.get(pair.boundary.device.type, 2e9) if memory_budget is None else memory_budget
    method, budget = PRESETS[preset], positive_number(budget, "memory_budget")
    is_whole = features is not None or trace or method.working_memory(pair) <= budget
    if pair.align and (not is_whole or max(pair.left.shape[2:]) > _ONE_FIT):
        pair = replace(pair, field=field_of(pair))
    if is_whole:
        return match_whole(pair, method, solver, trace, features)
    return Matched(match_tiled(pair, method, solver, budget), None, pair.field)


@torch.library.custom_op("hopmatch::match_stereo", mutates_args=())
def _match_stereo_op(
    left: Tensor, right: Tensor, low: int, high: int, preset: str, align: bool = True, vertical: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    match = match_stereo(left, right, (low, high), preset, align=align, vertical=vertical)  # type: ignore[arg-type]
    return match.disparity.contiguous(), match.valid.contiguous(), match.confidence.contiguous()


@_match_stereo_op.register_fake
def _(
    left: Tensor, right: Tensor, low: int, high: int, preset: str, align: bool = True, vertical: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    shape = *left.shape[:-3], 1, *left.shape[-2:]
    return (
        left.new_empty(shape, dtype=torch.float32),
        left.new_empty(shape, dtype=torch.bool),
        left.new_empty(shape, dtype=torch.float32),
    )
