"""How often clutter alone would give a match as good as the one found."""

import math

import torch
from torch import Tensor


def log_false_alarms(chance: Tensor, trials: Tensor, hypotheses: Tensor, fitted: int) -> Tensor:
    """The natural logarithm of the number of such matches that chance is expected to give. Below 0 is significant.

    For each k, this bounds the probability that k of the trials land as well as the k-th best pair did, and counts
    every hypothesis that could have been tried and every k.

    Args:
        chance: (B, n) for each pair, the probability that clutter fits as well. 1 for a row with no pair.
        trials: (B,) how many points could have found a partner.
        hypotheses: (B,) how many transforms could have been tried.
        fitted: The pairs that the transform needs. They fit by construction and are no evidence.
    """
    ordered = chance.clamp(1e-12, 1).sort(1).values[:, fitted:]
    free = (trials.double() - fitted).clamp(min=1)[:, None]
    k = torch.arange(1, ordered.shape[1] + 1, device=chance.device).double()
    subsets = torch.lgamma(free + 1) - torch.lgamma(k + 1) - torch.lgamma((free - k).clamp(min=0) + 1)
    tails = torch.where(k <= free, subsets + k * ordered.log(), math.inf)
    return torch.nn.functional.pad(tails, (0, 1)).amin(1) + (hypotheses * free[:, 0]).log()


def within(radius: Tensor, dimension: Tensor) -> Tensor:
    """The probability that clutter which spreads in `dimension` directions has a point within `radius` spacings."""
    return radius.new_tensor([1, 2.5, math.pi, 4 * math.pi / 3])[dimension] * radius**dimension


def combined(first: Tensor, second: Tensor) -> Tensor:
    """The probability that two independent uniform numbers have a product as small as these."""
    product = (first.clamp(max=1) * second.clamp(max=1)).clamp(min=1e-300)
    return product * (1 - product.log())
