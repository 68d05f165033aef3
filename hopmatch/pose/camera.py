"""Projection, priors on a pose, and fitting poses to labelled points. A batch of poses is (H, 3, 4), as [R | t]."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from hopmatch._arrays import Array, Boundary
from hopmatch._checks import positive_number
from hopmatch.geometry.transform import nearest_rotation


@dataclass(frozen=True, eq=False)
class PosePrior:
    """A Gaussian about a known pose, in which x ~ K (R X + t)."""

    rotation: Array  # (3, 3)
    translation: Array  # (3,)
    degrees: float  # The standard deviation of the turn about each axis.
    distance: float  # That of each component of the translation, in the model's units.


@dataclass(frozen=True, eq=False)
class Prior:
    """A PosePrior that was checked."""

    pose: Tensor  # (3, 4)
    deviation: Tensor  # (6,) radians, then lengths

    @staticmethod
    def of(prior: PosePrior, boundary: Boundary) -> "Prior":
        if not isinstance(prior, PosePrior):
            raise TypeError(f"`prior` must be a hopmatch.PosePrior, got {type(prior).__name__}.")
        rotation, shift = (
            boundary.take(part, "prior").detach().double() for part in (prior.rotation, prior.translation)
        )
        if rotation.shape != (3, 3) or shift.numel() != 3 or not (rotation.sum() + shift.sum()).isfinite():
            raise ValueError("The prior needs a finite rotation (3, 3) and translation (3,).")
        if (nearest_rotation(rotation) - rotation).abs().max() > 0.01:
            raise ValueError("The prior's `rotation` is not a rotation matrix. For a vector, use cv2.Rodrigues first.")
        spread = math.radians(positive_number(prior.degrees, "degrees")), positive_number(prior.distance, "distance")
        return Prior(
            torch.cat([nearest_rotation(rotation), shift.view(3, 1)], 1), shift.new_tensor(spread).repeat_interleave(3)
        )

    def offset(self, poses: Tensor) -> Tensor:
        """(H, 6) how many standard deviations the poses lie from the prior."""
        turn = poses[..., :3] @ self.pose[:, :3].T
        axis = (turn - turn.mT)[:, [2, 0, 1], [1, 2, 0]]
        axis = torch.nn.functional.normalize(axis, dim=1) * angle_of(turn)[:, None]
        return torch.cat([axis, poses[..., 3] - self.pose[:, 3]], 1) / self.deviation


@dataclass(frozen=True, eq=False)
class Scene:
    """One model before one camera, in float64."""

    model: Tensor  # (n, 3)
    image: Tensor  # (m, 2) pixels
    intrinsics: Tensor  # (3, 3) with the last row (0, 0, 1)
    noise: float
    spacing: Tensor  # (m,) of the detections, in pixels
    dimension: Tensor  # (m,) in how many directions they spread around each
    prior: Prior | None

    def project(self, poses: Tensor) -> Tensor:
        return project(self.model, poses, self.intrinsics)

    def linearised(self, poses: Tensor) -> tuple[Tensor, Tensor]:
        """The projections, and their Jacobian (H, n, 2, 6) by a small turn after R and a shift of t."""
        projected, turned = self.project(poses), self.model @ poses[..., :3].mT
        depth = turned[..., 2] + poses[:, None, 2, 3]
        by_point = (self.intrinsics[:2] - projected[..., None] * self.intrinsics[2]) / depth[..., None, None]
        return projected, torch.cat([torch.linalg.cross(turned[:, :, None], by_point), by_point], -1).nan_to_num(0)

    def fit(self, poses: Tensor, state: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        """One Gauss-Newton step towards the detections `state` (H, n), and the covariance (H, 6, 6) of the result."""
        projected, jacobian = self.linearised(poses)
        residual = (self.image[state] - projected).nan_to_num(0).flatten(1)[..., None]
        weighted = (jacobian * (weight.nan_to_num(0) / self.noise**2)[..., None, None]).flatten(1, 2).mT
        information, pull = weighted @ jacobian.flatten(1, 2), weighted @ residual
        if self.prior:
            information = information + self.prior.deviation.pow(-2).diag()
            pull = pull - (self.prior.offset(poses) / self.prior.deviation)[..., None]
        damping = information.diagonal(0, 1, 2) * 1e-12 + 1e-30
        covariance = torch.linalg.inv_ex(information + damping.diag_embed()).inverse
        step = (covariance @ pull)[..., 0].nan_to_num(0, 0, 0)
        return torch.cat([_turn_by(step[:, :3]) @ poses[..., :3], poses[..., 3:] + step[:, 3:, None]], 2), covariance


def project(model: Tensor, poses: Tensor, intrinsics: Tensor) -> Tensor:
    """(H, n, 2) pixels, NaN for points that are not in front of the camera."""
    seen = (model @ poses[..., :3].mT + poses[:, None, :, 3]) @ intrinsics.T
    return seen[..., :2] / seen[..., 2:].where(seen[..., 2:] > 0, math.nan)


def angle_of(rotation: Tensor) -> Tensor:
    """(...) radians, for rotations (..., 3, 3)."""
    return ((rotation.diagonal(0, -2, -1).sum(-1) - 1) / 2).clamp(-1, 1).acos()


def _turn_by(vector: Tensor) -> Tensor:
    """Rodrigues' formula."""
    identity, angle = torch.eye(3).to(vector), vector.norm(dim=1)[:, None, None] / math.pi
    cross = torch.linalg.cross(identity[None], vector[:, None])
    return identity + angle.sinc() * cross + (angle / 2).sinc().square() / 2 * cross @ cross
