"""One thread pool for all kernels.

Numba's `parallel=True` is not safe after a fork or under concurrent callers, so kernels are serial. Several threads
run the same kernel, and each draws item numbers from a shared queue until none is left. What an item computes never
depends on who draws it, so results do not depend on the thread count.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model

_NANOSECONDS_PER_THREAD = 60_000  # Waking a thread takes about as long, so smaller shares do not pay.


class _Drawing(types.SimpleIteratorType):
    """The Numba type of `draw(queue)`: a pointer to the next item number and the number of items."""

    def __init__(self) -> None:
        super().__init__("drawing", types.int64)


register_model(_Drawing)(lambda manager, drawing: models.PrimitiveModel(manager, drawing, ir.IntType(64).as_pointer()))


@intrinsic
def draw(typing: Any, queue: Any) -> Any:
    """Iterate over the items that no other thread has drawn."""
    return _Drawing()(
        queue
    ), lambda context, builder, _, args: context.make_array(queue)(context, builder, args[0]).data


@lower_builtin("iternext", _Drawing)
@iternext_impl(RefType.UNTRACKED)
def _draw_next(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    one = context.get_constant(types.int64, 1)
    item = builder.atomic_rmw("add", args[0], one, "monotonic")
    result.set_valid(builder.icmp_signed("<", item, builder.load(builder.gep(args[0], [one]))))
    result.yield_(item)


def run_parallel(kernel: Any, items: int, nanoseconds: float, *args: Any) -> None:
    """Run `kernel(queue, *args)` on as many of torch's threads as work of about `nanoseconds` can use."""
    queue = np.array([0, items], np.int64)
    threads = int(min(torch.get_num_threads(), items, nanoseconds // _NANOSECONDS_PER_THREAD))
    helpers = [_pool().submit(kernel, queue, *args) for _ in range(threads - 1)]
    try:
        kernel(queue, *args)
    finally:
        queue[0] = items  # After an interrupt, the others stop at their next item.
        for future in helpers:
            if not future.cancel():
                future.result()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="hopmatch")  # Threads start only when needed.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
