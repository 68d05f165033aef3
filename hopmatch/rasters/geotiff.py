"""Writes a GeoTIFF and reads it back, because GDAL only logs most writes that fail."""

import errno
import math
import os
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.errors import RasterioError
from rasterio.windows import Window

from hopmatch.rasters.windows import opened

Piece = tuple[Window, NDArray[np.float32]]

_BLOCK = 256  # Pixels a side: GDAL's default for a tiled file.
_FORMAT = {"driver": "GTiff", "dtype": "float32", "nodata": np.nan, "tiled": True, "bigtiff": "IF_SAFER"}


class Band(NamedTuple):
    """What a file says of one of its bands."""

    description: str = ""
    unit: str = ""


def write_geotiff(
    path: Path,
    place: dict[str, Any],
    pieces: Iterable[Piece],
    bands: Sequence[Band] = (Band(),),
    tags: dict[str, str] | None = None,
) -> None:
    """Write float32 maps, or raise an OSError. `place` is the part of a profile that gives size and georeferencing."""
    profile = _FORMAT | place | {"count": len(bands)}
    _require_room(path, len(bands), place["height"], place["width"])
    written = []
    try:
        with opened(path, "w", **profile) as raster:
            raster.descriptions, raster.units = zip(*bands, strict=True)
            raster.update_tags(**tags or {})
            for window, values in pieces:
                raster.write(values.reshape(len(bands), *values.shape[-2:]), window=window)
                written.append((window, _checksum(values)))
        with opened(path) as raster:
            whole = all(_checksum(raster.read(window=window)) == checksum for window, checksum in written)
    except RasterioError as error:
        raise OSError(f"GDAL reports '{error.__cause__ or error}'") from error
    if not whole:
        raise OSError("it reads back with parts missing")


def _require_room(path: Path, bands: int, height: int, width: int) -> None:
    """Fail at once and with the true cause. GDAL would go on, and print a line for every block that it loses."""
    blocks = bands * math.ceil(height / _BLOCK) * math.ceil(width / _BLOCK)
    with path.open("wb") as file:
        try:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, blocks * _BLOCK**2 * np.float32().itemsize)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):  # Others mean that it cannot be asked.
                raise
    path.unlink()


def _checksum(values: NDArray[np.float32]) -> int:
    """All NaNs count as one, since GDAL fills an empty block with its own."""
    return zlib.crc32(np.where(np.isnan(values), np.float32(np.nan), values).ravel().data)


def place_of(source: Path) -> dict[str, Any]:
    """The size and georeferencing of a raster, for `write_geotiff`."""
    with opened(source) as raster:
        points, crs = raster.gcps
        place = {"width": raster.width, "height": raster.height, "rpcs": raster.rpcs}
        if points:
            return place | {"gcps": points, "crs": crs or CRS()}
        return place | {"crs": raster.crs, "transform": None if raster.transform.is_identity else raster.transform}
