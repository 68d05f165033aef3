"""SIFT keypoints of two photographs, with the true place of the first's in the second."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates

from benchmarks.problems.photos import Views

Array = NDArray[Any]

_MOST_POINTS = 2000
_RIGHT_PIXELS = 3.0
_LEAST_RIGHT = 15  # Matches of a solved pair. Chance gives a model of MAGSAC about as many inliers.


@dataclass(frozen=True, eq=False)
class Case:
    """Points (n, 2) and (m, 2), their descriptors, and (n, 2) where the first truly lie in the second, or NaN."""

    first: Array
    second: Array
    descriptors: tuple[Array, Array]
    target: Array
    is_planar: bool

    @staticmethod
    def of(views: Views) -> "Case":
        import cv2

        sift = cv2.SIFT.create(_MOST_POINTS)
        keypoints, descriptors = sift.detectAndCompute(cv2.cvtColor(views.first, cv2.COLOR_RGB2GRAY), None)
        other, other_descriptors = sift.detectAndCompute(cv2.cvtColor(views.second, cv2.COLOR_RGB2GRAY), None)
        first, second = (np.array([key.pt for key in keys]) for keys in (keypoints, other))
        order = int(views.is_planar)  # Depths are not blended across an edge.
        target = [map_coordinates(views.target[..., axis], first.T[::-1], order=order) for axis in (0, 1)]
        return Case(first, second, (descriptors, other_descriptors), np.transpose(target), views.is_planar)

    def score(self, assignment: Array) -> dict[str, float]:
        """Of (n,) partners or -1. Matches whose truth is unknown do not count."""
        error = np.linalg.norm(self.second[assignment] - self.target, axis=1)[assignment >= 0]
        right = int((error < _RIGHT_PIXELS).sum())
        known = int(np.isfinite(error).sum())
        return {
            "solved %": 100.0 * (right >= _LEAST_RIGHT and 2 * right > known),
            "right matches": right,
            "precision": 100 * right / known if known else np.nan,
        }
