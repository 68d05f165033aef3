"""Works through any job's tiles, here or on a cluster, and keeps each on disk until the output is written."""

import hashlib
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from hopmatch import __version__
from hopmatch.io.files import replacing

Progress = Callable[[int, int], None]  # Told the tiles that are done, and of how many.
Part = TypeVar("Part")
Result = TypeVar("Result", covariant=True)


class TiledJob(Protocol[Part, Result]):
    """It can be pickled, and its `repr` holds all that the result depends on but the content of its `inputs`."""

    @property
    def inputs(self) -> Sequence[Path]: ...

    def tiles(self) -> list[Part]:
        """Hashable, and with `rows` and `columns` as ranges."""

    def match(self, tile: Part, device: str | None) -> Result:
        """A named tuple of arrays and numbers."""

    def restored(self, tile: Part, fields: dict[str, NDArray[Any]]) -> Result | None:
        """The result whose fields were stored, or None if they are not the tile's."""


def run_tiles(
    job: TiledJob[Any, Any],
    out: Path,
    scheduler: str | None,
    device: str | None,
    progress: Progress,
    write: Callable[[Path, Iterator[tuple[Any, Any]]], None],
) -> None:
    """Match every tile, then let `write` turn them and their results into the file that becomes `out`.

    The same job again resumes from its tiles.
    """
    tiles = job.tiles()
    folder = out.with_name(out.name + ".tiles")
    stamps = [(path.stat().st_size, path.stat().st_mtime_ns) for path in job.inputs]
    identity = repr((job, stamps, __version__))
    name = hashlib.sha256(identity.encode()).hexdigest()[:12]  # Other jobs' tiles are not used.
    files = {tile: folder / f"tile-{name}-{tile.rows.start}-{tile.columns.start}.npz" for tile in tiles}
    missing = [tile for tile in tiles if _load(job, tile, files[tile]) is None]
    if scheduler and missing:
        from hopmatch.rasters.cluster import on_cluster

        results = on_cluster(job, missing, scheduler, device)
    else:
        results = ((tile, job.match(tile, device)) for tile in missing)
    progress(len(tiles) - len(missing), len(tiles))
    with closing(results):
        for done, (tile, result) in enumerate(results, len(tiles) - len(missing) + 1):
            folder.mkdir(exist_ok=True)
            with replacing(files[tile]) as partial:
                np.savez(partial, **result._asdict())
            progress(done, len(tiles))

    def stored() -> Iterator[tuple[Any, Any]]:
        for tile, path in files.items():
            # A tile can also be damaged while the job runs.
            yield tile, _load(job, tile, path) or job.match(tile, None if scheduler else device)

    with replacing(out, folder) as partial:
        write(partial, stored())
    for path in [*folder.glob("tile-*.npz"), *folder.glob(".partial-*")]:
        path.unlink()
    with suppress(OSError):  # Someone's own files are in it.
        folder.rmdir()


def _load(job: TiledJob[Part, Result], tile: Part, path: Path) -> Result | None:
    """A stored tile, or None if it is missing or damaged."""
    with suppress(Exception), ZipFile(path) as archive:  # Reading a whole member checks its CRC.
        fields = {Path(name).stem: np.load(io.BytesIO(archive.read(name))) for name in archive.namelist()}
        return job.restored(tile, fields)
    return None
