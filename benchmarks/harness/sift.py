"""The usual way to pair the regions of two photographs: SIFT, the ratio test, MAGSAC, and then overlap."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

from benchmarks.problems.photos import Segmented
from hopmatch.scores import region_overlaps

Array = NDArray[Any]

# The best settings that were tried, on the photographs on which hopmatch's constants were chosen.
_RATIO = 0.8
_PLANE_PIXELS = 3.0  # MAGSAC's thresholds.
_LINE_PIXELS = 3.0
_LEAST_OVERLAP = 0.25
_LEAST_INLIERS = 10

_STEP = 3  # Overlaps are counted on every third pixel, and displacements found on every ninth, at no real loss.


def pair_regions(pair: Segmented) -> Array:
    """(n,) each region's partner, or -1. It is told whether the scene is planar."""
    return by_overlap(pair, *putative(pair.views.first, pair.views.second))


def putative(first: Array, second: Array) -> tuple[Array, Array]:
    """(k, 2) each: the places of the keypoints that pass the ratio test."""
    import cv2

    cv2.setNumThreads(torch.get_num_threads())
    sift = cv2.SIFT.create()
    keypoints, descriptors = sift.detectAndCompute(cv2.cvtColor(first, cv2.COLOR_RGB2GRAY), None)
    other, other_descriptors = sift.detectAndCompute(cv2.cvtColor(second, cv2.COLOR_RGB2GRAY), None)
    if min(len(keypoints), len(other)) < 2:
        return np.empty((0, 2)), np.empty((0, 2))
    matcher = cv2.FlannBasedMatcher() if len(keypoints) > 1000 else cv2.BFMatcher()  # Whichever is faster.
    nearest = matcher.knnMatch(descriptors, other_descriptors, 2)
    kept = [best for best, rival in nearest if best.distance < _RATIO * rival.distance]
    return np.array([keypoints[match.queryIdx].pt for match in kept]), np.array(
        [other[match.trainIdx].pt for match in kept]
    )


def by_overlap(pair: Segmented, source: Array, target: Array) -> Array:
    """Carry the first label image onto the second by the matches' motion, and pair what overlaps most."""
    assignment = np.full(len(pair.overlap), -1)
    if len(source) < _LEAST_INLIERS:
        return assignment
    labels = pair.first[::_STEP, ::_STEP]
    pixels = _STEP * np.indices(labels.shape, float)[::-1].transpose(1, 2, 0)
    landed = (_on_a_plane if pair.views.is_planar else _with_depth)(source, target, pixels)
    if landed is None:
        return assignment
    overlap = region_overlaps(labels, pair.second, landed)
    overlap[overlap < _LEAST_OVERLAP] = 0
    rows, columns = linear_sum_assignment(overlap, maximize=True)
    ids = np.flatnonzero(np.bincount(pair.first.ravel())[1:]) + 1
    places = ids.searchsorted(np.unique(labels[labels > 0]))  # A thin region may have no pixel left.
    assignment[places[rows]] = np.where(overlap[rows, columns] > 0, columns, -1)
    return assignment


def _on_a_plane(source: Array, target: Array, pixels: Array) -> Array | None:
    import cv2

    homography, is_inlier = cv2.findHomography(
        source, target, cv2.USAC_MAGSAC, _PLANE_PIXELS, maxIters=10_000, confidence=0.999
    )
    if homography is None or is_inlier.sum() < _LEAST_INLIERS:
        return None
    return cv2.perspectiveTransform(pixels, homography)


def _with_depth(source: Array, target: Array, pixels: Array) -> Array | None:
    """An affine map through the inliers of a fundamental matrix, plus what it leaves at the nearest of them."""
    import cv2

    fundamental, is_inlier = cv2.findFundamentalMat(source, target, cv2.USAC_MAGSAC, _LINE_PIXELS, 0.999, 10_000)
    if fundamental is None or is_inlier.sum() < _LEAST_INLIERS:
        return None
    source = source[is_inlier[:, 0] > 0]
    target = target[is_inlier[:, 0] > 0]
    lifted = np.c_[source, np.ones(len(source))]
    affine = np.linalg.lstsq(lifted, target)[0]
    residual = target - lifted @ affine
    nearest = KDTree(source).query(pixels[::_STEP, ::_STEP] + _STEP)[1]
    offsets = residual[nearest].repeat(_STEP, 0).repeat(_STEP, 1)
    return pixels @ affine[:2] + affine[2] + offsets[: pixels.shape[0], : pixels.shape[1]]
