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

from hopmatch_kernels import stopwatch

Backend = Literal["reference", "cpu", "cuda"]

_forced: ContextVar[Backend | None] = ContextVar("backend", default=None)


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
    index = torch.cuda.current_device() if device.index is None else device.index
    if obstacle := _obstacle_to_triton(index):
        return "reference", obstacle
    return "cuda", "Triton kernels serve CUDA"


def dispatch(package: str, name: str, device: torch.device, *args: Any) -> Any:
    """Call the function `name` of the operation folder `package` on the back end for `device`.

    Its errors reach the caller. Nothing is tried twice, since many operations update their arguments in place.
    """
    backend, reason = choose_backend(device)
    function = implementation(package, backend, name)
    if device.type != "cuda":
        return function(*args)
    if backend == "reference" and _forced.get() is None:
        _warn_once(f"hopmatch runs slower torch code on {device}, because {reason}.")
    with torch.cuda.device(device):
        return function(*args)


def gpu_is_usable() -> bool:
    """Whether this process can run the Triton kernels on the current CUDA device."""
    if not _has_triton() or not torch.cuda.is_available():
        return False
    try:
        torch.cuda.init()
    except RuntimeError:  # As in a worker that was forked after its parent had touched CUDA.
        return False
    return _obstacle_to_triton(torch.cuda.current_device()) is None


@cache
def _obstacle_to_triton(index: int) -> str | None:
    """Why Triton cannot serve a CUDA device, or None if it can."""
    if not _has_triton():
        return "Triton is not installed"
    try:
        with stopwatch.paused():
            import_module("hopmatch_kernels.triton_tools").probe(torch.device("cuda", index))
    except (torch.OutOfMemoryError, MemoryError):  # These pass, so they must not be remembered.
        raise
    except Exception as error:  # A missing compiler, driver or card feature can surface as any type.
        return f"Triton cannot run here ({type(error).__name__}: {error})"
    return None


@cache
def _warn_once(message: str) -> None:
    warnings.warn(message, stacklevel=3)


@cache
def implementation(package: str, backend: Backend, name: str) -> Callable[..., Any]:
    """Import an implementation on first use, so that Numba and Triton load only when they run."""
    with stopwatch.paused():
        return getattr(import_module(f"{package}.{backend}"), name)


@cache
def _has_triton() -> bool:
    return find_spec("triton") is not None


def on_host(package: str, name: str) -> Callable[..., Any]:
    """The Numba form of a sequential search, for tensors on any device: torch code would only be a slow copy of it."""

    def run(*args: Any) -> Any:
        device = _first_tensor(args).device
        host_args = map_tensors(args, torch.device("cpu"))
        result = implementation(package, "cpu", name)(*host_args)
        return map_tensors(result, device)

    return run


def _first_tensor(value: Any) -> torch.Tensor:
    return value if isinstance(value, torch.Tensor) else _first_tensor(value[0])


def map_tensors(value: Any, device: torch.device) -> Any:
    """Move a tensor, or those in nested tuples."""
    if isinstance(value, tuple):
        make = getattr(value, "_make", tuple)  # A named tuple keeps its class.
        return make(map_tensors(item, device) for item in value)
    return value.to(device) if isinstance(value, torch.Tensor) else value
