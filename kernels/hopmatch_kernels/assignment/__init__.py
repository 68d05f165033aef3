"""Exact linear assignment by shortest augmenting paths, with the dual variables in float64.

A huge cost would round the others away. If the largest magnitude is more than any sum of the others can make up for,
it is replaced by a stand-in just above that sum, which keeps the order of all totals. If the search still met huge
numbers, and they repeat or a gap parts them from small ones, the CPU solves again in exact arithmetic and the GPU says
ROUNDED. A continuous range has neither mark, however wide it is.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray
from torch import Tensor

from hopmatch_kernels.backends import dispatch, implementation

# What became of an item. After any but the first, its answer is the cheapest of the largest matchings on what is left.
OPTIMAL = 0
INFEASIBLE = 1
INVALID = 2  # A cost is NaN or -inf, and was taken as forbidden. Or a size is out of range, and was clamped.
ROUNDED = 3  # From a GPU only. Huge costs may have rounded small ones away, and the answer is optimal up to that.

EXACT_SUMS = 2.0**50  # Integers are exact while the prices and the chosen costs stay below this.
HUGE = 1e280  # Costs above this ...
SHRINK = 2.0**-100  # ... are multiplied by this, so that no sum overflows ...
TINY = 1e-270  # ... which makes costs below this lose bits.
WIDE = 2.0**26  # Beside a number this many times as large, a cost keeps only half of its bits.
CLOSE = 2.0**-36  # Magnitudes that differ by less than this share are one value, or one penalty on top of small costs.
UNUSUAL = 256  # In one uniform matrix of this many, the largest cost over the smallest passes this times their number.
LARGE = 2.0**16  # Less is not huge. Likelihoods have gaps too, but lie below, and their rounding is under 1e-10.
# The bits of a float64 above this number its band of magnitudes, a factor of 16. A gap is an empty one.
BAND_SHIFT = 54
LAST_BAND = 62  # It holds all that is smaller, so that the bands are the bits of an int64.
MOST_LANES = 8192  # The longer side of a matrix that the CUDA kernel takes.


class Task(NamedTuple):
    """A batch of matrices. Each pairs min(rows, columns) rows, or any number if there is a `gate`."""

    cost: Tensor  # (B, n, m) float32, float64, int32, int64 or uint64. After `sign`, +inf forbids.
    sign: float  # -1 to maximise.
    sizes: Tensor | None  # (B, 2) int64: only so many rows and columns of each matrix are read.
    gate: Tensor | None  # (B, n) float64: the cost of leaving each row unmatched.


class SparseTask(NamedTuple):
    """One matrix as compressed rows, each with no column twice. It has no more rows than columns, or a `gate`.

    The CPU's `solve_sparse` gives each row's column or -1, the total cost and the status.
    """

    starts: NDArray[Any]  # (n + 1,) int64
    columns: NDArray[Any]  # (entries,) int32
    costs: NDArray[Any]  # (entries,) float64, int64 or uint64
    width: int
    sign: float
    gate: NDArray[Any] | None  # (n,) float64
    strict: bool  # Of an infeasible matrix, only the status is wanted.


def solve(task: Task) -> tuple[Tensor, Tensor, Tensor]:
    """The columns (B, n) int64 or -1, the total costs (B,) float64, and the status (B,) int8."""
    return dispatch(__name__, "solve", task.cost.device, task)


@cache
def for_numpy(name: Literal["solve_small", "solve_arrays", "solve_sparse", "holders"]) -> Callable[..., Any]:
    """The CPU's function on NumPy arrays: for calls so small that tensors would slow them, and for sparse costs."""
    return implementation(__name__, "cpu", name)
