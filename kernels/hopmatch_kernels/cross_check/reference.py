import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch_kernels.cross_check import NONE, Demands
from hopmatch_kernels.features import FLAT, HOLE
from hopmatch_kernels.paths import Peaks
from hopmatch_kernels.volume.reference import landing


def cross_check(
    left: Peaks, right_labels: Tensor, left_codes: Tensor, right_codes: Tensor, low: int, cell: int, demands: Demands
) -> tuple[Tensor, Tensor]:
    x = torch.arange(left.label.shape[2], device=left_codes.device) * cell - low - left.label
    base = left_codes[:, ::cell, ::cell]
    agreed = (right_labels.gather(2, x.clamp(0, left_codes.shape[2] - 1) // cell) - left.label).abs() <= 1
    margin = left.margin * (agreed & (base != HOLE) & (landing(right_codes[:, ::cell], x) != HOLE))
    labels, margins = (pad(part, (1, 1, 1, 1)).unfold(1, 3, 1).unfold(2, 3, 1) for part in (left.label, margin))
    backing = (margins * ((labels - left.label[..., None, None]).abs() <= 1)).sum((3, 4))
    kept = (margin > 0) & (backing >= demands.backing_to_keep)
    measured = (margin >= demands.margin_to_support) & (backing >= demands.backing_to_support) & (base != FLAT)
    return left.label.masked_fill(~kept, NONE), margin * measured
