"""Lets Ctrl-C end a long kernel.

Python handles a signal only on the main thread, and only between its own instructions. So work that may be long runs on
another thread while the main one waits, and the kernel looks at a flag now and then.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PATIENCE = 3e8  # Nanoseconds for which an interrupt may go unanswered. Shorter work is spared the start of a thread.
_POLL = 0.1  # Seconds. A signal does not end a wait on Windows, nor if another thread receives it.


def run_interruptibly(work: Callable[[NDArray[Any]], None], worst_nanoseconds: float) -> None:
    """Call `work(stop)`, which must return soon once `stop[0]` is not zero. An interrupt is raised after it has."""
    stop = np.zeros(1)
    if worst_nanoseconds < _PATIENCE or threading.current_thread() is not threading.main_thread():
        work(stop)
        return
    with ThreadPoolExecutor(1, thread_name_prefix="hopmatch-interruptible") as worker:
        try:
            future = worker.submit(work, stop)
            while not future.done():
                wait([future], _POLL)
        finally:
            stop[0] = 1
    future.result()
