"""Keeps compiled kernels on disk. Whatever is wrong with the files, the worst that follows is compiling again."""

import hashlib
import logging
import pickle
import sys
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

_CHECKSUM = hashlib.sha256().digest_size


class KernelCache(FunctionCache):
    """Numba's cache, with files that are checked, and keyed on all that a kernel is built from.

    Numba's own files have no checksum, and LLVM aborts on damaged code. They also share an index, which two processes
    can fill with each other's entries. Here each entry is one file, named after its key.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first load all that it can compile, which takes longer than the rest of a first call."""
        rtsys.initialize(context)
        path = self._path(signature, context.codegen())
        with suppress(OSError):
            stored = path.read_bytes()
            payload = stored[_CHECKSUM:]
            if stored[:_CHECKSUM] == _checksum(path, payload):
                return self._impl.rebuild(context, pickle.loads(payload))
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._impl.check_cachable(compiled):
            return
        path = self._path(signature, compiled.codegen)
        payload = dumps(self._impl.reduce(compiled))
        partial = path.with_suffix(f".{uuid.uuid4().hex}")
        with suppress(OSError):
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                partial.write_bytes(_checksum(path, payload) + payload)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)

    def _path(self, signature: Any, codegen: Any) -> Path:
        # Numba gives the types alone when it loads, and may give a whole signature when it saves.
        types = tuple(getattr(signature, "args", signature))
        source = _source_digest(self._py_func.__module__)
        key = types, codegen.magic_tuple(), source, numba.__version__, bool(numba.config.BOUNDSCHECK)
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
        return Path(self.cache_path, f"{self._impl.filename_base}.{digest}.nbc")


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()


@cache
def _announce_compiling() -> None:
    logging.getLogger("hopmatch").warning("hopmatch is compiling kernels for this CPU. Later runs reuse them.")


@cache
def _source_digest(module: str) -> str:
    """A hash of `module` and of every module of this package that it takes a name from, directly or not.

    A constant does not know where it was defined, so its value counts instead.
    """
    digest = hashlib.sha256()
    names = [module]
    for name in names:
        digest.update(Path(str(sys.modules[name].__file__)).read_bytes())
        for key, value in list(vars(sys.modules[name]).items()):
            if _is_constant(value) and not key.startswith("__"):
                digest.update(repr((key, value.tolist() if isinstance(value, np.ndarray) else value)).encode())
            is_module = isinstance(value, ModuleType)
            origin = str(getattr(value, "__name__" if is_module else "__module__", ""))
            # A package gains attributes as its modules are imported, which must not change the hash.
            is_child = is_module and origin.startswith(f"{name}.")
            if origin.startswith("hopmatch_kernels.") and origin not in names and not is_child:
                names.append(origin)
    return digest.hexdigest()


def _is_constant(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_constant, value))
    return isinstance(value, int | float | str | np.generic | np.ndarray)
