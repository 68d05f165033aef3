from functools import lru_cache
from itertools import product

import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import sweep as interface
from hopmatch_kernels.sweep import Coupling, Offsets, colour_period
from hopmatch_kernels.triton_tools import block_for, kernel, launch, row_tile, value_at, warps_for
from hopmatch_kernels.volume import Census
from hopmatch_kernels.volume.cuda import costs, landing

CONTRAST_SHIFT = tl.constexpr(interface.CONTRAST_SHIFT)
_SPAN = 32  # Pixels per program.
_MOST_UNROLLED = 24  # Links: a window of 5, and every stereo preset. Compile time grows faster than their number.
LINKS_AT_ONCE = tl.constexpr(8)  # Of those in a table. Each takes a register per label that a thread holds.


def sweep(
    cost: Tensor | Census, coupling: Coupling, state: Tensor, potential: Tensor | None, step: float, dissent: int
) -> Tensor:
    batch, height, width = state.shape
    can_move = torch.zeros(batch, dtype=torch.int32, device=state.device)
    is_census = isinstance(cost, Census)
    source = cost if isinstance(cost, Census) else Census(cost, cost, 0, 0, cost.shape[3], 0, 0)
    block = block_for(source.labels)
    rows, columns = colour_period(coupling.offsets)
    unrolled, table = _packed(coupling.offsets), None
    if len(coupling.offsets) > _MOST_UNROLLED:
        table = torch.tensor(unrolled, dtype=torch.int32).to(state.device, non_blocking=True)
        unrolled = ()
    for y, x in product(range(rows), range(columns)):
        counts = len(range(y, height, rows)), len(range(x, width, columns))
        launch(
            _sweep, batch * counts[0] * triton.cdiv(counts[1], _SPAN),
            *source, potential, 1 - step, step, coupling.smoothness, coupling.guide, coupling.truncation,
            coupling.full_weight, dissent, state, can_move, height, width, y, x, *counts, table, len(coupling.offsets),
            OFFSETS=unrolled, ROWS=rows, COLUMNS=columns, BANDS=coupling.guide.shape[1],
            CENSUS=is_census, SPAN=_SPAN, LABELS=block, warps=warps_for(block),
        )  # fmt: skip
    return can_move > 0


@lru_cache(maxsize=8)
def _packed(offsets: Offsets) -> tuple[int, ...]:
    return tuple(shift for offset in offsets for shift in offset)


@triton.jit
def _link(view: tl.tuple, y: tl.tensor, x: tl.tensor, dy: tl.tensor, dx: tl.tensor, BANDS: tl.constexpr) -> tuple:
    """The winners at an offset from pixels (y, x), and the links' weights: 0 where there is no such pixel."""
    state, guide, height, width, full_weight = view
    end = tl.where((y + dy >= 0) & (y + dy < height), width, 0)
    exists = (x + dx >= 0) & (x + dx < end) & (x < end)
    own, other = y.to(tl.int64) * width + x, (y + dy).to(tl.int64) * width + x + dx
    contrast = x * 0
    for _ in range(BANDS):
        here = tl.load(guide + own, mask=exists, other=0).to(tl.int32)
        contrast = tl.maximum(contrast, tl.abs(here - tl.load(guide + other, mask=exists, other=0).to(tl.int32)))
        guide += height.to(tl.int64) * width
    weight = tl.where(exists, tl.maximum(full_weight - (contrast >> CONTRAST_SHIFT), 1), 0)
    return tl.load(state + other, mask=exists, other=0).to(tl.int32), weight


@triton.jit
def _dissenters_by_table(
    view: tl.tuple, y: tl.tensor, xs: tl.tensor, winners: tl.tensor, table: tl.tensor, count: tl.tensor
) -> tl.tensor:
    """How many neighbours of each pixel are more than one label away."""
    dissenters = tl.zeros_like(winners)
    link = 0
    while link < count:
        neighbour, weight = _link(view, y, xs, tl.load(table + 2 * link), tl.load(table + 2 * link + 1), 0)
        dissenters += ((weight > 0) & (tl.abs(neighbour - winners) > 1)).to(tl.int32)
        link += 1
    return dissenters


@triton.jit
def _pull_by_table(
    view: tl.tuple, y: tl.tensor, x: tl.tensor, z: tl.tensor, truncation: tl.tensor, table: tl.tensor,
    count: tl.tensor, BANDS: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """What the links of one pixel add to each of its labels."""
    pull = tl.zeros_like(z)
    first = 0
    while first < count:
        link = first + tl.arange(0, LINKS_AT_ONCE)
        dy = tl.load(table + 2 * link, mask=link < count, other=-1 - y)  # Padding points above the image.
        dx = tl.load(table + 2 * link + 1, mask=link < count, other=0)
        neighbour, weight = _link(view, y, x + tl.zeros_like(link), dy, dx, BANDS)
        pull += tl.sum(weight[:, None] * tl.minimum(tl.abs(z[None, :] - neighbour[:, None]), truncation), 0)
        first += LINKS_AT_ONCE
    return pull


@kernel
def _sweep(
    own: tl.tensor, other: tl.tensor, sign: int, low: int, labels: int, gradient_cap: int, blind: int,
    potential: tl.tensor, keep: float, step: float, smoothness: tl.tensor, guide: tl.tensor, truncation: int,
    full_weight: int, dissent: int, state: tl.tensor, can_move: tl.tensor, height: int, width: int,
    first_row: int, first_column: int, rows: int, columns: int, table: tl.tensor, link_count: int,
    OFFSETS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, BANDS: tl.constexpr, CENSUS: tl.constexpr,
    SPAN: tl.constexpr, LABELS: tl.constexpr,
) -> None:  # fmt: skip
    """A program surveys SPAN pixels of one colour, then spreads each active one's labels over its lanes.

    It reads winners of other colours and of its own pixels, and writes only the latter, once, at its end.
    The links' (dy, dx) are either in OFFSETS, and then their winners stay in registers, or in `table`.
    """
    b, row, column = row_tile(rows, columns, SPAN)
    y, xs = first_row + row * ROWS, first_column + column * COLUMNS
    view = (state + b * height * width, guide + b * BANDS * height * width, height, width, full_weight)
    line = (b * height + y) * width
    winners = tl.load(state + line + xs, mask=xs < width, other=0).to(tl.int32)
    dissenters = tl.zeros((SPAN,), tl.int32)
    links = ()
    for link in tl.static_range(len(OFFSETS) // 2):
        neighbour, weight = _link(view, y, xs, OFFSETS[2 * link], OFFSETS[2 * link + 1], BANDS)
        dissenters += ((weight > 0) & (tl.abs(neighbour - winners) > 1)).to(tl.int32)
        links += (weight * 65536 + neighbour,)
    if table is not None:
        dissenters = _dissenters_by_table(view, y, xs, winners, table, tl.where(dissent > 0, link_count, 0))

    waiting = tl.where((dissenters >= dissent) & (xs < width), xs, width)
    x, z = tl.min(waiting, 0), tl.arange(0, LABELS)
    moved = 0
    while x < width:
        pull = tl.zeros((LABELS,), tl.int32)
        for link in tl.static_range(len(OFFSETS) // 2):
            packed = value_at(links[link], xs == x)
            pull += (packed >> 16) * tl.minimum(tl.abs(z - (packed & 65535)), truncation)
        if table is not None:
            pull = _pull_by_table(view, y, x, z, truncation, table, link_count, BANDS)
        if CENSUS:
            partner = landing(other + line, x + sign * (low + z), width)
            total = costs(tl.load(own + line + x), partner, gradient_cap, blind) + pull
            field = tl.where(z < labels, total.to(tl.float32), float("inf"))
        else:
            cost = tl.load(own + (line + x) * labels + z, mask=z < labels, other=float("inf"))
            field = cost + pull.to(tl.float32) * tl.load(smoothness + b)
        drive = field
        if potential is not None:
            pointer = potential + (line + x) * labels + z
            drive = tl.load(pointer, mask=z < labels, other=float("inf")) * keep + field * step
            tl.store(pointer, drive, mask=z < labels)
        present = value_at(field, z == value_at(winners, xs == x))
        if tl.min(field, 0) < present:
            best = tl.argmin(drive, 0).to(tl.int32)
            winners = tl.where(xs == tl.where(value_at(field, z == best) < present, x, -1), best, winners)
            moved = 1
        waiting = tl.where(xs == x, width, waiting)
        x = tl.min(waiting, 0)
    if moved > 0:
        tl.debug_barrier()  # Every warp has read the old winners.
        tl.store(state + line + xs, winners.to(tl.int16), mask=xs < width)
        tl.store(can_move + b, 1)
