"""Writes a GeoTIFF and reads it back, because GDAL only logs most writes that fail."""

import errno
import math
import os
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.errors import RasterioError
from rasterio.windows import Window

from hopmatch.rasters.job import opened

Piece = tuple[Window, NDArray[np.float32]]

_BLOCK = 256  # Pixels a side: GDAL's default for a tiled file.


def write_geotiff(path: Path, source: Path, pieces: Iterable[Piece]) -> None:
    """Write a float32 map with the size and georeferencing of `source`, or raise an OSError."""
    profile = _profile(source)
    _require_room(path, profile["height"], profile["width"])
    written = []
    try:
        with opened(path, "w", **profile) as raster:
            for window, values in pieces:
                raster.write(values, 1, window=window)
                written.append((window, _checksum(values)))
        with opened(path) as raster:
            whole = all(_checksum(raster.read(1, window=window)) == checksum for window, checksum in written)
    except RasterioError as error:
        raise OSError(f"GDAL reports '{error.__cause__ or error}'") from error
    if not whole:
        raise OSError("it reads back with parts missing")


def _require_room(path: Path, height: int, width: int) -> None:
    """Fail at once and with the true cause. GDAL would go on, and print a line for every block that it loses."""
    blocks = math.ceil(height / _BLOCK) * math.ceil(width / _BLOCK)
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


def _profile(source: Path) -> dict[str, Any]:
    with opened(source) as raster:
        points, crs = raster.gcps
        place = (
            {"gcps": points, "crs": crs or CRS()}
            if points
            else {"crs": raster.crs, "transform": None if raster.transform.is_identity else raster.transform}
        )
        layout = {
            "width": raster.width,
            "height": raster.height,
            "tiled": True,
            "bigtiff": "IF_SAFER",
            "rpcs": raster.rpcs,
        }
    return {"driver": "GTiff", "count": 1, "dtype": "float32", "nodata": np.nan} | place | layout
