"""Pictures of surface models."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LightSource, ListedColormap, Normalize
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import ndimage

_COLOURS = ListedColormap(colormaps["terrain"](np.linspace(0.25, 0.95, 256)))  # Without the blue of the sea.
_AMBIENT = 0.3  # The brightness of a slope that faces away from the light.


def relief_picture(heights: NDArray[Any], bounds: tuple[float, float, float, float], crs: str) -> Figure:
    """Heights in colour, lit from the north-west. What was not measured is black."""
    west, south, east, north = bounds
    rows, columns = heights.shape
    holes = np.isnan(heights)
    colours = np.zeros((rows, columns, 3))
    scale = ScalarMappable(Normalize(0, 1), _COLOURS)
    if not holes.all():
        scale.set_clim(*np.percentile(heights[~holes], [0.5, 99.5]))
        # Holes take their nearest height for the shading, so that they cast no rim.
        filled = heights[tuple(ndimage.distance_transform_edt(holes, return_distances=False, return_indices=True))]
        colours = scale.to_rgba(filled)[..., :3]
        if min(rows, columns) > 1:
            light = LightSource(315, 45).hillshade(filled, dx=(east - west) / columns, dy=(north - south) / rows)
            colours *= _AMBIENT + (1 - _AMBIENT) * light[..., None]
        colours[holes] = 0

    figure = Figure((10, min(14, max(3, 9 * rows / columns))), layout="compressed")
    axes = figure.subplots()
    axes.imshow(colours, extent=(west, east, south, north))
    axes.ticklabel_format(style="plain", useOffset=False)
    axes.set(xlabel="easting (m)", ylabel="northing (m)", title=crs if crs.startswith("EPSG") else "")
    figure.colorbar(scale, ax=axes, label="height over the WGS 84 ellipsoid (m)")
    return figure
