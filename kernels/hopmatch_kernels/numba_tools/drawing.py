"""`for item in draw(queue)`: how the threads that run one kernel share its work."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model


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
