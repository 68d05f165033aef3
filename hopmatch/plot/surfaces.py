"""Pictures of paired regions."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.path import Path
from numpy.typing import NDArray

from hopmatch.spatial.match import Match
from hopmatch.surfaces.regions import Regions

_MOST_NUMBERED = 150
_TINT = 0.5  # The opacity of a pair's colour over an image.


def pairs_picture(scene: Regions, model: Regions, match: Match) -> Figure:
    """Both sets side by side. A pair shares its colour and the model's id, and what is unmatched is grey.

    Regions that have an image are drawn over it.
    """
    figure = Figure((13, 6), layout="compressed")
    left, right = figure.subplots(1, 2, width_ratios=[_aspect(scene), _aspect(model)])
    paired = np.isin(np.arange(len(model)), match.assignment)
    _draw(left, "Scene", scene, match.assignment, model.ids)
    _draw(right, "Model", model, np.where(paired, np.arange(len(model)), -1), model.ids)
    motion = f", {match.motion} motion" if match.motion else ""
    figure.suptitle(f"{paired.sum()} pairs{motion}, similarity {match.similarity:.2f}: {match.verdict}")
    return figure


def _draw(axes: Any, title: str, regions: Regions, columns: Any, ids: Any) -> None:
    hues = colormaps["turbo"](0.12 + 0.78 * (columns * 0.618 % 1))  # Golden-ratio steps keep neighbours apart.
    is_paired = columns[:, None] >= 0
    if regions._image is None:
        fills = np.where(is_paired, hues * 0.7 + 0.3, (0.88, 0.88, 0.88, 1))
        edges = np.tile((0.25, 0.25, 0.25, 1), (len(regions), 1))
    else:
        axes.imshow(_brightness(regions._image), cmap="gray", vmin=-0.2, vmax=1)
        fills = hues * (1, 1, 1, _TINT) * is_paired
        edges = np.where(is_paired, hues, (1, 1, 1, 0.3))
    order = np.argsort(-regions.areas)  # A region that fills another's hole is drawn over it.
    shapes = [_path(regions.outlines[region]) for region in order]
    width = min(0.5, 200 / len(regions))  # Or the outlines of many small regions would hide their colours.
    axes.add_collection(PathCollection(shapes, facecolors=fills[order], edgecolors=edges[order], linewidths=width))
    if len(regions) <= _MOST_NUMBERED:
        for centroid, column in zip(regions.centroids, columns, strict=True):
            if column >= 0:
                axes.text(*centroid, str(ids[column]), ha="center", va="center", fontsize=9 - len(regions) / 40)
    axes.set(title=f"{title}: {len(regions)} regions", aspect="equal")
    axes.autoscale(tight=regions._image is not None)
    axes.yaxis.set_inverted(regions.in_image)


def _aspect(regions: Regions) -> float:
    """Width over height of the regions' image, so that both sides get one height. 1 if there is none."""
    return 1.0 if regions._image is None else regions._image.shape[1] / regions._image.shape[0]


def _path(rings: list[NDArray[Any]]) -> Path:
    return Path.make_compound_path(*(Path(np.concatenate([ring, ring[:1]]), closed=True) for ring in rings))


def _brightness(image: NDArray[Any]) -> NDArray[Any]:
    """(H, W) from 0 to 1. The image's own colours would be taken for those of pairs."""
    grey = image.mean(2)
    finite = grey[np.isfinite(grey)]
    low, high = np.quantile(finite, [0.01, 0.99]) if len(finite) else (0, 1)
    return ((grey - low) / (high - low or 1)).clip(0, 1)
