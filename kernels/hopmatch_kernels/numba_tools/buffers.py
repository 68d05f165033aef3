"""Large arrays that reuse memory. Touching fresh pages can take longer than a kernel's whole work on them."""

import math
import weakref
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

_KEPT_BYTES = 2**28  # The most memory that waits for reuse ...
_KEPT_BLOCKS = 64  # ... and the most blocks, which are searched one by one. Both are rough choices.
_CACHE_LINE = 64  # Bytes.
_SMALL = 2**16  # The C allocator reuses blocks this small by itself.
_idle: deque[Any] = deque()  # Single operations on a deque need no lock, so finalisers and forks cannot deadlock.


def empty(shape: tuple[int, ...], dtype: Any) -> Any:
    """Like `np.empty`, starting on a cache line. The memory is kept for reuse once the last view of it is gone."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _SMALL:
        return np.empty(shape, dtype)
    grain = 1 << (size.bit_length() - 4)  # Eight sizes to an octave, so that similar arrays can share a block.
    block = _idle_block(-(-size // grain) * grain)
    owner = np.frombuffer(block, dtype, math.prod(shape))  # Every view made of it keeps this one alive.
    weakref.finalize(owner, _keep, block).atexit = False
    return owner.reshape(shape)


def _idle_block(size: int) -> Any:
    with suppress(IndexError):
        for _ in range(len(_idle)):
            block = _idle.pop()
            if len(block) == size:
                return block
            _idle.appendleft(block)
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory.data[start : start + size]


def _keep(block: Any) -> None:
    if len(block) <= _KEPT_BYTES:
        _idle.append(block)
    with suppress(IndexError):
        while len(_idle) > _KEPT_BLOCKS or sum(map(len, _idle.copy())) > _KEPT_BYTES:
            _idle.popleft()


def release() -> None:
    """Give the memory that waits for reuse back to the system."""
    _idle.clear()
