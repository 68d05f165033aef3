"""Tells whether other work is competing for this machine's cores. Only Linux says; elsewhere the answer is no.

An OpenMP region ends only when each of its threads has had a turn on a core. On a busy machine, that wait can be ten
times the work.
"""

import os
import threading
import time

_FRESH = 0.02  # Seconds for which an answer is reused. Asking takes up to 0.1 ms.
_WINDOW = 20_000_000  # Nanoseconds over which waits are judged, so that one lost time slice of 4 ms does not count.
_WAITING = 0.25  # Time in the run queue, as a share of the time on a core. With one rival per core it is 1.


class _Reading(threading.local):
    """What a thread last saw."""

    expires = 0.0
    busy = False
    ran = 0
    waited = 0
    delayed = False


_last = _Reading()


def is_busy() -> bool:
    """Whether this thread has lately had to wait for a core, or would have to now."""
    now = time.monotonic()
    if now > _last.expires:
        _last.expires = now + _FRESH
        _last.busy = _was_delayed() or _is_oversubscribed()
    return _last.busy


def _was_delayed() -> bool:
    """This also sees the limits of a container, but only after the thread has run under them."""
    fields = _fields("/proc/thread-self/schedstat")
    if not fields:
        return False
    ran = int(fields[0]) - _last.ran
    waited = int(fields[1]) - _last.waited
    if ran < 0:  # A fork has reset the counts.
        _last.ran = _last.waited = 0
    elif ran + waited > _WINDOW:
        _last.delayed = waited > _WAITING * ran
        _last.ran += ran
        _last.waited += waited
    return _last.delayed


def _is_oversubscribed() -> bool:
    """Whether far more threads can run than there are cores. torch's own account for one per core."""
    fields = _fields("/proc/loadavg")
    if not fields:
        return False
    cores = os.cpu_count() or 1
    runnable = int(fields[3].partition(b"/")[0])
    has_every_core = len(os.sched_getaffinity(0)) == cores  # Otherwise the crowd may be on the others.
    return has_every_core and runnable > 2 * cores


def _fields(path: str) -> list[bytes]:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(128).split()
    except OSError:
        return []
