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

from hopmatch_kernels import features, paths, volume
from hopmatch_kernels.features.cuda import of_view
from hopmatch_kernels.paths import Peaks, Penalties, cell_guide
from hopmatch_kernels.triton_tools import kernel, launch
from hopmatch_kernels.triton_words import BOTH, COMPILED, LOW_BYTES, distance, lesser, window
from hopmatch_kernels.volume import Census
from hopmatch_kernels.volume.cuda import ABSENT, ALIGNMENT, GROUP, absent_bytes, fill_row, tile_for

FRACTIONS = tl.constexpr(paths.FRACTIONS)
# ABSENT for the labels that are no rivals, as bytes of a uint64. Byte 5 is the winner's.
SLOPE = tl.constexpr(sum(volume.ABSENT << 8 * byte for byte in range(8) if abs(byte - 5) < paths.RIVAL_DISTANCE))
# Pixels that a walk fetches at once, while it works on as many. In the interpreter, more would only pad short lines.
STEPS = tl.constexpr(8 if COMPILED else 1)
BEYOND = tl.constexpr(1024)  # Above every belief.
ALL_ABSENT = tl.constexpr(-1)  # A word of four ABSENT.


def strongest(cost: Tensor, guide: Tensor, penalties: Penalties) -> Peaks:
    if cost.shape[3] % ALIGNMENT:
        cost = pad(cost, (0, -cost.shape[3] % ALIGNMENT), value=volume.ABSENT)
    words = cost.contiguous().view(-1).view(torch.int32).view(*cost.shape[:3], cost.shape[3] // 4)
    return _strongest(words, [guide], penalties)[0]


def strongest_in_both_views(
    left: Census, guides: tuple[Tensor, Tensor], cell: int, penalties: Penalties
) -> tuple[Peaks, Tensor]:
    cells = [cell_guide(guide.contiguous(), cell) for guide in guides]
    batch, rows, columns = cells[0].shape
    words = left.base.new_empty((2 * batch, rows, columns, triton.cdiv(left.labels, ALIGNMENT) * GROUP.value))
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
    if census is None:
        codes = (cost, cost, 0, 0, 4 * words, 0, 0, 0, 0)
        saturate = True
    else:
        dearest = cell * max(len(features.CENSUS) + census.gradient_cap, census.blind)
        codes = (*census, *census.base.shape[1:])
        saturate = dearest + 4 * max(penalties) > volume.ABSENT
    groups = words // GROUP.value
    volumes = cost, torch.empty_like(cost), shape[0], rows, columns, groups
    arguments = *volumes, guides[0], guides[-1], *guides[0].stride(), *penalties, *codes, *peaks, labels[-1]
    launch(_semi_global, items * rows, *arguments, DOWN=False, CELL=cell, SATURATE=saturate, **tile_for(groups))
    launch(_semi_global, items * columns, *arguments, DOWN=True, CELL=0, SATURATE=saturate, **tile_for(groups))
    return peaks, labels


@kernel
def _semi_global(
    cost: tl.tensor, total: tl.tensor, batch: int, rows: int, columns: int, groups: int,
    guide: tl.tensor, right_guide: tl.tensor, item_stride: tl.int64, row_stride: int, pixel_stride: int,
    step: int, jump: int, edge_jump: int,
    base: tl.tensor, other: tl.tensor, sign: int, low: int, labels: int, gradient_cap: int, blind: int,
    height: int, width: int, label: tl.tensor, position: tl.tensor, margin: tl.tensor, right_label: tl.tensor,
    DOWN: tl.constexpr, CELL: tl.constexpr, SATURATE: tl.constexpr, WORDS: tl.constexpr,
) -> None:  # fmt: skip
    """A program walks one row, whose costs it first works out if there is a CELL, or else DOWN one column.

    Tiles are (2, WORDS): forward and backward. The line is padded with ABSENT pixels, whose equal beliefs send nothing.
    Unless it has to SATURATE, the totals of absent labels overflow, which harms only their like.
    """
    lines, length = (columns, rows) if DOWN else (rows, columns)
    line_pitch, pitch = (1, columns) if DOWN else (columns, 1)
    line_stride, stride = (pixel_stride, row_stride) if DOWN else (row_stride, pixel_stride)
    item = (tl.program_id(0) // lines).to(tl.int64)
    line = (tl.program_id(0) % lines).to(tl.int64)
    b, chosen = of_view(item, batch, (guide, label, base, other, sign), (right_guide, right_label, other, base, -sign))
    guide, label, base, other, sign = chosen
    guide += b * item_stride + line * line_stride
    words = groups * GROUP
    start = (item * rows * columns + line * line_pitch) * words
    if CELL:
        census = (base + b * height * width, other + b * height * width, sign, low, labels, gradient_cap, blind)
        fill_row(cost + start, census, height, width, line, words, CELL, WORDS)
        tl.debug_barrier()

    half = tl.cdiv(length, 2 * STEPS) * STEPS
    word = tl.arange(0, WORDS)[None, :]
    way = 1 - 2 * tl.arange(0, 2)[:, None]
    reached = tl.where(way > 0, 0, 2 * half - 1)
    existing = tl.where(word < words, length, 0).to(tl.uint32)
    onward = way.to(tl.int64) * pitch * words
    at = start + reached.to(tl.int64) * pitch * words + word
    shades = (guide, stride, length, jump, edge_jump)
    ahead = (_load(cost + at, onward, _masks(reached, way, existing)), _caps(shades, reached + way * word, way, word))
    belief = (tl.zeros((2, WORDS), tl.int32), tl.zeros((2, WORDS), tl.int32))
    first = 0
    while first < 2 * half:
        if first == half:
            tl.debug_barrier()  # Each walk now meets what the other left.
        costs, caps = ahead
        places = reached + way * word  # Lane k stands for step k.
        masks = _masks(reached, way, existing)
        sums = costs
        if first >= (0 if DOWN else half):
            sums = _load(total + at, onward, masks)
        reached += STEPS * way
        following = _load(cost + at + STEPS * onward, onward, _masks(reached, way, existing))
        ahead = (following, _caps(shades, reached + way * word, way, word))
        belief, totals = _walk(belief, costs, sums, caps, step * BOTH, SATURATE, WORDS)
        if DOWN:
            if first >= half:
                cells = b * rows * columns + line + places.to(tl.int64) * pitch
                exists = (word < STEPS) & (places < length)
                outputs = (label + cells, position + cells, margin + cells)
                _store_peaks(totals, absent_bytes(labels, word), outputs, exists, item < batch, WORDS)
            else:
                _store(total + at, onward, masks, totals)
        else:
            _store(total + at, onward, masks, totals)
        at += STEPS * onward
        first += STEPS


@triton.jit
def _caps(shades: tl.tuple, places: tl.tensor, way: tl.tensor, word: tl.tensor) -> tl.tensor:
    """What a jump costs on the way to each of the first STEPS `places`, in both halves of a word."""
    guide, stride, length, jump, edge_jump = shades
    before = places - way
    counts = (word < STEPS) & (tl.minimum(places, before) >= 0) & (tl.maximum(places, before) < length)
    shade = tl.load(guide + places.to(tl.int64) * stride, counts, 0).to(tl.int32)
    shade_before = tl.load(guide + before.to(tl.int64) * stride, counts, 0).to(tl.int32)
    return tl.maximum(jump - distance(shade, shade_before), edge_jump) * BOTH


@triton.jit
def _masks(reached: tl.tensor, way: tl.tensor, existing: tl.tensor) -> tl.tuple:
    masks = ()
    for k in tl.static_range(STEPS):
        masks += ((reached + k * way).to(tl.uint32) < existing,)
    return masks


@triton.jit
def _load(pointers: tl.tensor, onward: tl.tensor, masks: tl.tuple) -> tl.tuple:
    values = ()
    for k in tl.static_range(STEPS):
        values += (tl.load(pointers, masks[k], ALL_ABSENT),)
        pointers += onward
    return values


@triton.jit
def _store(pointers: tl.tensor, onward: tl.tensor, masks: tl.tuple, values: tl.tuple) -> None:
    for k in tl.static_range(STEPS):
        tl.store(pointers, values[k], masks[k])
        pointers += onward


@triton.jit
def _walk(
    belief: tl.tuple, costs: tl.tuple, sums: tl.tuple, caps: tl.tensor, step: tl.tensor,
    SATURATE: tl.constexpr, WORDS: tl.constexpr,
) -> tuple[tl.tuple, tl.tuple]:  # fmt: skip
    """The belief after STEPS more pixels, and those pixels' `sums` with the messages added."""
    totals = ()
    for k in tl.static_range(STEPS):
        message = _message(belief, step, tl.gather(caps, tl.full((2, WORDS), k, tl.int32), 1), WORDS)
        belief = _plus(costs[k], message, SATURATE)
        if SATURATE:
            even, odd = _plus(sums[k], message, SATURATE)
            totals += (even + odd * 256,)
        else:
            totals += (sums[k] + message[0] + message[1] * 256,)
    return belief, totals


@triton.jit
def _message(belief: tl.tuple, step: tl.tensor, cap: tl.tensor, WORDS: tl.constexpr) -> tl.tuple:
    """Beliefs and messages are two words: one has labels 0 and 2 in its halves, and the other labels 1 and 3."""
    even, odd = belief
    word = tl.broadcast_to(tl.arange(0, WORDS)[None, :], (2, WORDS))
    least = lesser(even, odd)
    least = tl.min(lesser(least, _across(least, least)), 1)[:, None]
    before = _across(tl.gather(odd, tl.maximum(word - 1, 0), 1), odd) | tl.where(word == 0, BEYOND, 0)
    after = _across(even, tl.gather(even, tl.minimum(word + 1, WORDS - 1), 1))
    after |= tl.where(word == WORDS - 1, BEYOND << 16, 0)
    to_even = lesser(even, lesser(before, odd) + step)
    to_odd = lesser(odd, lesser(even, after) + step)
    return lesser(to_even - least, cap), lesser(to_odd - least, cap)


@triton.jit
def _across(lower: tl.tensor, upper: tl.tensor) -> tl.tensor:
    """The upper half of one word, followed by the lower half of the next."""
    return (lower.to(tl.uint32) >> 16).to(tl.int32) | upper << 16


@triton.jit
def _plus(packed: tl.tensor, message: tl.tuple, SATURATE: tl.constexpr) -> tl.tuple:
    """A word of four bytes plus a message."""
    even, odd = (packed & LOW_BYTES) + message[0], (packed >> 8 & LOW_BYTES) + message[1]
    if SATURATE:
        most = tl.full(packed.shape, LOW_BYTES, tl.int32)
        even, odd = lesser(even, most), lesser(odd, most)
    return even, odd


@triton.jit
def _store_peaks(
    sums: tl.tuple, absent: tl.tensor, outputs: tl.tuple, exists: tl.tensor, in_full: tl.tensor, WORDS: tl.constexpr
) -> None:
    """Lane k stores the label of `sums[k]` and, `in_full`, its position and margin."""
    label, position, margin = outputs
    word = tl.broadcast_to(tl.arange(0, WORDS)[None, :], (2, WORDS))
    totals = ()
    keys = ()
    keyed = tl.zeros_like(word)
    for k in tl.static_range(STEPS):
        totals += (sums[k] | absent,)
        key = (totals[k] & 255) * (4 * WORDS)
        for byte in tl.static_range(1, 4):
            key = tl.minimum(key, (totals[k] >> 8 * byte & 255) * (4 * WORDS) + byte)
        keys += (tl.min(key + 4 * word, 1)[:, None],)
        keyed = tl.where(word == k, keys[k], keyed)
    least = keyed // (4 * WORDS)
    best = keyed & 4 * WORDS - 1
    tl.store(label, best.to(tl.int16), exists)
    if in_full:
        before = tl.zeros_like(word)
        after = tl.zeros_like(word)
        rival = tl.zeros_like(word)
        for k in tl.static_range(STEPS):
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
    return ABSENT - tl.max(window((~packed).to(tl.uint32).to(tl.uint64), 8 * byte) & 255, 1)[:, None]


@triton.jit
def _rival(packed: tl.tensor, winner: tl.tensor) -> tl.tensor:
    """The least total of the labels that are not on the winner's slope."""
    others = packed | window(tl.full(packed.shape, SLOPE, tl.uint64), 8 * (5 - winner))
    least = lesser(others & LOW_BYTES, others >> 8 & LOW_BYTES)
    return tl.min(tl.minimum(least & 0xFFFF, least >> 16), 1)[:, None]
