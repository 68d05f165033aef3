"""Failures that name their file, and outputs that are written whole or not at all."""

import io
import os
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class UnsuitableError(ValueError):
    """A sound file that holds something else than is needed. `reading` puts its path before the message."""


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a library raises while it decodes `path` into one clear error."""
    if not path.is_file():
        raise FileNotFoundError(f"{path} is {'a folder' if path.is_dir() else 'missing'}, where {kind} was expected.")
    try:
        yield
    except (MemoryError, PermissionError):
        raise
    except UnsuitableError as error:
        raise ValueError(f"{path} {error}") from None
    except Exception as error:
        cause = (str(error) or type(error).__name__).splitlines()[0].rstrip(".")
        raise ValueError(
            f"{path} cannot be read as {kind}: {cause}. Check that it is complete and of that kind."
        ) from error


def check_outputs(outputs: Iterable[tuple[Path | None, Collection[str]]], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, an output that has none of its suffixes, cannot be written, or is another file."""
    taken = [path for path in inputs if path is not None]
    for path, suffixes in outputs:
        if path is None:
            continue
        if path.suffix.lower() not in suffixes:
            raise ValueError(f"The format of {path} is not known. End its name in one of {', '.join(suffixes)}.")
        if any(_same(path, other) for other in taken):
            raise ValueError(
                f"{path} is also an input or another output, and would be overwritten. Choose another name."
            )
        if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise ValueError(f"{path} cannot be written. Name a file in a folder that exists and is writable.")
        taken.append(path)


@contextmanager
def replacing(path: Path, folder: Path | None = None) -> Iterator[Path]:
    """A temporary path, beside `path` or in `folder`, which takes its place once the block succeeds and it is on disk.

    The block must raise if a write fails, as Python's own files do. Give libraries `writing` instead.
    """
    partial = (folder or path.parent) / f".partial-{uuid.uuid4().hex[:12]}{path.suffix.lower()}"
    try:
        yield partial
        _flush(partial, os.O_WRONLY)
        partial.replace(path)
    except OSError as error:
        cause = error.strerror or str(error).rstrip(".")
        failure = type(error)(
            f"{path} could not be written: {cause}. Any earlier file of that name is unchanged. "
            "Check that its folder is writable and has room, and run again."
        )
        failure.errno = error.errno
        raise failure from error
    finally:
        with suppress(OSError):
            partial.unlink()
    with suppress(OSError):  # This stores the new name. Not every system lets a folder be flushed.
        _flush(path.parent, os.O_RDONLY)


@contextmanager
def writing(path: Path) -> Iterator[io.BytesIO]:
    """A buffer whose content replaces `path`. Given a real file, NumPy, tifffile and Pillow miss a short last write."""
    buffer = io.BytesIO()
    yield buffer
    with replacing(path) as partial:
        partial.write_bytes(buffer.getbuffer())


def _flush(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _same(first: Path, second: Path) -> bool:
    return first.samefile(second) if first.exists() and second.exists() else first.resolve() == second.resolve()
