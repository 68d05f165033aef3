"""Fits motions to the pairs of an answer, and chooses the simplest that explains them. It runs on the host."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from hopmatch._arrays import Floats
from hopmatch.spatial.answers import Flags
from hopmatch.spatial.fitting import ridge_for
from hopmatch.spatial.motions import MOTIONS
from hopmatch.spatial.motions.base import Motion, Pairs, Sources
from hopmatch.spatial.problem import Problem

Places = tuple[NDArray[np.intp], NDArray[np.intp]]

# Rough choices, unless a reason is given.
_EXTRA_PENALTY = 1.5  # Each freedom costs this much more than the textbook's criterion says.
_FREEDOMS_ALONG = 14  # Of an epipolar motion along its lines. With fewer, bent maps pass for views of depth.
_REWEIGHINGS = 3  # Enough for exact pairs to give an exact motion, whatever else was paired.
_OUTLYING = 12.0  # A pair whose squared residual is so many times the usual keeps a quarter of its weight.
_EXACT = 1e-14  # A mean squared residual, in radii, that is only rounding.
_LEAST_ACROSS = 0.3  # Times the smooth motion's variance: the best that an epipolar one is expected to reach.
_SPARE_PAIRS = 1.5  # A motion is considered from so many times the pairs that it would fit exactly.


@dataclass(frozen=True, eq=False)
class Fits:
    """The chosen motions of B problems, in the coordinates of their Items.

    Attributes:
        motion: For each.
        matrix: (B, D + 1, D + 1) its matrix or, if it has further terms, the affine map that fits best.
        affine: (B, D + 1, D + 1) the same if that is an affine map, and else the one that fits best.
        weight: (B, n) of the pairs.
    """

    motion: list[Motion]
    matrix: Floats
    affine: Floats
    weight: Floats


def select(
    motions: Sequence[Motion], problem: Problem, state: NDArray[Any], weight: NDArray[Any], start: Floats
) -> Fits:
    """Choose by the Bayesian information criterion.

    Args:
        motions: The choices, the simplest first.
        problem: Whose rows are paired.
        state: (B, n) the rows' partners.
        weight: (B, n) of those pairs, or 0.
        start: (B, D + 1, D + 1) rough motions.
    """
    axes = problem.first.points.shape[2]
    richest = motions[-1] if motions[-1].maps_points else MOTIONS["smooth"]
    previous = torch.from_numpy(start[:, None]).double()
    paired = places_of(weight > 0)
    pairs = _pairs(richest, problem, paired, state[paired], weight[paired], previous)
    pairs, least_variance = _without_outliers(richest, pairs, previous)
    pairs = _affine_part(pairs, previous)

    counts = (weight > 0).sum(1)
    observed = axes * counts / (1 + counts / problem.independent)  # The effective number of residuals.
    penalty = np.log(observed + 1) + _EXTRA_PENALTY

    def criterion_for(variance: Floats, freedoms: float) -> Floats:
        return observed * np.log(variance + _EXACT) + freedoms * penalty

    matrices: dict[str, Tensor] = {}
    criteria = np.full((len(motions), len(counts)), np.inf)
    variance = least_variance
    for motion in sorted(motions, key=lambda motion: _fitting_order(motion, axes)):
        freedoms = motion.freedoms(axes) + (0 if motion.maps_points else _FREEDOMS_ALONG)
        if motion.keeps_scale:
            at_best = variance  # It is a special case of the one before.
        elif motion.maps_points:
            at_best = least_variance
        else:
            at_best = least_variance * _LEAST_ACROSS
        if (criterion_for(at_best, freedoms) >= criteria.min(0)).all():
            continue
        if motion.is_flexible:
            variance = least_variance
        else:
            matrix = _fitted(motion, pairs, matrices.get("affine", previous), previous)
            matrices[motion.name] = matrix
            variance = _variance(motion.residuals(matrix, pairs), pairs.weight)
        if not motion.maps_points:  # Along its lines, it is as good as the smooth motion, and as free.
            along = np.maximum(2 * least_variance - variance, least_variance)
            variance = np.sqrt(variance * along)
        criterion = criterion_for(variance, freedoms)
        is_simple = freedoms <= MOTIONS["similarity"].freedoms(axes)
        is_determined = (axes * counts >= _SPARE_PAIRS * freedoms) | is_simple
        criteria[motions.index(motion)] = np.where(is_determined & ~np.isnan(criterion), criterion, np.inf)

    chosen = [motions[at] for at in np.argmin(criteria, 0)]
    weights = np.zeros(weight.shape)
    weights[paired] = pairs.weight.numpy()[:, 0]
    return Fits(chosen, *_gathered(chosen, matrices, pairs, previous), weights)


def places_of(is_paired: Flags) -> Places:
    """An index into (B, n) that gives (B, k): the rows that are paired, and then as few others as fill it."""
    count = max(1, int(is_paired.sum(1).max()))
    return np.arange(len(is_paired))[:, None], np.argsort(~is_paired, 1, kind="stable")[:, :count]


def _fitting_order(motion: Motion, axes: int) -> tuple[bool, bool, float]:
    """The order that rules most out unfitted: the flexible motion, a similarity, the simpler ones, the richer."""
    beyond = motion.freedoms(axes) - MOTIONS["similarity"].freedoms(axes)
    return not motion.is_flexible, beyond > 0, abs(beyond) + (0 if motion.maps_points else _FREEDOMS_ALONG)


def best_similarity(source: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """(H, 3, 3) by least squares from points (n, 2) to (H, n, 2), with weights (H, n). The identity without any."""
    features = MOTIONS["similarity"].lift(source)[None]
    sources = Sources(features, ridge=features[:, :1] * 0, ratio=features[:, 0, -1])  # It uses neither.
    pairs = Pairs(sources, target[None], weight[None], target[None])
    identity = torch.eye(3).to(source).expand(1, len(target), 3, 3)
    return MOTIONS["similarity"].fit(pairs, identity)[0]


def _pairs(
    motion: Motion, problem: Problem, rows: Places, columns: NDArray[Any], weight: Floats, previous: Tensor
) -> Pairs:
    first, second = problem.first, problem.second
    target = second.points[rows[0], columns]
    features = motion.lift(torch.from_numpy(first.points[rows]))
    ridge = ridge_for(first, features.shape[2])
    ridge[..., : target.shape[2] + 1] *= 1e-9  # The affine part is damped only where the pairs leave it open.
    sources = Sources(features, torch.from_numpy(ridge), torch.from_numpy(first.radius / second.radius))
    predicted = motion.apply(_widened(previous, sources), features)
    return Pairs(sources, torch.from_numpy(target[:, None]), torch.from_numpy(weight[:, None]).double(), predicted)


def _affine_part(pairs: Pairs, previous: Tensor) -> Pairs:
    """The same pairs without any polynomial features."""
    count = pairs.target.shape[3] + 1
    sources = pairs.sources
    sources = Sources(sources.features[..., :count], sources.ridge[..., :count], sources.ratio)
    return Pairs(sources, pairs.target, pairs.weight, MOTIONS["affine"].apply(previous, sources.features))


def _widened(matrix: Tensor, sources: Sources) -> Tensor:
    return pad(matrix, (0, sources.features.shape[2] - matrix.shape[3]))


def _without_outliers(motion: Motion, pairs: Pairs, previous: Tensor) -> tuple[Pairs, Floats]:
    """The pairs with little weight on those that the motion cannot fit, and (B,) the variance of the residuals."""
    matrix = _widened(previous, pairs.sources)
    given = pairs
    for _ in range(_REWEIGHINGS):
        matrix = motion.fit(pairs, matrix)
        predicted = motion.apply(matrix, pairs.sources.features)
        pairs = _reweighed(replace(given, predicted=predicted), pairs.target - predicted)
    return pairs, _variance(pairs.target - pairs.predicted, pairs.weight)


def _reweighed(pairs: Pairs, residuals: Tensor) -> Pairs:
    """With less weight on the pairs whose residuals are far above the usual."""
    weight = pairs.weight.numpy()
    error = np.where(weight > 0, np.square(residuals.numpy()).sum(3), np.inf)
    two_thirds = (weight[:, 0] > 0).sum(1) * 2 // 3
    usual = np.sort(error)[np.arange(len(weight)), 0, two_thirds].clip(_EXACT, 1e9)
    weight = weight / np.square(1 + error / (_OUTLYING * usual[:, None, None]))
    return replace(pairs, weight=torch.from_numpy(weight))


def _variance(residuals: Tensor, weight: Tensor) -> Floats:
    """(B,) along one axis."""
    weights = weight.numpy()
    return (np.square(residuals.numpy()).mean(3) * weights).sum((1, 2)) / (weights.sum((1, 2)) + 1e-300)


def _fitted(motion: Motion, pairs: Pairs, near: Tensor, previous: Tensor) -> Tensor:
    """Motions that take several steps start from the affine map `near`."""
    if not motion.maps_points:  # A pair may fit the smooth motion, and yet be off its line.
        matrix = motion.fit(pairs, previous)
        for _ in range(_REWEIGHINGS - 1):
            matrix = motion.fit(_reweighed(pairs, motion.residuals(matrix, pairs)), matrix)
        return matrix
    matrix = near if motion.steps > 1 else previous
    for _ in range(motion.steps):
        matrix = motion.fit(pairs, matrix)
    return matrix


def _gathered(
    chosen: list[Motion], matrices: dict[str, Tensor], pairs: Pairs, previous: Tensor
) -> tuple[Floats, Floats]:
    """The `matrix` and the `affine` of Fits."""
    if "affine" not in matrices and any(not motion.is_affine for motion in chosen):
        matrices["affine"] = MOTIONS["affine"].fit(pairs, previous)
    arrays = {name: matrix.numpy()[:, 0] for name, matrix in matrices.items()}
    matrix, affine = [], []
    for at, motion in enumerate(chosen):
        matrix.append(arrays["affine" if motion.is_flexible else motion.name][at])
        affine.append(arrays[motion.name if motion.is_affine else "affine"][at])
    return np.array(matrix), np.array(affine)
