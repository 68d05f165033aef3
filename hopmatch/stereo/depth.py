"""From disparity to depth and to points in space."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hopmatch._arrays import Array, Boundary, as_tensor
from hopmatch._calls import public
from hopmatch._checks import positive_number


@dataclass(frozen=True, eq=False)
class StereoRig:
    """A rectified pair of cameras, as the Q matrix of OpenCV's `stereoRectify`. Lengths are in the baseline's units."""

    matrix: NDArray[Any]  # (4, 4), which takes (x, y, disparity, 1) to a homogeneous point

    def __post_init__(self) -> None:
        matrix = as_tensor(self.matrix, "matrix").double().numpy(force=True).copy()
        if matrix.shape != (4, 4) or not np.isfinite(matrix).all() or matrix[3, 2] == 0:
            raise ValueError("A Q matrix must be finite and 4 x 4, with 1 / baseline in row 3, column 2.")
        object.__setattr__(self, "matrix", matrix)

    @staticmethod
    def from_focal(focal: float, baseline: float, centre: tuple[float, float], offset: float = 0.0) -> "StereoRig":
        """Depth is focal * baseline / (disparity + offset). `centre` is the left view's principal point, in pixels."""
        focal, inverse = positive_number(focal, "focal"), 1 / positive_number(baseline, "baseline")
        return StereoRig(
            np.array(
                [[1, 0, 0, -centre[0]], [0, 1, 0, -centre[1]], [0, 0, 0, focal], [0, 0, inverse, offset * inverse]]
            )
        )

    @public
    def points(self, disparity: Array) -> Array:
        """(..., H, W, 3) float32 in the left camera's frame. NaN where there is no point in front at a finite depth."""
        boundary = Boundary.of(disparity, device=None, work=0)
        return boundary.give(torch.stack(self._coordinates(boundary.take(disparity, "disparity"), (0, 1, 2)), -1))

    @public
    def depth(self, disparity: Array) -> Array:
        """(..., H, W) the third coordinate of `points`."""
        boundary = Boundary.of(disparity, device=None, work=0)
        return boundary.give(self._coordinates(boundary.take(disparity, "disparity"), (2,))[0])

    def _coordinates(self, disparity: Tensor, axes: tuple[int, ...]) -> list[Tensor]:
        if disparity.ndim < 2:
            raise ValueError(f"`disparity` must be (..., H, W), got the shape {tuple(disparity.shape)}.")
        y, x = (torch.arange(size, device=disparity.device) for size in disparity.shape[-2:])
        given = x, y[:, None], disparity.float()

        def row(axis: int) -> Tensor:
            """Most factors are 0, and leaving them out keeps the sum smaller than the image."""
            *factors, constant = self.matrix[axis].tolist()
            terms = (values * factor for values, factor in zip(given, factors, strict=True) if factor)
            return sum(terms, given[2].new_tensor(constant))

        scale = row(3).reciprocal()
        scale = scale.masked_fill(~(row(2) * scale).nan_to_num(0, 0, 0).gt(0), torch.nan)
        return [row(axis) * scale for axis in axes]
