"""Reads windows of raster files, as `read_image` would give them."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import tifffile
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import RasterioIOError
from rasterio.windows import Window

from hopmatch.io.files import UnsuitableError, reading
from hopmatch.io.samples import Encoding
from hopmatch.io.tiffs import Picture

_CACHE_MB = 128  # GDAL would otherwise keep a twentieth of the machine's memory.


@contextmanager
def opened(path: Path, mode: str = "r", **profile: Any) -> Iterator[Any]:
    """A raster, which need not be georeferenced."""
    quiet = warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning)
    with quiet, rasterio.Env(GDAL_CACHEMAX=_CACHE_MB * 2**20), rasterio.open(path, mode, **profile) as raster:
        yield raster


@dataclass(frozen=True)
class Reader:
    """An open raster whose samples GDAL leaves as they are stored, and what they mean."""

    path: Path
    raster: Any
    encoding: Encoding

    def window(self, rows: range | None = None, columns: range | None = None) -> NDArray[Any]:
        """(H, W, C), of the whole raster if no window is given. Holes are masked.

        GDAL's own mask takes only one of nodata, alpha and the file's mask, knows alpha only in integer grey and RGB,
        and reads the nodata of a fourth band as alpha.
        """
        window = Window(columns.start, rows.start, len(columns), len(rows)) if rows and columns else None
        with reading(self.path, "a raster"):
            samples = np.moveaxis(self._samples(window), 0, -1)
            pixels = self.encoding.pixels(samples)
            holes = self.encoding.holes(samples)
            if self.raster.mask_flag_enums[0] == [MaskFlags.per_dataset]:
                holes |= self.raster.read_masks(1, window=window) == 0
        return np.ma.array(pixels, mask=np.broadcast_to(holes[..., None], pixels.shape)) if holes.any() else pixels

    def _samples(self, window: Window | None) -> NDArray[Any]:
        try:
            return self.raster.read(window=window)
        except RasterioIOError as error:  # It says only that there is a cause.
            raise OSError(error.__cause__ or error) from error


@contextmanager
def reader(path: Path) -> Iterator[Reader]:
    """Keep it for many windows: opening a large file takes longer than reading one."""
    with ExitStack() as stack:
        with reading(path, "a raster"):
            raster = stack.enter_context(opened(path))
            encoding = _encoding(path, raster)
            if encoding.colours in ("CMYK", "YCbCr"):
                raster = stack.enter_context(opened(Path(f"GTIFF_RAW:{path}")))
            else:  # GDAL also knows what sidecar files declare.
                alphas = {band for band, kind in enumerate(raster.colorinterp) if kind == ColorInterp.alpha}
                encoding = replace(encoding, alphas=tuple(alphas.union(encoding.alphas)), nodata=raster.nodata)
        yield Reader(path, raster, encoding)


def read_window(path: Path, rows: range | None = None, columns: range | None = None) -> NDArray[Any]:
    """A single `Reader.window`."""
    with reader(path) as source:
        return source.window(rows, columns)


def raster_shape(path: Path) -> tuple[int, int, int]:
    """The channels, rows and columns that `read_window` gives for the whole raster."""
    with reader(path) as source, reading(path, "a raster"):
        raster = source.raster
        pixel = source.encoding.pixels(np.zeros((1, 1, raster.count), raster.dtypes[0]))
        return pixel.shape[2], raster.height, raster.width


def _encoding(path: Path, raster: Any) -> Encoding:
    if raster.driver == "GTiff":
        with tifffile.TiffFile(path) as tiff:
            picture = Picture(tiff)
        encoding = picture.encoding
        has_windows = picture.has_windows
    else:
        colours = raster.colormap(1) if raster.colorinterp[0] == ColorInterp.palette else None
        palette = np.array(list(colours.values()), np.uint8) if colours else None
        encoding = Encoding(palette=palette, orientation=int(raster.tags().get("EXIF_Orientation", 1)))
        has_windows = not encoding.is_turned
    if not has_windows:
        raise UnsuitableError(
            "is stored turned, or with a page for each channel, and cannot be streamed. Save it upright as one page."
        )
    return encoding
