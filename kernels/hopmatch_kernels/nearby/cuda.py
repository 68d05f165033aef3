import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import links, nearby
from hopmatch_kernels.nearby import Columns, Odds, Rows, Shapes, algebra
from hopmatch_kernels.proximity.cuda import NO_KEY, insert_nearer
from hopmatch_kernels.triton_tools import INF, jit_shared, kernel, launch

SLOTS = tl.constexpr(links.SLOTS)
MASK = tl.constexpr(nearby.MASK)
SAMPLES = tl.constexpr(nearby.SAMPLES)
VIEW = tl.constexpr(nearby.VIEW)
INVERSE = tl.constexpr(nearby.INVERSE)
TINT = tl.constexpr(nearby.TINT)
RECORD = tl.constexpr(nearby.RECORD)
UNSEEN = tl.constexpr(nearby.UNSEEN)
STEPS = tl.constexpr(nearby.WEIGHING_STEPS)
TAIL = tl.constexpr(nearby.WEIGHING_TAIL)
COLUMNS = tl.constexpr(128)  # That one warp compares with its row at a time.
ROWS = tl.constexpr(256)  # That four warps weigh at a time.

_applied = jit_shared(algebra.applied)
_composed = jit_shared(algebra.composed)
_inverted = jit_shared(algebra.inverted)
_separation = jit_shared(algebra.separation)
_intersection_over_union = jit_shared(algebra.intersection_over_union)
_place_cost = jit_shared(algebra.place_cost)


def candidates(
    rows: Rows, spacing: Tensor, columns: Columns, shapes: Shapes, alike: Tensor, worth: Tensor, odds: Odds
) -> tuple[Tensor, Tensor, Tensor]:
    _, motions, count, probes, axes = rows.probes.shape
    cost = spacing.new_empty((*spacing.shape, links.SLOTS))
    column = torch.empty_like(cost, dtype=torch.int32)
    remoteness = spacing.new_empty(spacing.shape)
    inputs = (part.contiguous() for part in (*rows, spacing, *columns, *shapes, alike, worth))
    sizes = motions, count, columns.room.shape[1], alike.shape[1], alike.shape[3]
    arguments = *inputs, column, cost, remoteness, *sizes, *map(float, odds[:-1])
    kind = {"AXES": axes, "PROBES": probes, "REGIONS": columns.extent.shape[1] > 0, "LISTED": bool(odds.is_listed)}
    launch(_list_candidates, spacing.numel(), *arguments, **kind, warps=1)
    return column, cost, remoteness


@kernel
def _list_candidates(
    probe: tl.tensor, leverage: tl.tensor, doubts: tl.tensor, noises: tl.tensor, spacing: tl.tensor,
    position: tl.tensor, unit: tl.tensor, room: tl.tensor, extent: tl.tensor, row_masks: tl.tensor,
    row_records: tl.tensor, column_masks: tl.tensor, column_records: tl.tensor, alike: tl.tensor, worth: tl.tensor,
    column: tl.tensor, cost: tl.tensor, remoteness: tl.tensor, motions: int, rows: int, columns: int, sides: int,
    ranks: int, tail: float, reach: float, dimensions: float, toll: float, slack: float, overlap: float,
    most_place: float, tint: float, AXES: tl.constexpr, PROBES: tl.constexpr, REGIONS: tl.constexpr,
    LISTED: tl.constexpr,
) -> None:  # fmt: skip
    """One program per row and motion. It has a lane per column, and then one per candidate and sample."""
    at = tl.program_id(0).to(tl.int64)
    b = at // rows // motions
    row = b * rows + at % rows
    probe += at * PROBES * AXES
    position += b * AXES * columns
    unit += b * columns
    room += b * columns
    doubt = tl.load(doubts + row)
    noise = tl.load(noises + at // rows)
    of_row = noise * noise * doubt  # The two parts of an offset's variance.
    of_fit = noise * noise * tl.load(leverage + at)

    slots = tl.arange(0, SLOTS)
    side = tl.where(_signed_area(_axes(probe)) < 0, sides - 1, 0) if REGIONS else 0
    alike += ((b * sides + side) * rows + at % rows) * ranks
    ranked = tl.load(alike + slots, mask=slots < tl.where(doubt > 0, ranks, 0), other=-1)
    if LISTED:
        found = _nearest_listed(probe, of_row, of_fit, position, unit, columns, ranked, reach, AXES)
        tl.store(remoteness + at, tl.where(doubt > 0, 0.0, INF))
    else:
        sites = position, unit, room, extent + b * 2 * columns, columns
        found, least = _nearest(probe, of_row, of_fit, sites, tl.where(doubt > 0, columns, 0), reach, AXES, REGIONS)
        tl.store(remoteness + at, least)

    found = found[:, None]
    k = tl.maximum(found, 0)
    distance = _squared_distance(probe, position, columns, k, AXES)
    variance = of_row * tl.load(unit + k) * tl.load(unit + k) + of_fit
    least_room = tl.minimum(tl.load(room + k), tl.load(spacing + at))
    total = _place_cost(distance, variance, least_room, tail, dimensions, _log)
    if REGIONS:
        left = tl.maximum(1 - slack * tl.sqrt(variance / tl.maximum(distance, 1e-30)), 0.0)
        dx = (tl.load(probe) - tl.load(position + k)) * left
        dy = (tl.load(probe + 1) - tl.load(position + columns + k)) * left
        shape = row_masks + row * MASK, row_records + row * RECORD
        other = column_masks + (b * columns + k) * MASK, column_records + (b * columns + k) * RECORD
        total = tl.minimum(total, most_place) - overlap * _overlap(shape, other, _axes(probe), dx, dy)
        total += tint * _difference_in_colour(shape[1], other[1])
    gains = tl.load(worth + b * ranks + slots, mask=slots < ranks, other=0.0)
    total -= tl.sum(tl.where(ranked[None, :] == k, gains[None, :], 0.0), 1, keep_dims=True)
    tl.store(column + at * SLOTS + slots[:, None], found)
    tl.store(cost + at * SLOTS + slots[:, None], tl.where(found >= 0, total + toll, INF))


@triton.jit
def _log(values: tl.tensor) -> tl.tensor:
    return tl.log(values)


@triton.jit
def _axes(probe: tl.tensor) -> tl.tuple:
    """A region's axes under the motion, as the columns of (xx, xy, yx, yy)."""
    x = tl.load(probe)
    y = tl.load(probe + 1)
    return tl.load(probe + 2) - x, tl.load(probe + 4) - x, tl.load(probe + 3) - y, tl.load(probe + 5) - y


@triton.jit
def _signed_area(axes: tl.tuple) -> tl.tensor:
    return axes[0] * axes[3] - axes[1] * axes[2]


@triton.jit
def _squared_distance(
    probe: tl.tensor, position: tl.tensor, columns: int, k: tl.tensor, AXES: tl.constexpr
) -> tl.tensor:
    distance = 0.0
    for axis in tl.static_range(AXES):
        apart = tl.load(probe + axis) - tl.load(position + axis * columns + k)
        distance += apart * apart
    return distance


@triton.jit
def _difference_in_colour(record: tl.tensor, other: tl.tensor) -> tl.tensor:
    """From -1 to 1, and 0 if either has no colour."""
    total = 0.0
    for at in tl.static_range(TINT, RECORD):
        apart = tl.load(record + at) - tl.load(other + at)
        total += apart * apart
    return tl.where(total >= 0, tl.minimum(tl.sqrt(total), 2.0) - 1, 0.0)


@triton.jit
def _nearest_listed(
    probe: tl.tensor, of_row: tl.tensor, of_fit: tl.tensor, position: tl.tensor, unit: tl.tensor, columns: int,
    listed: tl.tensor, reach: float, AXES: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """(SLOTS,) the `listed` columns that are within reach, the nearest first, and then -1."""
    k = tl.maximum(listed, 0)
    variance = tl.load(unit + k) * tl.load(unit + k) * of_row + of_fit
    error = _squared_distance(probe, position, columns, k, AXES) / variance
    kept = tl.full((SLOTS,), NO_KEY, tl.int64)
    kept = insert_nearer(kept, error, tl.arange(0, SLOTS), (listed >= 0) & (error < reach))
    return tl.where(kept < NO_KEY, tl.gather(listed, kept.to(tl.int32), 0), -1)


@triton.jit
def _nearest(
    probe: tl.tensor, of_row: tl.tensor, of_fit: tl.tensor, sites: tl.tuple, count: tl.tensor, reach: float,
    AXES: tl.constexpr, REGIONS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:  # fmt: skip
    """The same among the first `count` columns, and the least squared distance over room^2."""
    position, unit, room, extent, columns = sites
    if REGIONS:
        axes = _axes(probe)
        spread = axes[0] * axes[0] + axes[1] * axes[1] + axes[2] * axes[2] + axes[3] * axes[3]
        area = tl.abs(_signed_area(axes))
    kept = tl.full((SLOTS,), NO_KEY, tl.int64)
    remoteness = tl.full((COLUMNS,), INF, tl.float32)
    first = 0
    while first < count:
        site = first + tl.arange(0, COLUMNS)
        k = tl.minimum(site, count - 1)
        distance = _squared_distance(probe, position, columns, k, AXES)
        rooms = tl.load(room + k)
        relative = distance / (rooms * rooms)
        remoteness = tl.where(relative < remoteness, relative, remoteness)
        variance = tl.load(unit + k) * tl.load(unit + k) * of_row + of_fit
        if REGIONS:
            error = _separation(distance, variance, tl.load(extent + k) + spread, area, tl.load(extent + columns + k))
        else:
            error = distance / variance
        kept = insert_nearer(kept, error, site, (site < count) & (rooms > 0) & (error < reach))
        first += COLUMNS
    return tl.where(kept < NO_KEY, kept.to(tl.int32), -1), tl.min(remoteness, 0)


@triton.jit
def _overlap(shape: tl.tuple, other: tl.tuple, axes: tl.tuple, dx: tl.tensor, dy: tl.tensor) -> tl.tensor:
    """(SLOTS, 1) the intersection over union of a row and its columns, whose centroids are (dx, dy) apart."""
    onto = _composed(_numbers(other[1] + INVERSE, 4), (axes[0], axes[1], dx, axes[2], axes[3], dy))
    return _intersection_over_union(_share_inside(shape, onto, other), _share_inside(other, _inverted(onto), shape))


@triton.jit
def _share_inside(shape: tl.tuple, onto: tl.tuple, other: tl.tuple) -> tl.tensor:
    """The share of one region's samples that `onto` takes into another's mask. Each is a mask and a record."""
    mask, record = other
    samples = shape[1] + tl.arange(0, SAMPLES)[None, :]
    x, y = _applied(onto, tl.load(samples), tl.load(samples + SAMPLES))
    within = (tl.abs(x) < 1) & (tl.abs(y) < 1)
    line = tl.where(within, (y + 1) * (MASK / 2), MASK).to(tl.int32)
    bit = tl.where(within, (x + 1) * (MASK / 2), 0).to(tl.int32) & (MASK - 1)
    hit = (tl.load(mask + line, mask=line < MASK, other=0) >> bit) & 1
    x, y = _applied(_numbers(record + VIEW, 6), x, y)
    seen = tl.sum(tl.where((tl.abs(x) < 1) & (tl.abs(y) < 1), 1, hit), 1, keep_dims=True)
    return tl.sum(hit, 1, keep_dims=True) / (seen + (SAMPLES - seen) * UNSEEN)


@triton.jit
def _numbers(first: tl.tensor, COUNT: tl.constexpr) -> tl.tuple:
    numbers = ()
    for at in tl.static_range(COUNT):
        numbers += (tl.load(first + at),)
    return numbers


def weigh(rows: Rows, columns: Columns, state: Tensor, least: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    batch, motions, count, probes, axes = rows.probes.shape
    target = least.new_empty((*state.shape, axes))
    weight = least.new_empty(state.shape)
    noise = least.new_empty((batch, motions))
    inputs = (part.contiguous() for part in (*rows, columns.position, columns.unit, state, least))
    sizes = motions, count, columns.unit.shape[1]
    launch(_weigh_pairs, batch * motions, *inputs, target, weight, noise, *sizes, AXES=axes, PROBES=probes)
    return target, weight, noise


@kernel
def _weigh_pairs(
    probes: tl.tensor, leverage: tl.tensor, doubt: tl.tensor, noises: tl.tensor, position: tl.tensor, unit: tl.tensor,
    state: tl.tensor, leasts: tl.tensor, target: tl.tensor, weight: tl.tensor, noise: tl.tensor, motions: int,
    rows: int, columns: int, AXES: tl.constexpr, PROBES: tl.constexpr,
) -> None:  # fmt: skip
    """One program per motion. Each pass works the errors out again, so nothing that is written is read."""
    item = tl.program_id(0).to(tl.int64)
    b = item // motions
    start = item * rows
    position += b * AXES * columns
    row_parts = probes + start * PROBES * AXES, leverage + start, doubt + b * rows, state + start, rows
    pairs = row_parts, (position, unit + b * columns, columns)
    before = tl.load(noises + item)
    least = tl.load(leasts + b)
    variance = _fitted_variance(pairs, before * before, least * least, rows, AXES, PROBES)
    tl.store(noise + item, tl.sqrt(variance))
    first = 0
    while first < rows:
        row = first + tl.arange(0, ROWS)
        k, is_paired, error, spread = _errors(pairs, row, AXES, PROBES)
        trust = 1 / (1 + error / (variance * 4 * (TAIL + AXES)))
        tl.store(weight + start + row, tl.where(is_paired, trust * trust / spread, 0.0), mask=row < rows)
        for axis in tl.static_range(AXES):
            tl.store(target + (start + row) * AXES + axis, tl.load(position + axis * columns + k), mask=row < rows)
        first += ROWS


@triton.jit
def _fitted_variance(
    pairs: tl.tuple, before: tl.tensor, least: tl.tensor, rows: int, AXES: tl.constexpr, PROBES: tl.constexpr
) -> tl.tensor:
    """`before` and `least` are variances too."""
    counts = tl.zeros((ROWS,), tl.int32)
    logs = tl.zeros((ROWS,), tl.float32)
    first = 0
    while first < rows:
        _, is_paired, error, _ = _errors(pairs, first + tl.arange(0, ROWS), AXES, PROBES)
        counts += is_paired.to(tl.int32)
        logs += tl.where(is_paired, tl.log(error + least), 0.0)
        first += ROWS
    count = tl.sum(counts, 0) + 1
    variance = tl.exp((tl.sum(logs, 0) + tl.log(before)) / count)  # The geometric mean is a robust start.
    step = 0
    while step < STEPS:
        total = before * AXES / (TAIL + before * AXES / variance) + _robust_sum(pairs, variance, rows, AXES, PROBES)
        variance = tl.maximum(total * (TAIL + AXES) / (count * AXES), least)
        step += 1
    return variance


@triton.jit
def _robust_sum(pairs: tl.tuple, variance: tl.tensor, rows: int, AXES: tl.constexpr, PROBES: tl.constexpr) -> tl.tensor:
    total = tl.zeros((ROWS,), tl.float32)
    first = 0
    while first < rows:
        _, is_paired, error, _ = _errors(pairs, first + tl.arange(0, ROWS), AXES, PROBES)
        total += tl.where(is_paired, error / (error / variance + TAIL), 0.0)
        first += ROWS
    return tl.sum(total, 0)


@triton.jit
def _errors(pairs: tl.tuple, row: tl.tensor, AXES: tl.constexpr, PROBES: tl.constexpr) -> tl.tuple:
    """Each row's column or 0, whether it has one, its squared offset for noise of 1, and its unit^2 * doubt."""
    probes, leverage, doubt, state, rows = pairs[0]
    position, unit, columns = pairs[1]
    taken = tl.load(state + row, mask=row < rows, other=-1)
    k = tl.maximum(taken, 0)
    row = tl.minimum(row, rows - 1)
    distance = _squared_distance(probes + row * PROBES * AXES, position, columns, k, AXES)
    spread = tl.load(unit + k) * tl.load(unit + k) * tl.load(doubt + row)
    return k, (taken >= 0) & (distance < INF), distance / (spread + tl.load(leverage + row)), spread
