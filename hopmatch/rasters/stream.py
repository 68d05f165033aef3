"""Writes a stereo job's disparity as a GeoTIFF, and other maps like it."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from hopmatch.io.files import replacing
from hopmatch.rasters.geotiff import Piece, place_of, write_geotiff
from hopmatch.rasters.job import Job, Matched
from hopmatch.rasters.resume import Progress, run_tiles
from hopmatch.rasters.windows import opened
from hopmatch.stereo.tiles import Tile


def stream(
    job: Job,
    out: Path,
    scheduler: str | None,
    device: str | None,
    progress: Progress,
    searched: Callable[[tuple[int, int]], None] = lambda _: None,
) -> float:
    """Write the disparity to `out`, and return the share of valid pixels. The same job again resumes from its tiles.

    `searched` is told the range of each tile that is written.
    """
    valid_counts = []

    def pieces(results: Iterator[tuple[Tile, Matched]]) -> Iterator[Piece]:
        for tile, matched in results:
            valid_counts.append(matched.valid)
            searched(matched.disparities)
            yield _piece(tile, matched.disparity, job.vertical)

    def write(path: Path, results: Iterator[tuple[Tile, Matched]]) -> None:
        write_geotiff(path, place_of(job.left), pieces(results))

    run_tiles(job, out, scheduler, device, progress, write)
    return sum(valid_counts) / math.prod(job.shape[1:])


def write_like(source: Path, out: Path, values: NDArray[np.float32]) -> None:
    """Write a map with the georeferencing of `source`."""
    height, width = values.shape
    with replacing(out) as partial:
        write_geotiff(partial, place_of(source), [(Window(0, 0, width, height), values)])


def read_overview(path: Path, most: int) -> NDArray[np.float32]:
    """The first band, thinned to at most `most` pixels a side."""
    with opened(path) as raster:
        step = math.ceil(max(raster.shape) / most)
        return raster.read(1, out_shape=tuple(max(1, size // step) for size in raster.shape))


def _piece(tile: Tile, disparity: NDArray[np.float32], vertical: bool) -> Piece:
    rows, columns = (tile.columns, tile.rows) if vertical else (tile.rows, tile.columns)
    return Window(columns.start, rows.start, len(columns), len(rows)), disparity.T if vertical else disparity
