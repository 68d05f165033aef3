"""Runs a job's tiles on a Dask cluster, whose workers see the same files."""

import logging
import sys
import time
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any
from urllib.parse import urlparse

import torch
from distributed import Client, KilledWorker, get_worker

from hopmatch.rasters.resume import Part, TiledJob

_TIMEOUT = 20  # Seconds in which a scheduler must answer.
_POLL = 0.5  # Seconds between two looks at the scheduler and its workers.
_RESUME = "The same command then resumes from the finished tiles."


def on_cluster(
    job: TiledJob[Part, Any], tiles: list[Part], address: str, device: str | None
) -> Generator[tuple[Part, Any], None, None]:
    """Each tile with its result, as they finish. The scheduler gives a lost worker's tiles to the others."""
    waiting = iter(tiles)
    unfinished = len(tiles)
    running: set[Future[Any]] = set()
    with _connected(address) as client:
        executor = client.get_executor(pure=False)
        while unfinished:
            workers = _wait_for_workers(client, address)
            # Only a few tiles per worker are under way, so finished ones never pile up in memory.
            room = max(0, 2 * len(workers) + 2 - len(running))
            running |= {executor.submit(_work, job, tile, workers, device) for tile in islice(waiting, room)}
            finished, running = wait(running, _POLL, FIRST_COMPLETED)
            for future in finished:
                yield _result(future, address)
            unfinished -= len(finished)


@contextmanager
def _connected(address: str) -> Iterator[Client]:
    # Dask logs a traceback for each message to a lost scheduler, also after its client is closed.
    for name in "distributed", "distributed.client", "tornado.application", "asyncio":
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_TIMEOUT, set_as_default=False)
    except Exception as error:
        raise ConnectionError(
            f"No Dask scheduler answers at {address} ({_summary(error)}). Check the address, and that it runs."
        ) from error
    try:
        yield client
    finally:
        with suppress(OSError):  # A scheduler that hangs does not answer this either.
            client.close(timeout=_TIMEOUT)


def _wait_for_workers(client: Client, address: str) -> list[str]:
    """The addresses of the workers. A cluster may still be scaling up, so having none is no error."""
    if workers := _workers(client, address):
        return workers
    print(f"Warning: The cluster at {address} has no workers. Waiting for one to join.", file=sys.stderr)
    while not workers:
        time.sleep(_POLL)
        workers = _workers(client, address)
    return workers


def _workers(client: Client, address: str) -> list[str]:
    if client.status != "running":
        raise _lost(address)
    try:
        return sorted(client.nthreads(callback_timeout=_TIMEOUT))
    except Exception as error:  # Its kind depends on how far the client is with shutting down.
        raise _lost(address) from error


def _result(future: Future[Any], address: str) -> Any:
    if future.cancelled():
        raise _lost(address)
    error = future.exception()
    if isinstance(error, KilledWorker):
        raise OSError("A tile ended every worker that tried it. Lower --memory-budget and run again.") from error
    if error is not None:
        raise OSError(
            f"A tile failed on the cluster ({_summary(error)}). Dask's logs have the traceback. Check that the workers "
            f"have this hopmatch, the same paths to the inputs, and room for --memory-budget. {_RESUME}"
        ) from error
    return future.result()


def _lost(address: str) -> ConnectionError:
    return ConnectionError(f"The scheduler at {address} was lost. Start it again, or leave out --scheduler. {_RESUME}")


def _summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0].rstrip(". :")


def device_of(worker: str, workers: list[str], gpus: int) -> str:
    """The workers of one host take its GPUs in turn."""
    host = urlparse(worker).hostname
    neighbours = [other for other in sorted({*workers, worker}) if urlparse(other).hostname == host]
    return f"cuda:{neighbours.index(worker) % gpus}" if gpus else "cpu"


def _work(job: TiledJob[Part, Any], tile: Part, workers: list[str], device: str | None) -> tuple[Part, Any]:
    assigned = device_of(get_worker().address, workers, torch.cuda.device_count())
    if device is None or (device == "cuda" and assigned != "cpu"):
        device = assigned
    return tile, job.match(tile, device)
