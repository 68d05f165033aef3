import torch
from torch import Tensor

from hopmatch_kernels.resample import BLUR_STEPS, NODE_STEPS, PHASES, RUN, SPACING, Field
from hopmatch_kernels.resample.algebra import between, taps


def resample(image: Tensor, blur: Tensor, field: Field | None) -> Tensor:
    batch, _, height, width = image.shape
    values = image.float()
    y = torch.arange(height, device=image.device)[:, None]
    x = torch.arange(width, device=image.device)
    phases = y.new_zeros((batch, 1, 1, 1)) if field is None else _phases(field, y, x // RUN * RUN + RUN // 2)
    nearest = (phases + PHASES // 2) // PHASES
    past = phases - nearest * PHASES
    blur = blur[:, None, None, None] / BLUR_STEPS

    def row(steps: int) -> Tensor:
        rows = y + nearest + steps * torch.where(past < 0, -1, 1)
        return values.gather(2, rows.clamp(0, height - 1).expand_as(values))

    behind, ahead, beyond = taps(past.abs() / PHASES, blur)
    centre = row(0)
    centre = centre + (_rise(row(-1), centre) * behind + _rise(row(1), centre) * ahead + _rise(row(2), centre) * beyond)
    centre = (
        centre
        + (_rise(centre[..., (x - 1).clamp(min=0)], centre) + _rise(centre[..., (x + 1).clamp(max=width - 1)], centre))
        * blur
    )
    if image.is_floating_point():
        return centre
    return (centre + 0.5).clamp(0, torch.iinfo(image.dtype).max).int().to(image.dtype)


def _phases(field: Field, y: Tensor, x: Tensor) -> Tensor:
    """(B, 1, H, W): the offsets in PHASES."""
    y = y - field.top
    x = (x - field.side).clamp(max=(field.nodes.shape[2] - 1) * SPACING - 1)

    def column(at: Tensor) -> Tensor:
        return between(field.nodes[:, y // SPACING, at], field.nodes[:, y // SPACING + 1, at], y % SPACING, SPACING)

    unit = SPACING * SPACING * NODE_STEPS // PHASES
    return ((between(column(x // SPACING), column(x // SPACING + 1), x % SPACING, SPACING) + unit // 2) // unit)[
        :, None
    ]


def _rise(other: Tensor, centre: Tensor) -> Tensor:
    return (other - centre).nan_to_num(0, 0, 0)
