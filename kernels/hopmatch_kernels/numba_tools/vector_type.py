"""The Numba type of an explicit SIMD vector, and its operators. LLVM maps it to AVX2, AVX-512 or NEON.

Arithmetic stays in the lane type: nothing widens, and a scalar operand is converted and repeated over the lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

Emit = Callable[..., Any]  # (builder, lane type, *LLVM values) -> LLVM value


class Vector(types.Type):
    """`lanes` values of the scalar type `dtype`. Comparisons give vectors of booleans, called masks."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane_type = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane_type, vector.lanes))


def by_kind(dtype: Any, floating: str, signed: str, unsigned: str) -> str:
    """The one of three instruction names that suits `dtype`."""
    if isinstance(dtype, types.Float):
        return floating
    return signed if getattr(dtype, "signed", False) else unsigned


def constant(values: Any, bits: int = 32) -> Any:
    """A constant vector of integers."""
    values = list(values)
    return ir.Constant(ir.VectorType(ir.IntType(bits), len(values)), values)


def repeat(builder: Any, scalar: Any, lanes: int) -> Any:
    """`scalar` in every lane."""
    blank = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    first = builder.insert_element(blank, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, constant([0] * lanes))


def as_vector(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    """`value` itself if it is a vector, else the scalar converted and repeated."""
    if isinstance(given, Vector):
        return value
    return repeat(builder, context.cast(builder, value, given, vector.dtype), vector.lanes)


def common_type(*operands: Any) -> Vector | None:
    """The one vector type among `operands`, or None if there is none or they differ."""
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    return vectors.pop() if len(vectors) == 1 else None


def call(builder: Any, name: str, overload: Any, result: Any, *args: Any) -> Any:
    """Call the LLVM intrinsic `name` in its form for the vector type `overload`."""
    name = f"llvm.{name}.v{overload.count}{overload.element.intrinsic_name}"
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _define(operators: list[Any], emit: Emit, gives_mask: bool = False) -> None:
    def infer(first: Any, second: Any) -> Vector | None:
        vector = common_type(first, second)
        return Vector(types.boolean, vector.lanes) if vector and gives_mask else vector

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = common_type(*signature.args)
        assert vector is not None
        values = [as_vector(context, builder, *operand, vector) for operand in zip(args, signature.args, strict=True)]
        return emit(builder, vector.dtype, *values)

    for function in operators:
        type_callable(function)(lambda context: infer)
        for operands in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
            lower_builtin(function, *operands)(generate)


def _instruction(*names: str) -> Emit:
    return lambda builder, dtype, a, b: getattr(builder, by_kind(dtype, *names))(a, b)


def compare(builder: Any, dtype: Any, symbol: str, a: Any, b: Any) -> Any:
    """Compare lane by lane. As in Python, NaN satisfies only `!=`."""
    floating = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
    return getattr(builder, by_kind(dtype, floating, "icmp_signed", "icmp_unsigned"))(symbol, a, b)


def _comparison(symbol: str) -> Emit:
    return lambda builder, dtype, a, b: compare(builder, dtype, symbol, a, b)


for _name, _instructions in {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "truediv": ("fdiv", "", ""),
    "and": ("", "and_", "and_"),
    "or": ("", "or_", "or_"),
    "xor": ("", "xor", "xor"),
    "lshift": ("", "shl", "shl"),
    "rshift": ("", "ashr", "lshr"),
}.items():
    _define([getattr(operator, f"__{_name}__"), getattr(operator, f"__i{_name}__")], _instruction(*_instructions))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define([getattr(operator, _name)], _comparison(_symbol), gives_mask=True)
