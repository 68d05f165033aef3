import torch
from torch import Tensor

from hopmatch_kernels.features import HOLE_GRADIENT, ZERO_GRADIENT
from hopmatch_kernels.patches import CAP, COLUMNS, HEIGHT, ROW_STEP, WORST

_COSTS_AT_ONCE = 2**20


def search(base: Tensor, other: Tensor, rows: Tensor, columns: Tensor, first: int, last: int) -> Tensor:
    count = max(1, _COSTS_AT_ONCE // (last - first + 1))
    parts = zip(rows.split(count), columns.split(count), strict=True)
    return torch.cat([_search(base, other, y[:, None], x[:, None], first, last) for y, x in parts], 1)


def _search(base: Tensor, other: Tensor, y: Tensor, x: Tensor, first: int, last: int) -> Tensor:
    end = base.shape[1] - COLUMNS
    places = (x + first).clamp(min=0) + torch.arange(last - first + 1, device=base.device)
    offsets = [(dy, dx) for dy in range(0, HEIGHT, ROW_STEP) for dx in range(COLUMNS)]
    patch = torch.stack([base[y + dy, x + dx] for dy, dx in offsets]).short()
    seen = torch.stack([other[y + dy, places.clamp(max=end) + dx] for dy, dx in offsets])
    costs = (patch - seen).abs().clamp(max=CAP).sum(0).masked_fill(places > (x + last).clamp(max=end), WORST)

    cost, best = costs.min(1, keepdim=True)
    place = places.gather(1, best)
    texture = (patch - ZERO_GRADIENT).abs().clamp(max=CAP).sum(0) * (patch != HOLE_GRADIENT).all(0)
    return torch.cat([place - x, cost, texture], 1).T.int()
