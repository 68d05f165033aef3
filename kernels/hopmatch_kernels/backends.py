"""Chooses which implementation of an operation runs."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal

import torch

from hopmatch_kernels import openmp  # noqa: F401 - it must be in place before any fork

Backend = Literal["reference", "cpu", "cuda"]

_forced: ContextVar[Backend | None] = ContextVar("backend", default=None)
_triton_failures: list[str] = []


@contextmanager
def use_backend(backend: Backend) -> Iterator[None]:
    """Run every operation of this thread on one back end, with no fallback. For tests and benchmarks."""
    token = _forced.set(backend)
    try:
        yield
    finally:
        _forced.reset(token)


def choose_backend(device: torch.device) -> tuple[Backend, str]:
    """The back end that runs on `device`, and why."""
    if forced := _forced.get():
        return forced, "it was asked for"
    if device.type == "cpu":
        return "cpu", "Numba kernels serve the CPU"
    if device.type != "cuda":
        return "reference", f"there are no kernels for {device.type}"
    if _triton_failures:
        return "reference", _triton_failures[0]
    if not _has_triton():
        return "reference", "Triton is not installed"
    return "cuda", "Triton kernels serve CUDA"


def dispatch(package: str, name: str, device: torch.device, *args: Any) -> Any:
    """Call the function `name` of the operation folder `package` on the back end for `device`."""
    if device.type == "cuda" and _forced.get() is None and not _triton_failures:
        try:
            with torch.cuda.device(device):
                return implementation(package, "cuda", name)(*args)
        except (torch.OutOfMemoryError, MemoryError):
            raise
        except Exception as error:  # A missing compiler, driver or card feature can surface as any type.
            _triton_failures.append(f"Triton cannot run here ({type(error).__name__}: {error})")
            warnings.warn(f"{_triton_failures[0]}. hopmatch goes on with slower torch code.", stacklevel=2)
    return implementation(package, choose_backend(device)[0], name)(*args)


@cache
def implementation(package: str, backend: Backend, name: str) -> Callable[..., Any]:
    """Import an implementation on first use, so that Numba and Triton load only when they run."""
    return getattr(import_module(f"{package}.{backend}"), name)


@cache
def _has_triton() -> bool:
    return find_spec("triton") is not None


def on_host(package: str, name: str) -> Callable[..., Any]:
    """The Numba form of a sequential search, for tensors on any device: torch code would only be a slow copy of it."""

    def run(*args: Any) -> Any:
        device = _first_tensor(args).device
        return map_tensors(implementation(package, "cpu", name)(*map_tensors(args, torch.device("cpu"))), device)

    return run


def _first_tensor(value: Any) -> torch.Tensor:
    return value if isinstance(value, torch.Tensor) else _first_tensor(value[0])


def map_tensors(value: Any, device: torch.device) -> Any:
    """Move a tensor, or those in nested tuples."""
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map_tensors(item, device) for item in value)
    return value.to(device) if isinstance(value, torch.Tensor) else value
