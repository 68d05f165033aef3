"""A clock for time limits, which stands still while kernels are imported, compiled or read from disk."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class _Pauses(threading.local):
    seconds = 0.0
    depth = 0
    since = 0.0


_pauses = _Pauses()


def now() -> float:
    """Seconds from an arbitrary start, for the calling thread."""
    return time.perf_counter() - _pauses.seconds


def pause() -> None:
    """Stop the clock until the matching `resume`. Pauses may nest."""
    if _pauses.depth == 0:
        _pauses.since = time.perf_counter()
    _pauses.depth += 1


def resume() -> None:
    _pauses.depth -= 1
    if _pauses.depth == 0:
        _pauses.seconds += time.perf_counter() - _pauses.since


@contextmanager
def paused() -> Iterator[None]:
    pause()
    try:
        yield
    finally:
        resume()
