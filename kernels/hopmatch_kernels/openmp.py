"""The OpenMP runtime on which torch runs its own CPU operations, where it can be shared.

Its threads spin for milliseconds after each operation. Threads of our own would have to fight them for the cores.
"""

import ctypes
import multiprocessing
import os
from contextlib import suppress
from pathlib import Path

import torch

_FORKED = 0x40  # Among a Linux process's flags: it has not started a program of its own.
_SOFT_PAUSE = 1


def _find_parallel() -> int:
    """After a fork, OpenMP waits for ever for the parent's threads, unless they were ended just before it."""
    with suppress(OSError, AttributeError):
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
        library = ctypes.CDLL(torch._C.__file__)  # Its symbols include those of what it links to.
        pause, parallel = library.omp_pause_resource_all, library.GOMP_parallel
        if not flags & _FORKED and not multiprocessing.parent_process():
            os.register_at_fork(before=lambda: pause(_SOFT_PAUSE))
            return ctypes.cast(parallel, ctypes.c_void_p).value or 0
    return 0


PARALLEL = _find_parallel()  # The address of GOMP_parallel, or 0 if it cannot be used.
