"""The public stereo call."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Literal

from hopmatch._arrays import Array, Device
from hopmatch._memory import require_memory
from hopmatch.solvers.base import Solver
from hopmatch.solvers.loop import Run, settle
from hopmatch.solvers.solution import Solution
from hopmatch.stereo import classic, fast
from hopmatch.stereo.pair import Pair, describe_views
from hopmatch_kernels.refine import refine

_PRESETS = {"fast": fast, "classic": classic}


@dataclass(frozen=True, eq=False)
class StereoMatch:
    """What `match_stereo` found. Maps are (H, W) for NumPy images, and (1, H, W) or (B, 1, H, W) for tensors."""

    disparity: Array  # float32 pixels, x_right = x_left - disparity. NaN only where the left image has no data.
    valid: Array  # bool, False where the value was inferred from its surroundings
    confidence: Array  # float32 in [0, 1]
    disparities: tuple[int, int]  # The range that was searched.
    _run: Run = field(repr=False)

    @cached_property
    def network(self) -> Solution:
        """The left view's neurons, with both outputs. Label z stands for the disparity `disparities[0] + z`."""
        return self._run.solution()


def match_stereo(
    left: Array,
    right: Array,
    disparities: tuple[int, int] | None = None,
    preset: Literal["fast", "classic"] = "fast",
    *,
    solver: Solver | None = None,
    trace: bool = False,
    device: Device = None,
) -> StereoMatch:
    """Find the disparity of every pixel of the left view of a rectified pair.

    Args:
        left: A NumPy image (H, W) or (H, W, C), or a tensor (C, H, W) or (B, C, H, W). Any real dtype and value range.
        right: The other view, of the same shape.
        disparities: The range (low, high) to search, both ends included. It may be negative.
        preset: "fast", or "classic" for the published network on correlation costs.
        solver: Replaces the preset's dynamics. `Hopfield()` lets the network settle completely.
        trace: Record each sweep in `.network.trace`.
        device: Where to compute.
    """
    if preset not in _PRESETS:
        raise ValueError(f"`preset` must be one of {list(_PRESETS)}, got {preset!r}.")
    method, pair = _PRESETS[preset], Pair.of(left, right, disparities, device)
    batch, _, height, width = pair.left.shape
    what = f"Matching {batch} x {width} x {height} pixels over {pair.labels} disparities with the {preset} preset"
    remedy = "Narrow the range, or match smaller images or fewer at a time."
    require_memory(method.working_memory(pair), pair.boundary.device, what, remedy)

    views = describe_views(pair)
    settled = method.run(pair, *views, partial(settle, solver=solver or method.SOLVER, trace=trace))
    maps = refine(settled.labels, settled.evidence, views[0].codes, views[1].codes, pair.low)
    disparity, valid, confidence = map(pair.export, maps)
    return StereoMatch(disparity, valid, confidence, (pair.low, pair.low + pair.labels - 1), settled.run)
