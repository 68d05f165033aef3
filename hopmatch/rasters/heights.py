"""The public call from two images with RPCs to a surface model. It imports the `geo` extra on use."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hopmatch._arrays import Device, find_device
from hopmatch._calls import public
from hopmatch._checks import positive_number, require_geo_extra, require_one_of
from hopmatch.io.files import check_outputs
from hopmatch.stereo.pipeline import PRESETS, Preset

if TYPE_CHECKING:
    from rasterio.crs import CRS

_ROUND = np.array([1, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 10])  # A resolution is one of these times a power of ten.
_FINEST = 0.25  # The least resolution, in pixels of the images ...
_COARSEST = 256  # ... and the most, for which a tile still has several cells.
_LEAST_BUDGET = 2e7  # Bytes, for the smallest tile.
_MOST_CELLS = 10**10  # 80 GB, and six times a Pleiades scene.
_MOST_HEIGHT = 20_000  # Metres from the ellipsoid.


@dataclass(frozen=True)
class HeightModel:
    """What `measure_heights` wrote.

    Attributes:
        path: The GeoTIFF. Band 1 is the height over the WGS 84 ellipsoid in metres, and band 2 its confidence.
        crs: Its map projection, such as "EPSG:32740".
        bounds: West, south, east and north, in metres.
        resolution: The side of a cell, in metres.
        shape: Rows and columns.
        heights: The least and the most that were measured.
        measured: The share of the cells that have a height.
        pointing_error: Pixels by which the RPCs disagreed across the direction of parallax. It was corrected.
        base_to_height: The parallax in metres that a metre of height gives.
    """

    path: Path
    crs: str
    bounds: tuple[float, float, float, float]
    resolution: float
    shape: tuple[int, int]
    heights: tuple[float, float]
    measured: float
    pointing_error: float
    base_to_height: float

    def read(self) -> NDArray[np.float32]:
        """Load the whole file. To read a large one by window, open `path` with rasterio.

        Returns:
            (2, rows, columns): height and confidence, NaN where nothing was measured.

        Raises:
            OSError: If the file has been moved or removed.
        """
        from hopmatch.rasters.windows import opened

        with opened(self.path) as raster:
            return raster.read()


@public
def measure_heights(
    first: str | PathLike[str],
    second: str | PathLike[str],
    out: str | PathLike[str],
    *,
    resolution: float | None = None,
    crs: "str | int | CRS | None" = None,
    bounds: tuple[float, float, float, float] | None = None,
    heights: tuple[float, float] | None = None,
    preset: Preset = "fast",
    nodata: float | None = None,
    memory_budget: float | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
    device: Device = None,
) -> HeightModel:
    """Turn two satellite images with RPCs into a georeferenced surface model, tile by tile.

    If the work is interrupted, the same call resumes it.

    Args:
        first: An image file that GDAL reads, with RPCs in its tags or beside it. Its camera places the result.
        second: Another of the same ground from another direction. Its pointing error is corrected.
        out: The GeoTIFF to write.
        resolution: The side of a cell in metres. Left out, it is the images' pixel size, rounded.
        crs: A projection in metres, in any form that rasterio takes. Left out, it is the UTM zone.
        bounds: West, south, east and north in that projection. Left out, they are those of the overlap.
        heights: The least and most metres over the ellipsoid to search. Left out, they are found.
        preset: That of `match_stereo`.
        nodata: A pixel with this value in every band is a hole, as are the files' own.
        memory_budget: Bytes of working memory, which size the tiles. 0.8 GB if left out.
        scheduler: The address of a Dask cluster whose workers see the same files.
        progress: Called with the number of tiles that are done, and of all.
        device: Where to match.

    Returns:
        The file's place, size and statistics.

    Raises:
        ValueError: If an image has no RPCs, the two do not overlap, their baseline is too small or nothing matches.
        OSError: If a file is missing or cannot be written, or the cluster fails.
        ImportError: If the `geo` extra is not installed.

    Example:
        >>> import hopmatch as hm
        >>> model = hm.measure_heights("first.tif", "second.tif", "heights.tif")  # doctest: +SKIP
        >>> height, confidence = model.read()  # doctest: +SKIP
    """
    require_geo_extra("Heights from satellite images", on_cluster=bool(scheduler))
    from hopmatch.cameras.heights.grid import Box, Grid
    from hopmatch.cameras.heights.pair import SatellitePair
    from hopmatch.cameras.heights.survey import survey
    from hopmatch.cameras.heights.tile import TileMatcher
    from hopmatch.cameras.rpc import metric_crs
    from hopmatch.rasters.height_job import HeightJob, open_image

    paths = Path(first), Path(second)
    check_outputs([(Path(out), (".tif", ".tiff"))], paths)
    require_one_of(preset, "preset", PRESETS)
    budget = _budget(memory_budget)
    limits = None if heights is None else _heights(heights)
    wanted = None if bounds is None else Box(*_ascending(bounds, "bounds", ("west", "south", "east", "north")))
    where = None if device is None else str(device if scheduler else find_device(device))

    images = open_image(paths[0], nodata), open_image(paths[1], nodata)
    pair = SatellitePair.of(*images, None if crs is None else metric_crs(crs), limits)
    resolution = _resolution(resolution, pair.pixel)
    scene = survey(pair, wanted)
    grid = Grid.covering(wanted or scene.overlap, resolution)
    if math.prod(grid.shape) > _MOST_CELLS:
        raise ValueError(
            f"The model would have {grid.shape[1]:,} x {grid.shape[0]:,} cells, past the limit of {_MOST_CELLS:,}. "
            "Give smaller bounds or a coarser resolution."
        )
    job = HeightJob((paths[0].resolve(), paths[1].resolve()), TileMatcher(pair, scene, preset, budget), grid)
    summary = job.run(Path(out), scheduler, where, progress or (lambda done, total: None))
    return HeightModel(
        path=Path(out),
        crs=pair.crs,
        bounds=grid.box[:],
        resolution=resolution,
        shape=grid.shape,
        heights=summary.heights,
        measured=summary.cells / math.prod(grid.shape),
        pointing_error=abs(scene.pointing) / pair.pixel,
        base_to_height=pair.baseline,
    )


def _budget(given: float | None) -> float:
    budget = positive_number(8e8 if given is None else given, "memory_budget")
    if budget < _LEAST_BUDGET:
        raise ValueError(f"The smallest tile needs {_LEAST_BUDGET / 1e9} GB. Raise the memory budget.")
    return budget


def _heights(given: Any) -> tuple[float, float]:
    low, high = _ascending(given, "heights", ("low", "high"))
    if max(-low, high) > _MOST_HEIGHT:
        raise ValueError(f"`heights` must lie within {_MOST_HEIGHT:,} m of the ellipsoid, got {given!r}.")
    return low, high


def _ascending(given: Any, name: str, parts: tuple[str, ...]) -> list[float]:
    """Finite numbers, each of whose first half is below its partner in the second."""
    try:
        lower, upper = np.array(given, float).reshape(2, len(parts) // 2)
        if np.isfinite([lower, upper]).all() and (lower < upper).all():
            return [*lower.tolist(), *upper.tolist()]
    except (TypeError, ValueError):
        pass
    raise ValueError(f"`{name}` must be ({', '.join(parts)}) in metres, the lesser first, got {given!r}.")


def _resolution(given: float | None, pixel: float) -> float:
    if given is None:
        steps = _ROUND * 10.0 ** math.floor(math.log10(pixel))
        return round(float(steps[abs(steps - pixel).argmin()]), 6)
    resolution = positive_number(given, "resolution")
    if not _FINEST <= resolution / pixel <= _COARSEST:
        raise ValueError(
            f"The images have pixels of {pixel:.2f} m, so the resolution must be from {_FINEST * pixel:.3g} to "
            f"{_COARSEST * pixel:.0f} m, got {resolution:g}. Resample the result if you need another."
        )
    return resolution
