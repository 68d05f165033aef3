"""The poses from which the networks start."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from hopmatch.geometry.raster import Raster
from hopmatch.geometry.transform import nearest_rotation
from hopmatch.pose.camera import Scene
from hopmatch_kernels import resection
from hopmatch_kernels.resection import algebra

_PROBES = 40
_KEPT = 12  # Poses per triple.
_MOST_CANDIDATES = 128  # Detections per model point, where a prior ranks them.


def from_triples(scene: Scene) -> Iterator[tuple[Tensor, float]]:
    """For ever: the best poses that put a new triple of model points on any detections, and how many were tried."""
    homogeneous = pad(scene.image, (0, 1), value=1) @ scene.intrinsics.inverse().T
    focal, rays = float(scene.intrinsics[:2, :2].det().abs().sqrt()), normalize(homogeneous, dim=1)
    raster = Raster.of(homogeneous[:, :2], scene.spacing / focal, scene.noise / focal)
    candidates, random = _candidates(scene, rays), np.random.default_rng(0)
    usable = candidates[:, 0, 0].isfinite().nonzero()[:, 0]
    enough = int(raster.at(homogeneous[:, :2]).float().median() * 1.5)
    for triple in broad_triples(scene.model[usable].numpy(force=True), random):
        anchors = scene.model[usable[triple]]
        others = scene.model[usable[[at for at in random.permutation(len(usable)) if at not in triple][:_PROBES]]]
        inverse, own = basis_of(anchors).pinverse(), candidates[usable[triple]]
        own = own[:, : int(own[..., 0].isfinite().sum(1).max())].contiguous()
        sides = (anchors[[0, 0, 1]] - anchors[[1, 2, 2]]).square().sum(1)
        probes = ((others - anchors[0]) @ inverse.T).contiguous()
        trial = resection.Trial(
            own, sides, probes, raster.worth, raster.origin, raster.cells, math.cos(3 * raster.blur), enough
        )
        codes, places = resection.best_poses(trial).flatten().topk(min(_KEPT, own.shape[1] ** 2))
        chosen = places // own.shape[1], places % own.shape[1], codes % 2**resection.CODE_BITS >> 2
        three = [own[at, index].unbind(1) for at, index in enumerate(chosen)]
        parts = algebra.quartic(three[0], three[1], three[2], sides, torch.sqrt)
        frame = algebra.placed(parts, codes % 4, three[0], three[1], three[2], sides, torch.sqrt)
        origin, *axes = (torch.stack(vector, 1) for vector in frame)
        exists = origin[:, 0].isfinite().nonzero()[:, 0]
        rotation = nearest_rotation(torch.stack(axes, 2)[exists] @ inverse)
        yield torch.cat([rotation, (origin[exists] - rotation @ anchors[0])[..., None]], 2), 4.0 * own.shape[1] ** 3


def basis_of(triples: Tensor) -> Tensor:
    """(..., 3, 3) as columns: the steps from the first of three points to the others, and their cross product."""
    one, two = (triples[..., 1:, :] - triples[..., :1, :]).unbind(-2)
    return torch.stack([one, two, torch.linalg.cross(one, two)], -1)


def broad_triples(points: np.ndarray, random: np.random.Generator) -> Iterator[list[int]]:
    """Broad triangles that avoid the points used lately, so that one hidden point spoils few of them."""
    if len(points) < 3:
        return
    used = np.zeros(len(points))
    extent = np.quantile(np.linalg.norm(points - np.median(points, 0), axis=1), 0.7) + 1e-300
    while True:
        drawn = np.argsort(used + 1.5 * random.random((24, len(points))), 1)[:, :3]
        sides = points[drawn] - points[np.roll(drawn, 1, 1)]
        longest = np.linalg.norm(sides, axis=2).max(1) + 1e-300
        height = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1) / longest
        best = np.argmax(np.minimum(height / extent, 1) * np.sqrt(height / longest))
        used[drawn[best]] += 1
        if height[best] > 1e-9 * extent or used.min() > 50:
            yield drawn[best].tolist()


def _candidates(scene: Scene, rays: Tensor) -> Tensor:
    """(n, C, 3) the rays that each model point may lie on, the likeliest first, padded with NaN."""
    if scene.prior is None:
        return rays.expand(len(scene.model), -1, -1)
    projected, jacobian = scene.linearised(scene.prior.pose[None])
    spread, offset = jacobian[0] * scene.prior.deviation, scene.image - projected[0, :, None]
    covariance = spread @ spread.mT + scene.noise**2 * torch.eye(2).to(rays)
    distance, order = (
        ((offset @ covariance.inverse()) * offset)
        .sum(2)
        .nan_to_num(math.inf)
        .topk(min(_MOST_CANDIDATES, len(rays)), largest=False)
    )
    return rays[order].masked_fill((distance > 16)[..., None], math.nan)
