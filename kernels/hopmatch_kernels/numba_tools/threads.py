"""Runs a kernel on several threads: torch's own, or else those of one pool.

Numba's `parallel=True` is not safe after a fork or under concurrent callers, so kernels are serial. Several threads
run the same kernel, and each draws item numbers from a shared queue until none is left. What an item computes never
depends on who draws it, so results do not depend on the thread count.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import torch

from hopmatch_kernels import openmp

_WORTH_SHARING = 15_000  # Nanoseconds of work, among threads that are likely to be awake ...
_WORTH_WAKING = 60_000  # ... and per thread that must first be woken.


def run_parallel(kernel: Any, items: int, nanoseconds: float, *args: Any) -> None:
    """Run `kernel(queue, *args)` on as many of torch's threads as work of about `nanoseconds` can use."""
    threads = torch.get_num_threads() if items > 1 and nanoseconds > _WORTH_SHARING else 1
    if openmp.PARALLEL or threads == 1:  # OpenMP ends the threads that a team leaves out, so all take part.
        kernel(np.array([0, items, threads, openmp.PARALLEL], np.int64), *args)
        return
    queue, threads = np.array([0, items, 1, 0], np.int64), int(min(threads, items, nanoseconds // _WORTH_WAKING))
    helpers = [_pool().submit(kernel, queue, *args) for _ in range(threads - 1)]
    try:
        kernel(queue, *args)
    finally:
        queue[0] = items  # After an interrupt, the others stop at their next item.
        for future in helpers:
            if not future.cancel():
                future.result()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="hopmatch")  # Threads start only when needed.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
