"""OpenCV's MAGSAC, told the model, with enough iterations for few inliers."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

_ITERATIONS = 100_000
_CONFIDENCE = 0.999
_PLANE_PIXELS = 3.0
_LINE_PIXELS = 2.0


def inliers(first: NDArray[Any], second: NDArray[Any], is_planar: bool) -> NDArray[np.bool_]:
    """(N,) of a homography, or else of a fundamental matrix."""
    import cv2

    cv2.setNumThreads(torch.get_num_threads())
    if len(first) < (4 if is_planar else 8):
        return np.zeros(len(first), bool)
    if is_planar:
        matrix, mask = cv2.findHomography(first, second, cv2.USAC_MAGSAC, _PLANE_PIXELS, None, _ITERATIONS, _CONFIDENCE)
    else:
        matrix, mask = cv2.findFundamentalMat(first, second, cv2.USAC_MAGSAC, _LINE_PIXELS, _CONFIDENCE, _ITERATIONS)
    return np.zeros(len(first), bool) if matrix is None else mask.ravel() > 0
