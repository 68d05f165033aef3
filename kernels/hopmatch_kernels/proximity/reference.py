import torch
from torch import Tensor

from hopmatch_kernels.proximity import FEW, SHARPER

_AT_ONCE = 2**22


def nearest(queries: Tensor, sites: Tensor) -> Tensor:
    parts = queries.split(max(1, _AT_ONCE // max(1, sites.numel())), 1)
    return torch.cat([(part[:, :, None] - sites[:, None]).square().sum(-1).argmin(-1) for part in parts], 1).int()


def nearest_few(queries: Tensor, sites: Tensor) -> Tensor:
    parts = queries.split(max(1, _AT_ONCE // max(1, sites.numel())), 1)
    order = [(part[..., None] - sites[:, None]).square().sum(2).argsort(stable=True)[..., :FEW].int() for part in parts]
    return torch.nn.functional.pad(torch.cat(order, 1), (0, max(0, FEW - sites.shape[2])))


def overlap(probes: Tensor, sharpness: Tensor, targets: Tensor) -> Tensor:
    size, scores = max(1, _AT_ONCE // max(1, probes.shape[1] * targets.numel())), []
    for part, weights in zip(probes.split(size), sharpness.split(size), strict=True):
        error = ((part[:, :, None, :, None] - targets).square() * weights[:, :, None, :, None]).sum(3).amin(2)
        scores.append((1 / (1 + error) + 1 / (1 + SHARPER * error)).sum(1))
    return torch.cat(scores)
