"""What is known of a pose before the search."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from hopmatch._arrays import Array, Boundary
from hopmatch._checks import positive_number
from hopmatch.geometry.transform import nearest_rotation
from hopmatch.pose.rotations import angle_of, cross_matrix


@dataclass(frozen=True, eq=False)
class PosePrior:
    """A pose, x ~ K (R X + t), that is roughly known. Where the model's origin lies does not matter.

    Attributes:
        rotation: (3, 3).
        translation: (3,). For a camera whose centre is C, it is -R C.
        degrees: The standard deviation of the turn about each axis.
        distance: That of the camera's centre along each axis, in the model's units. A tracked object turns about
            itself instead, so it may also be that of the object's place before the camera.
    """

    rotation: Array
    translation: Array
    degrees: float
    distance: float


@dataclass(frozen=True, eq=False)
class Prior:
    """A checked PosePrior for a centred model: a mixture of two Gaussians.

    The first is on the turn and the model's place before the camera, the second on the turn and the camera's centre.

    Attributes:
        pose: (3, 4).
        deviation: (2, 6) radians, then lengths.
    """

    pose: Tensor
    deviation: Tensor

    @staticmethod
    def of(prior: PosePrior, boundary: Boundary, model: Tensor) -> "Prior":
        """`model` (n, 3) is as the caller gave it."""
        if not isinstance(prior, PosePrior):
            raise TypeError(f"`prior` must be a hopmatch.PosePrior, got {type(prior).__name__}.")
        rotation, shift = (
            boundary.take(part, "prior").detach().double() for part in (prior.rotation, prior.translation)
        )
        if rotation.shape != (3, 3) or shift.numel() != 3 or not (rotation.sum() + shift.sum()).isfinite():
            raise ValueError("The prior needs a finite rotation (3, 3) and translation (3,).")
        if (nearest_rotation(rotation) - rotation).abs().max() > 0.01:
            raise ValueError("The prior's `rotation` is not a rotation matrix. For a vector, use cv2.Rodrigues first.")
        radians = math.radians(positive_number(prior.degrees, "degrees"))
        distance = positive_number(prior.distance, "distance")
        # The rotation is used as given: far from the origin, even mending its rounding would move the model.
        place = rotation @ model.mean(0) + shift.flatten()
        # An object may turn about any of its points, which moves its centre.
        radius = float(model.var(0, correction=0).sum().sqrt())
        object_distance = math.hypot(distance, radians * radius)
        deviation = place.new_tensor([[radians, object_distance], [radians, distance]]).repeat_interleave(3, 1)
        return Prior(torch.cat([nearest_rotation(rotation), place[:, None]], 1), deviation)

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
        axis = normalize((turn - turn.mT)[:, [2, 0, 1], [1, 2, 0]], dim=1) * angle_of(turn)[:, None]
        of_model = torch.cat([axis, poses[..., 3] - self.pose[:, 3]], 1)
        of_camera = torch.cat([axis, _camera_centre(poses) - _camera_centre(self.pose)], 1)
        return torch.stack([of_model, of_camera]) / self.deviation[:, None]

    def jacobian(self, poses: Tensor) -> Tensor:
        """(2, H, 6, 6) of `offset`, by a small turn after R and a shift of t."""
        jacobian = torch.eye(6).to(poses).repeat(2, len(poses), 1, 1)
        jacobian[1, :, 3:, :3] = -poses[..., :3].mT @ cross_matrix(poses[..., 3])
        jacobian[1, :, 3:, 3:] = -poses[..., :3].mT
        return jacobian / self.deviation[:, None, :, None]


def _camera_centre(poses: Tensor) -> Tensor:
    return -(poses[..., :3].mT @ poses[..., 3:])[..., 0]
