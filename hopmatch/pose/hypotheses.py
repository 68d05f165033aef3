"""The poses from which the networks start: triples of model points, laid on triples of detections."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize, pad

from hopmatch.pose import triples
from hopmatch.pose.prior import Prior
from hopmatch.pose.scene import Scene
from hopmatch.spatial.items import upload_exactly
from hopmatch.spatial.raster import Raster
from hopmatch.spatial.rotations import nearest_rotation
from hopmatch_kernels import resection
from hopmatch_kernels.resection import algebra

# Rough choices, unless a reason is given.
_PROBES = 40  # The points that score a pose ...
_ENOUGH = 1.5  # ... and how many of the first ones must meet a detection.
_PROBES_UNDER_PRIOR = 120  # There, few may be seen.
_ENOUGH_UNDER_PRIOR = 0.6
_KEPT = 24  # Poses ...
_SHORTLIST = 256  # ... and those from which a prior chooses them.
_MOST_CANDIDATES = 128  # Detections per model point, where a prior ranks them.
_GATE = 4  # Standard deviations beyond which a prior rules a detection out.
_LANES = 16  # The kernel takes as long for one ray as for so many.

# Among many detections, the triples are small, and only the nearest detections of the first are tried for the others.
_NEAREST = 48
_WORTH_IT = 0.6  # Small triples are less exact, so they are used only if that is under this share of all.
_LEAST_ROOM = 18.0  # Between detections, in deviations of the noise. At 17 they found every model, and at 13 a third.
_WIDER = 3  # Every other triple has a pool so many times larger, for a model that is small in the image.


class Proposer:
    """Draws one batch of triples after another.

    Attributes:
        drawn: The number of triples so far.
        tried: The poses that they gave.
        is_local: Whether the triples are small.
        work: About how many triples of rays one of them takes.
    """

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.drawn = 0
        self.tried = 0.0
        self._random = np.random.default_rng(0)
        self._plane = pad(scene.image, (0, 1), value=1) @ scene.camera.intrinsics.inverse().T
        self._rays = normalize(self._plane, dim=1)
        self._points = scene.problem.first.points[0]
        self._pool = len(self._points) - 1
        self._lists = self._rays[None]
        self.is_local = False
        if scene.prior:
            self._narrow_by(scene.prior)
        elif self._suits_small_triples():
            self._narrow_to_neighbours()
        self._order = self._random.permutation(len(self._points))
        self.work = self._work()

    def _work(self) -> float:
        if not self.scene.prior:
            listed = self._lists.shape[1]
            return len(self._rays) * listed * max(listed, _LANES)
        mean = float(self._lengths.mean()) if len(self._points) else self._lists.shape[1]
        return mean * mean * max(mean, _LANES)

    def _narrow_by(self, prior: Prior) -> None:
        """Each point may lie only on the detections near where the prior puts it. Without any, it is left out."""
        lists = _candidates(self.scene, prior, self._rays)
        lengths = lists[..., 0].isfinite().sum(1).numpy(force=True)
        usable = np.flatnonzero(lengths)
        self._lengths = lengths[usable]
        self._lists = lists[self._uploaded(usable), : lengths.max()].contiguous()
        self._points = self._points[usable]
        self._pool = len(usable) - 1

    def _suits_small_triples(self) -> bool:
        has_room = self.scene.grain > _LEAST_ROOM * self.scene.camera.noise
        return len(self._rays) * _WORTH_IT > _NEAREST and has_room and triples.is_even(self._points, self._random)

    def _narrow_to_neighbours(self) -> None:
        """At worst, all detections lie within the model's outline."""
        image = self.scene.image
        pool, share = triples.pool_for(self._points, _NEAREST / len(image), self._random)
        nearest = max(_NEAREST, math.ceil(share * len(image)))
        if nearest < _WORTH_IT * len(image):
            self._pool = pool
            neighbours = torch.cdist(image, image).topk(nearest + 1, largest=False).indices[:, 1:]
            self._lists = self._rays[neighbours]
            self.is_local = True

    @property
    def is_able(self) -> bool:
        """Whether there are points for a triple and a probe."""
        return len(self._points) > 3

    @cached_property
    def _raster(self) -> Raster:
        """On the plane z = 1."""
        camera = self.scene.camera
        focal = float(camera.intrinsics[:2, :2].det().abs().sqrt())
        return Raster.of(self._plane[:, :2], self.scene.problem.second.spacing[0] / focal, camera.noise / focal)

    @cached_property
    def _enough(self) -> int:
        typical = float(self._raster.at(self._plane[:, :2]).float().median())
        return int(typical * (_ENOUGH_UNDER_PRIOR if self.scene.prior else _ENOUGH))

    def poses(self, count: int) -> Tensor:
        """The best poses (H, 3, 4) from so many new triples, the best first."""
        prior = self.scene.prior
        points = self._points
        raster = self._raster
        turns = self.drawn + np.arange(count)
        pools = np.minimum(self._pool * np.where(turns % 2, 1, _WIDER), len(points) - 1)
        chosen = triples.draw(points, self._order[turns % len(points)], pools, self._random)
        others = triples.probes(points, chosen, _PROBES_UNDER_PRIOR if prior else _PROBES, self.is_local, self._random)

        # A probe is given in the basis of its triple, so that the kernel can place it without forming a rotation.
        anchors = points[chosen]
        inverse = np.linalg.pinv(basis_of(torch.from_numpy(anchors)).numpy())
        sides = np.square(anchors[:, [0, 0, 1]] - anchors[:, [1, 2, 2]]).sum(2)
        probes = (points[others] - anchors[:, :1]) @ inverse.mT
        first, groups = self._groups(chosen)
        trial = resection.Trial(
            first=first,
            groups=self._uploaded(groups.astype(np.int32)),
            lists=self._lists,
            sides=self._uploaded(sides),
            probes=self._uploaded(probes),
            worth=raster.worth,
            origin=raster.origin,
            cells=raster.cells,
            apart=math.cos(3 * raster.blur),
            enough=self._enough,
        )
        self.drawn += count
        ray_triples = self._lengths[groups[:, 1:]].prod(1).sum() if prior else len(groups) * self._lists.shape[1] ** 2
        self.tried += 4.0 * ray_triples  # Three points on three rays give up to four poses.

        most = _SHORTLIST if prior else _KEPT
        poses = _best_poses(trial, self._uploaded(anchors[:, 0]), self._uploaded(inverse), most)
        return poses[prior.admits(poses)][:_KEPT] if prior else poses

    def _groups(self, chosen: triples.Indices) -> tuple[Tensor, triples.Indices]:
        """The `first` and `groups` of a Trial."""
        if self.scene.prior:
            triple, rank = np.nonzero(np.arange(self._lists.shape[1]) < self._lengths[chosen[:, :1]])
            first = self._lists[self._uploaded(chosen[triple, 0]), self._uploaded(rank)]
            return first, np.column_stack([triple, chosen[triple, 1:]])
        triple, ray = np.divmod(np.arange(len(chosen) * len(self._rays)), len(self._rays))
        listed = ray % len(self._lists)
        return self._rays.repeat(len(chosen), 1), np.column_stack([triple, listed, listed])

    def _uploaded(self, array: NDArray[Any]) -> Tensor:
        return upload_exactly(array, self._rays.device)


def basis_of(corners: Tensor) -> Tensor:
    """(..., 3, 3) as columns: the steps from the first of three points to the others, and their cross product."""
    one, two = (corners[..., 1:, :] - corners[..., :1, :]).unbind(-2)
    return torch.stack([one, two, torch.linalg.cross(one, two)], -1)


def _best_poses(trial: resection.Trial, anchor: Tensor, inverse: Tensor, most: int) -> Tensor:
    """Each triple has its first point `anchor` (T, 3), and the `inverse` (T, 3, 3) of its basis."""
    best = resection.best_poses(trial)
    codes, places = best.flatten().topk(min(most, best.numel()))

    # The kernel says only which rays and which root are best, so those poses are solved once more.
    group = places // best.shape[1]
    triple, second_list, third_list = trial.groups[group].long().unbind(1)
    third_ray = (codes % 2**resection.CODE_BITS) >> 2
    root = codes % 4
    first = trial.first[group].unbind(1)
    second = trial.lists[second_list, places % best.shape[1]].unbind(1)
    third = trial.lists[third_list, third_ray].unbind(1)
    sides = trial.sides[triple].unbind(1)
    parts = algebra.quartic(first, second, third, sides, torch.sqrt)
    frame = algebra.placed(parts, root, first, second, third, sides, torch.sqrt)
    origin, *axes = (torch.stack(vector, 1) for vector in frame)
    linear = torch.stack(axes, 2) @ inverse[triple]
    exists = linear.sum((1, 2)).isfinite().nonzero()[:, 0]
    rotation = nearest_rotation(linear[exists])
    translation = origin[exists, :, None] - rotation @ anchor[triple[exists], :, None]
    return torch.cat([rotation, translation], 2)


def _candidates(scene: Scene, prior: Prior, rays: Tensor) -> Tensor:
    """(n, C, 3) the rays that each model point may lie on, the likeliest first, padded with NaN."""
    pose = prior.pose[None]
    projected, jacobian = scene.camera.linearised(pose, scene.model)
    offset = scene.image - projected[0, :, None]
    of_noise = scene.camera.noise**2 * torch.eye(2, dtype=rays.dtype, device=rays.device)
    energies = []
    for whitening, deviation in zip(prior.jacobian(pose), prior.deviation, strict=True):
        # Both take the deviations as given. The second covers what the first was widened for.
        spread = jacobian[0] @ whitening.inverse() * (prior.deviation[1] / deviation)
        covariance = spread @ spread.mT + of_noise
        distance = ((offset @ covariance.inverse()) * offset).sum(2)  # Mahalanobis's, squared.
        energies.append((distance + covariance.logdet()[:, None]).where(distance <= _GATE**2, math.inf))
    least, order = torch.fmin(*energies).topk(min(_MOST_CANDIDATES, len(rays)), largest=False)
    return rays[order].masked_fill(least.isinf()[..., None], math.nan)
