"""Two image files with RPCs, and the work on one tile of their heights."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rasterio.transform import Affine
from rasterio.windows import Window

from hopmatch._calls import public
from hopmatch.cameras.heights.grid import Grid
from hopmatch.cameras.heights.tile import TileMatcher
from hopmatch.cameras.rpc import RpcImage
from hopmatch.io.files import reading
from hopmatch.rasters.geotiff import Band, Piece, write_geotiff
from hopmatch.rasters.resume import Progress, run_tiles
from hopmatch.rasters.windows import opened, read_window

_BANDS = Band("height over the WGS 84 ellipsoid", "metre"), Band("confidence")
_TAGS = {"VERTICAL_DATUM": "WGS 84 ellipsoid (no geoid applied)"}
_TERMS = 20  # Of each of an RPC's four polynomials.


@dataclass(frozen=True)
class Brightness:
    """Reads windows of a file as the mean of its bands, with NaN for holes."""

    path: Path
    nodata: float | None

    def __call__(self, rows: range, columns: range) -> NDArray[np.float32]:
        pixels = read_window(self.path, rows, columns)
        values = np.ma.getdata(pixels)
        grey = values.mean(2, dtype=np.float32)
        holes = np.ma.getmaskarray(pixels)[..., 0] | np.isinf(grey)
        if self.nodata is not None:
            holes |= (values == self.nodata).all(2)
        grey[holes] = np.nan
        return grey


def open_image(path: Path, nodata: float | None) -> RpcImage:
    """GDAL finds the RPCs, in the file or beside it."""
    with reading(path, "an image with RPCs"), opened(path) as raster:
        rpc = raster.rpcs
        size = raster.width, raster.height
    if rpc is None:
        raise ValueError(
            f"{path} has no RPCs, neither in its tags nor in a complete {path.stem}.RPB or {path.stem}_RPC.TXT beside "
            "it. Use the vendor's product in sensor geometry with its metadata files, not an orthoimage."
        )
    polynomials = rpc.line_num_coeff, rpc.line_den_coeff, rpc.samp_num_coeff, rpc.samp_den_coeff
    scales = rpc.line_scale, rpc.samp_scale, rpc.lat_scale, rpc.long_scale, rpc.height_scale
    if not (all(scales) and all(len(terms) == _TERMS and any(terms) for terms in polynomials)):
        raise ValueError(f"The RPCs of {path} are incomplete, or zero. Take them from the vendor's metadata again.")
    return RpcImage(path.name, rpc, size, Brightness(path.resolve(), nodata))


class Measured(NamedTuple):
    """A tile's result."""

    bands: NDArray[np.float32]


class Summary(NamedTuple):
    """Of the cells that were measured."""

    cells: int
    heights: tuple[float, float]


@dataclass(frozen=True)
class HeightJob:
    """All that a worker needs, and all that the result depends on."""

    inputs: tuple[Path, Path]
    matcher: TileMatcher
    grid: Grid

    def tiles(self) -> list[Grid]:
        return self.matcher.tiles(self.grid)

    @public
    def match(self, tile: Grid, device: str | None) -> Measured:
        return Measured(self.matcher.bands(tile, device))

    def restored(self, tile: Grid, fields: dict[str, NDArray[Any]]) -> Measured | None:
        bands = fields["bands"]
        return Measured(bands) if bands.shape == (len(_BANDS), *tile.shape) and bands.dtype == np.float32 else None

    def run(self, out: Path, scheduler: str | None, device: str | None, progress: Progress) -> Summary:
        """Write the GeoTIFF."""
        cells = 0
        low = math.inf
        high = -math.inf

        def pieces(results: Iterator[tuple[Grid, Measured]]) -> Iterator[Piece]:
            nonlocal cells, low, high
            for tile, (bands,) in results:
                known = bands[0][np.isfinite(bands[0])]
                cells += len(known)
                low = float(known.min(initial=low))
                high = float(known.max(initial=high))
                yield Window.from_slices(*self.grid.place_of(tile)), bands
            if not cells:
                raise ValueError("No ground could be measured. Check the bounds and heights, or leave them out.")

        def write(path: Path, results: Iterator[tuple[Grid, Measured]]) -> None:
            write_geotiff(path, self._place(), pieces(results), _BANDS, _TAGS)

        run_tiles(self, out, scheduler, device, progress, write)
        return Summary(cells, (low, high))

    def _place(self) -> dict[str, Any]:
        height, width = self.grid.shape
        transform = Affine(self.grid.resolution, 0, self.grid.box.west, 0, -self.grid.resolution, self.grid.box.north)
        return {"width": width, "height": height, "crs": self.matcher.pair.crs, "transform": transform}
