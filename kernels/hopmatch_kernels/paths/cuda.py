"""Two launches: along the rows, and then down the columns. A word holds the bytes of four labels.

A program walks its line from both ends at once. Up to the middle each walk leaves its totals behind, and from there
on it adds to those of the other. So one volume of totals serves all four directions, and no two programs share a byte.
"""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

from hopmatch_kernels import paths, volume
from hopmatch_kernels.features.cuda import of_view
from hopmatch_kernels.paths import Peaks, Penalties, cell_guide
from hopmatch_kernels.triton_tools import block_for, kernel, launch, warps_for
from hopmatch_kernels.triton_words import BOTH, LOW_BYTES, lesser
from hopmatch_kernels.volume import Census
from hopmatch_kernels.volume.cuda import ABSENT, four_costs

FRACTIONS = tl.constexpr(paths.FRACTIONS)
RIVAL_DISTANCE = tl.constexpr(paths.RIVAL_DISTANCE)
STEPS = tl.constexpr(4)  # Pixels that each walk fetches at once, so that it waits for memory once for them all.
ALL_ABSENT = tl.constexpr(-1)  # A word of four ABSENT.


def strongest(cost: Tensor, guide: Tensor, penalties: Penalties) -> Peaks:
    labels = cost.shape[3]
    if labels % 4:
        cost = pad(cost, (0, -labels % 4), value=volume.ABSENT)
    words = cost.contiguous().view(-1).view(torch.int32).view(*cost.shape[:3], cost.shape[3] // 4)
    return _strongest(words, [guide], penalties)[0]


def strongest_in_both_views(
    left: Census, guides: tuple[Tensor, Tensor], cell: int, penalties: Penalties
) -> tuple[Peaks, Tensor]:
    cells = [cell_guide(guide.contiguous(), cell) for guide in guides]
    batch, rows, columns = cells[0].shape
    words = left.own.new_empty((2 * batch, rows, columns, triton.cdiv(left.labels, 4)))
    peaks, labels = _strongest(words, cells, penalties, left, cell)
    return peaks, labels[1]


def _strongest(
    cost: Tensor, guides: Sequence[Tensor], penalties: Penalties, census: Census | None = None, cell: int = 0
) -> tuple[Peaks, list[Tensor]]:
    """The first view's peaks, and each view's labels. With a `census`, the first launch also fills `cost`."""
    items, rows, columns, words = cost.shape
    shape = guides[0].shape
    labels = [cost.new_empty(shape, dtype=torch.int16) for _ in guides]
    peaks = Peaks(labels[0], cost.new_empty(shape, dtype=torch.float32), cost.new_empty(shape, dtype=torch.uint8))
    codes = (cost, cost, 0, 0, 0, 0, 0, 0, 0) if census is None else (*census, *census.own.shape[1:])
    volumes = cost, torch.empty_like(cost), shape[0], rows, columns, words
    arguments = *volumes, guides[0], guides[-1], *guides[0].stride(), *penalties, *codes, *peaks, labels[-1]
    block = block_for(words)
    launch(_pass_messages, items * rows, *arguments, DOWN=False, CELL=cell, WORDS=block, warps=warps_for(block, 2))
    launch(_pass_messages, items * columns, *arguments, DOWN=True, CELL=0, WORDS=block, warps=warps_for(block, 2))
    return peaks, labels


@kernel
def _pass_messages(
    cost: tl.tensor, total: tl.tensor, batch: int, rows: int, columns: int, words: int,
    guide: tl.tensor, right_guide: tl.tensor, item_stride: tl.int64, row_stride: int, pixel_stride: int,
    step: int, jump: int, edge_jump: int,
    own: tl.tensor, other: tl.tensor, sign: int, low: int, labels: int, gradient_cap: int, blind: int,
    height: int, width: int, label: tl.tensor, position: tl.tensor, margin: tl.tensor, right_label: tl.tensor,
    DOWN: tl.constexpr, CELL: tl.constexpr, WORDS: tl.constexpr,
) -> None:  # fmt: skip
    """A program walks one row, or if DOWN one column, and then also finds its peaks. Items past `batch` are right views.

    With a CELL, the costs come from the codes. The line is padded with ABSENT pixels, whose equal beliefs send nothing.
    """
    lines, length = (columns, rows) if DOWN else (rows, columns)
    line_pitch, pitch = (1, columns) if DOWN else (columns, 1)
    line_stride, stride = (pixel_stride, row_stride) if DOWN else (row_stride, pixel_stride)
    item = (tl.program_id(0) // lines).to(tl.int64)
    line = (tl.program_id(0) % lines).to(tl.int64)
    b, chosen = of_view(item, batch, (guide, label, own, other, sign), (right_guide, right_label, other, own, -sign))
    guide, label, own, other, sign = chosen
    guide += b * item_stride + line * line_stride
    word = tl.arange(0, WORDS)
    start = (item * rows * columns + line * line_pitch) * words + word
    costs_at, totals_at = cost + start, total + start
    census = (own + b * height * width, other + b * height * width, sign, low, labels, gradient_cap, blind)

    half = tl.cdiv(length, 2 * STEPS) * STEPS
    beliefs = ((word * 0, word * 0), (word * 0, word * 0))
    first = 0
    while first < 2 * half:
        last = 2 * half - 1 - first
        places = tl.where(word < STEPS, first + word, last + STEPS - word)  # The first 2 * STEPS lanes count.
        exists = word < tl.where(places < length, 2 * STEPS, 0)
        before = places + tl.where(word < STEPS, -1, 1)
        shade = tl.load(guide + places.to(tl.int64) * stride, exists, 0).to(tl.int32)
        shade_before = tl.load(guide + before.to(tl.int64) * stride, exists & (before >= 0) & (before < length), 0)
        caps = tl.maximum(jump - tl.abs(shade - shade_before.to(tl.int32)), edge_jump) * BOTH

        spots = ()
        for k in tl.static_range(2 * STEPS):
            place = first + k if k < STEPS else last + STEPS - k
            spots += ((place, place.to(tl.int64) * (pitch * words), word < tl.where(place < length, words, 0)),)
        if first >= half:
            tl.debug_barrier()  # What this program stored is now there for all its threads.
            costs = _load(costs_at, spots)
            sums = _load(totals_at, spots)
        elif CELL:
            costs = ()
            for k in tl.static_range(2 * STEPS):
                found = four_costs(census, height, width, line, spots[k][0], word, CELL)
                costs += (tl.where(spots[k][2], found, ALL_ABSENT),)
            _store(costs_at, spots, costs)
            sums = costs
        else:
            costs = _load(costs_at, spots)
            sums = _load(totals_at, spots) if DOWN else costs

        beliefs, totals = _walk(beliefs, costs, sums, caps, step * BOTH, WORDS)
        if DOWN:
            if first >= half:
                at = b * rows * columns + line + places.to(tl.int64) * pitch
                _store_peaks(totals, (label + at, position + at, margin + at), exists, item < batch, WORDS)
            else:
                _store(totals_at, spots, totals)
        else:
            _store(totals_at, spots, totals)
        first += STEPS


@triton.jit
def _load(pointers: tl.tensor, spots: tl.tuple) -> tl.tuple:
    """A spot is a pixel's place in its line, its offset in a volume, and which of its words exist."""
    values = ()
    for k in tl.static_range(len(spots)):
        values += (tl.load(pointers + spots[k][1], spots[k][2], ALL_ABSENT),)
    return values


@triton.jit
def _store(pointers: tl.tensor, spots: tl.tuple, values: tl.tuple) -> None:
    for k in tl.static_range(len(spots)):
        tl.store(pointers + spots[k][1], values[k], spots[k][2])


@triton.jit
def _walk(
    beliefs: tl.tuple, costs: tl.tuple, sums: tl.tuple, caps: tl.tensor, step: tl.tensor, WORDS: tl.constexpr
) -> tuple[tl.tuple, tl.tuple]:
    """Both walks' beliefs after STEPS more pixels, and those pixels' `sums` with the messages added."""
    reached = ()
    totals = ()
    for way in tl.static_range(2):
        belief = beliefs[way]
        for k in tl.static_range(way * STEPS, (way + 1) * STEPS):
            message = _message(belief, step, tl.gather(caps, tl.full((WORDS,), k, tl.int32), 0), WORDS)
            belief = _plus(costs[k], message)
            even, odd = _plus(sums[k], message)
            totals += (even + odd * 256,)
        reached += (belief,)
    return reached, totals


@triton.jit
def _message(belief: tl.tuple, step: tl.tensor, cap: tl.tensor, WORDS: tl.constexpr) -> tl.tuple:
    """Beliefs and messages are two words: one has labels 0 and 2 in its halves, and the other labels 1 and 3."""
    even, odd = belief
    word = tl.arange(0, WORDS)
    least = lesser(even, odd)
    least = tl.min(lesser(least, _across(least, least)), 0)
    before = _across(tl.gather(odd, tl.maximum(word - 1, 0), 0), odd) | tl.where(word == 0, ABSENT, 0)
    after = _across(even, tl.gather(even, tl.minimum(word + 1, WORDS - 1), 0))
    after |= tl.where(word == WORDS - 1, ABSENT << 16, 0)
    to_even = lesser(even, lesser(before, odd) + step)
    to_odd = lesser(odd, lesser(even, after) + step)
    return lesser(to_even - least, cap), lesser(to_odd - least, cap)


@triton.jit
def _across(lower: tl.tensor, upper: tl.tensor) -> tl.tensor:
    """The upper half of one word, followed by the lower half of the next."""
    return (lower.to(tl.uint32) >> 16).to(tl.int32) | upper << 16


@triton.jit
def _plus(packed: tl.tensor, message: tl.tuple) -> tl.tuple:
    """A word of four bytes plus a message, saturated."""
    most = tl.full(packed.shape, LOW_BYTES, tl.int32)
    return lesser((packed & LOW_BYTES) + message[0], most), lesser((packed >> 8 & LOW_BYTES) + message[1], most)


@triton.jit
def _store_peaks(totals: tl.tuple, outputs: tl.tuple, exists: tl.tensor, in_full: tl.tensor, WORDS: tl.constexpr) -> None:
    """Lane k stores the label of `totals[k]` and, `in_full`, its position and margin."""
    label, position, margin = outputs
    word = tl.arange(0, WORDS)
    keys = ()
    keyed = tl.zeros_like(word)
    for k in tl.static_range(len(totals)):
        key = (totals[k] & 255) * (4 * WORDS)
        for byte in tl.static_range(1, 4):
            key = tl.minimum(key, (totals[k] >> 8 * byte & 255) * (4 * WORDS) + byte)
        keys += (tl.min(key + 4 * word, 0),)
        keyed = tl.where(word == k, keys[k], keyed)
    least, best = keyed // (4 * WORDS), keyed & 4 * WORDS - 1
    tl.store(label, best.to(tl.int16), exists)
    if in_full:
        before, after, rival = tl.zeros_like(word), tl.zeros_like(word), tl.zeros_like(word)
        for k in tl.static_range(len(totals)):
            winner = (keys[k] & 4 * WORDS - 1) - 4 * word
            before = tl.where(word == k, _byte_at(totals[k], winner - 1), before)
            after = tl.where(word == k, _byte_at(totals[k], winner + 1), after)
            rival = tl.where(word == k, _rival(totals[k], winner), rival)
        steeper = tl.maximum(before, after)
        slope = tl.maximum(steeper - least + 2 * tl.abs(before - after), 1)
        fraction = 3 * FRACTIONS // 2 * tl.abs(before - after) // slope
        fraction = tl.where(steeper == ABSENT, 0, tl.where(before < after, -fraction, fraction))
        tl.store(position, (best * FRACTIONS + fraction).to(tl.float32) * (1 / FRACTIONS), exists)
        tl.store(margin, (rival - least).to(tl.uint8), exists)


@triton.jit
def _byte_at(packed: tl.tensor, byte: tl.tensor) -> tl.tensor:
    """The total of one label, which each word counts from its own first. ABSENT if none holds it."""
    return tl.min(tl.where(byte >> 2 == 0, packed >> 8 * (byte & 3) & 255, ABSENT), 0)


@triton.jit
def _rival(packed: tl.tensor, winner: tl.tensor) -> tl.tensor:
    """The least total of the labels that are not on the winner's slope."""
    least = tl.full(packed.shape, ABSENT, tl.int32)
    for byte in tl.static_range(4):
        is_far = (winner + (RIVAL_DISTANCE - 1 - byte)).to(tl.uint32) > 2 * (RIVAL_DISTANCE - 1)
        least = tl.minimum(least, tl.where(is_far, packed >> 8 * byte & 255, ABSENT))
    return tl.min(least, 0)
