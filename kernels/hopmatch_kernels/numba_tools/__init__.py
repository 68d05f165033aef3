"""What every Numba kernel is built from: compilation, threads and explicit vectors."""

from typing import Any

from numpy.typing import NDArray

from hopmatch_kernels.numba_tools.buffers import empty
from hopmatch_kernels.numba_tools.compiling import allocator, helper, inline, kernel
from hopmatch_kernels.numba_tools.drawing import draw
from hopmatch_kernels.numba_tools.threads import run_parallel

Array = NDArray[Any]

__all__ = ["Array", "allocator", "draw", "empty", "helper", "inline", "kernel", "run_parallel"]
