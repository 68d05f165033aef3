"""Compiles a Triton launch in place of running it."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from typing import Any
from unittest.mock import Mock, patch

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import mangle_type

from benchmarks.gpu_audit.loops import checked_loops

ARCHITECTURES = 80, 90


@dataclass(frozen=True)
class Launch:
    kernel: str
    registers: tuple[int, ...]  # Per thread, for each architecture.
    spilled: tuple[int, ...]  # Bytes of stack per thread.

    @staticmethod
    def of(function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> "Launch":
        values = dict(zip(function.arg_names, args, strict=False)) | options
        signature = tuple(
            (parameter.name, _type_of(parameter, values[parameter.name])) for parameter in function.params
        )
        constants = tuple((name, values[name]) for name, kind in signature if kind == "constexpr")
        usage = _usage(function, signature, constants, options["num_warps"])
        return Launch(function.__name__, *zip(*usage, strict=True))


def _type_of(parameter: Any, value: Any) -> str:
    if parameter.is_constexpr or value is None:
        return "constexpr"
    return parameter.annotation_type or ("i32" if isinstance(value, int) and abs(value) < 2**31 else mangle_type(value))


@cache
def _usage(function: Any, signature: Any, constants: Any, warps: int) -> list[list[int]]:
    aligned = {(place,): [["tt.divisibility", 16]] for place, (_, kind) in enumerate(signature) if kind[0] == "*"}
    usage = []
    for architecture in ARCHITECTURES:
        source = ASTSource(function, dict(signature), dict(constants), aligned)
        options = {"num_warps": warps, "enable_fp_fusion": False}
        target = GPUTarget("cuda", architecture, 32)
        driver = Mock(get_current_target=Mock(return_value=target))  # Kernels ask it which instructions there are.
        with checked_loops(), patch.object(triton.runtime.driver, "_active", driver):
            compiled = triton.compile(source, target=target, options=options)
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            file.write(compiled.asm["cubin"])
            file.flush()
            text = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
        usage.append([int(number) for number in re.findall(r"(?:REG|STACK):(\d+)", text)])
    return usage
