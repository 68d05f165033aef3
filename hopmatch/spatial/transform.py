"""The map from one set to the other, as users get it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, cast, overload

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from torch import Tensor

from hopmatch._arrays import Array, Boundary, Floats
from hopmatch.spatial.kinds import ArrayKind, Nested

# Rough choices. The exact spline takes time with the cube of the pairs.
_SMOOTHING = 0.1  # Of the thin-plate spline, with lengths in spacings of the pairs.
_MOST_KNOTS = 1500  # With more pairs, each point is interpolated from its nearest ...
_NEAREST_KNOTS = 40  # ... so many.


@dataclass(frozen=True, eq=False)
class Bend:
    """What an affine map leaves unexplained, as a thin-plate spline through weighted pairs."""

    source: Floats
    residual: Floats
    weight: Floats

    def __call__(self, points: Floats) -> Floats:
        """(k, D) the offsets at points (k, D)."""
        centre, spacing, spline = self._spline
        return np.zeros_like(points) if spline is None else spline((points - centre) / spacing)

    @cached_property
    def _spline(self) -> tuple[Floats, float, Any]:
        from scipy.interpolate import RBFInterpolator

        count, axes = self.source.shape
        centre = self.source.mean(0)
        spacing = 3 * float(self.source.std(0).mean()) / count ** (1 / axes)
        if np.linalg.matrix_rank(self.source - centre, rtol=1e-6) < axes:
            return centre, spacing, None
        smoothing = _SMOOTHING * np.median(self.weight) / self.weight
        nearest = None if count <= _MOST_KNOTS else _NEAREST_KNOTS
        return centre, spacing, RBFInterpolator((self.source - centre) / spacing, self.residual, nearest, smoothing)


@dataclass(frozen=True, eq=False)
class Transform(Generic[ArrayKind]):
    """The map from the first argument's coordinates to the second's. Call it on points.

    A smooth or an epipolar one interpolates between the pairs that were found. If a transform is no similarity,
    `scale`, `rotation`, `angle` and `translation` describe the affine map that fits the pairs best.

    Attributes:
        matrix: (D + 1, D + 1) float64, homogeneous. That of a smooth motion is the affine map. That of an epipolar one
            is the fundamental matrix F, with (x2, y2, 1) F (x1, y1, 1) = 0.

    Example:
        >>> import numpy as np
        >>> import hopmatch as hm
        >>> hm.Transform(np.array([[0, -2, 5], [2, 0, 0], [0, 0, 1.0]]))([[1, 0]]).tolist()
        [[5.0, 2.0]]
    """

    matrix: ArrayKind
    _affine: ArrayKind | None = field(default=None, repr=False)  # If `matrix` is not an affine map.
    _bend: Bend | None = field(default=None, repr=False)

    @overload
    def __call__(self, points: NDArray[Any] | Nested | Sequence[float]) -> Floats: ...

    @overload
    def __call__(self, points: Tensor) -> Tensor: ...

    def __call__(self, points: Array | Nested | Sequence[float]) -> Array:
        """Map points.

        Args:
            points: (..., D) in the first set's coordinates.

        Returns:
            (..., D) float64 in the second set's: a tensor for a tensor, and else a NumPy array.

        Raises:
            ValueError: If their last axis is not D long.

        Example:
            >>> import numpy as np
            >>> import hopmatch as hm
            >>> hm.Transform(np.diag([2, 3, 1.0]))([1, 1]).tolist()
            [2.0, 3.0]
        """
        boundary = Boundary.of(points, device=None, work=0)
        given = boundary.take(points, "points").double()
        matrix = boundary.take(self.matrix if self._bend is None else self._linear_part, "matrix").double()
        if given.shape[-1:] != (len(matrix) - 1,):
            raise ValueError(f"`points` must be (..., {len(matrix) - 1}), got the shape {tuple(given.shape)}.")
        mapped = given @ matrix[:, :-1].mT + matrix[:, -1]
        mapped = mapped[..., :-1] / mapped[..., -1:]
        if self._bend is not None:
            offsets = self._bend(given.numpy(force=True).reshape(-1, given.shape[-1]))
            mapped = mapped + torch.from_numpy(offsets).to(mapped).view_as(mapped)
        return boundary.give(mapped)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.matrix.tolist(), dtype)

    @property
    def _linear_part(self) -> ArrayKind:
        return self.matrix if self._affine is None else self._affine

    @property
    def scale(self) -> float:
        """By how much lengths grow, as the geometric mean over directions."""
        linear = np.array(self._linear_part[:-1, :-1].tolist())
        return math.exp(np.linalg.slogdet(linear).logabsdet / len(linear))

    @property
    def rotation(self) -> ArrayKind:
        """(D, D) orthogonal. Its determinant is -1 only if a mirror image was allowed and found."""
        linear = self._linear_part[:-1, :-1]
        library = torch if isinstance(linear, Tensor) else np
        left, _, right = library.linalg.svd(linear)
        return left @ right

    @property
    def translation(self) -> ArrayKind:
        """(D,) where the origin goes."""
        return cast(ArrayKind, self._linear_part[:-1, -1])  # A slice is of its array's kind.

    @property
    def angle(self) -> float:
        """Radians by which the x axis turns towards the y axis. In space, about the rotation's own axis."""
        rotation = self.rotation
        if len(rotation) == 3:
            cosine = (float(rotation.trace()) - 1) / 2
            return math.acos(min(1, max(-1, cosine)))
        return math.atan2(float(rotation[1, 0]), float(rotation[0, 0]))
