"""Candidates for bare points, from the look of their neighbourhoods.

A point and a neighbour, or two in space, span a frame. Seen from corresponding frames, two neighbourhoods look alike
whatever the scale and rotation. Under a shear or a slanted view, it takes two neighbours in the plane too.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, permutations

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from hopmatch.spatial.items import Items, take, upload
from hopmatch.spatial.motions import MOTIONS
from hopmatch.spatial.motions.base import Motion, Pairs, Sources, homogeneous
from hopmatch.spatial.problem import Problem
from hopmatch.spatial.propose import Candidates
from hopmatch.spatial.rotations import determinant
from hopmatch_kernels import proximity
from hopmatch_kernels.links import SLOTS

# Chosen on clustered points with 40% outliers on each side.
_REACHES = 12, 36, 36  # The neighbours to which a frame is fitted, step by step.
_TOLERANCE = 0.2  # Of their places, in rooms.
_FIRST_LOOK = 0.1  # The weight of a frame's standing before those steps, beside its support after them.
_SHARPNESS = 1.5  # Nats of output per unit of support.
_STRAIN = 0.15
_PROBES = 11  # Neighbours that a frame of the first set lays on those of the second.
_COMPARISONS = 1_000_000  # Of frames per side. Past this, a sample of the first set's points serves ...
_LEAST_ANCHORS, _MOST_ANCHORS = 32, 64  # ... within these bounds.
_MOST_SCORES = 2**24  # At once, for each problem.
_ABSENT = 1e4  # Where a neighbour that does not exist lies in a frame.


@dataclass(frozen=True)
class Framing:
    """Which neighbours span frames. Missing points push those of the second set further out.

    Attributes:
        spanning: How many span one.
        own: Among so many of the nearest in the first set ...
        other: ... and in the second.
        tolerance: Of a neighbour's place, in the frame's units.
    """

    spanning: int
    own: int
    other: int
    tolerance: float


SIMILAR = {2: Framing(1, 3, 10, 0.2), 3: Framing(2, 3, 8, 0.2)}
SHEARED = Framing(2, 4, 8, 0.1)  # In the plane.


def size_of(rows: int, columns: int, axes: int) -> int:
    """The numbers in the largest tensor of a problem."""
    return min(rows, _MOST_ANCHORS) * columns * (60 if axes == 2 else 340)


def anchor_sets(problem: Problem, framing: Framing, doubt: Tensor) -> Iterator[Tensor]:
    """(B, a) sets of different rows, in the rising order of `doubt` (B, n), each as large as can be tried at once."""
    frames = problem.second.points.shape[1] * framing.own * len(_spans(permutations, framing.other, framing))
    count = min(max(_COMPARISONS // frames, _LEAST_ANCHORS), _MOST_ANCHORS)
    order = doubt.where(problem.first.present, torch.inf).argsort(dim=1, stable=True)
    for first in range(0, max(order.shape[1] - count // 2, 1), count):
        yield order[:, first : first + count]


def look_alikes(problem: Problem, rows: Tensor, framing: Framing) -> Candidates:
    """The columns whose neighbourhoods look most like those of `rows` (B, a), as they are and mirrored."""
    first, second = problem.first, problem.second
    batch, columns = second.present.shape
    everyone = torch.arange(columns, device=rows.device).expand(batch, -1)
    basis, targets = _frames(second, everyone, _spans(permutations, framing.other, framing), proximity.FEW)
    inverse, probes = _frames(first, rows, _spans(combinations, framing.own, framing), 1 + _PROBES)
    inverse = torch.linalg.inv_ex(inverse).inverse
    targets = targets.nan_to_num(-_ABSENT).flatten(1, 2)
    probes = probes.nan_to_num(_ABSENT)
    if framing.spanning < probes.shape[-1]:  # The last axis follows from the others, and a mirror reverses it.
        mirror = upload(np.r_[np.ones(probes.shape[-1] - 1), -1], rows.device)
        probes = torch.stack([probes, probes * mirror], 1)
        inverse = torch.stack([inverse, inverse * mirror[:, None]], 1)
    else:
        probes, inverse = probes[:, None], inverse[:, None]

    step = max(1, _MOST_SCORES // (probes.shape[1] * probes.shape[3] * targets.shape[1]))
    best = [_best_frames(part, targets, columns, framing) for part in probes.split(step, 2)]
    score, own, other = (torch.cat(parts, 2) for parts in zip(*best, strict=True))
    column = other // basis.shape[2]
    own_inverse = inverse.gather(3, own[..., None, None].expand(*own.shape, *inverse.shape[-2:]))
    frame = take(basis.flatten(1, 2), other) @ own_inverse
    is_real = take(first.present, rows)[:, None, :, None] & take(second.present, column) & (score > -torch.inf)
    motion = MOTIONS["similarity" if probes.shape[1] == 2 else "affine"]
    frame, support = _followed_up(problem, motion, rows, column, frame)
    score = (score * _FIRST_LOOK + support).masked_fill(~is_real, -torch.inf)
    output = ((score - score.amax((1, 2, 3), keepdim=True)) * _SHARPNESS).exp().nan_to_num(0)
    if probes.shape[1] == 1:  # Such frames mirror by themselves.
        is_mirrored = determinant(frame) < 0
        output = torch.cat([output * ~is_mirrored, output * is_mirrored], 1)
        column, frame = (part.expand(-1, 2, *part.shape[2:]) for part in (column, frame))
    return Candidates(rows, column.int().masked_fill(output == 0, -1), output.contiguous(), frame, _STRAIN)


def _followed_up(
    problem: Problem, motion: Motion, rows: Tensor, column: Tensor, frame: Tensor
) -> tuple[Tensor, Tensor]:
    """Fit each frame (B, S, a, SLOTS, D, D) to ever more of its row's neighbours, and say how well they then land."""
    first, second = problem.first, problem.second
    batch, sides, anchors, _, axes, _ = frame.shape
    origin = take(first.position, rows)
    count = min(_REACHES[-1], first.points.shape[1])
    near = (
        torch.cdist(origin, first.position, compute_mode="donot_use_mm_for_euclid_dist")
        .topk(count, largest=False)
        .indices
    )
    # From here on each anchor is a problem of its own, with the anchor at the origin.
    is_real = (take(first.present, near) & take(first.present, rows)[..., None]).flatten(0, 1)
    features = motion.lift((take(first.position, near) - origin[:, :, None]).flatten(0, 1) * is_real[..., None])
    own_room = take(problem.room, near).flatten(0, 1)[:, None]
    image = take(second.position, column)
    matrix = homogeneous(frame, 0 * image, image).transpose(1, 2).reshape(batch * anchors, -1, axes + 1, axes + 1)
    stiffness = own_room[..., :1].square().repeat(1, 1, axes + 1).mul_(0.1).add_(1e-12)
    for reach in _REACHES:
        sources = Sources(features[:, :reach], stiffness, stiffness[:, 0, 0])
        predicted = motion.apply(matrix, sources.features)
        partner = proximity.nearest(predicted.view(batch, -1, axes), second.position)
        target = take(second.position, partner).view_as(predicted)
        room = take(second.spacing, partner).view(predicted.shape[:3])
        room = room.minimum(own_room[..., :reach] * motion.magnification(matrix)[..., None])
        error = (target - predicted).square_().sum(3).div_(room.mul_(_TOLERANCE).square_())
        worth = error.add_(1).reciprocal_().nan_to_num_(0).mul_(is_real[:, None, :reach])
        matrix = motion.fit(Pairs(sources, target, worth.square(), predicted), matrix)
    fitted = matrix[..., :axes, :axes].reshape(batch, anchors, sides, SLOTS, axes, axes).transpose(1, 2)
    support = worth.sum(2).view(batch, anchors, sides, SLOTS).transpose(1, 2)
    return fitted, support * worth.shape[2] ** -0.5


def _spans(choose: type, nearest: int, framing: Framing) -> np.ndarray:
    """(spans, spanning) places in a point's list of its nearest, which starts with the point itself."""
    return np.array(list(choose(range(1, nearest + 1), framing.spanning)))


def _best_frames(probes: Tensor, targets: Tensor, columns: int, framing: Framing) -> tuple[Tensor, Tensor, Tensor]:
    """(B, S, a, SLOTS) each: the scores of the best columns, the span of the row, and the frame of the second set."""
    batch, sides, anchors, spans = probes.shape[:4]
    sharpness = (framing.tolerance**2 * (1 + probes.square().sum(-1, keepdim=True))).reciprocal().expand_as(probes)
    scores = proximity.overlap(probes.flatten(1, 3), sharpness.flatten(1, 3), targets)
    # Some frames fit nearly anything. What counts is standing out.
    sample = scores[..., :: scores.shape[2] // 512 | 1]
    is_real = sample > 0.5
    mean = sample.sum(2, keepdim=True) / is_real.sum(2, keepdim=True).clamp(min=1)
    spread = (
        ((sample - mean) * is_real).square().sum(2, keepdim=True) / is_real.sum(2, keepdim=True).clamp(min=1)
    ).sqrt()
    scores = scores.view(batch, sides, anchors, spans, columns, -1)
    standing = (scores.amax(5) - mean.view(*probes.shape[:4], 1)) / (spread.view(*probes.shape[:4], 1) + 0.1)
    score, column = pad(standing.amax(3), (0, max(0, SLOTS - columns)), value=-torch.inf).topk(SLOTS)
    column = column.clamp(max=columns - 1)
    own = standing.gather(4, column[:, :, :, None].expand(-1, -1, -1, spans, -1)).argmax(3)
    chosen = take(scores.flatten(0, 2).flatten(1, 2), (own * columns + column).flatten(0, 2))
    return score, own, column * scores.shape[5] + chosen.argmax(2).view_as(column)


def _frames(items: Items, origins: Tensor, spans: np.ndarray, seen: int) -> tuple[Tensor, Tensor]:
    """A frame for each of the `origins` (B, a) and each span.

    Returns:
        Their axes as columns (B, a, spans, D, D), and (B, a, spans, seen, D) the places of the origin's nearest in
        each, which are NaN where there is no such point or frame.
    """
    index, distance = (take(part, origins) for part in items.nearest)
    offset = take(items.position, index) - take(items.position, origins)[:, :, None]
    offset = offset.masked_fill(
        ~(take(items.present, index) & take(items.present, origins)[..., None])[..., None], torch.nan
    )
    spans = spans[(spans < index.shape[2]).all(1)]
    along = offset[:, :, upload(spans, origins.device)].unbind(3)
    axes = offset.shape[-1]
    length = torch.linalg.vector_norm(along[0], dim=-1, keepdim=True)
    if axes == 3:
        normal = normalize(torch.linalg.cross(*along), dim=-1)
        columns = [along[0], torch.linalg.cross(normal, along[0]), normal * length]
    else:
        columns = [*along, torch.stack([-along[0][..., 1], along[0][..., 0]], -1)][:2]
    basis = torch.stack(columns, -1)
    volume = determinant(basis).abs()
    is_usable = (volume > 0.2 * torch.linalg.vector_norm(basis, dim=-2).prod(-1)) & (length[..., 0] > 1e-7)
    basis = basis.where(is_usable[..., None, None], torch.eye(axes, device=basis.device))
    if len(along) < axes:
        inverse = basis.mT / length[..., None].square()
    else:
        inverse = torch.linalg.inv_ex(basis).inverse
    local = (offset[:, :, :seen] @ inverse.permute(0, 1, 4, 2, 3).flatten(3)).unflatten(3, (-1, axes)).transpose(2, 3)
    return basis, local.masked_fill(~is_usable[..., None, None], torch.nan)
