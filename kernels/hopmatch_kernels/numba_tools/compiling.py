"""Decorators that compile on first use and keep the machine code on disk."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core import event

from hopmatch_kernels import stopwatch
from hopmatch_kernels.numba_tools.caching import KernelCache

_INTERNAL = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}

# Without the reference counter (`_nrt`), taking a view of an array costs no atomic operation. Neither may allocate.
helper = numba.njit(_nrt=False, **_INTERNAL)
inline = numba.njit(_nrt=False, forceinline=True, **_INTERNAL)
allocator = numba.njit(**_INTERNAL)  # For a function that gives a kernel its scratch.


def kernel(function: Callable[..., Any]) -> Any:
    """Compile an entry point. It releases the GIL and may allocate."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        dispatcher._cache = KernelCache(function)
    return dispatcher


class _OffTheClock(event.Listener):
    """Numba holds its compiler lock while it compiles a kernel or reads one from disk."""

    def on_start(self, _: Any) -> None:
        stopwatch.pause()

    def on_end(self, _: Any) -> None:
        stopwatch.resume()


event.register("numba:compiler_lock", _OffTheClock())
