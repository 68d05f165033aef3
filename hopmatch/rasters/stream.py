"""Works through a job's tiles, keeps each on disk, and writes the GeoTIFF once all are there."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from hopmatch import __version__
from hopmatch.io.files import replacing
from hopmatch.rasters.job import Job, opened
from hopmatch.stereo.tiles import Tile

Progress = Callable[[int, int], None]  # Told the tiles that are done, and of how many.


def stream(job: Job, out: Path, scheduler: str | None, device: str | None, progress: Progress) -> float:
    """Write the disparity to `out`, and return the share of valid pixels. The same job again resumes from its tiles."""
    tiles, folder = job.tiles(), out.with_name(out.name + ".tiles")
    stamps = [(path.stat().st_size, path.stat().st_mtime_ns) for path in (job.left, job.right)]
    name = hashlib.sha256(repr((job, stamps, __version__)).encode()).hexdigest()[:12]  # Other jobs' tiles are not used.
    files = {tile: folder / f"tile-{name}-{tile.rows.start}-{tile.columns.start}.npz" for tile in tiles}
    missing = [tile for tile in tiles if not _is_whole(files[tile])]
    if scheduler:
        from hopmatch.rasters.cluster import on_cluster

        results = on_cluster(job, missing, scheduler, device)
    else:
        results = ((tile, job.match(tile, device)) for tile in missing)
    progress(len(tiles) - len(missing), len(tiles))
    for done, (tile, (disparity, valid)) in enumerate(results, len(tiles) - len(missing) + 1):
        folder.mkdir(exist_ok=True)
        with replacing(files[tile]) as partial:
            np.savez(partial, disparity=disparity, valid=valid)
        progress(done, len(tiles))

    valid = 0
    with replacing(out, folder) as partial, opened(partial, "w", **_profile(job.left)) as raster:
        for tile, path in files.items():
            with np.load(path) as stored:
                raster.write(stored["disparity"], 1, window=_window(tile))
                valid += int(stored["valid"])
    for path in [*folder.glob("tile-*.npz"), *folder.glob(".partial-*")]:
        path.unlink()
    with suppress(OSError):  # Someone's own files are in it.
        folder.rmdir()
    return valid / sum(len(tile.rows) * len(tile.columns) for tile in tiles)


def write_like(source: Path, out: Path, values: NDArray[np.float32]) -> None:
    """Write a map with the georeferencing of `source`."""
    with replacing(out) as partial, opened(partial, "w", **_profile(source)) as raster:
        raster.write(values, 1)


def read_overview(path: Path, most: int) -> NDArray[np.float32]:
    """The first band, thinned to at most `most` pixels a side."""
    with opened(path) as raster:
        step = -(-max(raster.shape) // most)
        return raster.read(1, out_shape=tuple(max(1, size // step) for size in raster.shape))


def _is_whole(path: Path) -> bool:
    """A crash of the machine can leave a file that was renamed before it was stored."""
    with suppress(Exception), np.load(path) as stored:
        return stored["valid"] >= 0
    return False


def _window(tile: Tile) -> Window:
    return Window(tile.columns.start, tile.rows.start, len(tile.columns), len(tile.rows))


def _profile(source: Path) -> dict[str, Any]:
    with opened(source) as raster:
        points, crs = raster.gcps
        place = (
            {"gcps": points, "crs": crs}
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
