import torch
from torch import Tensor

from hopmatch_kernels.features import HOLE
from hopmatch_kernels.probes import (
    COLUMN_STEP,
    COLUMNS,
    HEIGHT,
    NOISE_GAIN,
    OUTER_SHIFT,
    RIVAL_ROWS,
    ROW_STEP,
    ROWS,
    WIDTH,
    WORST,
    Search,
    algebra,
)


def probe(codes: tuple[Tensor, Tensor], guides: tuple[Tensor, Tensor], search: Search) -> Tensor:
    batch, height, width = codes[0].shape
    patch = torch.arange(search.rows * search.columns, device=codes[0].device).expand(batch, -1)
    y = algebra.place(patch // search.columns, search.rows, height - HEIGHT)
    x = algebra.place(patch % search.columns, search.columns, width - WIDTH)
    cost, margin, match_y, match_x = _seek(codes, y, x, search)

    holes = (_patches(codes[0], y, x) == HOLE) | (_patches(codes[1], match_y, match_x) == HOLE)
    left, left_x, left_y, left_fine = _squares(guides[0], y, x)
    right, right_x, right_y, right_fine = _squares(guides[1], match_y, match_x)
    across = left_x + right_x
    down = left_y + right_y
    firsts = across, down, left, right
    products = [(firsts[i] * firsts[j]).sum(2) for i, j in algebra.PRODUCTS]
    noise = torch.minimum((left_fine**2 + right_fine**2).sum(2), ((left_fine - right_fine) ** 2).sum(2))
    sums = [first.sum(2) for first in firsts]
    fraction, precision = algebra.fraction(sums, products, noise, HEIGHT * WIDTH, torch.sqrt)

    found = match_x + WIDTH / 2, y + HEIGHT / 2, match_y - y + fraction, precision, margin, noise / NOISE_GAIN
    return torch.stack([field.double() for field in found]).masked_fill((cost == WORST) | holes.flatten(2).any(2), 0)


def _seek(codes: tuple[Tensor, Tensor], y: Tensor, x: Tensor, search: Search) -> tuple[Tensor, ...]:
    """(B, P) each: the least cost, its margin, and the first row and column of the match that has it."""
    batch, height, width = codes[0].shape
    item = torch.arange(batch, device=y.device)[:, None, None, None]
    rows = y[..., None, None] + algebra.row_shift(torch.arange(2 * search.reach + 1, device=y.device))[:, None]
    columns = x[..., None, None] - search.low - torch.arange(search.labels, device=y.device).flip(0)
    shifted = rows.expand(-1, -1, -1, search.labels).flatten(2)
    outside = (rows < 0) | (rows >= height - HEIGHT) | (columns < 0) | (columns >= width - WIDTH)
    rows, columns = torch.broadcast_tensors(rows.clamp(0, height - HEIGHT - 1), columns.clamp(0, width - WIDTH - 1))

    costs = torch.zeros_like(outside, dtype=torch.int32)
    for dy in range(ROW_STEP, (ROWS + 1) * ROW_STEP, ROW_STEP):
        for dx in range(0, COLUMNS * COLUMN_STEP, COLUMN_STEP):
            base = codes[0][item, y[..., None, None] + dy, x[..., None, None] + dx]
            bits = (base ^ codes[1][item, rows + dy, columns + dx]) >> OUTER_SHIFT & 0xFF
            for shift, mask in (1, 0x55), (2, 0x33), (4, 0x0F):
                bits = (bits & mask) + (bits >> shift & mask)
            costs += bits
    costs = costs.masked_fill(outside, WORST).flatten(2)
    cost, best = costs.min(2, keepdim=True)
    rival = costs.masked_fill((shifted - shifted.gather(2, best)).abs() < RIVAL_ROWS, WORST).amin(2)
    return (
        cost[..., 0],
        rival - cost[..., 0],
        rows.flatten(2).gather(2, best)[..., 0],
        columns.flatten(2).gather(2, best)[..., 0],
    )


def _patches(image: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """(B, P, HEIGHT + 1, WIDTH + 1) from (B, H, W)."""
    item = torch.arange(len(image), device=y.device)[:, None]
    return image.unfold(1, HEIGHT + 1, 1).unfold(2, WIDTH + 1, 1)[item, y, x]


def _squares(guide: Tensor, y: Tensor, x: Tensor) -> list[Tensor]:
    """The `haar` terms of each patch, (B, P, HEIGHT * WIDTH) float64."""
    first, middle, last = (_patches(guide[:, band], y, x).int() for band in (0, guide.shape[1] // 2, -1))
    grey = algebra.grey(first, middle, last).double()
    terms = algebra.haar(grey[..., :-1, :-1], grey[..., :-1, 1:], grey[..., 1:, :-1], grey[..., 1:, 1:])
    return [term.flatten(2) for term in terms]
