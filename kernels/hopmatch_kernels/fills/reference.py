import torch
from torch import Tensor

from hopmatch_kernels.fills import COMMON, FAR, FLAT_EXTENT, LEAST_SIZE, ROUNDS, TAIL


def bounds(samples: Tensor) -> Tensor:
    kept = samples.isfinite()
    often = kept.sum(1, keepdim=True) // COMMON + 2

    def suspect(value: Tensor) -> Tensor:
        is_common = (kept & (samples == value)).sum(1, keepdim=True) >= often
        return value.where(is_common & (value.abs() >= LEAST_SIZE), torch.nan)

    suspects = []
    for _ in range(ROUNDS):
        below, above = map(suspect, _ends(samples, kept, COMMON))
        kept &= ~(samples <= below) & ~(samples >= above)
        suspects += [below, above]

    dark, bright = _ends(samples, kept, TAIL)
    gap = FAR * torch.where(bright > dark, bright - dark, FLAT_EXTENT)
    values = torch.cat(suspects, 1)
    low = values.where(values < dark - gap, -torch.inf).amax(1)
    high = values.where(values > bright + gap, torch.inf).amin(1)
    return torch.stack([low, high], 1).nan_to_num(torch.nan, torch.nan, torch.nan)


def _ends(samples: Tensor, kept: Tensor, tail: int) -> tuple[Tensor, Tensor]:
    """(B, 1) each: the values beyond which one of every `tail` kept samples lies, or 0 if none is kept."""
    ordered = samples.where(kept, torch.inf).sort().values.nan_to_num(0, 0)
    last = (kept.sum(1, keepdim=True) - 1).clamp(min=0)
    return ordered.gather(1, last // tail), ordered.gather(1, last - last // tail)


def blank(image: Tensor, bounds: Tensor) -> tuple[Tensor, Tensor]:
    image = image.to(bounds.dtype)
    low, high = bounds[:, :, None, None, None].unbind(1)
    is_fill = (image <= low) | (image >= high)
    return image.masked_fill(is_fill, torch.nan), is_fill.any(1)
