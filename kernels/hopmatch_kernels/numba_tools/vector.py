"""Functions on explicit vectors, for use inside kernels. Lane counts are compile-time constants.

Arrays are contiguous and indexed as if flat. Under NUMBA_BOUNDSCHECK=1, `load` and `store` check both of their ends.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hopmatch_kernels.numba_tools.compiling import allocator, inline
from hopmatch_kernels.numba_tools.vector_type import (
    Emit,
    Vector,
    as_vector,
    by_kind,
    call,
    common_type,
    compare,
    constant,
    repeat,
)

Lanes = Any  # What annotates a vector in a kernel.

_features = numba.config.CPU_FEATURES
_features = binding.get_host_cpu_features().flatten() if _features is None else _features
BYTES = 64 if "+avx512bw" in _features else 32  # In one register, or in two on NEON.
WORDS = BYTES // 4

_literal = intrinsic(prefer_literal=True)
_I32, _I64 = ir.IntType(32), ir.IntType(64)


def round_up(count: int, multiple: int) -> int:
    """The smallest multiple that holds `count`."""
    return -(-count // multiple) * multiple


@allocator
def aligned_bytes(size: int) -> Any:
    """Inside a kernel: scratch bytes that start at a multiple of BYTES."""
    memory = np.empty(size + BYTES, np.uint8)
    start = -np.int64(memory.ctypes.data) % BYTES
    return memory[start : start + size]


def _locate(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> tuple[Any, Any, Any]:
    """For arguments (array, index, ...): a pointer to the vector there, the index, and the array's size."""
    assert signature.args[0].layout == "C", "vectors need contiguous arrays"
    array = context.make_array(signature.args[0])(context, builder, args[0])
    index = context.cast(builder, args[1], signature.args[1], types.int64)
    pointer = builder.bitcast(builder.gep(array.data, [index]), context.get_value_type(vector).as_pointer())
    return pointer, index, array.nitems


def _locate_whole(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    pointer, index, size = _locate(context, builder, signature, args, vector)
    if context.enable_boundscheck:
        for end in index, builder.add(index, _I64(vector.lanes - 1)):
            cgutils.do_boundscheck(context, builder, end, size)
    return pointer


def _whole_or_masked(builder: Any, index: Any, size: Any, lanes: int, whole: Emit, masked: Emit) -> None:
    """Emit `whole()` for a vector that lies inside the array, and `masked(lanes inside)` for one that does not."""
    starts_inside = builder.icmp_signed(">=", index, _I64(0))
    ends_inside = builder.icmp_signed("<=", builder.add(index, _I64(lanes)), size)
    fits = builder.and_(starts_inside, ends_inside)
    with builder.if_else(fits, likely=True) as (inside, astride):
        with inside:
            whole()
        with astride:

            def lane_of(position: Any) -> Any:
                lane = builder.sub(position, index)
                lane = builder.select(builder.icmp_signed("<", lane, _I64(0)), _I64(0), lane)
                lane = builder.select(builder.icmp_signed(">", lane, _I64(lanes)), _I64(lanes), lane)
                return repeat(builder, builder.trunc(lane, ir.IntType(8)), lanes)

            numbers = constant(range(lanes), 8)
            after_start = builder.icmp_unsigned(">=", numbers, lane_of(_I64(0)))
            masked(builder.and_(after_start, builder.icmp_unsigned("<", numbers, lane_of(size))))


@_literal
def load(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`array[index : index + lanes]`, which must lie inside the array."""
    vector = Vector(array.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_locate_whole(context, builder, signature, args, vector), align=1)

    return vector(array, index, lanes), generate


@_literal
def load_padded(typing: Any, array: Any, index: Any, lanes: Any, fill: Any) -> Any:
    """Like `load`, with `fill` in the lanes that lie before or after the array."""
    vector = Vector(array.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, index, size = _locate(context, builder, signature, args, vector)
        filled = as_vector(context, builder, args[3], fill, vector)
        result = cgutils.alloca_once(builder, filled.type)

        def whole() -> None:
            builder.store(builder.load(pointer, align=1), result)

        def masked(mask: Any) -> None:
            loaded = call(builder, "masked.load", filled.type, filled.type, pointer, _I32(1), mask, filled)
            builder.store(loaded, result)

        _whole_or_masked(builder, index, size, vector.lanes, whole, masked)
        return builder.load(result)

    return vector(array, index, lanes, fill), generate


@intrinsic
def gather(typing: Any, array: Any, indices: Any, fill: Any) -> Any:
    """`array[indices]` for int32 indices, with `fill` where they lie outside the array, which is not empty."""
    vector = Vector(array.dtype, indices.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = context.make_array(array)(context, builder, args[0])
        size = repeat(builder, builder.trunc(source.nitems, _I32), vector.lanes)
        inside = builder.icmp_unsigned("<", args[1], size)
        safe = builder.select(inside, args[1], constant([0] * vector.lanes))
        result = filled = as_vector(context, builder, args[2], fill, vector)
        for lane in map(_I32, range(vector.lanes)):
            value = builder.load(builder.gep(source.data, [builder.extract_element(safe, lane)]))
            result = builder.insert_element(result, value, lane)
        return builder.select(inside, result, filled)

    return vector(array, indices, fill), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` from `array[index]` on. It must fit."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _locate_whole(context, builder, signature, args, vector), align=1)

    return (types.void(array, index, vector), generate) if array.dtype == vector.dtype else None


@intrinsic
def store_clipped(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Like `store`, leaving out the lanes that lie before or after the array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, index, size = _locate(context, builder, signature, args, vector)

        def masked(mask: Any) -> None:
            call(builder, "masked.store", args[2].type, ir.VoidType(), args[2], pointer, _I32(1), mask)

        _whole_or_masked(builder, index, size, vector.lanes, lambda: builder.store(args[2], pointer, align=1), masked)

    return (types.void(array, index, vector), generate) if array.dtype == vector.dtype else None


@_literal
def splat(typing: Any, value: Any, lanes: Any) -> Any:
    """`value` in every lane, in the type that it has."""
    vector = Vector(types.unliteral(value), lanes.literal_value)
    return vector(value, lanes), lambda context, builder, _, args: as_vector(context, builder, args[0], value, vector)


@_literal
def lane_numbers(typing: Any, dtype: Any, lanes: Any) -> Any:
    """0, 1, 2, ... in an integer type."""
    vector = Vector(dtype.instance_type, lanes.literal_value)
    return vector(dtype, lanes), lambda *_: constant(range(vector.lanes), vector.dtype.bitwidth)


@intrinsic
def cast(typing: Any, vector: Any, dtype: Any) -> Any:
    """Convert each lane as C would. A mask becomes 0 or 1."""
    source, target = vector.dtype, dtype.dtype

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(source, types.Float) != isinstance(target, types.Float):
            name = by_kind(source, by_kind(target, "", "fptosi", "fptoui"), "sitofp", "uitofp")
        elif getattr(source, "bitwidth", 1) < target.bitwidth:
            name = by_kind(source, "fpext", "sext", "zext")
        else:
            name = by_kind(source, "fptrunc", "trunc", "trunc") if source.bitwidth > target.bitwidth else "bitcast"
        return getattr(builder, name)(args[0], context.get_value_type(signature.return_type))

    return Vector(target, vector.lanes)(vector, dtype), generate


@intrinsic
def reinterpret(typing: Any, vector: Any, dtype: Any) -> Any:
    """The same bits, as lanes of another integer type."""
    result = Vector(dtype.dtype, vector.lanes * vector.dtype.bitwidth // dtype.dtype.bitwidth)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(vector, dtype), generate


@intrinsic
def where(typing: Any, mask: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes of `mask`, else `no`. One of the two may be a scalar."""
    vector = common_type(yes, no)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        assert vector is not None
        choices = as_vector(context, builder, args[1], yes, vector), as_vector(context, builder, args[2], no, vector)
        return builder.select(args[0], *choices)

    return vector and (vector(mask, yes, no), generate)


def _binary(emit: Emit) -> Any:
    def define(typing: Any, first: Any, second: Any) -> Any:
        vector = common_type(first, second)

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            assert vector is not None
            a, b = (as_vector(context, builder, *pair, vector) for pair in zip(args, signature.args, strict=True))
            return emit(builder, vector.dtype, a, b)

        return vector and (vector(first, second), generate)

    return intrinsic(define)


def _unary(result: Callable[[Vector], Any], emit: Emit) -> Any:
    def define(typing: Any, vector: Any) -> Any:
        return result(vector)(vector), lambda context, builder, _, args: emit(builder, vector.dtype, args[0])

    return intrinsic(define)


def _named(name: str) -> Emit:
    return lambda builder, dtype, *values: call(builder, name, values[0].type, values[0].type, *values)


def _smaller(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
    return builder.select(compare(builder, dtype, "<", a, b), a, b)


def _larger(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
    return builder.select(compare(builder, dtype, ">", a, b), a, b)


def _distance(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
    if isinstance(dtype, types.Float):
        return _named("fabs")(builder, dtype, builder.fsub(a, b))
    return builder.sub(_larger(builder, dtype, a, b), _smaller(builder, dtype, a, b))


def _lowest(builder: Any, dtype: Any, vector: Any) -> Any:
    if not isinstance(dtype, types.Float):
        name = by_kind(dtype, "", "vector.reduce.smin", "vector.reduce.umin")
        return call(builder, name, vector.type, vector.type.element, vector)
    while vector.type.count > 1:  # LLVM's own reduction would spend most of its time on NaN.
        half = vector.type.count // 2
        halves = (builder.shuffle_vector(vector, vector, constant(range(at, at + half))) for at in (0, half))
        vector = _smaller(builder, dtype, *halves)
    return builder.extract_element(vector, _I32(0))


def _total(builder: Any, dtype: Any, vector: Any) -> Any:
    return call(builder, "vector.reduce.add", vector.type, vector.type.element, vector)


def _bits(builder: Any, dtype: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), _I64)


minimum = _binary(_smaller)  # Gives the second operand where either is NaN, as `maximum` does.
maximum = _binary(_larger)
distance = _binary(_distance)  # |a - b|
add_saturated = _binary(_named("uadd.sat"))  # Unsigned lanes only, as is `subtract_saturated`.
subtract_saturated = _binary(_named("usub.sat"))
popcount = _unary(lambda vector: vector, _named("ctpop"))
sqrt = _unary(lambda vector: vector, _named("sqrt"))
lowest = _unary(lambda vector: vector.dtype, _lowest)  # The smallest lane.
total = _unary(lambda vector: vector.dtype, _total)  # The sum of integer lanes, in their own type.
bits = _unary(lambda vector: types.int64, _bits)  # A mask as an integer, lane 0 in the lowest bit.


@intrinsic
def first_bit(typing: Any, number: Any) -> Any:
    """The position of the lowest bit that is set, or 64."""
    return types.int64(types.int64), lambda context, builder, _, args: builder.cttz(args[0], ir.IntType(1)(0))


@intrinsic
def opaque(typing: Any, number: Any) -> Any:
    """`number`, hidden from LLVM. A loop with such a bound is not unrolled, which would slow one of a few rounds."""
    identity = ir.FunctionType(_I64, [_I64])
    return types.int64(types.int64), lambda context, builder, _, args: builder.asm(identity, "", "=r,0", args, True)


@intrinsic
def count_bits(typing: Any, number: Any) -> Any:
    """How many bits are set."""
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


def shuffle(choose: Callable[[int], Any]) -> Any:
    """A function that takes the lanes `choose(lanes)` from two vectors laid end to end."""

    def define(typing: Any, first: Any, second: Any) -> Any:
        chosen = list(choose(first.lanes))
        signature = Vector(first.dtype, len(chosen))(first, second)
        return signature, lambda context, builder, _, args: builder.shuffle_vector(*args, constant(chosen))

    return intrinsic(define)


# For neighbouring blocks (first, second) of a longer run:
lanes_before = shuffle(lambda lanes: range(lanes - 1, 2 * lanes - 1))  # What precedes each lane of `second`.
lanes_after = shuffle(lambda lanes: range(1, lanes + 1))  # What follows each lane of `first`.
interleave = shuffle(lambda lanes: [lane // 2 + lane % 2 * lanes for lane in range(2 * lanes)])


@_literal
def pick(typing: Any, vector: Any, start: Any, step: Any, lanes: Any) -> Any:
    """`vector[start::step][:lanes]`, for constant arguments."""
    chosen = range(vector.lanes)[start.literal_value :: step.literal_value][: lanes.literal_value]
    signature = Vector(vector.dtype, len(chosen))(vector, start, step, lanes)
    return signature, lambda context, builder, _, args: builder.shuffle_vector(args[0], args[0], constant(chosen))


@inline
def load_floats(array: Any, index: int) -> Lanes:
    """A register of float32 from an array of any type, with 0 outside it."""
    return cast(load_padded(array, index, WORDS, 0), np.float32)


@inline
def decay(x: Lanes) -> Lanes:
    """exp(-x) for x in [0, 32], to 1e-12 in float64. LLVM's own would call the C library lane by lane."""
    small = x * (-1 / 64)  # exp(-x) = exp(small) ** 64: a Taylor series by Horner's rule, and then six squarings.
    value = small * (1 / 13) + 1
    for order in range(12, 0, -1):
        value = value * small * (1 / order) + 1
    for _ in range(6):
        value *= value
    return value
