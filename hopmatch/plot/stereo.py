"""Pictures of disparity maps."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import NDArray

from hopmatch.stereo.match import StereoMatch


def disparity_picture(disparity: NDArray[Any]) -> Figure:
    """The map with a colour scale."""
    height, width = disparity.shape
    figure = Figure((10, min(14, max(2, 9 * height / width))), layout="compressed")
    _draw_disparity(figure.subplots(), disparity)
    return figure


def overview(left: NDArray[Any], match: StereoMatch, truth: NDArray[Any]) -> Figure:
    """The left view, the map, its confidence, and where it is off by more than two pixels."""
    figure = Figure((12, 7.6), layout="compressed")
    (view, disparity), (confidence, errors) = figure.subplots(2, 2)
    view.imshow(left)
    _draw_disparity(disparity, match.disparity)
    figure.colorbar(confidence.imshow(match.confidence, cmap="gray", vmin=0, vmax=1))
    wrong = np.isfinite(truth) & (np.abs(match.disparity - truth) > 2)
    red_or_blue = np.where(match.valid[..., None], (220, 30, 30), (30, 80, 220))
    faded = left // 3 + 170
    marked = np.where(wrong[..., None], red_or_blue, faded)
    errors.imshow(marked.astype(np.uint8))
    titles = "Left view", "Disparity", "Confidence", "Off by more than 2: measured (red), inferred (blue)"
    for axes, title in zip((view, disparity, confidence, errors), titles, strict=True):
        axes.set_title(title)
        axes.set_axis_off()
    return figure


def _draw_disparity(axes: Any, disparity: NDArray[Any]) -> None:
    colours = colormaps["turbo"].with_extremes(bad="black")
    axes.figure.colorbar(axes.imshow(disparity, cmap=colours, interpolation="nearest"), label="disparity (pixels)")
    axes.set_axis_off()
