"""The OpenMP runtime on which torch runs its own CPU operations, where it can be reached.

Its threads spin for milliseconds after each operation. Threads of our own would have to fight them for the cores.
"""

import ctypes
import multiprocessing
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import torch

_FORKED = 0x40  # Among a Linux process's flags: it has not started a program of its own.
_SOFT_PAUSE = 1  # omp_pause_soft
_LIBRARY = ctypes.CDLL(torch._C.__file__)  # Its symbols include those of what it links to.


class Runtime(NamedTuple):
    """Addresses of functions."""

    parallel: int  # GOMP_parallel
    thread_number: int  # omp_get_thread_num


def _find_runtime() -> Runtime | None:
    """After a fork, OpenMP waits for ever for the parent's threads, unless they were ended just before it."""
    with suppress(OSError, AttributeError):
        after_name = Path("/proc/self/stat").read_bytes().rpartition(b")")[2]
        flags = int(after_name.split()[6])
        pause = _LIBRARY.omp_pause_resource_all
        functions = _LIBRARY.GOMP_parallel, _LIBRARY.omp_get_thread_num
        if not flags & _FORKED and not multiprocessing.parent_process():
            os.register_at_fork(before=lambda: pause(_SOFT_PAUSE))
            return Runtime(*(ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions))
    return None


RUNTIME = _find_runtime()  # None where it cannot be used.


class _Caller(threading.local):
    threads = 0  # What torch's thread count was before `serial_torch`, or 0 outside it.


_caller = _Caller()


def thread_count() -> int:
    """The threads that the caller allows: `torch.get_num_threads()`, also inside `serial_torch`."""
    return _caller.threads or torch.get_num_threads()


@contextmanager
def serial_torch() -> Iterator[None]:
    """Run the calling thread's torch operations on that thread alone.

    `torch.set_num_threads` would also change the count of threads that start meanwhile, and rebuild a pool.
    """
    threads = torch.get_num_threads()
    if threads == 1 or not hasattr(_LIBRARY, "omp_set_num_threads"):
        yield
        return
    set_mkl_threads = getattr(_LIBRARY, "MKL_Set_Num_Threads_Local", lambda count: 0)  # Returns the count before.
    mkl_threads = set_mkl_threads(1)
    try:
        _caller.threads = threads
        _LIBRARY.omp_set_num_threads(1)
        yield
    finally:
        _LIBRARY.omp_set_num_threads(threads)
        set_mkl_threads(mkl_threads)
        _caller.threads = 0
