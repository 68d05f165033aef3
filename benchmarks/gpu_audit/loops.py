"""Refuses a loop that Triton would compile wrongly. `hopmatch_kernels.triton_tools` explains how that comes about."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import triton.language as tl
from triton.compiler.code_generator import CodeGenerator


@contextmanager
def checked_loops() -> Iterator[None]:
    """Fail to compile a loop that assigns to an earlier variable, if the compiler takes that for a constant."""
    find_carries = CodeGenerator._find_carries

    def find_and_check(generator: Any, loop: Any, earlier: dict[str, Any], *args: Any, **options: Any) -> Any:
        with patch.object(generator, "set_value", wraps=generator.set_value) as assign:
            carries = find_carries(generator, loop, earlier, *args, **options)
        assigned = {call.args[0] for call in assign.call_args_list}
        tensors = {name for name, value in earlier.items() if isinstance(value, tl.tensor)}
        lost = (assigned & tensors) - set(carries[0]) - set(options.get("ignore", ()))
        if lost:
            raise ValueError(f"This loop would never change {sorted(lost)}. Start each from a value of its own.")
        return carries

    with patch.object(CodeGenerator, "_find_carries", find_and_check):
        yield
