"""The public stereo calls."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, cast

import torch
from torch import Tensor

from hopmatch._arrays import Array, ArrayT, Device
from hopmatch._calls import public
from hopmatch._checks import require_one_of
from hopmatch.solvers.base import Solver
from hopmatch.solvers.loop import Run
from hopmatch.solvers.solution import Solution
from hopmatch.stereo.diagnosis import StereoWarning, after_matching, before_matching
from hopmatch.stereo.offsets import row_offset
from hopmatch.stereo.pair import Layout, Pair, take_pair
from hopmatch.stereo.pipeline import PRESETS, Preset, match_pair
from hopmatch.stereo.survey import with_range
from hopmatch_kernels.resample import Field


@dataclass(frozen=True, eq=False)
class StereoMatch(Generic[ArrayT]):
    """What `match_stereo` found. Maps are (H, W) for NumPy images, and (1, H, W) or (B, 1, H, W) for tensors.

    Attributes:
        disparity: float32 pixels, x_right = x_left - disparity. NaN only where the left image has no data.
        valid: bool, False where the value was inferred from its surroundings.
        confidence: float32 in [0, 1].
        disparities: The range that was searched.
    """

    disparity: ArrayT
    valid: ArrayT
    confidence: ArrayT
    disparities: tuple[int, int]
    _run: Run | None = field(repr=False)
    _rows: tuple[Field | None, Layout] | None = field(default=None, repr=False)

    @cached_property
    def row_offset(self) -> ArrayT:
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
    left: ArrayT,
    right: ArrayT,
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
) -> StereoMatch[ArrayT]:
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

    Raises:
        ValueError: If the views differ in shape or have their channels on the wrong axis, if the range is empty or
            past the limit, or if too little matches to find one.
        TypeError: If one view is a tensor and the other is not.
        MemoryError: If the result, or even a small tile, cannot fit.

    Warns:
        StereoWarning: If the views look swapped or unrectified, or the range clips the scene.

    Example:
        >>> import numpy as np
        >>> import hopmatch as hm
        >>> left = np.random.default_rng(0).random((96, 128))
        >>> match = hm.match_stereo(left, np.roll(left, (2, -5), (0, 1)), (0, 15))
        >>> round(float(match.disparity[48, 64])), round(float(match.row_offset[48, 64]))
        (5, 2)
    """
    require_one_of(preset, "preset", PRESETS)
    is_plain = all(option is None for option in (masks, nodata, features, solver, memory_budget, device)) and not trace
    if torch.compiler.is_compiling() and is_plain and disparities is not None and isinstance(left, Tensor):
        low, high = disparities
        maps = _match_stereo_op(left.detach(), right.detach(), low, high, preset, align, vertical)
        return StereoMatch(maps[0], maps[1], maps[2], (low, high), None)

    taken = take_pair(left, right, disparities, masks, nodata, device, align, vertical)
    surveyed = with_range(taken, range_is_given=disparities is not None)
    pair = surveyed.pair
    maps, run, offsets = match_pair(pair, preset, memory_budget, solver, trace, features)
    if disparities is None or (pair.left.is_cpu and len(pair.left) == 1):  # Otherwise, looking would wait for a GPU.
        for note in after_matching(surveyed, maps):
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
    """Say whether the views look swapped or unrectified, or the range clips the scene.

    The views are judged as they are, so it also tells of rows that `match_stereo` would correct.

    Args:
        left: As for `match_stereo`.
        right: The other view.
        disparities: The range (low, high) to check. Left out, only the views are.
        vertical: `left` is the upper camera and `right` the lower.
        device: Where to compute.

    Returns:
        A sentence for each thing that looks wrong, so nothing if all is well.

    Raises:
        ValueError: As `match_stereo` does.

    Example:
        >>> import numpy as np
        >>> import hopmatch as hm
        >>> left = np.random.default_rng(0).random((96, 128))
        >>> right = np.roll(left, -5, 1)
        >>> hm.check_stereo(left, right)
        []
        >>> hm.check_stereo(right, left)[0][:22]
        'The views look swapped'
    """
    pair = Pair.of(left, right, disparities, device, align=False, vertical=vertical)
    return before_matching(with_range(pair, range_is_given=disparities is not None))


@torch.library.custom_op("hopmatch::match_stereo", mutates_args=())
def _match_stereo_op(
    left: Tensor, right: Tensor, low: int, high: int, preset: str, align: bool = True, vertical: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    match = match_stereo(left, right, (low, high), cast(Preset, preset), align=align, vertical=vertical)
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
