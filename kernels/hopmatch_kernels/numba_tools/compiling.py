"""Decorators that compile on first use and keep the machine code on disk."""

import hashlib
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

_INTERNAL = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}

# Without the reference counter (`_nrt`), taking a view of an array costs no atomic operation. Neither may allocate.
helper = numba.njit(_nrt=False, **_INTERNAL)
inline = numba.njit(_nrt=False, forceinline=True, **_INTERNAL)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile an entry point. It releases the GIL and may allocate."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        dispatcher._cache = _Cache(function)
    return dispatcher


class _Cache(FunctionCache):
    """Numba's cache, also keyed on the other files that a kernel is built from and on bounds checking."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        digest = _source_digest(self._py_func.__module__)
        return (*super()._index_key(signature, codegen), digest, bool(numba.config.BOUNDSCHECK))

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first load all that it can compile, which takes longer than the rest of a first call."""
        rtsys.initialize(context)
        compiled = None
        with self._guard_against_spurious_io_errors():
            compiled = self._load_overload(signature, context)
        if compiled is None:
            _announce_compiling()
        return compiled


@cache
def _announce_compiling() -> None:
    logging.getLogger("hopmatch").warning("hopmatch is compiling kernels for this CPU. Later runs reuse them.")


@cache
def _source_digest(module: str) -> str:
    """A hash of `module` and of every module of this package that it takes a name from, directly or not."""
    names = [module]
    for name in names:
        for value in list(vars(sys.modules[name]).values()):
            is_module = isinstance(value, ModuleType)
            origin = str(getattr(value, "__name__" if is_module else "__module__", ""))
            is_own = origin.startswith("hopmatch_kernels.")
            # A package gains attributes as its modules are imported, which must not change the hash.
            if is_own and origin not in names and not (is_module and origin.startswith(f"{name}.")):
                names.append(origin)
    return hashlib.sha256(b"".join(Path(str(sys.modules[name].__file__)).read_bytes() for name in names)).hexdigest()
