"""What every Numba kernel is built from: compilation, threads and explicit vectors.

Types and intrinsics are declared through `numba.extending`, and compiling is timed through Numba's event API. Both are
public. The parts below are not, and have no public equivalent, which is why pyproject.toml bounds Numba's version.

    compiling   The options `_nrt`, `no_cpython_wrapper` and `no_cfunc_wrapper`, and a dispatcher's `_cache`.
    caching     `FunctionCache`, whose `load_overload` and `save_overload` we override and whose `_impl` and
                `_py_func` we read. Also `rtsys.initialize`, `serialize.dumps` and a code generator's `magic_tuple`.
    drawing     `iternext_impl`, `RefType` and `SimpleIteratorType`.
    team        The calling convention (`call_conv`, `fndesc`, `get_arg_packer` and the return codes), and that an
                array's first field is its owner.
    vector*     `cgutils` and the methods of the lowering context, which `drawing` and `team` use too.

Before raising the bound, run tests/kernels with the new version and an empty NUMBA_CACHE_DIR.
"""

from typing import Any

from numpy.typing import NDArray

from hopmatch_kernels.numba_tools.buffers import empty
from hopmatch_kernels.numba_tools.compiling import allocator, helper, inline, kernel
from hopmatch_kernels.numba_tools.drawing import draw
from hopmatch_kernels.numba_tools.threads import run_parallel

Array = NDArray[Any]

__all__ = ["Array", "allocator", "draw", "empty", "helper", "inline", "kernel", "run_parallel"]
