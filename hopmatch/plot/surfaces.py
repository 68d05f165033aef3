"""Pictures of paired regions."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from hopmatch.spatial.match import Match
from hopmatch.surfaces.regions import Regions

_MOST_NUMBERED = 150


def pairs_picture(scene: Regions, model: Regions, match: Match) -> Figure:
    """Both sets side by side. A pair shares its colour and the model's id, and what is unmatched is grey."""
    figure = Figure((13, 6), layout="compressed")
    left, right = figure.subplots(1, 2)
    paired = np.isin(np.arange(len(model)), match.assignment)
    _draw(left, "Scene", scene, match.assignment, model.ids)
    _draw(right, "Model", model, np.where(paired, np.arange(len(model)), -1), model.ids)
    figure.suptitle(f"{paired.sum()} pairs, similarity {match.similarity:.2f}: {match.verdict}")
    return figure


def _draw(axes: Any, title: str, regions: Regions, columns: Any, ids: Any) -> None:
    colours = colormaps["turbo"](0.12 + 0.78 * (columns * 0.618 % 1)) * 0.7 + 0.3
    colours[columns < 0] = 0.88, 0.88, 0.88, 1
    order = np.argsort(-regions.areas)  # A region that fills another's hole is drawn over it.
    rings = [(ring, colours[region]) for region in order for ring in regions.outlines[region]]
    shapes, fills = zip(*rings, strict=True)
    axes.add_collection(PolyCollection(shapes, facecolors=fills, edgecolors="0.25", linewidths=0.5))
    if len(regions) <= _MOST_NUMBERED:
        for centroid, column in zip(regions.centroids, columns, strict=True):
            if column >= 0:
                axes.text(*centroid, str(ids[column]), ha="center", va="center", fontsize=9 - len(regions) / 40)
    axes.set(title=f"{title}: {len(regions)} regions", aspect="equal")
    axes.autoscale()
    if regions.in_image:
        axes.invert_yaxis()
