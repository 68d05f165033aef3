"""Keeps the motions of all hypotheses fitted, with where they put the rows and how sure that is."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch._arrays import Floats
from hopmatch.spatial.items import Items, take, upload
from hopmatch.spatial.motions.base import Motion, Pairs, Sources
from hopmatch.spatial.problem import Problem
from hopmatch_kernels import nearby

# Ridges, chosen on half of the photographs. Half or twice of either moves recall by under a point.
_LINEAR_RIDGE = 6.0
_BEND_RIDGE = 0.2
_FIRST_RIDGE = 30.0  # With 0.2 here too, one floor plan in 40 and one sheared set in 15 are matched only in part.
_NEIGHBOURS = 10  # That shift a row, with weights that fall from 1 to a quarter at one spacing ...
_NO_SHIFT = 0.05  # ... beside this weight on no shift. On a rolling surface, recall rises from 86% to 95% with them.
_MOST_SLOPE = 1.5  # The largest factor on that shift. A rough choice.
_LEAST_RIDGE = 0.02  # Precise points under a wide lens are bent by many times their noise.
_MOST_RIDGE = 1e4  # As good as no bend, and within float32's reach of the rest.
_MOST_GROWTH = 20.0  # Of a residual when its pair is left out of the fit. It guards against a leverage of 1.


def ridge_for(first: Items, features: int) -> Floats:
    """(B, 1, F) the inverse variances of a motion's coefficients before any pair is known, for noise of 1.

    The linear part may be off by enough to move a neighbour by about the noise, and the shift by anything.
    """
    axes = first.points.shape[2]
    ridge = np.full((len(first.counts), 1, features), _BEND_RIDGE)
    ridge[:, 0, :axes] = _LINEAR_RIDGE * first.counts[:, None] ** (-2 / axes)
    ridge[:, 0, axes] = 1e-3
    return ridge


class Fitter:
    """How sure a row's place is comes from ridge regression on the motion's features, whatever the motion."""

    def __init__(self, problem: Problem, motion: Motion, matrix: Tensor, spread: float) -> None:
        """The motions `matrix` (B, H, ...) are taken to be off by `spread` rooms."""
        self.problem = problem
        self.motion = motion
        self.features = motion.lift(problem.probes)
        ridge = upload(ridge_for(problem.first, self.features.shape[3]), matrix.device)
        ratio = upload(problem.first.radius / problem.second.radius, matrix.device)
        self.sources = Sources(self.features[:, :, 0], ridge, ratio)
        self.matrix = pad(matrix, (0, self.features.shape[3] - matrix.shape[3]))
        self.predicted = motion.apply(self.matrix, self.features)
        noise = (problem.grain * spread).maximum(problem.least_noise)
        noise = noise[:, None].repeat(1, matrix.shape[1])
        self._one = noise.new_ones(())
        leverage = noise.new_zeros(self.predicted.shape[:3])
        self.rows = nearby.Rows(self.predicted, leverage, problem.doubt, noise)

    def candidates(self, odds: nearby.Odds) -> tuple[Tensor, Tensor, Tensor]:
        """What `nearby.candidates` gives under the present motions."""
        problem = self.problem
        self.room = problem.room[:, None] * self.motion.magnification(self.matrix)[..., None]
        looks = problem.shapes, problem.alike, problem.worth
        # A listed column may lie anywhere, so only the columns' rooms give the density of clutter.
        room = torch.full_like(self.room, torch.inf) if odds.is_listed else self.room
        return nearby.candidates(self.rows, room, problem.columns, *looks, odds)

    def weigh(self, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What `nearby.weigh` gives under the present motions."""
        return nearby.weigh(self.rows, self.problem.columns, state, self.problem.least_noise)

    def start(self, state: Tensor) -> None:
        """Fit the first pairs twice, since their weights come from one frame. Some are wrong, so bend little."""
        ridge = self.sources.ridge[..., self.problem.probes.shape[3] + 1 :]
        ridge.fill_(_FIRST_RIDGE)
        self.refit(state)
        self.refit(state)
        ridge.fill_(_BEND_RIDGE)

    def refit(self, state: Tensor, locally: bool = False) -> None:
        """One step of iteratively reweighted least squares on the pairs of `state` (B, H, n).

        With `locally`, a flexible motion also moves each row with its neighbours.
        """
        target, weight, noise = self.weigh(state)
        pairs = Pairs(self.sources, target, weight, self.predicted[:, :, :, 0])
        self.matrix = self.motion.fit(pairs, self.matrix)
        self._covariance = pairs.covariance
        probes = self.predicted = self.motion.apply(self.matrix, self.features)
        leverage = torch.bmm(pairs.covariance.flatten(2), self.sources.products.mT).clamp_(min=0)
        if self.motion.is_flexible:
            # Leave one out: each row goes where the other pairs put it, or a wrong pair would confirm itself.
            left_to_others = torch.addcmul(self._one, leverage, weight, value=-1)
            leverage.div_(left_to_others.clamp_(min=1 / _MOST_GROWTH))
            error = probes[:, :, :, :1] - target[:, :, :, None]
            probes = probes.addcmul(error, (leverage * weight)[..., None, None])
            if locally:
                shift = self._local_shift(target - probes[:, :, :, 0], weight)
                probes = probes + shift[:, :, :, None]
        self.rows = nearby.Rows(probes, leverage, self.problem.doubt, noise)

    def _local_shift(self, residual: Tensor, weight: Tensor) -> Tensor:
        """(B, H, n, D) by how much each row's neighbours are off, which follows what no polynomial does.

        It is scaled by how well it predicts the pairs' own residuals, so it vanishes where those are mere noise.
        """
        first = self.problem.first
        index, distance = (part[..., 1 : 1 + _NEIGHBOURS] for part in first.nearest)
        nearness = (distance / first.spacing[..., None]).square_().add_(1).pow_(-2).nan_to_num_(0)

        # The weighted mean of the neighbours' residuals. A padded 1 sums the weights in the same product.
        weighted = pad(residual, (0, 1), value=1.0).mul_(weight[..., None]).nan_to_num_(0)
        by_row = weighted.transpose(1, 2)
        sums = nearness[:, :, None] @ take(by_row.flatten(2), index)
        sums = sums.view_as(by_row).transpose(1, 2)
        shift = sums[..., :-1] / (sums[..., -1:] + _NO_SHIFT)

        # The slope of the regression of the residuals on those means.
        weighted_shift = shift * weight[..., None]
        covariance = (weighted_shift * residual).nan_to_num_(0).sum((2, 3), keepdim=True)
        slope = covariance / (weighted_shift * shift).sum((2, 3), keepdim=True)
        return shift * slope.nan_to_num_(0).clamp_(0, _MOST_SLOPE)

    def branch(self, parents: Tensor, shift: Tensor) -> None:
        """Go on with the hypotheses `parents` (B, H), moved by `shift` (B, H, D)."""
        self.matrix = self.motion.shifted(take(self.matrix, parents), shift)
        self.predicted = self.motion.apply(self.matrix, self.features)
        probes = take(self.rows.probes, parents).add_(shift[:, :, None, None])
        noise = take(self.rows.noise, parents)
        self.rows = nearby.Rows(probes, take(self.rows.leverage, parents), self.problem.doubt, noise)
        if self.motion.is_flexible:
            self._stiffen(take(self._covariance, parents[:, :1])[:, 0])

    def _stiffen(self, covariance: Tensor) -> None:
        """Let all hypotheses bend only about as much as the first needs to, by MacKay's update of a ridge.

        Otherwise a row of rooms could slide by a period, and a rival could be bent into shape beside an exact answer.
        """
        axes = self.predicted.shape[4]
        further = slice(axes + 1, None)
        ridge = self.sources.ridge[:, 0, further]
        determined = (1 - ridge * covariance.diagonal(0, 1, 2)[:, further]).sum(1)
        bend = self.matrix[:, 0, :-1, further].square().sum((1, 2))
        wanted = determined * self.rows.noise[:, 0].square() / bend
        ridge.copy_(wanted.mul_(axes).nan_to_num_(0).clamp_(_LEAST_RIDGE, _MOST_RIDGE)[:, None])

    def trust(self) -> None:
        """Take a noise that was given as it is, and the motions as exact unless they are flexible."""
        if self.problem.is_noise_known:
            self.rows = self.rows._replace(noise=self.problem.least_noise[:, None].repeat(1, self.matrix.shape[1]))
        if not self.motion.is_flexible:
            self.rows = self.rows._replace(leverage=torch.zeros_like(self.rows.leverage))
