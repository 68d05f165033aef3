import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch_kernels.features import CENSUS, GRADIENT_SHIFT, GUIDE_BLACK, HOLE, TAIL, ZERO_GRADIENT, brightness


def levels(samples: Tensor, contrast: float) -> Tensor:
    black, spread = percentiles(brightness(samples))
    return torch.stack([black, torch.full_like(spread, contrast) / spread], 1)


def percentiles(values: Tensor) -> tuple[Tensor, Tensor]:
    """(B,) each: the lower percentile of the finite values of (B, ...), and a spread above zero."""
    ordered = values.flatten(1).nan_to_num(torch.inf, torch.inf, torch.inf).sort().values
    last = ((ordered < torch.inf).sum(1, keepdim=True) - 1).clamp(min=0)
    ranks = torch.cat([last * 0, last // TAIL, last - last // TAIL, last], 1)
    least, dark, bright, most = ordered.gather(1, ranks).nan_to_num(0, 0).unbind(1)
    return dark, torch.where(bright > dark, bright - dark, torch.where(most > least, most - least, 1))


def describe(image: Tensor, levels: Tensor) -> tuple[Tensor, Tensor]:
    height, width = image.shape[2:]
    black = levels[:, 0, None, None]
    gain = levels[:, 1, None, None]
    grey = brightness(image)
    grey = torch.where(grey.isfinite(), grey, torch.nan)
    padded = pad(grey, (2, 2, 2, 2), mode="replicate")

    def at(dy: int, dx: int) -> Tensor:
        return padded[:, 2 + dy : 2 + dy + height, 2 + dx : 2 + dx + width]

    sobel = (at(0, 1) - at(0, -1)) * 2 + (at(-1, 1) - at(-1, -1)) + (at(1, 1) - at(1, -1))
    gradient = (sobel.nan_to_num(0) * (gain * 0.5) + (ZERO_GRADIENT + 0.5)).clamp(0, 2 * ZERO_GRADIENT)
    codes = gradient.int() << GRADIENT_SHIFT
    for bit, offset in enumerate(CENSUS):
        codes |= (at(*offset) < grey).int() << bit

    bands = image.float() * 4 if image.shape[1] == 3 else grey[:, None]
    guide = ((bands - black[:, None]) * gain[:, None] + GUIDE_BLACK).nan_to_num(0).clamp(0, 255)
    return codes.masked_fill(grey.isnan(), HOLE).contiguous(), guide.to(torch.uint8).contiguous()
