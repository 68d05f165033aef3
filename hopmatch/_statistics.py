"""Statistics that work in every mode of torch."""

import torch
from torch import Tensor


def median(values: Tensor, axis: int) -> Tensor:
    """The lower median of the values along `axis` that are not NaN, or NaN where all are."""
    if not torch.are_deterministic_algorithms_enabled():
        return values.nanmedian(axis).values
    # On CUDA torch refuses its own median in this mode, because it also returns the index of one among equals.
    count = (~values.isnan()).sum(axis, keepdim=True)
    middle = (count - 1).clamp(min=0) // 2
    return values.sort(axis).values.gather(axis, middle).squeeze(axis)  # NaN sorts last.
