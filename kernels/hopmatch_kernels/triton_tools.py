"""What every Triton kernel is built from.

The interpreter cannot combine a scalar condition with a mask, so kernels fold such conditions into a bound instead.

The compiler carries a variable round a loop only if one trial pass leaves it bound to another value. After `a = b`,
a loop that does `a = b` and then changes `b` is therefore compiled as if `a` were constant, with no warning.
"""

import inspect
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

import torch
import triton
import triton.language as tl

from hopmatch_kernels import stopwatch
from hopmatch_kernels.triton_cache import checked_cache

INF = tl.constexpr(float("inf"))


def kernel(function: Callable[..., Any]) -> Any:
    """`triton.jit` that never compiles again for a new value of an argument annotated `int` (32 bits) or `tl.int64`."""
    kinds = inspect.get_annotations(function)
    sizes = [name for name, kind in kinds.items() if kind is int or kind is tl.int64]
    jitted = triton.jit(function, do_not_specialize=sizes)
    if hasattr(jitted, "_do_compile"):  # The interpreter has no such step. A launch that finds its code skips it.
        jitted._do_compile = partial(_compile_and_load, jitted._do_compile)
    return jitted


def jit_shared(function: Callable[..., Any]) -> Any:
    """`triton.jit` for arithmetic that other back ends run too. The interpreter wants `tl` among its globals."""
    return triton.jit(FunctionType(function.__code__, {"tl": tl, "__name__": function.__module__}))


def _compile_and_load(compile_kernel: Callable[..., Any], *args: Any, **options: Any) -> Any:
    with stopwatch.paused(), checked_cache():
        compiled = compile_kernel(*args, **options)
        getattr(compiled, "run", None)  # Asking for the launcher builds it, and it is cached too.
    return compiled


def launch(function: Any, programs: int, *args: Any, warps: int = 4, **constants: Any) -> None:
    """Run `programs` programs. Multiplies and adds are not fused, so that floats round as they do on the CPU."""
    if programs:
        function[(programs,)](*args, **constants, num_warps=warps, enable_fp_fusion=False)


def block_for(count: int, least: int = 32) -> int:
    """The lanes that hold `count` values."""
    return max(least, triton.next_power_of_2(count))


def warps_for(lanes: int, per_thread: int = 8) -> int:
    """The warps that hold a tile of `lanes` values at about `per_thread` each."""
    return min(16, max(1, lanes // (32 * per_thread)))


@triton.jit
def row_tile(height: int, width: int, BLOCK: tl.constexpr) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """This program's batch item, row and columns, when programs tile the rows of (batch, height, width)."""
    tiles = tl.cdiv(width, BLOCK)
    row = tl.program_id(0) // tiles
    item = (row // height).to(tl.int64)
    columns = tl.program_id(0) % tiles * BLOCK + tl.arange(0, BLOCK)
    return item, row % height, columns


@triton.jit
def value_at(values: tl.tensor, chosen: tl.tensor) -> tl.tensor:
    """The entry of `values` in the one lane of the last axis where `chosen` holds, or 0 if there is none."""
    return tl.sum(tl.where(chosen, values, 0), axis=-1)


def probe(device: torch.device) -> None:
    """Build and launch a trivial kernel, without waiting for it. This raises if Triton cannot serve `device`."""
    with torch.cuda.device(device), checked_cache():  # The first launch also builds Triton's link to the driver.
        launch(_probe, 1, torch.empty(1, dtype=torch.int32, device=device), warps=1)


@kernel
def _probe(out: tl.tensor) -> None:
    lanes = tl.arange(0, 32)
    tl.store(out, tl.sum(tl.gather(lanes, 31 - lanes, 0), 0))
