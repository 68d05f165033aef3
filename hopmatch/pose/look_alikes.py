"""The rivals of a pose that was found."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from hopmatch._arrays import Floats
from hopmatch.pose import triples
from hopmatch.pose.hypotheses import basis_of
from hopmatch.pose.scene import Scene
from hopmatch.spatial.items import upload_exactly
from hopmatch.spatial.rotations import angle_of, nearest_rotation
from hopmatch_kernels import proximity

# Rough choices.
_MOST_SYMMETRIES = 60  # As many as the rotations of an icosahedron.
_REACH = 8.0  # Deviations of the noise, within which a pose that was not fitted yet meets a detection.
_LEAST_MET = 0.4  # A look-alike meets this share of what the pose does. The others are not worth fitting.
_SAME = 0.02  # Radians, and radii.


def look_alikes(scene: Scene, pose: Tensor, paired: triples.Indices) -> Tensor:
    """Poses (H, 3, 4) that give much the same picture as `pose`, under which the model's points `paired` are seen."""
    inliers = scene.problem.first.points[0, paired]
    flipped = _flipped(pose, upload_exactly(inliers, pose.device))
    poses = torch.cat([pose[None], flipped[None], _symmetric(scene, pose, inliers)])
    projected = scene.project(poses).nan_to_num_(1e6).float()
    image = scene.problem.second.position
    nearest = proximity.nearest(projected.view(1, -1, 2), image).view(projected.shape[:2])
    met = ((projected - image[0, nearest]).norm(dim=2) < _REACH * scene.camera.noise).sum(1)
    apart = angle_of(poses[..., :3] @ pose[:, :3].T) + (poses[:, :2, 3] - pose[:2, 3]).norm(dim=1)
    is_kept = (met >= _LEAST_MET * met[0]) & (apart > _SAME)
    if scene.prior:
        is_kept &= scene.prior.admits(poses)
    return poses[is_kept]


def _flipped(pose: Tensor, inliers: Tensor) -> Tensor:
    """Seen from afar, a flat model looks the same when it is mirrored in its own plane and along the line of sight."""
    centre = inliers.mean(0)
    seen = pose[:, :3] @ centre + pose[:, 3]
    normal = torch.linalg.svd(inliers - centre, full_matrices=False).Vh[2]
    rotation = _reflection(normalize(seen, dim=0)) @ pose[:, :3] @ _reflection(normal)
    return torch.cat([rotation, (seen - rotation @ centre)[:, None]], 1)


def _reflection(axis: Tensor) -> Tensor:
    """(3, 3) along a unit vector."""
    return torch.eye(3, dtype=axis.dtype, device=axis.device) - 2 * axis.outer(axis)


def _symmetric(scene: Scene, pose: Tensor, inliers: Floats) -> Tensor:
    """The poses that show other triples of the model just where `pose` shows a triple of the inliers."""
    model = scene.model
    rim = np.square(inliers - inliers.mean(0)).sum(1).argmax(keepdims=True)
    corners = triples.draw(inliers, rim, np.array([len(inliers) - 1]), np.random.default_rng(0))
    anchors = upload_exactly(inliers[corners[0]], pose.device)
    tolerance = 4 * scene.camera.noise / scene.camera.magnification(pose[None, None])[0, 0]

    # Congruent triangles: two points that are as far apart as the first two anchors, and the best third for them.
    apart = torch.cdist(model, model)
    errors = [(apart - (anchors[a] - anchors[b]).norm()).abs_() for a, b in [(0, 1), (0, 2), (1, 2)]]
    most_sides = 2**21 // len(model)  # It bounds the memory.
    first, second = (errors[0] < tolerance).nonzero()[:most_sides].T
    error, third = (errors[1][first] + errors[2][second]).min(1)
    count = min(_MOST_SYMMETRIES, int((error < 2 * tolerance).sum()))
    closest = (error + errors[0][first, second]).topk(count, largest=False).indices
    twins = model[torch.stack([first, second, third], 1)[closest]]

    turned = pose[:, :3] @ nearest_rotation(basis_of(anchors) @ basis_of(twins).mT)
    shifts = (pose[:, :3] @ anchors[0] + pose[:, 3])[:, None] - turned @ twins[:, 0, :, None]
    return torch.cat([turned, shifts], 2)
