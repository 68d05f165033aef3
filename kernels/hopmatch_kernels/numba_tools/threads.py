"""Runs a kernel on several threads: torch's own on an idle machine, or else those of one pool.

Numba's `parallel=True` is not safe after a fork or under concurrent callers, so kernels are serial. Several threads
run the same kernel, and each draws item numbers from a shared queue until none is left. What an item computes never
depends on who draws it, so results do not depend on the thread count.

With the pool, the caller works through the queue itself, and waits only for items that another thread has begun. So it
loses little where those threads get no core.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from hopmatch_kernels import openmp
from hopmatch_kernels.load import is_busy
from hopmatch_kernels.numba_tools.drawing import close, new_queue

# Rough choices, each of the order of the delay that it must make up for.
_WORTH_SHARING = 15_000  # Nanoseconds of work, among threads that are likely to be awake ...
_WORTH_WAKING = 60_000  # ... per thread that must first be woken ...
_WORTH_QUEUING = 1_000_000  # ... and per thread that must also wait for a core.


def run_parallel(kernel: Any, items: int, nanoseconds: float, *args: Any) -> None:
    """Run `kernel(queue, *args)` on as many of torch's threads as work of about `nanoseconds` can use."""
    threads = openmp.thread_count() if items > 1 and nanoseconds > _WORTH_SHARING else 1
    busy = threads > 1 and is_busy()
    if threads == 1 or (openmp.RUNTIME and not busy):  # OpenMP ends the threads that a team leaves out, so all join.
        kernel(new_queue(items, threads, openmp.RUNTIME), *args)
        return
    least_per_thread = _WORTH_QUEUING if busy else _WORTH_WAKING
    threads = int(min(threads, items, nanoseconds // least_per_thread))
    queue = new_queue(items, threads, None)
    helpers = [_pool().submit(kernel, queue, *args) for _ in range(threads - 1)]
    try:
        kernel(queue, *args)
    finally:
        close(queue)  # This matters after an interrupt.
        for future in helpers:
            if not future.cancel():
                future.result()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="hopmatch")  # Threads start only when needed.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
