"""Scores every pose that puts three model points on three detections."""

from typing import NamedTuple

from torch import Tensor

from hopmatch_kernels.backends import dispatch

FIRST_PROBES = 12  # A pose that gains less than `enough` from this many probes scores only that.
CODE_BITS = 16


class Trial(NamedTuple):
    """One triple of model points, and the detections that each may be."""

    rays: Tensor  # (3, C, 3) float64 unit vectors, with C < 2**14. NaN pads.
    sides: Tensor  # (3,) float64 squared distances: first to second, first to third, second to third
    probes: Tensor  # (P, 3) float64: other model points, as `project` takes them
    worth: Tensor  # (G, G) uint8: what a probe gains where it lands
    origin: tuple[float, float]  # Of the cells of `worth`, on the plane z = 1 ...
    cells: float  # ... and how many of them there are per unit.
    apart: float  # The most cosine between two rays. A far camera would otherwise put every probe on one detection.
    enough: int


def best_poses(trial: Trial) -> Tensor:
    """(C, C) int32: for each first and second ray, the best `score << CODE_BITS | third ray << 2 | root`."""
    return dispatch(__name__, "best_poses", trial.rays.device, trial)
