import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import proximity
from hopmatch_kernels.proximity import reference
from hopmatch_kernels.triton_tools import kernel, launch, row_tile

SHARPER = tl.constexpr(proximity.SHARPER)
NO_KEY = tl.constexpr(0x7F800000 << 32)  # Site 0, infinitely far away.
_BLOCK = 256

smallest = reference.smallest  # On a GPU, torch selects in one launch.


def nearest(queries: Tensor, sites: Tensor) -> Tensor:
    batch, count, axes = queries.shape
    index = queries.new_empty((batch, count), dtype=torch.int32)
    arguments = queries, sites, index, batch, count, sites.shape[1]
    launch(_nearest, batch * triton.cdiv(count, _BLOCK), *arguments, AXES=axes, BLOCK=_BLOCK)
    return index


@kernel
def _nearest(
    queries: tl.tensor, sites: tl.tensor, index: tl.tensor, batch: int, count: int, site_count: int,
    AXES: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    _, b, query = row_tile(batch, count, BLOCK)
    at = b.to(tl.int64) * count + query
    sites += b.to(tl.int64) * site_count * AXES
    place = ()
    for axis in tl.static_range(AXES):
        place += (tl.load(queries + at * AXES + axis, mask=query < count, other=0.0),)
    least = tl.full((BLOCK,), float("inf"), tl.float32)
    best = tl.zeros((BLOCK,), tl.int32)
    site = 0
    while site < site_count:
        total = tl.zeros((BLOCK,), tl.float32)
        for axis in tl.static_range(AXES):
            apart = place[axis] - tl.load(sites + site * AXES + axis)
            total += apart * apart
        best = tl.where(total < least, site, best)
        least = tl.minimum(total, least)
        site += 1
    tl.store(index + at, best, mask=query < count)


def nearest_few(queries: Tensor, sites: Tensor) -> tuple[Tensor, Tensor]:
    batch, count, axes = queries.shape
    distance = queries.new_empty((batch, count, proximity.FEW))
    index = torch.empty_like(distance, dtype=torch.int32)
    arguments = queries, sites, index, distance, count, sites.shape[2]
    launch(_nearest_few, batch * count, *arguments, AXES=axes, FEW=proximity.FEW, BLOCK=_BLOCK, warps=1)
    return index, distance


@kernel
def _nearest_few(
    queries: tl.tensor, sites: tl.tensor, index: tl.tensor, distance: tl.tensor, count: int, site_count: int,
    AXES: tl.constexpr, FEW: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """One warp per query, so that an insertion needs no barrier."""
    query = tl.program_id(0).to(tl.int64)
    sites += query // count * AXES * site_count
    kept = tl.full((FEW,), NO_KEY, tl.int64)
    first = 0
    while first < site_count:
        site = first + tl.arange(0, BLOCK)
        total = tl.zeros((BLOCK,), tl.float32)
        for axis in tl.static_range(AXES):
            apart = tl.load(sites + axis * site_count + site, mask=site < site_count, other=0.0)
            apart -= tl.load(queries + query * AXES + axis)
            total += apart * apart
        kept = insert_nearer(kept, total, site, site < site_count)
        first += BLOCK
    at = query * FEW + tl.arange(0, FEW)
    tl.store(index + at, kept.to(tl.int32))
    tl.store(distance + at, tl.sqrt_rn((kept >> 32).to(tl.int32).to(tl.float32, bitcast=True)))


@triton.jit
def insert_nearer(kept: tl.tensor, error: tl.tensor, site: tl.tensor, counts: tl.tensor) -> tl.tensor:
    """Merge the sites that count into a sorted list of keys. A key holds the bits of an error above its site."""
    rank = tl.arange(0, kept.shape[0])
    keys = tl.where(counts, error.to(tl.int32, bitcast=True).to(tl.int64) << 32 | site, NO_KEY)
    key = tl.min(keys, 0)
    while key < tl.max(kept, 0):
        before = tl.gather(kept, tl.maximum(rank - 1, 0), 0)
        kept = tl.minimum(tl.where(rank > 0, tl.maximum(before, key), key), kept)
        keys = tl.where(keys == key, NO_KEY, keys)
        key = tl.min(keys, 0)
    return kept


def overlap(probes: Tensor, sharpness: Tensor, targets: Tensor) -> Tensor:
    batch, sets, size, axes = probes.shape
    _, count, _, columns = targets.shape
    scores = probes.new_empty((batch, sets, columns))
    arguments = probes, sharpness, targets, scores, sets, size, count, columns
    launch(_overlap, batch * sets * triton.cdiv(columns, _BLOCK), *arguments, AXES=axes, BLOCK=_BLOCK)
    return scores


@kernel
def _overlap(
    probes: tl.tensor, sharpness: tl.tensor, targets: tl.tensor, scores: tl.tensor, sets: int, size: int, count: int,
    columns: tl.int64, AXES: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    b, p, column = row_tile(sets, columns, BLOCK)
    p += b * sets
    targets += b * count * AXES * columns
    score = tl.zeros((BLOCK,), tl.float32)
    probe = 0
    while probe < size:
        at = (p * size + probe) * AXES
        least = tl.full((BLOCK,), float("inf"), tl.float32)
        target = 0
        while target < count:
            total = tl.zeros((BLOCK,), tl.float32)
            for axis in tl.static_range(AXES):
                line = targets + (target * AXES + axis) * columns
                apart = tl.load(line + column, mask=column < columns, other=0.0) - tl.load(probes + at + axis)
                total += apart * apart * tl.load(sharpness + at + axis)
            least = tl.minimum(total, least)
            target += 1
        score += 1 / (least + 1) + 1 / (least * SHARPER + 1)
        probe += 1
    tl.store(scores + p * columns + column, score, mask=column < columns)
