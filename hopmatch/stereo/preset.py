"""What passes between `match_stereo` and a preset: a module with SOLVER, `working_memory` and `run`."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from hopmatch.energies.base import Energy
from hopmatch.solvers.loop import Run
from hopmatch_kernels.refine import Evidence

Settle = Callable[[Energy, Tensor | None], Run]  # Runs the caller's solver from a start.


@dataclass(frozen=True, eq=False)
class Settled:
    """The left view's network, and what is needed to read disparities off it."""

    run: Run
    labels: Tensor  # (B, H, W) int16
    evidence: Evidence
    surface: Tensor | None = None  # (B, H, W) float32: the labels of the planes, if the preset has any
