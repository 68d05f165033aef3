import torch
from torch import Tensor

from hopmatch_kernels.backends import on_host
from hopmatch_kernels.links import Links, Neurons

sweep = on_host("hopmatch_kernels.links", "sweep")
seeds = on_host("hopmatch_kernels.links", "seeds")


def fields(neurons: Neurons, links: Links, state: Tensor) -> Tensor:
    column = _spread(neurons.column, len(state))
    return mean_field(neurons, links, ((column == state[..., None]) & (column >= 0)).float())


def mean_field(neurons: Neurons, links: Links, output: Tensor) -> Tensor:
    """(N, n, SLOTS) the fields that graded outputs of that shape give."""
    batch, rows, _ = output.shape
    column, cost, frame, source, neighbour, target, unit, noise = (_spread(part, batch) for part in neurons)
    item = torch.arange(batch, device=output.device)[:, None]
    place = target[item[..., None], column]
    variance = (unit[item[..., None], column] * noise[:, None, None]).square()
    frame = frame.movedim(-1, 2)
    field = cost.clone()
    for other in neighbour.long().unbind(2):
        dx = source - source[item, other]
        dy = place[:, :, :, None] - place[item, other][:, :, None]
        predicted = other_predicted = dx[:, :, None, None]
        if len(frame):
            predicted = (frame * predicted).sum(-1)[:, :, :, None]
            other_predicted = (frame[item, other] * other_predicted).sum(-1)[:, :, None]
        error = ((dy - predicted).square() + (dy - other_predicted).square()).sum(-1) / 2
        tolerance = variance[..., None] + variance[item, other][:, :, None] + links.strain**2 * dy.square().sum(-1)
        link = links.weight * (links.toll - (tolerance / (tolerance + error)).square())
        is_other_row = (other >= 0) & (other != torch.arange(rows, device=other.device))
        is_linked = is_other_row[..., None, None] & (column[..., None] != column[item, other][:, :, None])
        field += (link.nan_to_num(0) * is_linked * output[item, other][:, :, None]).sum(-1)
    return field


def _spread(part: Tensor, batch: int) -> Tensor:
    return part.repeat_interleave(batch // len(part), 0) if len(part) else part
