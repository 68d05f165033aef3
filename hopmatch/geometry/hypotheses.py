"""Proposes the similarity transforms from which the networks start.

A point and a neighbour, or two in space, span a frame. Seen from corresponding frames, two neighbourhoods look alike
whatever the scale and rotation, so frames of one set are scored against all of the other. The best are then checked
against ever more of the points, and refitted on the way.
"""

from dataclasses import dataclass
from itertools import combinations, permutations

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from hopmatch.geometry.sites import Sites, take
from hopmatch.geometry.transform import apply, fit, homogeneous, scale_of
from hopmatch_kernels import proximity

SIZE_TOLERANCE = 0.15  # In the logarithm of a length.
_PLACE_TOLERANCE = 0.2  # In spacings, or in baselines.
_NEAR = {2: (3, 10), 3: (3, 8)}  # The neighbours that span frames. Missing points push the second set's further out.
_PROBES = 8, 11  # With sizes, and without.
_COMPARISONS = 1_000_000  # Of frames per set. Past this, a sample of the first set's points serves.
_LEAST_ANCHORS = 32
_MOST_CHECKED = 256  # Points against which a hypothesis is checked.


@dataclass(frozen=True, eq=False)
class Cues:
    """What is known of the points beside their places."""

    sizes: tuple[Tensor, Tensor] | None  # (1, n) and (V, m): the logarithm of each one's extent
    rarity: Tensor  # (n,) what a pair is worth: less for a point that looks like many others
    rigid: bool = False  # Whether the sizes give the scale exactly.
    likeness: Tensor | None = None  # (n, m) log odds in favour of each pair


def anchors_for(count: int, axes: int) -> int:
    """How many points of the first set can be tried at once against a second of `count`."""
    return max(_LEAST_ANCHORS, _COMPARISONS // (count * (30 if axes == 2 else 168)))


def propose(first: Sites, second: Sites, cues: Cues, anchors: Tensor, tried: int, kept: int) -> Tensor:
    """(V, kept, D + 1, D + 1) transforms from the one set `first` onto each set of `second`, the best first.

    Args:
        first: One set of at least D points.
        second: V sets.
        cues: What else is known.
        anchors: The points of `first` whose frames are tried.
        tried: How many pairs of frames to follow up for each set.
        kept: How many distinct transforms to return for each set.
    """
    return follow_up(first, second, cues, *_best_frames(first, second, cues, anchors, tried), kept)


def follow_up(first: Sites, second: Sites, cues: Cues, matrix: Tensor, origin: Tensor | None, kept: int) -> Tensor:
    """The best distinct ones of the transforms (V, H, ...), refitted. Each may hold only near its `origin` at first."""
    count, reach = first.position.shape[1], 12
    if origin is not None:
        order = torch.cdist(first.position[0, origin.flatten()], first.position[0]).argsort(1).view(*origin.shape, -1)
        while reach < count:
            matrix = _check(first, second, cues, matrix, _spread(order[..., :reach]))[0]
            reach *= 3
    everywhere = _spread(torch.arange(count, device=matrix.device)).expand(*matrix.shape[:2], -1)
    matrix = _check(first, second, cues, matrix, everywhere)[0]
    matrix, weight, partner = _check(first, second, cues, matrix, everywhere)

    weight = weight * cues.rarity[everywhere]
    score, chosen = weight.sum(-1), []
    for _ in range(kept):
        best = score.argmax(1, keepdim=True)
        chosen.append(take(matrix, best))
        shared = (weight * (partner == take(partner, best))).sum(-1)
        score = score.masked_fill(2 * shared > score, 0)
    return torch.cat(chosen, 1)


def _nearest(points: Tensor, sites: Sites) -> Tensor:
    """(V, ...) int64: the site of each set that is nearest to each of its points (V, ..., D)."""
    return proximity.nearest(points.flatten(1, -2).float(), sites.position.float()).long().view(points.shape[:-1])


def _spread(points: Tensor) -> Tensor:
    return points[..., :: -(-points.shape[-1] // _MOST_CHECKED)]


def _check(first: Sites, second: Sites, cues: Cues, matrix: Tensor, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Pair `points` (V, H, c) with the nearest sites. Returns the refitted transforms, each pair's worth, its site."""
    source, scale = take(first.position, points), scale_of(matrix)[..., None]
    moved = apply(matrix, source)
    partner = _nearest(moved, second)
    target = take(second.position, partner)
    spacing = torch.minimum(take(first.spacing, points) * scale, take(second.spacing, partner))
    error = (moved - target).square().sum(-1) / (spacing * _PLACE_TOLERANCE).square()
    if cues.sizes:
        error += ((take(cues.sizes[0], points) + scale.log() - take(cues.sizes[1], partner)) / SIZE_TOLERANCE).square()
    if cues.likeness is not None:
        error += (-cues.likeness[points, partner]).clamp(min=0) * 2
    worth = (1 + error).reciprocal()
    return fit(source, target, worth.square(), matrix, cues.rigid), worth, partner


def _best_frames(first: Sites, second: Sites, cues: Cues, anchors: Tensor, tried: int) -> tuple[Tensor, Tensor]:
    """(V, H, D + 1, D + 1) the transforms between the frames that agree best, and (V, H) their origins in `first`."""
    (sets, count, axes), sizes = second.position.shape, cues.sizes or (None, None)
    own, other = (
        range(min(near, sites.neighbour.shape[2])) for near, sites in zip(_NEAR[axes], (first, second), strict=True)
    )
    everyone = torch.arange(count, device=anchors.device)
    second_origin, second_basis, targets = _frames(
        second, sizes[1], everyone, list(permutations(other, axes - 1)), None
    )
    origin, (basis,), (probes,) = _frames(
        first, sizes[0], anchors, list(combinations(own, axes - 1)), _PROBES[not cues.sizes or cues.rigid]
    )

    sharpness = torch.full_like(probes, SIZE_TOLERANCE**-2)
    sharpness[..., :axes] = (_PLACE_TOLERANCE**2 * (1 + probes[..., :axes].square().sum(-1, keepdim=True))).reciprocal()
    scores = proximity.overlap(probes, sharpness, targets.flatten(0, 1)).view(len(origin), sets, -1)
    if cues.likeness is not None:
        scores += cues.likeness[origin][:, None, second_origin].float() / 3
    # Every frame of the first set competes with its two best only, so that a repeated pattern cannot fill the list.
    score, match = scores.topk(2)
    if not cues.sizes or cues.rigid:  # By places alone, some frames fit nearly anything. What counts is standing out.
        spread, mean = torch.std_mean(scores[..., :: scores.shape[2] // 512 | 1], 2, keepdim=True)
        score = (score - mean) / (spread + 0.1)
    score, match = score.transpose(0, 1).flatten(1), match.transpose(0, 1).flatten(1)
    share = min(tried, score.shape[1]) // 2
    best = score.topk(share).indices
    telling = (score * cues.rarity[origin].repeat_interleave(2)).scatter(1, best, -1)
    best = torch.cat([best, telling.topk(share).indices], 1)
    origin, basis, match = origin[best // 2], basis[best // 2], match.gather(1, best)

    linear = take(second_basis, match) @ basis.mT / basis[..., :1].square().sum(-2, keepdim=True)
    if cues.sizes and cues.rigid:
        linear = normalize(linear, dim=-2) * (cues.sizes[1][:, :1] - cues.sizes[0][:, :1]).exp()[..., None, None]
    return homogeneous(linear, first.position[0, origin], take(second.position, second_origin[match])), origin


def _frames(
    sites: Sites, size: Tensor | None, origins: Tensor, spans: list[tuple[int, ...]], seen: int | None
) -> tuple[Tensor, Tensor, Tensor]:
    """A frame for each origin and each span, which names neighbours by their rank.

    Returns their origins (F,), their axes as columns (V, F, D, D), and (V, F, c, D or D + 1) float32 the place and size
    of the origin and of `seen` neighbours in each.
    """
    ranks = torch.tensor(spans, device=origins.device)
    own = origins.expand(len(sites.position), -1)[..., None]
    members = torch.cat([own, sites.neighbour[:, origins, :seen]], -1)
    offset = take(sites.position, members) - sites.position[:, origins, None]
    along = offset[:, :, 1 + ranks[:, 0]]
    length = along.norm(dim=-1, keepdim=True)
    if offset.shape[-1] == 2:
        columns = [along, torch.stack([-along[..., 1], along[..., 0]], -1)]
    else:
        normal = normalize(torch.linalg.cross(along, offset[:, :, 1 + ranks[:, 1]]), dim=-1)
        columns = [along, torch.linalg.cross(normal, along), normal * length]
    basis = torch.stack(columns, -1)
    usable = sites.reach[:, origins][..., ranks].isfinite().all(-1) & (columns[-1].norm(dim=-1) > 1e-9)
    basis = torch.where(usable[..., None, None], basis, torch.eye(len(columns)).to(basis))
    local = offset[:, :, None].float() @ (basis / length[..., None].square()).float()
    if size is not None:
        local = torch.cat([local, (take(size, members)[:, :, None] - length.log()).float()[..., None]], -1)
    absent = pad(sites.reach[:, origins, :seen].isinf(), (1, 0))[:, :, None] | ~usable[..., None]
    # Absent probes and absent targets go to different places, where they match nothing.
    local.masked_fill_(absent[..., None], 1e4 if seen else -1e4)
    return origins.repeat_interleave(len(spans)), basis.flatten(1, 2), local.flatten(1, 2)
