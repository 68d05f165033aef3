"""Alternates labels and poses from each hypothesis, and decides when enough hypotheses were tried."""

import math
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from hopmatch._arrays import Floats
from hopmatch.geometry.chance import log_false_alarms
from hopmatch.geometry.labels import chance_of, label
from hopmatch.pose.camera import Scene
from hopmatch.pose.hypotheses import from_triples
from hopmatch.pose.look_alikes import look_alikes
from hopmatch_kernels import proximity

MOST_ALARMS = math.log(1e-4)
_LEAST_SEEN = 0.55  # The search is thorough enough for a model that shows this share of its points ...
_MISS = 0.01  # ... to be missed this rarely.
_MOST_TRIPLES, _CHEAP = 400, 1e7  # Small problems go on until they have tried this many poses.
_MOST_AT_ONCE = 4
_WITHIN_PRIOR = 22.5  # The 99.9% quantile of chi-squared with a pose's six degrees of freedom.
_REACHES = 12, 8, 5, 3, 3  # In units of noise: how far a pose reaches for detections as it is fitted.


@dataclass(frozen=True, eq=False)
class Solved:
    """H poses at rest, the best first."""

    pose: Tensor  # (H, 3, 4)
    state: Tensor  # (H, n) int64, labelled for that very pose
    energy: Tensor  # (H,) of the labels, with the prior's
    covariance: Tensor  # (H, 6, 6)
    false_alarms: Tensor  # (H,) a logarithm
    start: Tensor  # (H, 3, 4) the hypothesis that each came from


def search(scene: Scene, pair_term: bool) -> Solved | None:
    """The best pose and its look-alikes, or None if no three points give one."""
    best = None
    tried = np.ones(2)  # As `from_triples` counts them.
    if scene.prior:
        best = _solve(scene, scene.prior.pose[None], pair_term, tried)
    triples, count = from_triples(scene), 0
    while batch := list(islice(triples, 1 + min(count // 3, _MOST_AT_ONCE))):  # Larger as hope fades.
        poses, count = torch.cat([own for own, _ in batch]), count + len(batch)
        tried += sum(more for _, more in batch)
        if len(poses):
            found = _solve(scene, poses, pair_term, tried)
            best = found if best is None or found.energy[0] < best.energy[0] else best
        # Only a pose that shows clearly more points could replace the best one.
        is_found = best is not None and best.false_alarms[0] < MOST_ALARMS
        seen = 1.25 * float((best.state[0] >= 0).double().mean()) if best and is_found else 0
        thorough = (1 - min(1, max(seen, _LEAST_SEEN)) ** 3) ** count < _MISS
        if count >= _MOST_TRIPLES or (thorough and (is_found or tried[1] > _CHEAP)):
            break
    if best is None or best.false_alarms[0] >= MOST_ALARMS:
        return best
    poses = torch.cat([best.start[:1], best.pose, look_alikes(scene, best.pose[0], best.state[0])])
    return _solve(scene, poses, pair_term, tried)


def _solve(scene: Scene, start: Tensor, pair_term: bool, tried: Floats) -> Solved:
    poses, area = start, scene.spacing.square()
    for step, reach in enumerate(_REACHES):
        projected = scene.project(poses)
        nearest = proximity.nearest(projected.nan_to_num(1e9).float().view(1, -1, 2), scene.image.float()[None])
        state = nearest.long().view(projected.shape[:2])
        error = (projected - scene.image[state]).square().sum(2) / (reach * scene.noise) ** 2
        weight = (1 + error).pow(-2).nan_to_num(0)
        if step >= 2:  # By now, a pose that is right explains about as many detections as the best.
            explained = torch.zeros_like(area).repeat(len(poses), 1).scatter_reduce(1, state, weight, "amax").sum(1)
            kept = (explained >= 0.55 * explained.max()).nonzero()[:, 0]
            start, poses, state, weight = start[kept], poses[kept], state[kept], weight[kept]
        poses = scene.fit(poses, state, weight)[0]
    for _ in range(2):
        state = label(scene.project(poses), scene.image, scene.noise, area, pair_term).state.long()
        poses, covariance = scene.fit(poses, state, (state >= 0).double())
    projected = scene.project(poses)
    run = label(projected, scene.image, scene.noise, area, pair_term)
    state, energy = run.state.long(), run.energy.evaluate(run.state)
    tests = torch.full_like(energy, tried[1])
    if scene.prior:
        energy = energy + scene.prior.energy(poses)
        # A pose within the first Gaussian competes only with the far fewer hypotheses that lie there too.
        tests = tests.masked_fill(scene.prior.offset(poses)[0].square().sum(1) < _WITHIN_PRIOR, tried[0])
    chance = chance_of(projected, scene.image, state, scene.noise, area, scene.dimension)
    trials = torch.full_like(energy, len(scene.model))
    alarms = log_false_alarms(chance, trials, tests, fitted=3)
    in_front = projected[..., 0].isfinite().double().mean(1) > 0.5
    energy, order = energy.nan_to_num(math.inf).masked_fill(~in_front, math.inf).sort(stable=True)
    return Solved(
        poses[order],
        state[order],
        energy,
        covariance[order],
        alarms.masked_fill(~in_front, math.inf)[order],
        start[order],
    )
