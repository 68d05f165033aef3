"""The rivals of a pose that was found."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from hopmatch.geometry.transform import nearest_rotation
from hopmatch.pose.camera import Scene
from hopmatch.pose.hypotheses import basis_of, broad_triples

_MOST_SYMMETRIES = 60


def look_alikes(scene: Scene, pose: Tensor, state: Tensor) -> Tensor:
    """Poses (H, 3, 4) that may give the same picture as `pose`: the model's symmetries, and its flip in depth."""
    model, inliers = scene.model, scene.model[state >= 0]
    rotation, centre = pose[:, :3], inliers.mean(0)
    seen = rotation @ centre + pose[:, 3]
    # Seen from afar, a flat model looks the same when it is mirrored in its own plane and along the line of sight.
    mirrors = (
        torch.eye(3).to(pose) - 2 * axis.outer(axis)
        for axis in (normalize(seen, dim=0), torch.linalg.svd(inliers - centre).Vh[2])
    )
    flipped = next(mirrors) @ rotation @ next(mirrors)

    anchors = inliers[next(broad_triples(inliers.numpy(force=True), np.random.default_rng(0)))]
    apart, tolerance = torch.cdist(model, model), 4 * scene.noise * seen.norm() / scene.intrinsics[0, 0].abs()
    errors = [(apart - (anchors[a] - anchors[b]).norm()).abs() for a, b in [(0, 1), (0, 2), (1, 2)]]
    first, second = (errors[0] < tolerance).nonzero()[: 2**21 // len(model)].T
    error, third = (errors[1][first] + errors[2][second]).min(1)
    close = (
        (error + errors[0][first, second])
        .topk(min(_MOST_SYMMETRIES, int((error < 2 * tolerance).sum())), largest=False)
        .indices
    )
    twins = model[torch.stack([first, second, third], 1)[close]]
    turned = rotation @ nearest_rotation(basis_of(anchors) @ basis_of(twins).mT)
    shifts = rotation @ anchors[0] + pose[:, 3] - (turned @ twins[:, 0, :, None])[..., 0]
    return torch.cat(
        [torch.cat([flipped[None], turned]), torch.cat([(seen - flipped @ centre)[None], shifts])[..., None]], 2
    )
