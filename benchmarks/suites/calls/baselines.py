"""What a user would write with other libraries, for the calls that have no peer of their own in a suite.

Each function prepares its inputs, untimed, and returns what is timed.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, pdist

import hopmatch as hm

Work = Callable[[], Any]


def scipy_assignment(costs: Any) -> Work:
    matrices = list(costs.reshape(-1, *costs.shape[-2:]))
    return lambda: [linear_sum_assignment(matrix) for matrix in matrices]


def opencv_points(disparity: Any, rig: hm.StereoRig) -> Work:
    import cv2

    return lambda: cv2.reprojectImageTo3D(disparity, rig.matrix)


def region_properties(labels: Any) -> Work:
    from skimage.measure import regionprops_table

    return lambda: regionprops_table(labels, properties=("area", "centroid", "inertia_tensor"))


def opencv_moments(rings: list[Any]) -> Work:
    import cv2

    return lambda: [cv2.moments(ring.astype(np.float32)) for ring in rings]


def opencv_shapes(regions: hm.Regions) -> Work:
    """A rectangle and a circle around each outline, and the distances between all outlines. It rates no shape."""
    import cv2

    rings = [regions.outer(place).astype(np.float32) for place in range(len(regions))]
    return lambda: [
        (cv2.minAreaRect(ring), cv2.minEnclosingCircle(ring), cdist(ring, np.concatenate(rings)).min(0))
        for ring in rings
    ]


def nearest_corners(scene: hm.Regions, model: hm.Regions, match: hm.Match) -> Work:
    """The Hungarian method on the corners' places alone."""
    pairs = [(i, k) for i, k in enumerate(match.assignment) if k >= 0]
    return lambda: [linear_sum_assignment(cdist(match.transform(scene.outer(i)), model.outer(k))) for i, k in pairs]


def ratio_correlation(first: Any, second: Any) -> Work:
    """From the whole matrices of ratios."""

    def ratios(points: Any) -> Any:
        return np.divide.outer(pdist(points), pdist(points)).ravel()

    return lambda: [np.corrcoef(ratios(first), ratios(points))[0, 1] for points in second]


def side_correlation(first: Any, second: Any) -> Work:
    def sides(points: Any) -> Any:
        apart = np.subtract.outer(*[points @ (1, 1j)] * 2)
        return np.sign((apart[:, :, None] * apart[:, None].conj()).imag).ravel()

    return lambda: [np.corrcoef(sides(first), sides(points))[0, 1] for points in second]


def graph_cuts(cost: Any, smoothness: float) -> Work:
    """Alpha expansion on four neighbours with the truncation 2, until it converges."""
    from maxflow.fastmin import aexpansion_grid

    labels = np.arange(cost.shape[-1])
    return lambda: aexpansion_grid(cost.astype(np.float64), smoothness * abs(labels[:, None] - labels).clip(0, 2))


def sinkhorn(cost: Any) -> Work:
    """pygmtools' differentiable matching, for as many rounds as `relax` has iterations."""
    import pygmtools

    scores = torch.tensor(-cost)
    return lambda: pygmtools.sinkhorn(scores, max_iter=32, tau=0.2, batched_operation=True, backend="pytorch")


def shifted_products(left: Any, right: Any, labels: int) -> Work:
    """The usual correlation volume of a stereo network, from feature maps (H, W, C)."""
    maps = [torch.tensor(view).movedim(-1, 0).contiguous() for view in (left, right)]

    def work() -> Any:
        first, second = (torch.nn.functional.normalize(view, dim=0) for view in maps)
        volume = first.new_zeros((labels, *first.shape[1:]))
        for shift in range(labels):
            volume[shift, :, shift:] = (first[..., shift:] * second[..., : first.shape[2] - shift]).sum(0)
        return volume

    return work


def one_view_at_a_time(scene: hm.Regions, views: list[hm.Regions]) -> Work:
    return lambda: [hm.match_surfaces(scene, view) for view in views]


def numbers(path: Path) -> Work:
    return lambda: np.array(path.read_text().translate(dict.fromkeys(b"pae")).split(), float)
