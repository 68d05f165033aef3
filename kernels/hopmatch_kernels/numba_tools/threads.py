"""Runs a kernel on several threads: torch's own, or else those of one pool.

Numba's `parallel=True` is not safe after a fork or under concurrent callers, so kernels are serial. Several threads
run the same kernel, and each draws item numbers from a shared queue until none is left. What an item computes never
depends on who draws it, so results do not depend on the thread count.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch

from hopmatch_kernels import openmp
from hopmatch_kernels.numba_tools.drawing import close, new_queue

_WORTH_SHARING = 15_000  # Nanoseconds of work, among threads that are likely to be awake ...
_WORTH_WAKING = 60_000  # ... and per thread that must first be woken.


def run_parallel(kernel: Any, items: int, nanoseconds: float, *args: Any) -> None:
    """Run `kernel(queue, *args)` on as many of torch's threads as work of about `nanoseconds` can use."""
    threads = torch.get_num_threads() if items > 1 and nanoseconds > _WORTH_SHARING else 1
    if openmp.RUNTIME or threads == 1:  # OpenMP ends the threads that a team leaves out, so all take part.
        kernel(new_queue(items, threads, openmp.RUNTIME), *args)
        return
    queue, threads = new_queue(items, threads, None), int(min(threads, items, nanoseconds // _WORTH_WAKING))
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
