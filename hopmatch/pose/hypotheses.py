"""The poses from which the networks start."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from hopmatch._arrays import Floats
from hopmatch.geometry.raster import Raster
from hopmatch.geometry.transform import nearest_rotation
from hopmatch.pose.camera import Scene
from hopmatch_kernels import resection
from hopmatch_kernels.resection import algebra

_PROBES = 40
_KEPT = 12  # Poses per triple.
_MOST_CANDIDATES = 128  # Detections per model point, where a prior ranks them.
_GATE = 4  # Standard deviations beyond which a prior rules a detection out.


def from_triples(scene: Scene) -> Iterator[tuple[Tensor, Floats]]:
    """For ever: the best poses that put a new triple of model points on any detections.

    With them comes (2,) how many were tried: those that the prior's first Gaussian admits, and all.
    """
    homogeneous = pad(scene.image, (0, 1), value=1) @ scene.intrinsics.inverse().T
    focal, rays = float(scene.intrinsics[:2, :2].det().abs().sqrt()), normalize(homogeneous, dim=1)
    raster = Raster.of(homogeneous[:, :2], scene.spacing / focal, scene.noise / focal)
    candidates, admitted = _candidates(scene, rays)
    random = np.random.default_rng(0)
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
        poses = torch.cat([rotation, (origin[exists] - rotation @ anchors[0])[..., None]], 2)
        choices = np.array([int(admitted[usable[triple]].max()), own.shape[1]])
        yield poses, 4.0 * choices**3  # Three points on three rays give up to four poses.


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


def _candidates(scene: Scene, rays: Tensor) -> tuple[Tensor, Tensor]:
    """(n, C, 3) the rays that each model point may lie on, the likeliest first, padded with NaN.

    Also (n,) how many of them the prior's first Gaussian admits.
    """
    if scene.prior is None:
        return rays.expand(len(scene.model), -1, -1), rays.new_full((len(scene.model),), len(rays))
    pose = scene.prior.pose[None]
    projected, jacobian = scene.linearised(pose)
    offset = scene.image - projected[0, :, None]
    energies = []
    for whitening, deviation in zip(scene.prior.jacobian(pose), scene.prior.deviation, strict=True):
        # Both take the deviations as given. The second covers what the first was widened for.
        spread = jacobian[0] @ whitening.inverse() * (scene.prior.deviation[1] / deviation)
        covariance = spread @ spread.mT + scene.noise**2 * torch.eye(2).to(rays)
        distance = ((offset @ covariance.inverse()) * offset).sum(2)
        energies.append((distance + covariance.logdet()[:, None]).where(distance <= _GATE**2, math.inf))
    least, order = torch.fmin(*energies).topk(min(_MOST_CANDIDATES, len(rays)), largest=False)
    admitted = energies[0].gather(1, order).isfinite().sum(1)
    return rays[order].masked_fill(least.isinf()[..., None], math.nan), admitted
