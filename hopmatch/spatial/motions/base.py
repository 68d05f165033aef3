"""What the matcher needs from a model of motion."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch._arrays import Floats
from hopmatch.spatial.items import Items
from hopmatch.spatial.rotations import determinant


@dataclass(frozen=True, eq=False)
class Sources:
    """The first points of B problems, ready for fitting.

    Attributes:
        features: (B, n, F) as a motion lifted them. They start with a point's coordinates and a 1.
        ridge: (B, 1, F) the penalty of a ridge regression on the coefficient of each feature.
        ratio: (B,) the scale of a motion that keeps the callers' lengths.
    """

    features: Tensor
    ridge: Tensor
    ratio: Tensor

    @cached_property
    def products(self) -> Tensor:
        """(B, n, F * F) of each two features."""
        return (self.features[..., None] * self.features[..., None, :]).flatten(2)


@dataclass(frozen=True, eq=False)
class Pairs:
    """Weighted pairs of points, for H hypotheses of each of B problems.

    Attributes:
        sources: The first points.
        target: (B, H, n, D) their partners.
        weight: (B, H, n), 0 for a row without one.
        predicted: (B, H, n, D) where the present motions put the first points.
    """

    sources: Sources
    target: Tensor
    weight: Tensor
    predicted: Tensor

    @cached_property
    def covariance(self) -> Tensor:
        """(B, H, F, F) of the coefficients of the ridge regression, for noise of 1."""
        count = self.sources.features.shape[2]
        gram = torch.bmm(self.weight, self.sources.products).unflatten(2, (count, count))
        gram.diagonal(0, 2, 3).add_(self.sources.ridge)
        return torch.linalg.inv_ex(gram).inverse

    @cached_property
    def moments(self) -> "Moments":
        axes = self.target.shape[-1]
        both = torch.cat([self.sources.features[:, None, :, :axes].expand_as(self.target), self.target], 3)
        share = (self.weight / self.weight.sum(2, keepdim=True))[:, :, None]
        mean = share @ both
        both = both - mean
        second = (both.mT * share) @ both[..., :axes]
        spread = second[:, :, :axes].diagonal(0, 2, 3).sum(2)
        return Moments(mean[:, :, 0, :axes], mean[:, :, 0, axes:], spread, second[:, :, axes:])


@dataclass(frozen=True, eq=False)
class Moments:
    """Of weighted pairs. They are NaN where there is no pair.

    Attributes:
        source: (B, H, D) the mean of the first points.
        target: (B, H, D) that of the second.
        spread: (B, H) the first points' mean squared distance from their mean.
        cross: (B, H, D, D) the covariance of the second points with the first.
    """

    source: Tensor
    target: Tensor
    spread: Tensor
    cross: Tensor


class Motion(ABC):
    """A family of maps from the first set to the second. One of them is a matrix on the features of a point."""

    name: ClassVar[str]
    axes: ClassVar[tuple[int, ...]] = 2, 3  # Of the points that it serves.
    is_flexible: ClassVar[bool] = False  # Whether it can bend towards a single pair.
    is_affine: ClassVar[bool] = True  # Whether all of its maps are.
    keeps_scale: ClassVar[bool] = False  # If so, it has its own `nearest_frame`.
    maps_points: ClassVar[bool] = True  # If not, the search runs under the smooth motion.
    steps: ClassVar[int] = 1  # Of `fit`, that reach the best fit from an affine start.

    @abstractmethod
    def freedoms(self, axes: int) -> float:
        """How many numbers are fitted to points with so many axes."""

    @abstractmethod
    def fit(self, pairs: Pairs, previous: Tensor) -> Tensor:
        """The matrices (B, H, D + 1, F) that fit best. `previous` decides the handedness, and what is left open."""

    def least_pairs(self, axes: int) -> float:
        """How many pairs it fits whatever they are. What it fits beyond a similarity is paid for as `strain`."""
        return min(math.ceil(self.freedoms(axes) / axes), axes)

    def lift(self, points: Tensor) -> Tensor:
        """(..., F) the features of points (..., D)."""
        return pad(points, (0, 1), value=1.0)

    def apply(self, matrix: Tensor, features: Tensor) -> Tensor:
        """(B, H, ..., D) where the points with the features (B, ..., F) go."""
        return multiplied(matrix[:, :, :-1], features)

    def nearest_frame(self, frame: Tensor, ratio: Tensor) -> Tensor:
        """The linear maps that it admits that are nearest to (..., D, D). `ratio` is as in Sources."""
        return frame

    def magnification(self, matrix: Tensor) -> Tensor:
        """(B, H) about how much lengths grow."""
        axes = matrix.shape[2] - 1
        return torch.linalg.vector_norm(matrix[:, :, :axes, :axes], dim=(2, 3)) * axes**-0.5

    def restated(self, matrix: Floats, first: Items, second: Items) -> Floats:
        """Square matrices (B, ...) between two Items, in the callers' coordinates."""
        return first.restated(matrix, second)

    def is_mirrored(self, matrix: Tensor) -> Tensor:
        """(B, H) bool."""
        axes = matrix.shape[2] - 1
        return determinant(matrix[:, :, :axes, :axes]) < 0

    def strain(self, matrix: Floats) -> Floats:
        """(B, H) about how far points at a radius of 1 land from where a similarity would put them. On the host."""
        axes = matrix.shape[2] - 1
        linear = matrix[:, :, :axes, :axes]
        metric = linear.mT @ linear
        scale = np.trace(metric, axis1=2, axis2=3) / axes + 1e-30
        shear = np.square(metric - scale[..., None, None] * np.eye(axes)).sum((2, 3)) / (4 * scale)
        perspective = np.square(matrix[:, :, axes, :axes]).sum(2) * scale
        return np.sqrt(shear + perspective + np.square(matrix[..., axes + 1 :]).sum((2, 3)))

    def shifted(self, matrix: Tensor, shift: Tensor) -> Tensor:
        """The motions that put every point further by about `shift` (B, H, D)."""
        return matrix.addcmul(pad(shift, (0, 1))[..., None], matrix[:, :, -1:])

    def residuals(self, matrix: Tensor, pairs: Pairs) -> Tensor:
        """(B, H, n, D or fewer) the pairs' errors, in the directions in which the motion predicts them."""
        return pairs.target - self.apply(matrix, pairs.sources.features)


def multiplied(matrix: Tensor, features: Tensor) -> Tensor:
    """(B, H, ..., R) the products of matrices (B, H, R, F) with features (B, ..., F)."""
    batch, count, rows, _ = matrix.shape
    product = torch.bmm(matrix.flatten(1, 2), features.flatten(1, -2).mT).view(batch, count, rows, -1)
    return product.mT.contiguous().view(batch, count, *features.shape[1:-1], rows)


def homogeneous(linear: Tensor, source: Tensor, target: Tensor) -> Tensor:
    """The matrices with the linear parts (..., D, D) that take the points `source` to `target`, both (..., D)."""
    matrix = pad(linear, (0, 1, 0, 1))
    matrix[..., :-1, -1] = target - (linear * source[..., None, :]).sum(-1)
    matrix[..., -1, -1].fill_(1)
    return matrix


def or_previous(matrix: Tensor, previous: Tensor) -> Tensor:
    """`matrix` where it is finite."""
    return matrix.where(matrix.sum((-2, -1), keepdim=True).isfinite(), previous)
