import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch_kernels.paths import FRACTIONS, RIVAL_DISTANCE, Peaks, Penalties, one_view_at_a_time
from hopmatch_kernels.volume import ABSENT

strongest_in_both_views = one_view_at_a_time


def strongest(cost: Tensor, guide: Tensor, penalties: Penalties) -> Peaks:
    total = cost.short()
    for axis in 1, 2:
        lines = cost.movedim(axis, 0), guide.short().movedim(axis, 0), total.movedim(axis, 0)
        for order in range(cost.shape[axis]), range(cost.shape[axis])[::-1]:
            _semi_global(*lines, order, penalties)
    return _peaks(total.clamp_(max=ABSENT))


def _semi_global(cost: Tensor, guide: Tensor, total: Tensor, order: range, penalties: Penalties) -> None:
    belief = cost[order[0]].short()
    for at in order[1:]:
        jump = (penalties.jump - (guide[at] - guide[at - order.step]).abs()).clamp(min=penalties.edge_jump)
        padded = pad(belief, (1, 1), value=ABSENT)
        least = belief.amin(-1, keepdim=True)
        nearby = torch.minimum(padded[..., :-2], padded[..., 2:]) + penalties.step
        message = (belief.minimum(nearby) - least).minimum(jump[..., None])
        total[at] += message
        belief = (cost[at] + message).clamp(max=ABSENT)


def _peaks(total: Tensor) -> Peaks:
    least, label = total.min(-1, keepdim=True)
    padded = pad(total, (1, 1), value=ABSENT)
    before, after = padded.gather(-1, label).int(), padded.gather(-1, label + 2).int()
    steeper = torch.maximum(before, after)
    # A V through the three totals would have the slope `steeper - least`. Messages steepen both of its sides and so
    # draw its tip to whole labels, which a flatter slope undoes.
    slope = (steeper - least + 2 * (before - after).abs()).clamp(min=1)
    fraction = (3 * FRACTIONS // 2 * (before - after)).div(slope, rounding_mode="trunc")
    position = label + fraction.masked_fill(steeper == ABSENT, 0).float() / FRACTIONS
    near = (torch.arange(total.shape[-1], device=total.device).short() - label.short()).abs() < RIVAL_DISTANCE
    margin = total.masked_fill(near, ABSENT).amin(-1) - least[..., 0]
    return Peaks(label[..., 0].short(), position[..., 0], margin.to(torch.uint8))
