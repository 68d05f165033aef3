"""Pictures of verified matches."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

from hopmatch.plot.figures import BLUE, ORANGE

_MOST_LINES = 80  # More would hide the points.


def side_by_side(first: NDArray[Any], second: NDArray[Any], inliers: NDArray[Any], title: str) -> Figure:
    """Two views (N, 2), with y downwards as in an image. An inlier has one colour in both, and a line joins them."""
    figure = Figure((13, 6), layout="compressed")
    panels: Any = figure.subplots(1, 2)
    ranks = first[inliers, 0].argsort().argsort()
    colours = colormaps["turbo"](0.05 + 0.9 * (ranks + 0.5) / max(1, len(ranks)))
    size = _marker_size(len(first))
    for axes, points, side in zip(panels, (first, second), (1, 2), strict=True):
        axes.scatter(*points[~inliers].T, s=size / 2, c="0.7", marker="x", linewidths=0.6, label="outliers")
        axes.scatter(*points[inliers].T, s=size, c=colours, linewidths=0, label="inliers")
        axes.set(aspect="equal", xlabel=f"x{side}", ylabel=f"y{side}")
        axes.invert_yaxis()
    panels[1].yaxis.set(ticks_position="right", label_position="right")
    joined = ranks % (len(ranks) // _MOST_LINES + 1) == 0
    note = "" if joined.all() else f"{joined.sum()} of the inliers are joined"
    figure.suptitle(title)
    figure.legend(handles=panels[0].collections, title=note, loc="outside lower center", ncols=2, frameon=False)

    figure.draw_without_rendering()  # The lines cross from one panel to the other, so both must have their place.
    figure.set_layout_engine("none")
    ends = [
        (axes.transData - figure.transFigure).transform(points[inliers][joined])
        for axes, points in zip(panels, (first, second), strict=True)
    ]
    lines = LineCollection(list(np.stack(ends, 1)), colors=colours[joined], linewidths=0.6, alpha=0.55)
    lines.set_transform(figure.transFigure)
    figure.add_artist(lines)
    return figure


def registered(moved: NDArray[Any], fixed: NDArray[Any], inliers: NDArray[Any], title: str) -> Figure:
    """The first set (N, 3), already carried onto the second, from above and from the side."""
    extent = np.ptp(np.concatenate([moved, fixed]), axis=0)
    heights = np.maximum(extent[1:] / (extent.max() or 1), 0.15)
    figure = Figure((9, 1.6 + 10 * heights.sum() / max(1.2, heights.sum())), layout="compressed")
    panels: Any = figure.subplots(2, sharex=True, height_ratios=heights)
    size = _marker_size(len(moved))
    for axes, up, name in zip(panels, (1, 2), ("from above", "from the side"), strict=True):
        layers = [
            (moved, {"s": size / 3, "c": ORANGE, "label": "first, moved" if inliers.any() else "first"}),
            (fixed, {"s": size / 3, "c": "0.35", "label": "second"}),
            (fixed[inliers], {"s": 2 * size, "c": BLUE, "label": "inliers"}),
        ]
        for points, style in layers:
            axes.scatter(points[:, 0], points[:, up], linewidths=0, rasterized=True, **style)
        axes.set(aspect="equal", ylabel="xyz"[up] + "2", title=name)
    panels[1].set_xlabel("x2")
    figure.suptitle(title)
    figure.legend(handles=panels[0].collections, loc="outside lower center", ncols=3, frameon=False, markerscale=2)
    return figure


def _marker_size(count: int) -> float:
    return max(9, min(36, 12_000 / count))
