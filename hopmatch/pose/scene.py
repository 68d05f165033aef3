"""One model before one camera, in the matcher's coordinates."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hopmatch._arrays import Floats
from hopmatch.pose.prior import PosePrior, Prior
from hopmatch.spatial.items import Items, upload_exactly
from hopmatch.spatial.motions.camera import Camera, project
from hopmatch.spatial.problem import Problem
from hopmatch.spatial.rotations import cross_matrix

_ASSUMED_NOISE = 0.02  # In rooms, for proposing where the noise is yet to be measured. A rough choice.


@dataclass(frozen=True, eq=False)
class Scene:
    """Both sets are centred and scaled. About a far origin, a turn and a shift could not be told apart.

    Attributes:
        problem: Its rows are the model's points, and its columns the detections.
        camera: From the first to the second.
        prior: What is known of the pose.
        model: (n, 3) float64.
        image: (m, 2) float64.
        grain: A typical distance between detections.
    """

    problem: Problem
    camera: Camera
    prior: Prior | None
    model: Tensor
    image: Tensor
    grain: float

    @staticmethod
    def of(
        model: Floats,
        image: Floats,
        intrinsics: Floats,
        noise: float | None,
        prior: PosePrior | None,
        device: torch.device,
    ) -> "Scene":
        """From the caller's checked arguments."""
        first = Items.of([model], device)
        second = Items.of([image], device, least_radius=1e-9)
        problem = Problem.of_points(first, second, noise)
        grain = float(problem.grain)
        known = None if prior is None else Prior.of(prior, model, first.centre[0], float(first.radius[0]), device)
        deviation = _ASSUMED_NOISE * grain if noise is None else noise / float(second.radius[0])
        camera = Camera(upload_exactly(second.normaliser()[0] @ intrinsics, device), deviation, known)
        return Scene(
            problem=problem,
            camera=camera,
            prior=known,
            model=upload_exactly(first.points[0], device),
            image=upload_exactly(second.points[0], device),
            grain=grain,
        )

    @property
    def pixel(self) -> float:
        """The length of one."""
        return 1 / float(self.problem.second.radius[0])

    def project(self, poses: Tensor) -> Tensor:
        """(H, n, 2) under poses (H, 3, 4), NaN for points that are not in front of the camera."""
        return project(self.model, poses, self.camera.intrinsics)

    def restated(self, poses: Floats) -> Floats:
        """Poses (..., 3, 4) for the caller's model."""
        first = self.problem.first
        translation = poses[..., 3] * first.radius[0] - poses[..., :3] @ first.centre[0]
        return np.concatenate([poses[..., :3], translation[..., None]], -1)

    def restated_covariance(self, pose: Floats, covariance: Floats) -> Floats:
        """The covariance (6, 6) of one pose, for the caller's model."""
        first = self.problem.first
        jacobian = np.diag([1, 1, 1, *[first.radius[0]] * 3])
        jacobian[3:, :3] = cross_matrix(torch.from_numpy(pose[:, :3] @ first.centre[0])).numpy()
        return jacobian @ covariance @ jacobian.T
