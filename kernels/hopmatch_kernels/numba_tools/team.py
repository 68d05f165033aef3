"""The machine code with which a kernel starts itself on each thread of an OpenMP team.

Numba's functions take a place for their result and one for their exception, and return a code that says how they ended.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_SUCCESS_CODES = 0, -2  # A value was returned, or None.


def run_on_team(context: Any, builder: Any, threads_at: Any, parallel_at: Any) -> None:
    """If more than one thread is asked for, have each call the function that is being built, with its arguments."""
    kernel = builder.function
    kinds = context.fndesc.argtypes
    threads = builder.load(threads_at)
    with builder.if_then(builder.icmp_signed(">", threads, _I64(1))):
        builder.store(_I64(1), threads_at)
        values = context.call_conv.decode_arguments(builder, kinds, kernel)
        values = [_uncounted(builder, kind, value) for kind, value in zip(kinds, values, strict=True)]
        arguments = context.get_arg_packer(kinds).as_arguments(builder, values)
        # A job is the code and the exception of a thread that failed, and then the arguments.
        fields = [_I32(0), kernel.args[1].type.pointee(None), *arguments]
        job = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, fields))
        member = _member(kernel, job.type)
        signature = ir.FunctionType(ir.VoidType(), [member.type, job.type, _I32, _I32])  # Of GOMP_parallel.
        parallel = builder.inttoptr(builder.load(parallel_at), signature.as_pointer())
        builder.call(parallel, [member, job, builder.trunc(threads, _I32), _I32(0)])
        code, exception = (builder.load(cgutils.gep_inbounds(builder, job, 0, place)) for place in (0, 1))
        with builder.if_then(builder.icmp_signed("!=", code, _I32(0))):
            builder.store(exception, kernel.args[1])
            builder.ret(code)


def _member(kernel: Any, job_type: Any) -> Any:
    """The function that each thread runs on a job."""
    member = ir.Function(kernel.module, ir.FunctionType(ir.VoidType(), [job_type]), kernel.name + ".member")
    member.linkage = "internal"
    builder = ir.IRBuilder(member.append_basic_block())
    fields = [cgutils.gep_inbounds(builder, member.args[0], 0, place) for place in range(len(kernel.args))]
    result, exception = (builder.alloca(place.type.pointee) for place in kernel.args[:2])
    code = builder.call(kernel, [result, exception, *map(builder.load, fields[2:])])
    differs = [builder.icmp_signed("!=", code, _I32(success)) for success in _SUCCESS_CODES]
    with builder.if_then(builder.and_(*differs)):
        builder.store(code, fields[0])
        builder.store(builder.load(exception), fields[1])
    builder.ret_void()
    return member


def _uncounted(builder: Any, kind: Any, value: Any) -> Any:
    """`value` with no owner in its arrays. The caller keeps them alive, and threads would fight over the counts."""
    if isinstance(kind, types.Array):
        return builder.insert_value(value, value.type.elements[0](None), 0)
    if isinstance(kind, types.BaseTuple):
        for place, item_kind in enumerate(kind):
            item = _uncounted(builder, item_kind, builder.extract_value(value, place))
            value = builder.insert_value(value, item, place)
    return value
