"""Proposes the similarity transforms from which the networks start.

A point and one of its neighbours span a frame. Seen from corresponding frames, two neighbourhoods look alike whatever
the scale and rotation, so all frames of one set are scored against all of the other. The best are then checked
against ever more of the points, and refitted on the way.
"""

import torch
from torch import Tensor

from hopmatch.geometry.sites import Sites, take
from hopmatch.geometry.transform import apply, fit, homogeneous, scale_of, turning
from hopmatch_kernels import proximity

SIZE_TOLERANCE = 0.15  # In the logarithm of a length.
_PLACE_TOLERANCE = 0.2  # In spacings, or in baselines.
_FIRST_BASELINES, _SECOND_BASELINES = 3, 10  # Points that are missing from the first set make its neighbours farther.
_PROBES = 8
_COMPARISONS = 1_000_000  # Of frames per set. Past this, a sample of the first set's frames serves.
_LEAST_FRAMES = 96
_MOST_CHECKED = 256  # Points against which a hypothesis is checked.


def propose(first: Sites, second: Sites, sizes: tuple[Tensor, Tensor], rarity: Tensor, tried: int, kept: int) -> Tensor:
    """(V, kept, 3, 3) transforms from the one set `first` onto each set of `second`, the best first.

    Args:
        first: One set of two points or more.
        second: V sets.
        sizes: The logarithm of each point's extent, (1, n) and (V, m).
        rarity: (n,) what a pair is worth for each point of `first`: less for one that looks like many others.
        tried: How many frames to follow up for each set.
        kept: How many distinct transforms to return for each set.
    """
    matrix, origin = _best_frames(first, second, sizes, rarity, tried)
    count = first.position.shape[1]
    order = torch.cdist(first.position[0, origin.flatten()], first.position[0]).argsort(1).view(*origin.shape, count)
    reach = 12
    while reach < count:
        matrix = _check(first, second, sizes, matrix, _spread(order[..., :reach]))[0]
        reach *= 3
    everywhere = _spread(torch.arange(count, device=order.device)).expand(*origin.shape, -1)
    matrix = _check(first, second, sizes, matrix, everywhere)[0]
    matrix, weight, partner = _check(first, second, sizes, matrix, everywhere)

    weight = weight * rarity[everywhere]
    score, chosen = weight.sum(-1), []
    for _ in range(kept):
        best = score.argmax(1, keepdim=True)
        chosen.append(take(matrix, best))
        shared = (weight * (partner == take(partner, best))).sum(-1)
        score = score.masked_fill(2 * shared > score, 0)
    return torch.cat(chosen, 1)


def nearest(points: Tensor, sites: Sites) -> Tensor:
    """(V, ...) int64: the site of each set that is nearest to each of its points (V, ..., D)."""
    return proximity.nearest(points.flatten(1, -2).float(), sites.position.float()).long().view(points.shape[:-1])


def _spread(points: Tensor) -> Tensor:
    return points[..., :: -(-points.shape[-1] // _MOST_CHECKED)]


def _check(
    first: Sites, second: Sites, sizes: tuple[Tensor, Tensor], matrix: Tensor, points: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Pair `points` (V, H, c) with the nearest sites. Returns the refitted transforms, each pair's worth, its site."""
    source, scale = take(first.position, points), scale_of(matrix)[..., None]
    moved = apply(matrix, source)
    partner = nearest(moved, second)
    target = take(second.position, partner)
    spacing = torch.minimum(take(first.spacing, points) * scale, take(second.spacing, partner))
    place = (moved - target).square().sum(-1) / (spacing * _PLACE_TOLERANCE).square()
    size = ((take(sizes[0], points) + scale.log() - take(sizes[1], partner)) / SIZE_TOLERANCE).square()
    worth = (1 + place + size).reciprocal()
    return fit(source, target, worth.square(), matrix), worth, partner


def _best_frames(
    first: Sites, second: Sites, sizes: tuple[Tensor, Tensor], rarity: Tensor, tried: int
) -> tuple[Tensor, Tensor]:
    """(V, H, 3, 3) the transforms between the frames that agree best, and (V, H) their origins in `first`."""
    second_origin, second_axis, targets = _frames(second, sizes[1], _SECOND_BASELINES, None)
    origin, axis, probes = (part[0] for part in _frames(first, sizes[0], _FIRST_BASELINES, _PROBES))
    sets, frames = second_axis.shape
    step = max(1, len(axis) // max(_COMPARISONS // frames, _LEAST_FRAMES))
    step += step % _FIRST_BASELINES == 0  # Otherwise only one rank of neighbour would be sampled.
    origin, axis, probes = origin[::step], axis[::step], probes[::step]

    place = (_PLACE_TOLERANCE**2 * (1 + probes[..., :2].square().sum(-1, keepdim=True))).reciprocal()
    sharpness = torch.cat([place, place, torch.full_like(place, SIZE_TOLERANCE**-2)], -1)
    scores = proximity.overlap(probes, sharpness, targets.flatten(0, 1)).view(len(axis), sets, frames)
    # Every frame of the first set competes with its two best only, so that a repeated pattern cannot fill the list.
    score, match = (best.transpose(0, 1).flatten(1) for best in scores.topk(2))
    share = min(tried, score.shape[1]) // 2
    best = score.topk(share).indices
    telling = (score * rarity[origin].repeat_interleave(2)).scatter(1, best, 0)
    best = torch.cat([best, telling.topk(share).indices], 1)
    origin, axis, match = origin[best // 2], axis[best // 2], match.gather(1, best)

    linear = turning(take(second_axis, match) / axis)
    return homogeneous(linear, first.position[0, origin], take(second.position, take(second_origin, match))), origin


def _frames(sites: Sites, size: Tensor, baselines: int, seen: int | None) -> tuple[Tensor, Tensor, Tensor]:
    """Each frame's origin and complex axis (V, F), and (V, F, c, 3) the place and size of the points seen from it."""
    sets, count = size.shape
    own = torch.arange(count, device=size.device).expand(sets, -1)[..., None]
    members = torch.cat([own, sites.neighbour[..., :seen]], -1)
    offset = torch.view_as_complex(take(sites.position, members) - sites.position[:, :, None])
    axis = offset[..., 1 : baselines + 1, None]
    usable = sites.reach[..., :baselines, None].isfinite() & (axis.abs() > 1e-9)
    axis = torch.where(usable, axis, 1)
    extent = take(size, members)[:, :, None] - axis.abs().log()
    local = torch.cat([torch.view_as_real(offset[:, :, None] / axis), extent[..., None]], -1)
    absent = torch.nn.functional.pad(sites.reach[..., :seen].isinf(), (1, 0))[:, :, None] | ~usable
    # Absent probes and absent targets go to different places, where they match nothing.
    local = local.float().masked_fill(absent[..., None], 1e4 if seen else -1e4)
    return own.expand_as(axis[..., 0]).flatten(1), axis.flatten(1), local.flatten(1, 2)
