"""Trims the regions of two label images to what both show, so that a border cuts both partners alike."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hopmatch._arrays import Floats
from hopmatch.spatial.transform import Transform
from hopmatch.surfaces.regions import Regions, labels_of, without

# Rough choices.
_TICKS = 64  # Along each side of the scene. The shared view's outline is then right to under 2% of a side.
_LEAST_PIXELS = 16  # A region of which less is shared stays whole, since a remnant has no shape.


def in_shared_view(scene: Regions, model: Regions, transform: Transform) -> tuple[Regions, Regions]:
    """The same regions in the same order, each without what the other image does not show of it."""
    height, width = labels_of(scene).shape
    grid = np.meshgrid(np.linspace(-0.5, width - 0.5, _TICKS), np.linspace(-0.5, height - 0.5, _TICKS))
    points = np.stack(grid, 2).reshape(-1, 2)
    landed = transform(points)
    is_shared = shows(model, landed)
    if is_shared.sum() < _TICKS:  # Less than one line of them.
        return scene, model
    return _trimmed(scene, points[is_shared]), _trimmed(model, landed[is_shared])


def shows(regions: Regions, points: Floats) -> NDArray[np.bool_]:
    """(k,) whether points (k, 2) lie within the label image."""
    size = np.array(labels_of(regions).shape[::-1])
    return np.all((points >= -0.5) & (points <= size - 0.5), axis=1)


def _trimmed(regions: Regions, points: Floats) -> Regions:
    """To the convex hull of the points."""
    labels = labels_of(regions)
    is_inside = _hull_mask(points, labels.shape)
    shared, pixels = np.unique(labels[is_inside], return_counts=True)
    is_dropped = np.isin(labels, shared[pixels >= _LEAST_PIXELS]) & ~is_inside
    return without(regions, is_dropped)


def _hull_mask(points: Floats, size: tuple[int, ...]) -> NDArray[Any]:
    from PIL import Image, ImageDraw
    from scipy.spatial import ConvexHull

    corners = points[ConvexHull(points, qhull_options="QJ").vertices]  # Joggling admits points along one line.
    mask = Image.new("1", (size[1], size[0]))
    ImageDraw.Draw(mask).polygon(corners.ravel().tolist(), fill=1)
    return np.asarray(mask)
