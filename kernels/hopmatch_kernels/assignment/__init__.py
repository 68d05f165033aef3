"""Exact linear assignment by shortest augmenting paths, with the dual variables in float64."""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal, NamedTuple

from torch import Tensor

from hopmatch_kernels.backends import dispatch, implementation

# What became of an item. After any but the first, its answer is the cheapest of the largest matchings on what is left.
OPTIMAL = 0
INFEASIBLE = 1
INVALID = 2  # A cost is NaN or -inf, and was taken as forbidden. Or a size is out of range, and was clamped.
ROUNDED = 3  # Integers so large that float64 rounds their sums: the answer is optimal only up to that rounding.

EXACT_SUMS = 2.0**50  # Integers are exact while the largest, times the number of rows, stays below this.
HUGE, SHRINK = 1e280, 2.0**-100  # Costs above the first are multiplied by the second, so that no sum overflows.
MOST_LANES = 8192  # The longer side of a matrix that the CUDA kernel takes.


class Task(NamedTuple):
    """A batch of matrices. Each pairs min(rows, columns) rows, or any number if there is a `gate`."""

    cost: Tensor  # (B, n, m) float32, float64, int32 or int64. After `sign`, +inf forbids.
    sign: float  # -1 to maximise.
    sizes: Tensor | None  # (B, 2) int64: only so many rows and columns of each matrix are read.
    gate: Tensor | None  # (B, n) float64: the cost of leaving each row unmatched.


def solve(task: Task) -> tuple[Tensor, Tensor, Tensor]:
    """The columns (B, n) int64 or -1, the total costs (B,) float64, and the status (B,) int8."""
    return dispatch(__name__, "solve", task.cost.device, task)


@cache
def for_numpy(name: Literal["solve_one", "solve_arrays"]) -> Callable[..., Any]:
    """The CPU's function for one NumPy matrix or for a batch, for calls so small that tensors would slow them."""
    return implementation(__name__, "cpu", name)
