"""Reads the pose and its rivals off a finished search."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hopmatch._arrays import Boundary, Floats
from hopmatch.pose.result import Pose, PoseMatch
from hopmatch.pose.scene import Scene
from hopmatch.pose.search import PoseSearch
from hopmatch.solvers.loop import Run
from hopmatch.spatial.items import download, upload_exactly
from hopmatch.spatial.outcome import Outcome
from hopmatch.spatial.rotations import angle_of

GATE = 4.0  # Deviations of the noise, within which every pair lies. One right pair in 3,000 lies beyond.

# Rough choices.
_DISTINCT = math.radians(3)  # Poses that differ by more than this, or by as much of their distance, are different.
_AS_LIKELY = 7.0  # Another pose within this much energy is at most a thousand times less likely.
_RELABELLED = 0.97  # A symmetric pose with other pairs rivals the best from this share of its gain.
_AS_GOOD = 0.75  # The same, where the verdict is ambiguous anyway.
_VAGUE = math.radians(2)  # The most standard deviation of a pose that counts as found.


@dataclass(frozen=True, eq=False)
class Reader:
    """Puts the answers for one model into the caller's form.

    Attributes:
        boundary: Of the call.
        count: The model's points.
        detections: The caller's place of each one that was searched.
        noise: As the caller gave it.
    """

    boundary: Boundary
    count: int
    detections: NDArray[np.int64]
    noise: float | None

    def give(self, array: NDArray[Any]) -> Any:
        with torch.inference_mode(False):
            return self.boundary.give(torch.from_numpy(array.copy()))

    def pose(self, scene: Scene, pose: Floats, state: NDArray[Any], evidence: float) -> Pose:
        matrix = scene.restated(pose)
        assignment = np.where(state >= 0, self.detections[state], -1)
        return Pose(
            rotation=self.give(matrix[:, :3]),
            translation=self.give(matrix[:, 3]),
            assignment=self.give(assignment),
            inliers=int((state >= 0).sum()),
            evidence=evidence,
        )

    def nothing(self, evidence: float = 0.0, run: Run | None = None) -> PoseMatch:
        return PoseMatch(
            rotation=self.give(np.full((3, 3), np.nan)),
            translation=self.give(np.full(3, np.nan)),
            assignment=self.give(np.full(self.count, -1)),
            inliers=0,
            evidence=evidence,
            verdict="not beyond chance",
            candidates=(),
            covariance=self.give(np.full((6, 6), np.nan)),
            start=self.give(np.full((3, 4), np.nan)),
            confidence=self.give(np.zeros(self.count, np.float32)),
            noise=self.noise or math.nan,
            _run=run,
        )

    def read(self, search: PoseSearch) -> PoseMatch:
        if not search.starts:
            return self.nothing()
        scene = search.scene
        best = int(search.verdicts.best[0])
        evidence = search.verdicts.evidence[0].clip(min=0)
        run = search.run_of(0, best)[0].for_caller(self.boundary)
        if not search.has_pose:
            return self.nothing(float(evidence[best]) if search.verdicts.is_allowed[0, best] else 0.0, run)

        listed = _as_likely(search)
        poses, states, covariance, noise = _polished(search, listed)
        candidates = tuple(
            self.pose(scene, pose, state, odds)
            for pose, state, odds in zip(poses, states, evidence[listed].tolist(), strict=True)
        )
        is_clear = search.verdicts.are_found and len(listed) == 1 and np.trace(covariance[:3, :3]) < _VAGUE**2
        outputs = Outcome(search, replace(self.boundary, home=None)).confidence(0) * (states[0] >= 0)
        if search.verdicts.are_found and (states[1:] != states[0]).any():
            outputs /= len(listed)
        return PoseMatch(
            **vars(candidates[0]),
            verdict="found" if is_clear else "ambiguous",
            candidates=candidates,
            covariance=self.give(scene.restated_covariance(poses[0], covariance)),
            start=self.give(scene.restated(_start(search, poses[0]))),
            confidence=self.give(outputs),
            noise=self.noise or noise / scene.pixel,
            _run=run,
        )


def _as_likely(search: PoseSearch) -> list[int]:
    """The best hypothesis, and then the different poses that fit about as well."""
    answers, verdicts = search.answers, search.verdicts
    prior = search.scene.prior
    best = int(verdicts.best[0])
    poses = torch.from_numpy(answers.matrix[0])
    merit = answers.gain[0].sum(1, dtype=np.float64)
    if prior:
        merit -= prior.energy(upload_exactly(answers.matrix[0], prior.pose.device)).numpy(force=True)
    # A symmetric pose has other pairs, and differs in energy by as much as the model falls short of its symmetry.
    is_relabelled = ((answers.state[0] != answers.state[0, best]) & (answers.state[0] >= 0)).any(1)
    share = _RELABELLED if verdicts.are_found else _AS_GOOD
    is_rival = (merit > merit[best] - _AS_LIKELY) | (is_relabelled & (merit > share * merit[best]))
    rivals = np.flatnonzero(is_rival & verdicts.is_allowed[0])
    listed = [best]
    for at in rivals[np.argsort(-merit[rivals], kind="stable")].tolist():
        moved = (poses[listed, :, 3] - poses[at, :, 3]).norm(dim=1) / poses[at, :, 3].norm()
        turned = angle_of(poses[listed, :, :3] @ poses[at, :, :3].T)
        if (torch.maximum(turned, moved) > _DISTINCT).all():
            listed.append(at)
    return listed


def _polished(search: PoseSearch, listed: list[int]) -> tuple[Floats, NDArray[Any], Floats, float]:
    """Least squares in float64: the poses, the pairs that hold under them, and the first's covariance and noise."""
    scene = search.scene
    camera = scene.camera
    poses = upload_exactly(search.answers.matrix[0, listed], scene.model.device)
    state = upload_exactly(search.answers.state[0, listed], scene.model.device)
    target = scene.image[state]
    is_paired = state >= 0
    if not scene.problem.is_noise_known:
        error = (scene.project(poses[:1]) - target[:1]).square().sum(2)[is_paired[:1]]
        noise = max(_deviation(error.numpy(force=True)), float(scene.problem.least_noise))
        camera = replace(camera, noise=noise)
        is_paired &= (scene.project(poses) - target).norm(dim=2) < GATE * camera.noise
    poses = camera.refined(poses, scene.model, target, is_paired.double())[0]
    poses, covariance = camera.refined(poses, scene.model, target, is_paired.double())
    holds = is_paired & ((scene.project(poses) - target).norm(dim=2) < GATE * camera.noise)
    fitted, states, first_covariance = download(poses, state.where(holds, -1), covariance[0])
    return fitted, states, first_covariance, camera.noise


def _deviation(error: Floats) -> float:
    """Along each axis, from the squared residuals of a fitted pose. A few wrong pairs do no harm."""
    variance = np.median(error) / math.log(4)  # The median of chi-squared with two degrees of freedom.
    spare = max(len(error) - 3, 1)  # A pose fits three pairs whatever they are.
    inliers = error[error <= GATE**2 * variance * len(error) / spare]
    return math.sqrt(inliers.sum() / (2 * max(len(inliers) - 3, 1)))


def _start(search: PoseSearch, pose: Floats) -> Floats:
    """The proposed pose that lies nearest to `pose`."""
    starts = torch.cat(search.starts).numpy(force=True)
    scale = np.array([1, 1, 1, 1 / np.linalg.norm(pose[:, 3])])
    return starts[np.square((starts - pose) * scale).sum((1, 2)).argmin()]
