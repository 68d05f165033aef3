"""Local means, and images reduced to their texture."""

import torch
from torch import Tensor
from torch.nn.functional import pad

_FLAT = 1e-4  # Of an image's mean local variance. Where there is less, as in saturated cloud, nothing is amplified.


def blurred(image: Tensor, radius: int) -> Tensor:
    """The mean of (H, W) under a tent that falls to zero at `radius`, a power of two. Beyond the edges are zeros."""
    reach = radius - 1
    image = pad(image, (reach,) * 4)
    for power in range(radius.bit_length() - 1):  # Sums at 1, 2, 4, ... pixels make a box, and two boxes a tent.
        step = 2**power
        for _ in range(2):
            image = image[step:] + image[:-step]
            image = image[:, step:] + image[:, :-step]
    return image / radius**4


def texture(image: Tensor, radius: int) -> Tensor:
    """The image with a local mean of 0 and a local variance of 1, so that exposure does not matter. Holes are 0."""
    known = image.isfinite()
    weight = blurred(known.float(), radius).clamp_(min=1e-6)
    image = image.where(known, 0)
    image = (image - _total(image) / known.sum()).where(known, 0)
    detail = (image - blurred(image, radius) / weight).where(known, 0)
    variance = blurred(detail.square(), radius) / weight
    floor = _FLAT * _total(variance) / variance.numel()
    return detail * (variance + floor + torch.finfo(image.dtype).tiny).rsqrt()


def _total(image: Tensor) -> Tensor:
    """Row by row. How torch rounds one sum over all depends on its threads, and so on the machine's load."""
    return image.sum(1).sum()
