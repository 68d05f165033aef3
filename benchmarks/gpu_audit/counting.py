"""Runs a task on CPU tensors that claim to be elsewhere, and counts what it does with them.

Beside every operation of hopmatch_kernels, its CUDA launcher runs too. The counts of torch's own operations are close
but not exact: some of them take several launches on a GPU.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from triton.runtime.jit import JITFunction

from benchmarks.gpu_audit.kernels import Launch
from hopmatch_kernels import backends

_FREE = "empty", "new_empty", "_unsafe_view", "lift_fresh", "scalar_tensor"
_WAITING = "_local_scalar_dense", "nonzero", "_unique", "equal", "allclose", "bincount", "_linalg_", "linalg_pinv"


@dataclass
class Costs:
    launches: list[Launch] = field(default_factory=list)
    operations: int = 0  # Of torch's own.
    moved: int = 0  # The bytes that those read and write.
    waits: int = 0
    on_host: int = 0  # Operations of hopmatch_kernels that go through the CPU.
    counting: bool = True

    @contextmanager
    def paused(self) -> Iterator[None]:
        before, self.counting = self.counting, False
        try:
            yield
        finally:
            self.counting = before


def audit(task: Callable[[], Any]) -> Costs:
    """What `task` would cost on a GPU."""
    costs, implementation = Costs(), backends.implementation

    def compile_instead(function: Any, *args: Any, grid: Any, warmup: bool, **options: Any) -> None:
        with costs.paused():
            costs.launches.append(Launch.of(function, args, options))

    def both(package: str, backend: backends.Backend, name: str) -> Callable[..., Any]:
        def run(*args: Any) -> Any:
            with backends.use_backend("cuda"):
                implementation(package, "cuda", name)(*args)
            with costs.paused():
                return implementation(package, "cpu", name)(*args)

        def through_host(*args: Any) -> Any:
            costs.on_host, costs.waits = costs.on_host + 1, costs.waits + 1
            with costs.paused():  # On copies, since it runs again for its result.
                return implementation(package, "cpu", name)(*tree_map_only(Tensor, Tensor.clone, args))

        if backends.choose_backend(torch.device("cpu"))[0] != "cuda":
            return run
        return through_host if backend == "cpu" else implementation(package, backend, name)

    with (
        patch.object(JITFunction, "run", compile_instead),
        patch.object(backends, "implementation", both),
        _Readings(costs),
        _Operations(costs),
    ):
        task()
    return costs


class _Readings(TorchFunctionMode):
    def __init__(self, costs: Costs) -> None:
        super().__init__()
        self.costs = costs

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self.costs.counting and function == Tensor.is_cpu.__get__:  # type: ignore[attr-defined]
            return False
        self.costs.waits += self.costs.counting and function in (Tensor.tolist, Tensor.numpy)
        return function(*args, **kwargs or {})


class _Operations(TorchDispatchMode):
    def __init__(self, costs: Costs) -> None:
        super().__init__()
        self.costs = costs

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = function(*args, **kwargs or {}), function.__name__
        if self.costs.counting and not function.is_view and not name.startswith(_FREE):
            is_maker = name.startswith("new_") or "_like." in name
            tensors = [
                leaf
                for leaf in tree_leaves((() if is_maker else args, result))
                if isinstance(leaf, Tensor) and not leaf.is_sparse
            ]
            by_mask = name.startswith("index.") and any(own is not None and own.dtype == torch.bool for own in args[1])
            self.costs.operations += 1
            self.costs.moved += sum(min(own.nbytes, own.untyped_storage().nbytes()) for own in tensors)
            self.costs.waits += by_mask or name.startswith(_WAITING)
        return result
