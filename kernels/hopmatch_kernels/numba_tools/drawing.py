"""`for item in draw(queue)`: how the threads that run one kernel share its work.

A queue is four int64: the next item, the number of items, the threads to start, and the address of GOMP_parallel.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model

_I32, _I64 = ir.IntType(32), ir.IntType(64)


class _Drawing(types.SimpleIteratorType):
    """The Numba type of `draw(queue)`: a pointer to the next item number and the number of items."""

    def __init__(self) -> None:
        super().__init__("drawing", types.int64)


register_model(_Drawing)(lambda manager, drawing: models.PrimitiveModel(manager, drawing, ir.IntType(64).as_pointer()))


@intrinsic
def draw(typing: Any, queue: Any) -> Any:
    """Iterate over the items that no other thread has drawn. It stands once in a kernel, and in none of its helpers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = context.make_array(queue)(context, builder, args[0]).data
        _run_on_team(builder, *(builder.gep(start, [_I64(place)]) for place in (2, 3)))
        return start

    return _Drawing()(queue), generate


def _run_on_team(builder: Any, threads_at: Any, parallel_at: Any) -> None:
    """If the queue asks for threads, have each call this very kernel with its arguments, and so empty the queue.

    Numba's functions take a place for their result and one for their exception, and return a code that is 0 or -2
    if all went well.
    """
    kernel, threads = builder.function, builder.load(threads_at)
    _, exception, *arguments = kernel.args
    shared = ir.LiteralStructType([_I32, exception.type.pointee, *(argument.type for argument in arguments)])

    member = ir.Function(builder.module, ir.FunctionType(ir.VoidType(), [shared.as_pointer()]), kernel.name + ".member")
    member.linkage, inner = "internal", ir.IRBuilder(member.append_basic_block())
    own = [inner.alloca(place.type.pointee) for place in kernel.args[:2]]
    given = (inner.load(cgutils.gep_inbounds(inner, member.args[0], 0, 2 + at)) for at in range(len(arguments)))
    code = inner.call(kernel, [*own, *given])
    with inner.if_then(inner.and_(inner.icmp_signed("!=", code, _I32(0)), inner.icmp_signed("!=", code, _I32(-2)))):
        inner.store(code, cgutils.gep_inbounds(inner, member.args[0], 0, 0))
        inner.store(inner.load(own[1]), cgutils.gep_inbounds(inner, member.args[0], 0, 1))
    inner.ret_void()

    with builder.if_then(builder.icmp_signed(">", threads, _I64(1))):
        builder.store(_I64(1), threads_at)
        job = cgutils.alloca_once_value(
            builder, cgutils.make_anonymous_struct(builder, [_I32(0), shared.elements[1](None), *arguments])
        )
        kind = ir.FunctionType(ir.VoidType(), [member.type, job.type, _I32, _I32])
        parallel = builder.inttoptr(builder.load(parallel_at), kind.as_pointer())
        builder.call(parallel, [member, job, builder.trunc(threads, _I32), _I32(0)])
        code = builder.load(cgutils.gep_inbounds(builder, job, 0, 0))
        with builder.if_then(builder.icmp_signed("!=", code, _I32(0))):
            builder.store(builder.load(cgutils.gep_inbounds(builder, job, 0, 1)), exception)
            builder.ret(code)


@lower_builtin("iternext", _Drawing)
@iternext_impl(RefType.UNTRACKED)
def _draw_next(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    one = context.get_constant(types.int64, 1)
    item = builder.atomic_rmw("add", args[0], one, "monotonic")
    result.set_valid(builder.icmp_signed("<", item, builder.load(builder.gep(args[0], [one]))))
    result.yield_(item)
