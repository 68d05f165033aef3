"""Fast point feature histograms (Rusu, Blodow and Beetz, 2009), so that the harness needs no Open3D for them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.spatial import KDTree

Array = NDArray[Any]

_BINS = 11  # For each of three angles.
_NORMAL_VOXELS, _FEATURE_VOXELS = 3, 5  # The radii.


def describe(points: Array, voxel: float) -> Array:
    """(n, 33) of a cloud that was seen from the origin."""
    count = len(points)
    tree = KDTree(points)
    one, other = tree.query_pairs(_FEATURE_VOXELS * voxel, output_type="ndarray").T
    line = (points[other] - points[one]).astype(np.float32)
    length = np.linalg.norm(line, axis=1)
    is_near = length < _NORMAL_VOXELS * voxel
    normals = _normals(points, one[is_near], other[is_near]).astype(np.float32)
    bins = _binned_angles(line / length[:, None], normals[one], normals[other])
    counts = sum(np.bincount((3 * _BINS * end + bins).ravel(), minlength=3 * _BINS * count) for end in (one, other))
    simple = _in_percent(np.reshape(counts, (count, -1)))
    weights = csr_array((length**-2, (one, other)), shape=(count, count))
    return (simple + _in_percent(weights @ simple + weights.T @ simple)).astype(np.float32)


def _normals(points: Array, one: Array, other: Array) -> Array:
    """(n, 3) towards the origin, from the pairs of neighbours."""
    count = len(points)
    moments = np.c_[np.ones(count), points, (points[:, :, None] * points[:, None]).reshape(count, 9)]
    near = csr_array((np.ones(len(one)), (one, other)), shape=(count, count))
    sums = moments + near @ moments + near.T @ moments
    mean, square = np.hsplit(sums[:, 1:] / sums[:, :1], [3])
    normals = np.linalg.eigh(square.reshape(count, 3, 3) - mean[:, :, None] * mean[:, None]).eigenvectors[..., 0]
    return np.where(np.vecdot(normals, points)[:, None] > 0, -normals, normals)


def _binned_angles(line: Array, one: Array, other: Array) -> Array:
    """(3, k) the bins of pairs with these unit lines and normals, in the frame of the normal nearer to the line."""
    is_swapped = (np.abs(np.vecdot(one, line)) < np.abs(np.vecdot(other, line)))[:, None]
    source, target = np.where(is_swapped, other, one), np.where(is_swapped, one, other)
    line = np.where(is_swapped, -line, line)
    across = np.cross(line, source)
    across /= np.linalg.norm(across, axis=1, keepdims=True) + 1e-12
    turn = np.arctan2(np.vecdot(np.cross(source, across), target), np.vecdot(source, target)) / np.pi
    angles = np.stack([turn, np.vecdot(across, target), np.vecdot(source, line)])
    return ((angles + 1) * (_BINS / 2)).astype(int).clip(0, _BINS - 1) + _BINS * np.arange(3)[:, None]


def _in_percent(histograms: Array) -> Array:
    return 300 * histograms / (histograms.sum(1, keepdims=True) + 1e-12)
