"""The public pose call."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from hopmatch._arrays import Array, Boundary, Device
from hopmatch._calls import public
from hopmatch._checks import positive_number
from hopmatch.geometry.points import refuse_collinear, take_points
from hopmatch.geometry.sites import Sites
from hopmatch.geometry.transform import scale_of
from hopmatch.pose.camera import Scene
from hopmatch.pose.prior import PosePrior, Prior
from hopmatch.pose.rotations import angle_of, cross_matrix
from hopmatch.pose.search import MOST_ALARMS, Solved, search

MOST_POINTS, MOST_BLIND_DETECTIONS = 3000, 400
_LEAST_POINTS = 4
_DISTINCT = math.radians(3)  # Poses that differ by more than this, or by as much of their distance, are different.
_AS_LIKELY = 7.0  # Another pose within this much energy is at most a thousand times less likely.
_VAGUE = math.radians(2)  # The most standard deviation of a pose that counts as found.


@dataclass(frozen=True, eq=False)
class Pose:
    """A camera, as x ~ K (R X + t), and the pairs that it explains."""

    rotation: Array  # (3, 3) float64
    translation: Array  # (3,)
    assignment: Array  # (n,) int64: each model point's detection, or -1. One-to-one.
    inliers: int  # The pairs, all within four times the noise under this very pose.
    evidence: float  # Clutter alone gives so good a fit once in 10**evidence searches.


@dataclass(frozen=True, eq=False)
class PoseMatch(Pose):
    """The best pose. Where chance explains it, no point is paired and the pose is NaN."""

    verdict: Literal["found", "ambiguous", "not beyond chance"]
    candidates: tuple[Pose, ...]  # The best pose, and any others that are about as likely.
    covariance: Array  # (6, 6) of a small turn after R, in radians, and of t
    start: Array  # (3, 4) the hypothesis [R | t] from which it came

    @property
    def found(self) -> bool:
        """Whether there is one clear pose that chance does not explain."""
        return self.verdict == "found"


@public
def match_pose(
    points_3d: Array,
    points_2d: Array,
    intrinsics: Array,
    noise: float = 1.0,
    *,
    prior: PosePrior | Sequence[PosePrior | None] | None = None,
    pair_term: bool = False,
    device: Device = None,
) -> Any:
    """Find a model's pose from detections whose correspondence is unknown. Returns a PoseMatch.

    Args:
        points_3d: (n, 3). A list of several gives a list of results: what one leaves unmatched is tried on the next.
        points_2d: (m, 2) pixels, free of lens distortion, with any clutter.
        intrinsics: K (3, 3).
        noise: The detections' standard deviation along each axis, in pixels.
        prior: What is known of the pose, or a list with one or None per model.
        pair_term: Also compare the distances between neighbouring points with the projected ones.
        device: Where to compute.
    """
    several = isinstance(points_3d, list | tuple) and len(points_3d) > 0 and np.ndim(points_3d[0]) >= 2
    models: list[Array] = list(points_3d) if several else [points_3d]
    priors = list(prior) if isinstance(prior, Sequence) else [prior] * len(models)
    if len(priors) != len(models):
        raise ValueError(f"There are {len(models)} models but {len(priors)} priors.")
    boundary = Boundary.of(points_2d, *models, device=device, work=math.prod(np.shape(points_2d)[:1]) ** 3)
    image = take_points(boundary, points_2d, "points_2d", (2,), _LEAST_POINTS, MOST_POINTS)
    camera = _take_intrinsics(boundary, intrinsics)
    if len(image) > MOST_BLIND_DETECTIONS and None in priors:
        raise ValueError(
            f"Without a `prior` the limit is {MOST_BLIND_DETECTIONS} detections, and there are {len(image)}. "
            "Give one, or keep the strongest."
        )
    models = [take_points(boundary, model, "points_3d", (3,), _LEAST_POINTS, MOST_POINTS) for model in models]
    for model in models:
        refuse_collinear(model, "points_3d")
    known = [None if own is None else Prior.of(own, boundary, model) for own, model in zip(priors, models, strict=True)]
    noise = positive_number(noise, "noise")
    sites = Sites.of([image])
    spacing, left, matches = sites.spacing[0] / scale_of(sites.frame), torch.arange(len(image), device=image.device), []
    dimension = sites.dimension(left[None])[0]
    for model, own in zip(models, known, strict=True):
        centre = model.mean(0)  # About a far origin, a turn and a shift could not be told apart.
        scene = Scene(model - centre, image[left], camera, noise, spacing[left], dimension[left], own)
        solved = search(scene, pair_term) if len(left) >= _LEAST_POINTS else None
        matches.append(_read(solved and _uncentred(solved, centre), model, left, boundary))
        left = left[~torch.isin(left, boundary.take(matches[-1].assignment, "assignment"))]
    return matches if several else matches[0]


def _take_intrinsics(boundary: Boundary, intrinsics: Array) -> Tensor:
    given = boundary.take(intrinsics, "intrinsics").detach().double()
    if given.shape != (3, 3) or not given.isfinite().all():
        raise ValueError(f"`intrinsics` must be a finite (3, 3) matrix K, got the shape {tuple(given.shape)}.")
    if given[2, :2].any():
        raise ValueError("The last row of `intrinsics` must be (0, 0, 1). If K is transposed, pass `intrinsics.T`.")
    if given[2, 2] == 0 or given[:2, :2].det().abs() <= 1e-12 * given[:2, :2].square().sum():
        raise ValueError("`intrinsics` is singular. K is [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] with fx and fy not 0.")
    return given / given[2, 2]


def _uncentred(solved: Solved, centre: Tensor) -> Solved:
    """Poses of a model from which `centre` was subtracted, for the model as it was."""

    def moved(poses: Tensor) -> Tensor:
        return torch.cat([poses[..., :3], poses[..., 3:] - poses[..., :3] @ centre[:, None]], 2)

    jacobian = torch.eye(6).to(centre).repeat(len(solved.pose), 1, 1)
    jacobian[:, 3:, :3] = cross_matrix(solved.pose[..., :3] @ centre)
    covariance = jacobian @ solved.covariance @ jacobian.mT
    return replace(solved, pose=moved(solved.pose), start=moved(solved.start), covariance=covariance)


def _read(solved: Solved | None, model: Tensor, detections: Tensor, boundary: Boundary) -> PoseMatch:
    if solved is None or solved.false_alarms[0] >= MOST_ALARMS:
        rotation, shift, covariance, start = (
            boundary.give(model.new_full(shape, math.nan)) for shape in [(3, 3), (3,), (6, 6), (3, 4)]
        )
        nobody = boundary.give(detections.new_full((len(model),), -1))
        evidence = 0.0 if solved is None else max(0.0, -float(solved.false_alarms[0]) / math.log(10))
        return PoseMatch(rotation, shift, nobody, 0, evidence, "not beyond chance", (), covariance, start)
    rotations, centres = solved.pose[..., :3], solved.pose[..., :3] @ model.mean(0) + solved.pose[..., 3]
    inliers, distinct = (solved.state >= 0).sum(1), [0]
    # A symmetric pose has other labels, and differs in energy by as much as the model falls short of its symmetry.
    relabelled = (solved.energy < 0.97 * solved.energy[0]) & (solved.state != solved.state[0]).any(1)
    for at in (relabelled | (solved.energy < solved.energy[0] + _AS_LIKELY)).nonzero()[1:, 0].tolist():
        moved = (centres[distinct] - centres[at]).norm(dim=1) / centres[at].norm()
        if (torch.maximum(angle_of(rotations[distinct] @ rotations[at].T), moved) > _DISTINCT).all():
            distinct.append(at)
    candidates = tuple(
        Pose(
            boundary.give(rotations[at].clone()),
            boundary.give(solved.pose[at, :, 3].clone()),
            boundary.give(detections[solved.state[at]].where(solved.state[at] >= 0, -1)),
            int(inliers[at]),
            -float(solved.false_alarms[at]) / math.log(10),
        )
        for at in distinct
    )
    best, is_vague = candidates[0], not solved.covariance[0, :3, :3].trace() < _VAGUE**2
    verdict: Any = "ambiguous" if len(candidates) > 1 or is_vague else "found"
    details = boundary.give(solved.covariance[0].clone()), boundary.give(solved.start[0].clone())
    return PoseMatch(
        best.rotation, best.translation, best.assignment, best.inliers, best.evidence, verdict, candidates, *details
    )
