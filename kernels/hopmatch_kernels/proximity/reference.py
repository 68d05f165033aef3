import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch_kernels.proximity import FEW, SHARPER

_AT_ONCE = 2**22


def nearest(queries: Tensor, sites: Tensor) -> Tensor:
    parts = queries.split(max(1, _AT_ONCE // max(1, sites.numel())), 1)
    return torch.cat([(part[:, :, None] - sites[:, None]).square().sum(-1).argmin(-1) for part in parts], 1).int()


def nearest_few(queries: Tensor, sites: Tensor) -> tuple[Tensor, Tensor]:
    index = []
    distance = []
    for part in queries.split(max(1, _AT_ONCE // max(1, sites.numel())), 1):
        squared, order = (part[..., None] - sites[:, None]).square().sum(2).sort(stable=True)
        index.append(order[..., :FEW].int())
        distance.append(squared[..., :FEW].sqrt())
    missing = 0, max(0, FEW - sites.shape[2])
    return pad(torch.cat(index, 1), missing), pad(torch.cat(distance, 1), missing, value=torch.inf)


def smallest(values: Tensor) -> tuple[Tensor, Tensor]:
    least, index = values.topk(min(FEW, values.shape[1]), largest=False)
    missing = 0, FEW - index.shape[1]
    return pad(index.int(), missing), pad(least, missing, value=torch.inf)


def overlap(probes: Tensor, sharpness: Tensor, targets: Tensor) -> Tensor:
    size = max(1, _AT_ONCE // max(1, probes.shape[2] * targets.numel()))
    scores = []
    for part, weights in zip(probes.split(size, 1), sharpness.split(size, 1), strict=True):
        apart = part[:, :, :, None, :, None] - targets[:, None, None]
        error = (apart.square() * weights[:, :, :, None, :, None]).sum(4).amin(3)
        scores.append((1 / (1 + error) + 1 / (1 + SHARPER * error)).sum(2))
    return torch.cat(scores, 1)
