import torch
from torch import Tensor

from hopmatch_kernels.cross_check import NONE, Checked
from hopmatch_kernels.gaps import Prices

_NEVER = 2**30  # The price of a source that does not exist.


def fill_gaps(
    checked: Checked, guesses: Tensor, right_labels: Tensor, guide: Tensor, low: int, cell: int, prices: Prices
) -> Tensor:
    height, width = guide.shape[2:]
    colours = guide[:, :, ::cell, ::cell].int()
    column = torch.arange(guesses.shape[2], device=guide.device)
    sources = [(axis, *found) for axis in (2, 1) for found in _nearest(checked.support > 0, axis)]
    labels = torch.stack([_labels_at(checked.labels, axis, at, exists) for axis, at, exists, _ in sources])
    background = labels[:2].amin(0)

    totals = []
    for label, (axis, at, exists, distance) in zip(labels, sources, strict=True):
        contrast = (colours.gather(axis + 1, at[:, None].expand_as(colours)) - colours).abs().amax(1)
        x = column * cell - low - label
        hides = (x >= 0) & (x < width) & (right_labels.gather(2, x.clamp(0, width - 1) // cell) < label - 1)
        total = prices.distance * distance + prices.vertical * (axis == 1) + prices.hiding * hides
        total += prices.contrast * contrast.clamp(max=prices.most_contrast)
        total += prices.nearness * (label - background).clamp(-prices.most_nearness, prices.most_nearness)
        totals.append(total.masked_fill(~exists, _NEVER))
    cheapest = labels.gather(0, torch.stack(totals).argmin(0, keepdim=True))[0]
    filled = checked.labels.where(checked.labels != NONE, cheapest)

    nearest = torch.minimum(*(_labels_at(filled, 2, at, exists) for at, exists, _ in _nearest(filled != NONE, 2)))
    filled = nearest.where(nearest != NONE, guesses)
    return filled.repeat_interleave(cell, 1).repeat_interleave(cell, 2)[:, :height, :width].contiguous()


def _nearest(chosen: Tensor, axis: int) -> list[tuple[Tensor, Tensor, Tensor]]:
    """Looking back along an axis, and then ahead: the index of the nearest chosen cell, if it exists, and how far."""
    size = chosen.shape[axis]
    index = torch.arange(size, device=chosen.device).view(-1, *[1] * (2 - axis))
    before = torch.where(chosen, index, -1).cummax(axis).values
    after = torch.where(chosen, index, size).flip(axis).cummin(axis).values.flip(axis)
    return [(at.clamp(0, size - 1), (at >= 0) & (at < size), (at - index).abs()) for at in (before, after)]


def _labels_at(labels: Tensor, axis: int, at: Tensor, exists: Tensor) -> Tensor:
    return labels.gather(axis, at).masked_fill(~exists, NONE)
