import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.fills import COMMON, LEAST_SIZE, reference

blank = reference.blank


def bounds(samples: Tensor) -> Tensor:
    """Most images have no suspect, which NumPy tells in a fraction of the time."""
    if any(_has_suspect(item) for item in samples.numpy()):
        return reference.bounds(samples)
    return samples.new_full((len(samples), 2), torch.nan)


def _has_suspect(samples: np.ndarray) -> bool:
    ordered = np.sort(samples[np.isfinite(samples)])
    if not len(ordered):
        return False
    rank = (len(ordered) - 1) // COMMON
    often = len(ordered) // COMMON + 2
    ends = ordered[rank], ordered[-1 - rank]
    return any(abs(end) >= LEAST_SIZE and np.count_nonzero(ordered == end) >= often for end in ends)
