"""Projection, and fitting poses to labelled points. A batch of poses is (H, 3, 4), as [R | t]."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from hopmatch.pose.prior import Prior
from hopmatch.pose.rotations import turn_by


@dataclass(frozen=True, eq=False)
class Scene:
    """One model before one camera, in float64."""

    model: Tensor  # (n, 3) about its own centre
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
            covariance, step = _step_with(self.prior, poses, information, pull)
        else:
            covariance, step = _step(information, pull)
        rotations = turn_by(step[:, :3, 0]) @ poses[..., :3]
        return torch.cat([rotations, poses[..., 3:] + step[:, 3:]], 2), covariance


def project(model: Tensor, poses: Tensor, intrinsics: Tensor) -> Tensor:
    """(H, n, 2) pixels, NaN for points that are not in front of the camera."""
    seen = (model @ poses[..., :3].mT + poses[:, None, :, 3]) @ intrinsics.T
    return seen[..., :2] / seen[..., 2:].where(seen[..., 2:] > 0, math.nan)


def _step(information: Tensor, pull: Tensor) -> tuple[Tensor, Tensor]:
    """The covariance (..., 6, 6) and the solution (..., 6, 1) of the normal equations."""
    damping = information.diagonal(0, -2, -1) * 1e-12 + 1e-30
    covariance = torch.linalg.inv_ex(information + damping.diag_embed()).inverse
    return covariance, (covariance @ pull).nan_to_num(0, 0, 0)


def _step_with(prior: Prior, poses: Tensor, information: Tensor, pull: Tensor) -> tuple[Tensor, Tensor]:
    """As `_step`, under whichever of the prior's two Gaussians leads to the lower energy."""
    offset = prior.offset(poses)[..., None]
    jacobian = prior.jacobian(poses)
    covariance, step = _step(information + jacobian.mT @ jacobian, pull - jacobian.mT @ offset)
    of_pairs = (step.mT @ (information @ step / 2 - pull))[..., 0, 0]
    of_prior = (offset + jacobian @ step).square().sum((2, 3)) / 2 + prior.log_volume[:, None]
    on_camera = (of_pairs + of_prior).argmin(0).bool()[:, None, None]
    return covariance[1].where(on_camera, covariance[0]), step[1].where(on_camera, step[0])
