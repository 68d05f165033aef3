import torch
from torch import Tensor

from hopmatch_kernels.visibility import Sight


def recost(cost: Tensor, sight: Sight) -> None:
    b, y, x = (sight.support == 0).nonzero().T[..., None]
    z = torch.arange(sight.labels, device=cost.device)
    landing = 2 * x - sight.low - z
    inside = landing.clamp(0, sight.width - 1)
    hides = (z > sight.right_labels[b, y, inside // 2] + 1) & (inside == landing)
    cost[b, y, x, z] = ((z - sight.filled[b, y, x]).abs().clamp(max=sight.truncation) + hides * sight.in_front).byte()
