"""Ordinary matrices in host memory go straight to the kernel: making tensors can take longer than solving them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels import assignment as kernels

DTYPES = torch.float32, torch.float64, torch.int32, torch.int64, torch.uint64  # That the kernels read.
_NUMPY_DTYPES = {np.dtype(name) for name in ("float32", "float64", "int32", "int64")}
_FEW = 2**14  # Costs in a batch.
_BRIEF = 2**19  # Costs in a matrix that takes 0.1 s at worst, and so need not heed Ctrl-C.
_NO_GATES = np.empty(0)


def solve_directly(cost: Any, maximize: bool, gate: Any) -> tuple[Any, Any] | None:
    """The pairs and the totals, in NumPy. None leaves the call, and the wording of any error, to the full path."""
    if type(cost) is Tensor and cost.dtype in DTYPES and cost.is_cpu and not cost.requires_grad:
        if cost.layout is not torch.strided:
            return None
        cost = cost.numpy()
    if type(cost) is not np.ndarray or cost.dtype not in _NUMPY_DTYPES or not cost.flags.carray:
        return None
    if gate is not None and type(gate) not in (int, float):
        return None
    shape = cost.shape
    sign = -1.0 if maximize else 1.0
    gates = _NO_GATES if gate is None else np.array([gate], float)
    if len(shape) == 2 and cost.size <= _BRIEF:
        pairs = np.empty(shape[0], np.int64)
        total, status = kernels.for_numpy("solve_small")(cost, sign, gates, pairs)
        if not status:
            return pairs, total
    batch_gates = gates[None] if len(gates) else None
    if len(shape) == 2:
        pairs, total, status = kernels.for_numpy("solve_arrays")(cost[None], sign, None, batch_gates)
        return None if status[0] else (pairs[0], float(total[0]))
    if len(shape) == 3 and cost.size <= _FEW:
        pairs, total, status = kernels.for_numpy("solve_arrays")(cost, sign, None, batch_gates)
        return None if np.count_nonzero(status) else (pairs, total)
    return None
