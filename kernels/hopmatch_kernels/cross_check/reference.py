import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch_kernels.cross_check import NONE
from hopmatch_kernels.features import FLAT, HOLE
from hopmatch_kernels.paths import Peaks
from hopmatch_kernels.volume.reference import landing


def cross_check(
    left: Peaks, right_labels: Tensor, left_codes: Tensor, right_codes: Tensor, low: int, cell: int, backing: int
) -> tuple[Tensor, Tensor]:
    height, width = left_codes.shape[1:]
    columns = left.label.shape[2]
    column = torch.arange(columns, device=left_codes.device)
    x = column * cell - low - left.label
    own = left_codes[:, ::cell, ::cell]
    agreed = (right_labels.gather(2, x.clamp(0, width - 1) // cell) - left.label).abs() <= 1
    kept = agreed & (left.margin > 0) & (own != HOLE) & (landing(right_codes[:, ::cell], x) != HOLE)
    labels, margins = (pad(part, (1, 1, 1, 1)).unfold(1, 3, 1).unfold(2, 3, 1) for part in (left.label, left.margin))
    kept &= (margins * ((labels - left.label[..., None, None]).abs() <= 1)).sum((3, 4)) >= backing

    before = torch.where(kept, column, -1).cummax(2).values
    after = torch.where(kept, column, columns).flip(2).cummin(2).values.flip(2)
    padded = pad(left.label, (1, 1), value=NONE)
    nearest = torch.minimum(padded.gather(2, before + 1), padded.gather(2, after + 1))
    filled = torch.where(nearest == NONE, left.label, nearest)
    state = filled.repeat_interleave(cell, 1).repeat_interleave(cell, 2)[:, :height, :width]
    return state.contiguous(), left.margin * (kept & (own != FLAT))
