"""What is known of a pose before the search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from hopmatch._arrays import Array, Floats, as_tensor
from hopmatch._checks import positive_number
from hopmatch.spatial.items import upload_exactly
from hopmatch.spatial.kinds import Nested
from hopmatch.spatial.motions.camera import solved
from hopmatch.spatial.rotations import angle_of, cross_matrix, nearest_rotation

# Rough choices, on the generous side.
_MOST_DEVIATIONS = 8.0  # A pose is ruled out if it is turned from the prior by more than so many deviations ...
_ROUGH = math.radians(10)  # ... plus what three points leave open.


@dataclass(frozen=True, eq=False)
class PosePrior:
    """A pose, x ~ K (R X + t), that is roughly known. Where the model's origin lies does not matter.

    Attributes:
        rotation: (3, 3) R, from the model's axes to the camera's.
        translation: (3,). For a camera whose centre is C, it is -R C.
        degrees: The standard deviation of the turn about each axis.
        distance: That of the camera's centre along each axis, in the model's units. A tracked object turns about
            itself instead, so it may also be that of the object's place before the camera.

    Example:
        >>> import numpy as np
        >>> import hopmatch as hm
        >>> model = np.random.default_rng(0).uniform(-1, 1, (20, 3))
        >>> pixels = 1000 * model[:, :2] / (model[:, 2:] + 5)
        >>> prior = hm.PosePrior(np.eye(3), [0.1, 0, 5.2], degrees=5, distance=0.3)
        >>> hm.match_pose(model, pixels, np.diag([1000, 1000, 1]), prior=prior).inliers
        20
    """

    rotation: Array | Nested
    translation: Array | Sequence[float]
    degrees: float
    distance: float


@dataclass(frozen=True, eq=False)
class Prior:
    """A checked PosePrior for a model that was centred and scaled: a mixture of two Gaussians.

    The first is on the turn and the model's place before the camera, the second on the turn and the camera's centre.

    Attributes:
        pose: (3, 4).
        deviation: (2, 6) radians, then lengths.
    """

    pose: Tensor
    deviation: Tensor

    @staticmethod
    def of(prior: PosePrior, model: Floats, centre: Floats, radius: float, device: torch.device) -> "Prior":
        """For the caller's `model` (n, 3), less `centre` and divided by `radius`."""
        rotation, shift = checked(prior)
        radians = math.radians(prior.degrees)
        distance = float(prior.distance) / radius
        # The rotation is used as given: far from the origin, even mending its rounding would move the model.
        place = (rotation @ torch.from_numpy(centre) + shift) / radius
        # An object may turn about any of its points, which moves its centre.
        extent = float(np.sqrt(model.var(0).sum())) / radius
        object_distance = math.hypot(distance, radians * extent)
        deviation = place.new_tensor([[radians, object_distance], [radians, distance]]).repeat_interleave(3, 1)
        pose = torch.cat([nearest_rotation(rotation), place[:, None]], 1)
        return Prior(upload_exactly(pose.numpy(), device), upload_exactly(deviation.numpy(), device))

    @property
    def log_volume(self) -> Tensor:
        """(2,) of each Gaussian, over that of the narrower."""
        return (self.deviation / self.deviation[1]).log().sum(1)

    def energy(self, poses: Tensor) -> Tensor:
        """(H,) minus the log density of the likelier Gaussian, up to a constant."""
        return (self.offset(poses).square().sum(2) / 2 + self.log_volume[:, None]).amin(0)

    def offset(self, poses: Tensor) -> Tensor:
        """(2, H, 6) how many standard deviations the poses lie from the prior."""
        turn = poses[..., :3] @ self.pose[:, :3].T
        skew = turn - turn.mT
        along = torch.stack([skew[:, 2, 1], skew[:, 0, 2], skew[:, 1, 0]], 1)
        axis = normalize(along, dim=1) * angle_of(turn)[:, None]
        of_model = torch.cat([axis, poses[..., 3] - self.pose[:, 3]], 1)
        of_camera = torch.cat([axis, _camera_centre(poses) - _camera_centre(self.pose)], 1)
        return torch.stack([of_model, of_camera]) / self.deviation[:, None]

    def jacobian(self, poses: Tensor) -> Tensor:
        """(2, H, 6, 6) of `offset`, by a small turn after R and a shift of t."""
        jacobian = torch.eye(6, dtype=poses.dtype, device=poses.device).repeat(2, len(poses), 1, 1)
        jacobian[1, :, 3:, :3] = -poses[..., :3].mT @ cross_matrix(poses[..., 3])
        jacobian[1, :, 3:, 3:] = -poses[..., :3].mT
        return jacobian / self.deviation[:, None, :, None]

    def admits(self, poses: Tensor) -> Tensor:
        """(H,) whether rough poses are turned little enough to be worth fitting."""
        return angle_of(poses[..., :3] @ self.pose[:, :3].T) < _MOST_DEVIATIONS * self.deviation[0, 0] + _ROUGH

    def step(self, poses: Tensor, information: Tensor, pull: Tensor) -> tuple[Tensor, Tensor]:
        """The covariance and the solution of the normal equations, under the Gaussian that gives the lower energy."""
        offset = self.offset(poses)[..., None]
        jacobian = self.jacobian(poses)
        covariance, step = solved(information + jacobian.mT @ jacobian, pull - jacobian.mT @ offset)
        of_pairs = (step.mT @ (information @ step / 2 - pull))[..., 0, 0]
        of_prior = (offset + jacobian @ step).square().sum((2, 3)) / 2 + self.log_volume[:, None]
        on_camera = (of_pairs + of_prior).argmin(0).bool()[:, None, None]
        return covariance[1].where(on_camera, covariance[0]), step[1].where(on_camera, step[0])

    def occam(self, poses: Tensor, information: Tensor) -> Tensor:
        """(H,) minus the log of the prior's mass within the uncertainty that pairs with this `information` leave."""
        jacobian = self.jacobian(poses)
        precision = jacobian.mT @ jacobian
        narrowing = (torch.linalg.slogdet(information + precision)[1] - torch.linalg.slogdet(precision)[1]) / 2
        return math.log(2) - (-narrowing - self.offset(poses).square().sum(2) / 2).logsumexp(0)


def checked(prior: PosePrior) -> tuple[Tensor, Tensor]:
    """Its rotation (3, 3) and translation (3,), in float64 on the host."""
    if not isinstance(prior, PosePrior):
        raise TypeError(f"`prior` must be a hopmatch.PosePrior, got {type(prior).__name__}.")
    rotation, shift = (as_tensor(part, "prior").detach().cpu().double() for part in (prior.rotation, prior.translation))
    if rotation.shape != (3, 3) or shift.numel() != 3 or not (rotation.sum() + shift.sum()).isfinite():
        raise ValueError("The prior needs a finite rotation (3, 3) and translation (3,).")
    if (nearest_rotation(rotation) - rotation).abs().max() > 0.01:
        raise ValueError("The prior's `rotation` is not a rotation matrix. For a vector, use cv2.Rodrigues first.")
    positive_number(prior.degrees, "degrees")
    positive_number(prior.distance, "distance")
    return rotation, shift.flatten()


def _camera_centre(poses: Tensor) -> Tensor:
    return -(poses[..., :3].mT @ poses[..., 3:])[..., 0]
