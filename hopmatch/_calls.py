"""What every public call does about the state of the process that calls it."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import ParamSpec, TypeVar

import torch

from hopmatch_kernels.load import is_busy
from hopmatch_kernels.openmp import serial_torch

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def public(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run `function` without autocast and, on a busy machine, with torch's own operations on one thread."""

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if torch.compiler.is_compiling():
            return function(*args, **kwargs)
        autocast = [device for device in ("cpu", "cuda") if torch.is_autocast_enabled(device)]
        busy = is_busy()
        if not autocast and not busy:
            return function(*args, **kwargs)
        with ExitStack() as stack:
            for device in autocast:
                stack.enter_context(torch.autocast(device, enabled=False))
            if busy:
                stack.enter_context(serial_torch())
            return function(*args, **kwargs)

    return call
