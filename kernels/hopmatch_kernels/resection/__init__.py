"""Scores every pose that puts three model points on three detections."""

from typing import NamedTuple

from torch import Tensor

from hopmatch_kernels.backends import dispatch

FIRST_PROBES = 12  # A pose that gains less than `enough` from this many probes scores only that. A rough choice.
CODE_BITS = 16  # Two for the root, and the rest for the third ray.


class Trial(NamedTuple):
    """T triples of model points, in G groups. A group has a ray for the first point, and lists for the other two."""

    first: Tensor  # (G, 3) float64 unit vectors
    groups: Tensor  # (G, 3) int32: the triple, the second point's list and the third's
    lists: Tensor  # (L, K, 3) float64 unit vectors, with K < 2**14. NaN pads their ends.
    sides: Tensor  # (T, 3) float64 squared distances: first to second, first to third, second to third
    probes: Tensor  # (T, P, 3) float64: other model points, as `project` takes them
    worth: Tensor  # (S, S) uint8: what a probe gains where it lands
    origin: tuple[float, float]  # Of the cells of `worth`, on the plane z = 1 ...
    cells: float  # ... and how many of them there are per unit.
    apart: float  # The most cosine between two rays. A far camera would otherwise put every probe on one detection.
    enough: int


def best_poses(trial: Trial) -> Tensor:
    """(G, K) int32: for each group and second ray, the best `score << CODE_BITS | third ray << 2 | root`."""
    return dispatch(__name__, "best_poses", trial.first.device, trial)
