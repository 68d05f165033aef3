from functools import lru_cache
from itertools import product

import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import sweep as interface
from hopmatch_kernels.sweep import Coupling, Offsets, colour_period
from hopmatch_kernels.triton_tools import block_for, kernel, launch, value_at, warps_for
from hopmatch_kernels.triton_words import distance, window
from hopmatch_kernels.volume import Census
from hopmatch_kernels.volume.cuda import costs, landing

CONTRAST_SHIFT = tl.constexpr(interface.CONTRAST_SHIFT)
NEVER = tl.constexpr(2**30)  # The field of a label that does not exist.
# A program's pixels. Those that dissent lie along edges, which fill a block less often than a line.
TILE_ROWS, TILE_COLUMNS = tl.constexpr(4), tl.constexpr(8)
SPAN = tl.constexpr(TILE_ROWS * TILE_COLUMNS)
_MOST_TENT = 3  # The widest truncation whose tent, five bytes, leaves room in 64 bits for a word to slide on to it.
_MOST_UNROLLED = 24  # Links: a window of 5, and every stereo preset. Compile time grows faster than their number.
LINKS_AT_ONCE = tl.constexpr(8)  # Of those in a table. Each takes a register per label that a thread holds.


def sweep(
    cost: Tensor | Census, coupling: Coupling, state: Tensor, potential: Tensor | None, step: float, dissent: int
) -> Tensor:
    batch, height, width = state.shape
    is_census = isinstance(cost, Census)
    source = cost if isinstance(cost, Census) else Census(cost, cost, 0, 0, cost.shape[3], 0, 0)
    block = block_for(source.labels)
    rows, columns = colour_period(coupling.offsets)
    unrolled = _packed(coupling.offsets)
    table = None
    if len(coupling.offsets) > _MOST_UNROLLED:
        table = torch.tensor(unrolled, dtype=torch.int32).to(state.device, non_blocking=True)
        unrolled = ()
    has_tents = is_census and table is None and coupling.truncation <= _MOST_TENT
    tent = _tent(coupling.truncation) if has_tents else 0
    tiles = triton.cdiv(height, rows * TILE_ROWS.value), triton.cdiv(width, columns * TILE_COLUMNS.value)
    programs = batch * tiles[0] * tiles[1]
    flags = state.new_empty(batch, dtype=torch.bool), state.new_empty(programs, dtype=torch.bool)
    for y, x in product(range(min(rows, height + 1)), range(min(columns, width + 1))):  # Two colours or more.
        launch(
            _sweep, programs,
            *source, potential, 1 - step, step, coupling.smoothness, coupling.guide, coupling.truncation,
            coupling.full_weight, dissent, state, *flags, height, width, y, x, *tiles, table, len(coupling.offsets),
            OFFSETS=unrolled, ROWS=rows, COLUMNS=columns, BANDS=coupling.guide.shape[1],
            CENSUS=is_census, TENT=tent, LABELS=block, warps=warps_for(block),
        )  # fmt: skip
    return flags[0]


@lru_cache(maxsize=8)
def _packed(offsets: Offsets) -> tuple[int, ...]:
    return tuple(shift for offset in offsets for shift in offset)


def _tent(truncation: int) -> int:
    """What a link of weight 1 takes off the labels around its neighbour's, as bytes 3 to 7. Byte 5 is that label's."""
    return sum(max(truncation - abs(byte - 5), 0) << 8 * byte for byte in range(3, 8))


@triton.jit
def _link(view: tl.tuple, y: tl.tensor, x: tl.tensor, dy: tl.tensor, dx: tl.tensor, BANDS: tl.constexpr) -> tuple:
    """The winners at an offset from pixels (y, x), and the links' weights: 0 where there is no such pixel.

    The guide is read without masks, so that all links share one load of the pixels' own shades.
    """
    state, guide, height, width, full_weight = view
    inside = (y < height) & (x < width)
    exists = inside & ((y + dy).to(tl.uint32) < height.to(tl.uint32)) & ((x + dx).to(tl.uint32) < width.to(tl.uint32))
    pixel = tl.where(inside, y.to(tl.int64) * width + x, 0)
    other = pixel + tl.where(exists, dy * width + dx, 0)
    contrast = (x * 0).to(tl.uint32)
    for _ in range(BANDS):
        here = tl.load(guide + pixel).to(tl.int32)
        contrast = tl.maximum(contrast, distance(here, tl.load(guide + other).to(tl.int32)).to(tl.uint32))
        guide += height.to(tl.int64) * width
    weight = tl.where(exists, tl.maximum(full_weight - (contrast >> CONTRAST_SHIFT).to(tl.int32), 1), 0)
    return tl.load(state + other, mask=exists, other=0).to(tl.int32), weight


@triton.jit
def _dissenters_by_table(
    view: tl.tuple, ys: tl.tensor, xs: tl.tensor, winners: tl.tensor, table: tl.tensor, count: tl.tensor
) -> tl.tensor:
    """How many neighbours of each pixel are more than one label away."""
    dissenters = tl.zeros_like(winners)
    link = 0
    while link < count:
        neighbour, weight = _link(view, ys, xs, tl.load(table + 2 * link), tl.load(table + 2 * link + 1), 0)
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
        neighbour, weight = _link(view, y + tl.zeros_like(link), x + tl.zeros_like(link), dy, dx, BANDS)
        pull += tl.sum(weight[:, None] * tl.minimum(tl.abs(z[None, :] - neighbour[:, None]), truncation), 0)
        first += LINKS_AT_ONCE
    return pull


@triton.jit
def _best_under_tents(
    census: tl.tuple, x: tl.tensor, width: tl.tensor, links: tl.tuple, chosen: tl.tensor, winner: tl.tensor,
    TENT: tl.constexpr, LABELS: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """The next winner of the `chosen` pixel, at column `x` of the row that `census` points at.

    A link adds the same to all labels but for a tent around its neighbour's. Tents add up four labels to a word.
    """
    base, other, sign, low, labels, gradient_cap, blind = census
    word = tl.arange(0, LABELS // 4 if LABELS > 128 else 32)
    relief = tl.zeros_like(word)
    for link in tl.static_range(len(links)):
        packed = value_at(links[link], chosen)
        relief += (packed & 255) * window(tl.full(word.shape, TENT, tl.uint64), (packed >> 8) + 32 * word)
    code = tl.load(base + x)
    least = tl.full(word.shape, NEVER, tl.int32)
    present = tl.zeros_like(word)
    for byte in tl.static_range(4):
        z = 4 * word + byte
        cost = costs(code, landing(other, x + sign * (low + z), width), gradient_cap, blind)
        field = (cost - (relief >> 8 * byte & 255)) * LABELS
        least = tl.minimum(least, tl.where(z < labels, field + z, NEVER))
        present = tl.where(z == winner, field, present)
    best = tl.min(least, 0)
    return tl.where(best < tl.sum(present, 0), best & LABELS - 1, winner)


@kernel
def _sweep(
    base: tl.tensor, other: tl.tensor, sign: int, low: int, labels: int, gradient_cap: int, blind: int,
    potential: tl.tensor, keep: float, step: float, smoothness: tl.tensor, guide: tl.tensor, truncation: int,
    full_weight: int, dissent: int, state: tl.tensor, can_move: tl.tensor, moved_first: tl.tensor,
    height: int, width: int, first_row: int, first_column: int, rows: int, columns: int, table: tl.tensor,
    link_count: int, OFFSETS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, BANDS: tl.constexpr,
    CENSUS: tl.constexpr, TENT: tl.constexpr, LABELS: tl.constexpr,
) -> None:  # fmt: skip
    """A program surveys SPAN pixels of one colour, then spreads each active one's labels over its lanes.

    It reads winners of other colours and of its own pixels, and writes only the latter, once, at its end.
    The links' (dy, dx) are either in OFFSETS, and then their winners stay in registers, or in `table`.
    The first colour clears `can_move`, which saves a launch, and leaves its own moves for the next to report.
    """
    b = (tl.program_id(0) // (rows * columns)).to(tl.int64)
    top = first_row + tl.program_id(0) // columns % rows * (TILE_ROWS * ROWS)
    side = first_column + tl.program_id(0) % columns * (TILE_COLUMNS * COLUMNS)
    pixels = tl.arange(0, SPAN)
    ys, xs = top + pixels // TILE_COLUMNS * ROWS, side + pixels % TILE_COLUMNS * COLUMNS
    inside = (ys < height) & (xs < width)
    is_first = first_row + first_column == 0
    moved_first += tl.program_id(0)
    if is_first:
        tl.store(can_move + b, False)
        tl.store(moved_first, False)
    elif tl.load(moved_first):
        tl.store(can_move + b, True)
    view = (state + b * height * width, guide + b * BANDS * height * width, height, width, full_weight)
    state += (b * height + ys) * width + xs
    winners = tl.load(state, mask=inside, other=0).to(tl.int32)
    dissenters = tl.zeros((SPAN,), tl.int32)
    for link in tl.static_range(len(OFFSETS) // 2):
        neighbour, weight = _link(view, ys, xs, OFFSETS[2 * link], OFFSETS[2 * link + 1], 0)
        dissenters += ((weight > 0) & (distance(neighbour, winners) > 1)).to(tl.int32)
    if table is not None:
        dissenters = _dissenters_by_table(view, ys, xs, winners, table, tl.where(dissent > 0, link_count, 0))

    waiting = tl.where((dissenters >= dissent) & inside, pixels, SPAN)
    pixel = tl.min(waiting, 0)
    z = tl.arange(0, LABELS)
    if pixel == SPAN:
        return
    links = ()
    for link in tl.static_range(len(OFFSETS) // 2):
        neighbour, weight = _link(view, ys, xs, OFFSETS[2 * link], OFFSETS[2 * link + 1], BANDS)
        # With a TENT, the bit at which the first word sees it stands for the neighbour's label.
        links += ((40 - 8 * neighbour) * 256 + weight if TENT else weight * 65536 + neighbour,)
    moved = 0
    while pixel < SPAN:
        y, x = top + pixel // TILE_COLUMNS * ROWS, side + pixel % TILE_COLUMNS * COLUMNS
        line = (b * height + y) * width
        winner = value_at(winners, pixels == pixel)
        if TENT:
            census = (base + line, other + line, sign, low, labels, gradient_cap, blind)
            best = _best_under_tents(census, x, width, links, pixels == pixel, winner, TENT, LABELS)
            winners = tl.where(pixels == pixel, best, winners)
            moved |= (best != winner).to(tl.int32)
        else:
            pull = tl.zeros((LABELS,), tl.int32)
            for link in tl.static_range(len(OFFSETS) // 2):
                packed = value_at(links[link], pixels == pixel)
                pull += (packed >> 16) * tl.minimum(distance(z, packed & 65535), truncation)
            if table is not None:
                pull = _pull_by_table(view, y, x, z, truncation, table, link_count, BANDS)
            if CENSUS:
                partner = landing(other + line, x + sign * (low + z), width)
                total = costs(tl.load(base + line + x), partner, gradient_cap, blind) + pull
                field = tl.where(z < labels, total.to(tl.float32), float("inf"))
            else:
                cost = tl.load(base + (line + x) * labels + z, mask=z < labels, other=float("inf"))
                field = cost + pull.to(tl.float32) * tl.load(smoothness + b)
            drive = field
            if potential is not None:
                pointer = potential + (line + x) * labels + z
                drive = tl.load(pointer, mask=z < labels, other=float("inf")) * keep + field * step
                tl.store(pointer, drive, mask=z < labels)
            present = value_at(field, z == winner)
            if tl.min(field, 0) < present:
                best = tl.argmin(drive, 0).to(tl.int32)
                is_lower = value_at(field, z == best) < present
                winners = tl.where(pixels == tl.where(is_lower, pixel, -1), best, winners)
                moved = 1
        waiting = tl.where(pixels == pixel, SPAN, waiting)
        pixel = tl.min(waiting, 0)
    if moved > 0:
        tl.debug_barrier()  # Every warp has read the old winners.
        tl.store(state, winners.to(tl.int16), mask=inside)
        tl.store(moved_first, True, mask=is_first)
        tl.store(can_move + b, True, mask=first_row + first_column > 0)
