import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch_kernels.agreement import LEAST_SINE, LEAST_SQUARES, MOST_GROWTH, PARTNERS


def local_maps(before: Tensor, after: Tensor, tolerance: float) -> tuple[Tensor, Tensor]:
    spans = torch.triu_indices(PARTNERS, PARTNERS, 1, device=before.device).T
    source, target = (offsets[:, :, spans].transpose(1, 2) for offsets in (before, after))
    area = _determinant(source)
    growth = _determinant(target) / area
    is_frame = area.abs() > LEAST_SINE * source.norm(dim=2).prod(2)
    is_tried = is_frame & (growth.abs() > 1 / MOST_GROWTH) & (growth.abs() < MOST_GROWTH)
    maps = target @ torch.linalg.inv_ex(source).inverse

    error = (maps @ before[:, None] - after[:, None]).square().sum(2)
    allowed = tolerance**2 * (after.square().sum(1)[:, None] + target.square().sum((2, 3))[..., None] / 2)
    is_apart = (before.norm(dim=1) > 0) & (after.norm(dim=1) > 0)
    is_other = (spans[..., None] != torch.arange(PARTNERS, device=spans.device)).all(1)
    support = (allowed / (allowed + error)).where(is_apart[:, None] & is_other, 0).sum(2)

    is_on_side = torch.stack([growth > 0, growth < 0], 1)
    best, span = support[:, None].where(is_tried[:, None] & is_on_side, 0).max(2)
    chosen = maps.take_along_dim(span[..., None, None], 1)
    return best, chosen.where(best[..., None, None] > 0, 0)


def _determinant(matrix: Tensor) -> Tensor:
    return matrix[..., 0, 0] * matrix[..., 1, 1] - matrix[..., 0, 1] * matrix[..., 1, 0]


def rigid_partners(first: Tensor, second: Tensor, tolerance: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
    counts = first.new_empty((*anchors.shape, PARTNERS))
    partners = torch.empty_like(counts, dtype=torch.int32)
    for item in range(len(first)):  # One at a time, since each takes several N x N matrices.
        agree = _agreements(first[item].T, second[item].T, tolerance[item]).float()
        with_anchor = agree[anchors[item]]
        shared = pad(with_anchor * (with_anchor @ agree), (0, PARTNERS))
        highest, order = (part[:, :PARTNERS] for part in shared.sort(descending=True, stable=True))
        counts[item] = highest
        partners[item] = order.where(highest > 0, 0)
    return partners, counts


def _agreements(first: Tensor, second: Tensor, tolerance: Tensor) -> Tensor:
    before, after = ((points[:, None] - points).norm(dim=2) for points in (first, second))
    is_long = before.square() + after.square() > LEAST_SQUARES * tolerance.square()
    return ((before - after).abs() < tolerance) & is_long
