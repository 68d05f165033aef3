"""The result of a search for a pose."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, Literal

from hopmatch.solvers.loop import Run
from hopmatch.solvers.solution import Solution
from hopmatch.spatial.kinds import ArrayKind


@dataclass(frozen=True, eq=False)
class Pose(Generic[ArrayKind]):
    """A camera, as x ~ K (R X + t), and the pairs that it explains.

    Attributes:
        rotation: (3, 3) float64 R, from the model's axes to the camera's.
        translation: (3,) float64 t, in the model's units.
        assignment: (n,) int64: each model point's detection, or -1. One-to-one.
        inliers: The number of pairs. All are within four times the noise under this very pose.
        evidence: The estimated odds against chance, in powers of ten. NaN in the classic preset.
    """

    rotation: ArrayKind
    translation: ArrayKind
    assignment: ArrayKind
    inliers: int
    evidence: float


@dataclass(frozen=True, eq=False)
class PoseMatch(Pose[ArrayKind]):
    """The best camera, as x ~ K (R X + t). Where chance explains it, no point is paired and the pose is NaN.

    Attributes:
        rotation: (3, 3) float64 R, from the model's axes to the camera's.
        translation: (3,) float64 t, in the model's units.
        assignment: (n,) int64: each model point's detection, or -1. One-to-one.
        inliers: The number of pairs.
        evidence: The estimated odds against chance, in powers of ten. NaN in the classic preset.
        verdict: "found", "ambiguous", "not beyond chance", or in the classic preset "not checked".
        candidates: The best pose, and any others that are about as likely.
        covariance: (6, 6) of a small turn after R, in radians, and of t.
        start: (3, 4) the hypothesis [R | t] from which it came.
        confidence: (n,) float32 from 0 to 1: the graded output of each point's pair, or 0 where it has none.
        noise: In pixels, as it was given or measured. NaN if there was nothing to measure.
    """

    verdict: Literal["found", "ambiguous", "not beyond chance", "not checked"]
    candidates: tuple[Pose[ArrayKind], ...]
    covariance: ArrayKind
    start: ArrayKind
    confidence: ArrayKind
    noise: float
    _run: Run | None = field(repr=False)

    @property
    def found(self) -> bool:
        """Whether there is one clear pose. The classic preset has no test of chance, and trusts its best."""
        return self.verdict in ("found", "not checked")

    @property
    def motion(self) -> str | None:
        """The name of the motion: "camera", or None where there is no pose."""
        return "camera" if self.candidates else None

    @cached_property
    def network(self) -> Solution | None:
        """The neurons, with both outputs: a network for each hypothesis. None if there was no hypothesis.

        Its columns are the detections that earlier models of a list left over.
        """
        return None if self._run is None else self._run.solution()
