import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import proximity
from hopmatch_kernels.triton_tools import kernel, launch, row_tile

SHARPER = tl.constexpr(proximity.SHARPER)
NO_KEY = tl.constexpr(0x7FFFFFFF << 32)
_BLOCK = 256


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
    least, best = tl.full((BLOCK,), float("inf"), tl.float32), tl.zeros((BLOCK,), tl.int32)
    site = 0
    while site < site_count:
        total = tl.zeros((BLOCK,), tl.float32)
        for axis in tl.static_range(AXES):
            apart = place[axis] - tl.load(sites + site * AXES + axis)
            total += apart * apart
        least, best = tl.minimum(total, least), tl.where(total < least, site, best)
        site += 1
    tl.store(index + at, best, mask=query < count)


def nearest_few(queries: Tensor, sites: Tensor) -> Tensor:
    batch, count, axes = queries.shape
    index = queries.new_empty((batch, count, proximity.FEW), dtype=torch.int32)
    arguments = queries, sites, index, count, sites.shape[2]
    launch(_nearest_few, batch * count, *arguments, AXES=axes, FEW=proximity.FEW, BLOCK=_BLOCK)
    return index


@kernel
def _nearest_few(
    queries: tl.tensor, sites: tl.tensor, index: tl.tensor, count: int, site_count: int, AXES: tl.constexpr,
    FEW: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """One program per query. A key holds a distance's bits above its site, and each new one displaces the worst."""
    query, rank = tl.program_id(0).to(tl.int64), tl.arange(0, FEW)
    sites += query // count * AXES * site_count
    kept, first = tl.full((FEW,), NO_KEY, tl.int64), 0
    while first < site_count:
        site, total = first + tl.arange(0, BLOCK), tl.zeros((BLOCK,), tl.float32)
        for axis in tl.static_range(AXES):
            apart = tl.load(sites + axis * site_count + site, mask=site < site_count, other=0.0)
            apart -= tl.load(queries + query * AXES + axis)
            total += apart * apart
        keys = tl.where(site < site_count, total.to(tl.int32, bitcast=True).to(tl.int64) << 32 | site, NO_KEY)
        key = tl.min(keys, 0)
        while key < tl.max(kept, 0):
            kept = tl.minimum(
                tl.where(rank > 0, tl.maximum(tl.gather(kept, tl.maximum(rank - 1, 0), 0), key), key), kept
            )
            keys = tl.where(keys == key, NO_KEY, keys)
            key = tl.min(keys, 0)
        first += BLOCK
    tl.store(index + query * FEW + rank, kept.to(tl.int32))


def overlap(probes: Tensor, sharpness: Tensor, targets: Tensor) -> Tensor:
    (sets, size, axes), (count, _, columns) = probes.shape, targets.shape
    scores = probes.new_empty((sets, columns))
    arguments = probes, sharpness, targets, scores, sets, size, count, columns
    launch(_overlap, sets * triton.cdiv(columns, _BLOCK), *arguments, AXES=axes, BLOCK=_BLOCK)
    return scores


@kernel
def _overlap(
    probes: tl.tensor, sharpness: tl.tensor, targets: tl.tensor, scores: tl.tensor, sets: int, size: int, count: int,
    columns: tl.int64, AXES: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    _, p, column = row_tile(sets, columns, BLOCK)
    score = tl.zeros((BLOCK,), tl.float32)
    probe = 0
    while probe < size:
        at = (p.to(tl.int64) * size + probe) * AXES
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
    tl.store(scores + p.to(tl.int64) * columns + column, score, mask=column < columns)
