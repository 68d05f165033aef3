"""Keeps those of the network's putative matches that the chosen motion explains, and fits it to them again.

Descriptors also match a little beside the right place, and a detector's errors have a long tail. The network keeps such
near misses, since they tell as much against chance as the others. But they would blur the transform.
"""

from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hopmatch._arrays import Boundary, Floats
from hopmatch.spatial.completion import loosen
from hopmatch.spatial.items import quantile
from hopmatch.spatial.lines import AlongLines
from hopmatch.spatial.motions.base import Motion, Pairs, Sources
from hopmatch.spatial.search import Search
from hopmatch.spatial.selection import Fits, places_of

# Rough choices, unless a reason is given.
_STEPS = 6  # Of reweighting, where a motion maps points. A fundamental matrix needs one.
_DEVIATIONS = 4.0  # No pair lies further off than so many times a noise that was given.
# Otherwise the cutoff is at least this share of the second set's extent, which is 4 pixels in 700 ...
_LEAST = 0.0055
_MOST_EXTENT = 6.0  # Radii, so that a stray point does not set it.
# ... and else these multiples of the residuals' lower quartile, for each number of their axes: four deviations.
_QUARTILES = {1: 12.5, 2: 5.2, 3: 3.7}
_NORMAL_RATIO = {1: 3.8, 2: 2.05, 3: 1.9}  # Of the quartiles, as for normal errors. A longer tail is of near misses.
_SHARPNESS = 1.5  # At the cutoff, a pair has the weight 1 / (1 + this)^2.


def trimmed(search: Search, boundary: Boundary, noise: float | None, odds: Tensor | None = None) -> "Trimmed":
    """The outcome of a search that has run, whose answers first grow on if they need a richer motion."""
    outcome = Trimmed(search, boundary, noise, odds)
    return Trimmed(search, boundary, noise, odds) if loosen(search, outcome.fits.motion) else outcome


class Trimmed(AlongLines):
    """The outcome of a search among listed candidates."""

    def __init__(self, search: Search, boundary: Boundary, noise: float | None, odds: Tensor | None = None) -> None:
        super().__init__(search, boundary, odds)
        self.noise = noise

    def _settled_state(self) -> NDArray[np.int64]:
        return np.where(self.fits.weight > 0, super()._settled_state(), -1)

    def _selected(self) -> Fits:
        fits = super()._selected()
        state = self.search.answers.state[self._at]
        matrices = fits.matrix.copy()
        weights = np.where(state >= 0, np.maximum(fits.weight, 1e-12), 0)
        for motion in set(fits.motion):
            if motion.is_flexible:
                continue
            has_it = np.array([chosen is motion for chosen in fits.motion])
            matrix, weight = self._core(motion, fits.matrix, state)
            matrices[has_it] = matrix[has_it]
            weights[has_it] = weight[has_it]
        is_affine = np.array([motion.is_affine for motion in fits.motion])[:, None, None]
        return Fits(fits.motion, matrices, np.where(is_affine, matrices, fits.affine), weights)

    def _core(self, motion: Motion, start: Floats, state: NDArray[np.int32]) -> tuple[Floats, Floats]:
        """The matrices (B, ...) that fit most pairs closely, and the pairs' weights (B, n), 0 beyond the cutoff."""
        first, second = self.search.problem.first, self.search.problem.second
        paired = places_of(state >= 0)
        features = motion.lift(torch.from_numpy(first.points[paired]))
        ridge = torch.full_like(features[:, :1], 1e-9)
        sources = Sources(features, ridge, torch.from_numpy(first.radius / second.radius))
        target = torch.from_numpy(second.points[paired[0], state[paired]][:, None])
        is_padding = state[paired] < 0

        matrix = torch.from_numpy(start[:, None])
        steps = _STEPS if motion.maps_points else 1
        for step in range(steps + 1):  # The last only weighs.
            residuals = motion.residuals(matrix, Pairs(sources, target, target[..., 0], target))
            error = np.linalg.norm(residuals.numpy()[:, 0], axis=2)
            error[is_padding] = np.nan
            share = np.square(error / self._cutoff(error, residuals.shape[3])[:, None])
            weight = np.fmax(0, 1 / np.square(1 + _SHARPNESS * share))
            if step < steps:
                pairs = Pairs(sources, target, torch.from_numpy(weight[:, None]), target - residuals)
                matrix = motion.fit(pairs, matrix)
        weights = np.zeros(state.shape)
        weights[paired] = weight * (share < 1)
        return matrix.numpy()[:, 0], weights

    @cached_property
    def _extent(self) -> Floats:
        return np.minimum(np.ptp(self.search.problem.second.points, axis=1).max(1), _MOST_EXTENT)

    def _cutoff(self, error: Floats, axes: int) -> Floats:
        """(B,) the largest residual of an inlier, from those (B, k) of the pairs, which have so many axes."""
        if self.noise is not None:
            return _DEVIATIONS * self.noise / self.search.problem.second.radius
        counts = (~np.isnan(error)).sum(1)
        lower, upper = quantile(error, counts, 0.25), quantile(error, counts, 0.75)
        normality = np.minimum(1, _NORMAL_RATIO[axes] * lower / (upper + 1e-300))
        least = _LEAST * self._extent
        return np.fmax(least, _QUARTILES[axes] * lower * normality**2)
