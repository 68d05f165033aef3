"""Refuses work that cannot fit in memory before any of it is allocated, and recognises an allocation that failed."""

import errno
import os
import re
from contextlib import suppress
from pathlib import Path

import torch

_ALWAYS_FITS = 2**28  # Bytes, roughly chosen. Smaller calls are spared asking the system.
_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"
# How NumPy, Numba, C++, torch on the CPU, and CUDA's libraries and driver say it. Most raise a plain RuntimeError.
_FAILED_ALLOCATION = re.compile(
    r"Unable to allocate|Allocation failed|bad_alloc|DefaultCPUAllocator|_STATUS_ALLOC_FAILED|CUDA.*out of memory"
)


def require_memory(needed: float, device: torch.device, what: str, remedy: str) -> None:
    """Raise a MemoryError that names `what` and `remedy` if `device` does not have `needed` bytes."""
    if needed <= _ALWAYS_FITS:
        return
    capacity = memory_of(device)
    if needed > capacity:
        raise MemoryError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, and {device} has {capacity / 1e9:,.1f} GB. {remedy}"
        )


def is_failed_allocation(error: BaseException) -> bool:
    """Whether a library ran out of memory. A refusal by hopmatch, which has its own remedy, does not count."""
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    if isinstance(error, torch.OutOfMemoryError) or (isinstance(error, MemoryError) and not str(error)):
        return True
    return isinstance(error, MemoryError | RuntimeError) and bool(_FAILED_ALLOCATION.search(str(error)))


def memory_of(device: torch.device) -> float:
    """The bytes that this process can hope to use on `device`, or infinity if the system does not say."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    limits = [float("inf")]
    with suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)
