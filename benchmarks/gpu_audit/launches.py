"""Runs a task on CPU tensors that claim to be elsewhere. Beside each operation, its CUDA launcher runs too."""

from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only
from triton.runtime.jit import JITFunction

from benchmarks.gpu_audit.kernels import Launch
from hopmatch_kernels import backends


def launches_of(task: Callable[[], Any]) -> list[Launch]:
    """The Triton launches of `task`, compiled but not run."""
    launches = []
    implementation = backends.implementation

    def compile_instead(function: Any, *args: Any, grid: Any, warmup: bool, **options: Any) -> None:
        launches.append(Launch.of(function, args, options))

    def both(package: str, backend: backends.Backend, name: str) -> Callable[..., Any]:
        def on_cpu(*args: Any) -> Any:
            with torch._C.DisableTorchFunction():
                return implementation(package, "cpu", name)(*args)

        def run(*args: Any) -> Any:
            with backends.use_backend("cuda"):
                implementation(package, "cuda", name)(*args)
            return on_cpu(*args)

        def through_host(*args: Any) -> Any:  # On copies, since it runs again for its result.
            return on_cpu(*tree_map_only(Tensor, Tensor.clone, args))

        if backends.choose_backend(torch.device("cpu"))[0] != "cuda":
            return run
        return through_host if backend == "cpu" else implementation(package, backend, name)

    with (
        patch.object(JITFunction, "run", compile_instead),
        patch.object(backends, "implementation", both),
        _Elsewhere(),
    ):
        task()
    return launches


class _Elsewhere(TorchFunctionMode):
    """On the CPU, tasks look at their data and skip the kernels that it does not need."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return False if function == Tensor.is_cpu.__get__ else function(*args, **kwargs or {})  # type: ignore[attr-defined]
