"""Whether a batch is solved sooner on a GPU or on the CPU.

Both scan rows one after another. A GPU scans a row of every matrix at once, in a time that hardly depends on its
length, while the CPU pays for each cost. So the costs in one such step decide.

The limits come from the CPU's times and the kernel's instruction counts, not from timing a card. They ignore the
number of threads, so that ties break the same way with any.
"""

from hopmatch_kernels.assignment import MOST_LANES

_FEW_ROWS = 64  # So few are matched in about the time that copies to the host and back would take.
_WIDE_STEP = 4096  # Costs. A step of a GPU takes about as long as copying and scanning these on a few cores.
_LONG_ROW = 1024  # A longer row saturates its multiprocessor, and the CPU stops reading whole rows.


def suits_a_gpu(batch: int, rows: int, columns: int, *, gated: bool) -> bool:
    """Whether the CUDA kernel should beat the CPU on `batch` matrices. If `gated`, rows may stay unmatched."""
    if max(rows, columns) > MOST_LANES:
        return False
    seeking, sought = (rows, columns) if gated else sorted((rows, columns))
    return seeking <= _FEW_ROWS or batch * min(sought, _LONG_ROW) >= _WIDE_STEP
