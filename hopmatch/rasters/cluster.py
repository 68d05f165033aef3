"""Runs a job's tiles on a Dask cluster, whose workers see the same files."""

from collections.abc import Iterator
from itertools import islice
from typing import Any
from urllib.parse import urlparse

import torch
from distributed import Client, KilledWorker, as_completed, get_worker

from hopmatch.rasters.job import Job
from hopmatch.stereo.tiles import Tile


def on_cluster(job: Job, tiles: list[Tile], address: str, device: str | None) -> Iterator[tuple[Tile, Any]]:
    """Each tile with its result, as they finish. The scheduler gives a lost worker's tiles to the others."""
    with Client(address, timeout=20, set_as_default=False) as client:
        workers, waiting = sorted(client.nthreads()), iter(tiles)

        def submit(tile: Tile) -> Any:
            return client.submit(_work, job, tile, workers, device, pure=False)

        # Only a few tiles per worker are under way, so finished ones never pile up in the cluster's memory.
        running = as_completed([submit(tile) for tile in islice(waiting, 2 * len(workers) + 2)], loop=client.loop)
        for future in running:
            try:
                yield future.result()
            except KilledWorker as error:
                raise OSError(
                    "A tile ended every worker that tried it. Lower --memory-budget and run again."
                ) from error
            running.update([submit(tile) for tile in islice(waiting, 1)])


def device_of(worker: str, workers: list[str], gpus: int) -> str:
    """The workers of one host take its GPUs in turn."""
    neighbours = [
        other for other in sorted({*workers, worker}) if urlparse(other).hostname == urlparse(worker).hostname
    ]
    return f"cuda:{neighbours.index(worker) % gpus}" if gpus else "cpu"


def _work(job: Job, tile: Tile, workers: list[str], device: str | None) -> tuple[Tile, Any]:
    own = device_of(get_worker().address, workers, torch.cuda.device_count())
    return tile, job.match(tile, own if device is None or (device == "cuda" and own != "cpu") else device)
