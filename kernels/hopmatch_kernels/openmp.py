"""The OpenMP runtime on which torch runs its own CPU operations, where it can be shared.

Its threads spin for milliseconds after each operation. Threads of our own would have to fight them for the cores.
"""

import ctypes
import multiprocessing
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch

_FORKED = 0x40  # Among a Linux process's flags: it has not started a program of its own.
_SOFT_PAUSE = 1


class Runtime(NamedTuple):
    """Addresses of functions."""

    parallel: int  # GOMP_parallel
    thread_number: int  # omp_get_thread_num


def _find_runtime() -> Runtime | None:
    """After a fork, OpenMP waits for ever for the parent's threads, unless they were ended just before it."""
    with suppress(OSError, AttributeError):
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
        library = ctypes.CDLL(torch._C.__file__)  # Its symbols include those of what it links to.
        pause, functions = library.omp_pause_resource_all, (library.GOMP_parallel, library.omp_get_thread_num)
        if not flags & _FORKED and not multiprocessing.parent_process():
            os.register_at_fork(before=lambda: pause(_SOFT_PAUSE))
            return Runtime(*(ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions))
    return None


RUNTIME = _find_runtime()  # None where it cannot be used.
