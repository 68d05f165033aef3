"""`for item in draw(queue)`: how the threads that run one kernel share its work.

The items are cut into a stretch per thread. A thread works through its own and then helps with the others. So from one
kernel to the next it meets the same part of an image, which is still in its cache.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model

from hopmatch_kernels.numba_tools.team import run_on_team
from hopmatch_kernels.openmp import Runtime

_I32, _I64 = ir.IntType(32), ir.IntType(64)
# A queue's first row holds the number of stretches, the threads still to start, and the Runtime. Each stretch then has
# a row with its next item and its end. Rows are so long that no two share a cache line.
_PITCH = 16


def new_queue(items: int, threads: int, runtime: Runtime | None) -> Any:
    """With a `runtime`, the kernel starts the threads itself. Without, all who draw share one stretch."""
    return _blank_queue(items, threads if runtime else 1, runtime or Runtime(0, 0)).copy()


@lru_cache(maxsize=256)
def _blank_queue(items: int, threads: int, runtime: Runtime) -> Any:
    edges = np.arange(threads + 1) * items // threads
    queue = np.zeros((threads + 1, _PITCH), np.int64)
    queue[0, :4] = threads, threads, runtime.parallel, runtime.thread_number
    queue[1:, 0] = edges[:-1]
    queue[1:, 1] = edges[1:]
    return queue


def close(queue: Any) -> None:
    """Let every thread stop at its next item."""
    queue[1:, 0] = queue[1:, 1]


class _Drawing(types.SimpleIteratorType):
    """The Numba type of `draw(queue)`: the queue, a pointer to the stretch in hand, and the one to stop at."""

    def __init__(self) -> None:
        super().__init__("drawing", types.int64)


_STATE = ir.LiteralStructType([_I64.as_pointer(), _I64.as_pointer(), _I64])
register_model(_Drawing)(lambda manager, drawing: models.PrimitiveModel(manager, drawing, _STATE))


@intrinsic
def draw(typing: Any, queue: Any) -> Any:
    """Iterate over the items that no other thread has drawn. It stands once in a kernel, and in none of its helpers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = context.make_array(queue)(context, builder, args[0]).data
        stretches_at, threads_at, parallel_at, thread_number_at = (builder.gep(start, [_I64(at)]) for at in range(4))
        run_on_team(context, builder, threads_at, parallel_at)
        stretches = builder.load(stretches_at)
        stretch = cgutils.alloca_once_value(builder, _I64(0))
        with builder.if_then(builder.icmp_signed(">", stretches, _I64(1))):
            signature = ir.FunctionType(_I32, [])
            thread_number = builder.inttoptr(builder.load(thread_number_at), signature.as_pointer())
            builder.store(builder.zext(builder.call(thread_number, []), _I64), stretch)
        last = builder.add(builder.load(stretch), stretches)
        return cgutils.make_anonymous_struct(builder, [start, stretch, last])

    return _Drawing()(queue), generate


@lower_builtin("iternext", _Drawing)
@iternext_impl(RefType.UNTRACKED)
def _draw_next(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    start, stretch, last = (builder.extract_value(args[0], place) for place in range(3))
    attempt, move_on, done = (builder.append_basic_block() for _ in range(3))
    builder.branch(attempt)
    with builder.goto_block(attempt):
        row = builder.add(builder.urem(builder.load(stretch), builder.load(start)), _I64(1))
        cursor = builder.gep(start, [builder.mul(row, _I64(_PITCH))])
        item = builder.atomic_rmw("add", cursor, _I64(1), "monotonic")
        exists = builder.icmp_signed("<", item, builder.load(builder.gep(cursor, [_I64(1)])))
        builder.cbranch(exists, done, move_on)
    with builder.goto_block(move_on):
        builder.store(builder.add(builder.load(stretch), _I64(1)), stretch)
        builder.cbranch(builder.icmp_signed("<", builder.load(stretch), last), attempt, done)
    builder.position_at_end(done)
    result.set_valid(exists)
    result.yield_(item)
