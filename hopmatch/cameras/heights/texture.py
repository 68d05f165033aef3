"""Local means, and images reduced to their texture."""

import torch
from torch import Tensor
from torch.nn.functional import pad

_FLAT = 1e-4  # Of an image's mean local variance. Where there is less, as in saturated cloud, nothing is amplified.


def blurred(image: Tensor, radius: int) -> Tensor:
    """The mean of (H, W) under a tent that falls to zero at `radius`, a power of two. Beyond the edges are zeros."""
    reach = radius - 1
    image = pad(image, (reach,) * 4)
    for step in (2**power for power in range(radius.bit_length() - 1) for _ in range(2)):
        image = image[step:] + image[:-step]
        image = image[:, step:] + image[:, :-step]
    return image / radius**4


def texture(image: Tensor, radius: int) -> Tensor:
    """The image with a local mean of 0 and a local variance of 1, so that exposure does not matter. Holes are 0."""
    known = image.isfinite()
    weight = blurred(known.float(), radius).clamp_(min=1e-6)
    image = (image - _mean(image)).where(known, 0)
    detail = (image - blurred(image, radius) / weight).where(known, 0)
    variance = blurred(detail.square(), radius) / weight
    return detail * (variance + _FLAT * _mean(variance) + torch.finfo(image.dtype).tiny).rsqrt()


def _mean(values: Tensor) -> Tensor:
    """Summed in float64, so that the result does not depend on how many threads share the sum."""
    return values.double().nanmean().to(values.dtype)
