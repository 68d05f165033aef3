"""Works through a job's tiles, keeps each on disk, and writes the GeoTIFF once all are there."""

import hashlib
import io
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from hopmatch import __version__
from hopmatch.io.files import replacing
from hopmatch.rasters.geotiff import Piece, write_geotiff
from hopmatch.rasters.job import Job, Matched, opened
from hopmatch.stereo.tiles import Tile

Progress = Callable[[int, int], None]  # Told the tiles that are done, and of how many.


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
    tiles, folder = job.tiles(), out.with_name(out.name + ".tiles")
    stamps = [(path.stat().st_size, path.stat().st_mtime_ns) for path in (job.left, job.right)]
    name = hashlib.sha256(repr((job, stamps, __version__)).encode()).hexdigest()[:12]  # Other jobs' tiles are not used.
    files = {tile: folder / f"tile-{name}-{tile.rows.start}-{tile.columns.start}.npz" for tile in tiles}
    missing = [tile for tile in tiles if _load(files[tile], tile) is None]
    if scheduler and missing:
        from hopmatch.rasters.cluster import on_cluster

        results = on_cluster(job, missing, scheduler, device)
    else:
        results = ((tile, job.match(tile, device)) for tile in missing)
    progress(len(tiles) - len(missing), len(tiles))
    with closing(results):
        for done, (tile, matched) in enumerate(results, len(tiles) - len(missing) + 1):
            folder.mkdir(exist_ok=True)
            with replacing(files[tile]) as partial:
                np.savez(partial, disparity=matched.disparity, valid=matched.valid, disparities=matched.disparities)
            progress(done, len(tiles))

    valid_counts = []

    def pieces() -> Iterator[Piece]:
        for tile, path in files.items():
            # A tile can also be damaged while the job runs.
            matched = _load(path, tile) or job.match(tile, None if scheduler else device)
            valid_counts.append(matched.valid)
            searched(matched.disparities)
            yield _piece(tile, matched.disparity, job.vertical)

    with replacing(out, folder) as partial:
        write_geotiff(partial, job.left, pieces())
    for path in [*folder.glob("tile-*.npz"), *folder.glob(".partial-*")]:
        path.unlink()
    with suppress(OSError):  # Someone's own files are in it.
        folder.rmdir()
    return sum(valid_counts) / sum(len(tile.rows) * len(tile.columns) for tile in tiles)


def write_like(source: Path, out: Path, values: NDArray[np.float32]) -> None:
    """Write a map with the georeferencing of `source`."""
    height, width = values.shape
    with replacing(out) as partial:
        write_geotiff(partial, source, [(Window(0, 0, width, height), values)])


def read_overview(path: Path, most: int) -> NDArray[np.float32]:
    """The first band, thinned to at most `most` pixels a side."""
    with opened(path) as raster:
        step = -(-max(raster.shape) // most)
        return raster.read(1, out_shape=tuple(max(1, size // step) for size in raster.shape))


def _load(path: Path, tile: Tile) -> Matched | None:
    """A stored tile, or None if it is missing or damaged."""
    with suppress(Exception), ZipFile(path) as archive:  # Reading a whole member checks its CRC.
        disparity = np.load(io.BytesIO(archive.read("disparity.npy")))
        valid = int(np.load(io.BytesIO(archive.read("valid.npy"))))
        low, high = np.load(io.BytesIO(archive.read("disparities.npy"))).tolist()
        if disparity.shape == (len(tile.rows), len(tile.columns)) and disparity.dtype == np.float32:
            return Matched(disparity, valid, (low, high))
    return None


def _piece(tile: Tile, disparity: NDArray[np.float32], vertical: bool) -> Piece:
    rows, columns = (tile.columns, tile.rows) if vertical else (tile.rows, tile.columns)
    return Window(columns.start, rows.start, len(columns), len(rows)), disparity.T if vertical else disparity
