from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from hopmatch._arrays import Floats
from hopmatch.spatial.motions.base import Motion, Pairs
from hopmatch.spatial.rotations import turn_by

_UNSEEN = 1e6  # Where points behind the camera land, in an image whose radius is 1.


class PoseTerm(Protocol):
    """A further term of the energy that a pose minimises."""

    def step(self, poses: Tensor, information: Tensor, pull: Tensor) -> tuple[Tensor, Tensor]:
        """As `solved`, with this term added at the poses (H, 3, 4)."""


@dataclass(frozen=True, eq=False)
class Camera(Motion):
    """A pinhole camera's view of points in space. Its matrices are poses [R | t] (..., 3, 4), in float64.

    A pose changes by six numbers: a small turn after R, and a shift of t.

    Attributes:
        intrinsics: (3, 3) float64, with the last row (0, 0, 1).
        noise: Of the image points, which weighs them against the prior.
        prior: What is known of the pose.
    """

    intrinsics: Tensor
    noise: float
    prior: PoseTerm | None = None

    name = "camera"
    axes = (3,)
    is_affine = False

    def freedoms(self, axes: int) -> float:
        return 6

    def least_pairs(self, axes: int) -> float:
        return 3

    def apply(self, matrix: Tensor, features: Tensor) -> Tensor:
        landed = project(features[..., :3].flatten(1, -2)[:, None].double(), matrix, self.intrinsics)
        landed = landed.nan_to_num_(_UNSEEN).clamp_(-_UNSEEN, _UNSEEN).float()
        return landed.view(*matrix.shape[:2], *features.shape[1:-1], 2)

    def fit(self, pairs: Pairs, previous: Tensor) -> Tensor:
        """It serves one problem at a time."""
        model = pairs.sources.features[0, :, :3].double()
        poses, _ = self.refined(previous[0], model, pairs.target[0], pairs.weight[0])
        return poses[None]

    def refined(self, poses: Tensor, model: Tensor, target: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        """One Gauss-Newton step of the poses (H, 3, 4), and the covariance (H, 6, 6) of the result.

        The points `model` (n, 3) have the partners `target` (H, n, 2), and those pairs the `weight` (H, n).
        """
        projected, jacobian = self.linearised(poses, model)
        residual = (target - projected).nan_to_num_(0).flatten(1)[..., None]
        weighted = (jacobian * (weight / self.noise**2)[..., None, None]).flatten(1, 2).mT
        return self.stepped(poses, weighted @ jacobian.flatten(1, 2), weighted @ residual)

    def stepped(self, poses: Tensor, information: Tensor, pull: Tensor) -> tuple[Tensor, Tensor]:
        """As `refined`, from the normal equations (H, 6, 6) and (H, 6, 1) of the pairs."""
        covariance, step = self.prior.step(poses, information, pull) if self.prior else solved(information, pull)
        rotations = turn_by(step[:, :3, 0]) @ poses[..., :3]
        return torch.cat([rotations, poses[..., 3:] + step[:, 3:]], 2), covariance

    def linearised(self, poses: Tensor, model: Tensor) -> tuple[Tensor, Tensor]:
        """The projections (H, n, 2), and their Jacobian (H, n, 2, 6), which is 0 behind the camera."""
        turned = model @ poses[..., :3].mT
        seen = (turned + poses[:, None, :, 3]) @ self.intrinsics.T
        projected = _divided(seen)
        by_point = (self.intrinsics[:2] - projected[..., None] * self.intrinsics[2]) / seen[..., 2:, None]
        by_turn = torch.linalg.cross(turned[:, :, None], by_point)
        return projected, torch.cat([by_turn, by_point], -1).nan_to_num_(0)

    def magnification(self, matrix: Tensor) -> Tensor:
        focal = self.intrinsics[:2, :2].norm() * 0.5**0.5
        return (focal / matrix[..., 3].norm(dim=2).clamp_(min=1)).float()

    def is_mirrored(self, matrix: Tensor) -> Tensor:
        return torch.zeros_like(matrix[:, :, 0, 0], dtype=torch.bool)

    def strain(self, matrix: Floats) -> Floats:
        return np.zeros(matrix.shape[:2])

    def shifted(self, matrix: Tensor, shift: Tensor) -> Tensor:
        across = shift.double() @ torch.linalg.inv_ex(self.intrinsics[:2, :2]).inverse.T
        moved = matrix.clone()
        moved[..., :2, 3] += across * matrix[..., 2:, 3]
        return moved


def project(model: Tensor, poses: Tensor, intrinsics: Tensor) -> Tensor:
    """(..., n, 2) where poses (..., 3, 4) show the points (n, 3). NaN for those not in front of the camera."""
    camera = intrinsics @ poses
    return _divided(model @ camera[..., :3].mT + camera[..., None, :, 3])


def solved(information: Tensor, pull: Tensor) -> tuple[Tensor, Tensor]:
    """The covariance (..., 6, 6) and the solution (..., 6, 1) of the normal equations."""
    damping = information.diagonal(0, -2, -1) * 1e-12 + 1e-30
    covariance = torch.linalg.inv_ex(information + damping.diag_embed()).inverse
    return covariance, (covariance @ pull).nan_to_num_(0, 0, 0)


def _divided(seen: Tensor) -> Tensor:
    return seen[..., :2] / seen[..., 2:].where(seen[..., 2:] > 0, torch.nan)
