"""Keeps a damaged or unwritable Triton cache from stopping a call.

Triton trusts what it finds there, and loading a truncated library kills the process. So while one of our kernels is
compiled, the cache keeps a checksum beside each file, and a file that fails it is built again.
"""

import hashlib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import RLock
from typing import Any

from triton import knobs
from triton.runtime.cache import CacheManager, FileCacheManager

_lock = RLock()  # Triton's settings are shared by all threads.


@contextmanager
def checked_cache() -> Iterator[None]:
    """Make Triton use `CheckedCache`, unless the program has given it a cache of its own."""
    with _lock:
        before = knobs.cache.manager_class
        knobs.cache.manager_class = before or _manager
        try:
            yield
        finally:
            knobs.cache.manager_class = before


def _manager(key: str, **debugging: bool) -> CacheManager:
    """Triton also asks for managers of the folders that it dumps code to and overrides code from."""
    return FileCacheManager(key, **debugging) if debugging else CheckedCache(key)


class CheckedCache(CacheManager):
    """The files of one compilation. A group is a list of files that serve only together."""

    def __init__(self, key: str) -> None:
        self.folder = Path(knobs.cache.dir, key)

    def get_file(self, filename: str) -> str | None:
        path = self.folder / filename
        with suppress(OSError):
            if _checksum(path.read_bytes()) == (self.folder / f"{filename}.sha256").read_bytes():
                return str(path)
        return None

    def put(self, data: Any, filename: str, binary: bool = True) -> str:
        content = data if isinstance(data, bytes) else str(data).encode()
        try:
            _write(self.folder / f"{filename}.sha256", _checksum(content))
            return _write(self.folder / filename, content)
        except OSError:
            return _write(Path(_spare_folder().name, self.folder.name, filename), content)

    def get_group(self, filename: str) -> dict[str, str] | None:
        listing = self.get_file(f"{filename}.group")
        if listing is None:
            return None
        names = Path(listing).read_text().splitlines()
        return {name: str(self.folder / name) for name in names} if all(map(self.get_file, names)) else None

    def put_group(self, filename: str, group: dict[str, str]) -> None:
        self.put("\n".join(group), f"{filename}.group")


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _write(path: Path, content: bytes) -> str:
    """Other processes see the old file or the whole new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"draft-{uuid.uuid4()}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return str(path)


@cache
def _spare_folder() -> TemporaryDirectory[str]:
    """It lasts as long as the process."""
    return TemporaryDirectory(prefix="hopmatch-triton-")
