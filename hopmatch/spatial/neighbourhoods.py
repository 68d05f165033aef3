"""Candidates for bare points. Seen from corresponding frames, the neighbourhoods of two partners look alike."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch.spatial.frames import Frames, Framing
from hopmatch.spatial.items import Items, take, upload
from hopmatch.spatial.motions import MOTIONS
from hopmatch.spatial.motions.base import Motion, Pairs, Sources, homogeneous
from hopmatch.spatial.problem import Problem
from hopmatch.spatial.propose import Candidates
from hopmatch.spatial.rotations import determinant
from hopmatch_kernels import proximity
from hopmatch_kernels.links import SLOTS

# Rough choices, which trade time for recall.
_PROBES = 11  # Neighbours that a frame of the first set lays on those of the second.
_FIRST_ANCHORS = 28  # Points of the first set in the first attempt, which mostly suffices ...
_ANCHORS = 48  # ... and in each later one.
_SAMPLE = 512  # Frames of the second set, on which the usual score of one of the first is measured.
_LEAST_DEVIATION = 0.1  # Added to that of those scores, which may all be alike.

_MOST_SCORES = 2**23  # At once, for each problem: 32 MB.
_ABSENT = 1e4  # Where a neighbour that does not exist lies in a frame.

# Chosen on clustered points with 40% outliers on each side.
_FOLLOWED = 4  # Columns for each anchor and side.
_REACHES = 12, 36, 36  # The neighbours to which a frame is fitted, step by step.
_TOLERANCE = 0.2  # Of their places, in rooms.
_DAMPING = 0.1  # Of those fits, in squared rooms.
_FIRST_LOOK = 0.1  # The weight of a frame's z-score before those steps, beside its support after them.
_SHARPNESS = 1.5  # Nats of output per unit of support.
_STRAIN = 0.15


class _BestFrames(NamedTuple):
    """The k best columns for each of a rows on each of S sides, as (B, S, a, k, ...)."""

    z_score: Tensor  # Of the best pair of frames, among all with the row's frame.
    row_span: Tensor  # Which of the row's frames that is.
    column: Tensor
    basis: Tensor  # (..., D, D) of the column's frame


def size_of(rows: int, columns: int, axes: int) -> int:
    """About the numbers in the largest tensor of a problem."""
    return min(rows, _ANCHORS) * columns * (60 if axes == 2 else 340)


def anchor_sets(problem: Problem, rank: Tensor) -> Iterator[Tensor]:
    """(B, a) sets of different rows, in the rising order of `rank` (B, n)."""
    order = rank.where(problem.first.present, torch.inf).argsort(dim=1, stable=True)
    yield order[:, :_FIRST_ANCHORS]
    if order.shape[1] > _FIRST_ANCHORS:
        start = _FIRST_ANCHORS if order.shape[1] > _FIRST_ANCHORS + _ANCHORS else 0
        yield from (rows for rows in order[:, start:].split(_ANCHORS, 1) if rows.shape[1] > _FIRST_ANCHORS)


def look_alikes(problem: Problem, rows: Tensor, framing: Framing, among: Tensor | None = None) -> Candidates:
    """The columns whose neighbourhoods look most like those of `rows` (B, a), as they are and mirrored.

    All columns are tried, or those `among` (B, c).
    """
    first, second = problem.first, problem.second
    batch, columns, axes = second.position.shape
    row_frames = Frames.of(first, rows, framing.first_spans, 1 + _PROBES)
    probes = row_frames.local.nan_to_num(_ABSENT)[:, None]
    inverse = row_frames.inverse[:, None]
    is_similar = framing.spanning < axes
    if is_similar:  # The last axis follows from the others, and a mirror reverses it.
        mirror = upload(np.r_[np.ones(axes - 1), -1], rows.device)
        probes = torch.cat([probes, probes * mirror], 1)
        inverse = torch.cat([inverse, inverse * mirror[:, None]], 1)

    # Each part of a large set is spread over all of it, so that standing out means the same in all parts.
    if among is None:
        among = torch.arange(columns, device=rows.device).expand(batch, -1)
    scores = math.prod(probes.shape[1:4]) * among.shape[1] * len(framing.second_spans)
    count = math.ceil(scores / _MOST_SCORES)
    parts = [among[:, part::count] for part in range(count)]
    z_score, row_span, column, basis = _merged([_best_frames(probes, second, part, framing) for part in parts])

    inverse = inverse.gather(3, row_span[..., None, None].expand(*row_span.shape, axes, axes))
    motion = MOTIONS["similarity" if is_similar else "affine"]
    frame, support = _followed_up(problem, motion, rows, column, basis @ inverse)

    is_real = take(first.present, rows)[:, None, :, None] & take(second.present, column)
    score = (support + _FIRST_LOOK * z_score).masked_fill_(~is_real, -torch.inf)
    output = ((score - score.amax((1, 2, 3), keepdim=True)) * _SHARPNESS).exp_().nan_to_num_(0)
    if not is_similar:  # Such frames mirror by themselves.
        is_mirrored = determinant(frame) < 0
        output = torch.cat([output * ~is_mirrored, output * is_mirrored], 1)
        frame = frame.expand(-1, 2, -1, -1, -1, -1)
    empty = SLOTS - column.shape[3]
    column = pad(column.int().where(output > 0, -1), (0, empty), value=-1)
    output = pad(output, (0, empty))
    frame = pad(frame, (0, 0, 0, 0, 0, empty))
    return Candidates(rows, column, output, frame, _STRAIN)


def _merged(parts: list[_BestFrames]) -> _BestFrames:
    """The best of several parts of the second set."""
    if len(parts) == 1:
        return parts[0]
    joined = _BestFrames(*(torch.cat(pieces, 3) for pieces in zip(*parts, strict=True)))
    best = joined.z_score.topk(_FOLLOWED).indices

    def chosen(values: Tensor) -> Tensor:
        return take(values.flatten(0, 2), best.flatten(0, 2)).unflatten(0, best.shape[:3])

    return _BestFrames(*map(chosen, joined))


def _best_frames(probes: Tensor, second: Items, among: Tensor, framing: Framing) -> _BestFrames:
    """Lay the rows' neighbours `probes` (B, S, a, spans, P, D) on those of each of the columns `among` (B, c)."""
    columns = among.shape[1]
    column_frames = Frames.of(second, among, framing.second_spans, proximity.FEW)
    targets = column_frames.local.nan_to_num_(-_ABSENT).flatten(1, 2)
    variance = framing.tolerance**2 * (1 + probes.square().sum(-1, keepdim=True))  # Far probes are less sure.
    sharpness = variance.reciprocal().expand_as(probes)
    scores = proximity.overlap(probes.flatten(1, 3), sharpness.flatten(1, 3), targets)
    scores = scores.view(*probes.shape[:4], -1)

    # Some frames fit nearly anything, so scores are standardised. A frame that exists scores over 1 by its origin.
    stride = (scores.shape[4] // _SAMPLE) | 1  # Odd, so that it does not keep meeting the same span.
    sample = scores[..., ::stride]
    sample = sample.where(sample > 1, torch.nan)
    mean = sample.nanmean(4, keepdim=True).nan_to_num_(0)
    deviation = (sample - mean).square_().nanmean(4, keepdim=True).nan_to_num_(0).sqrt_()
    scores = scores.unflatten(4, (columns, -1))  # (B, S, a, the row's spans, c, the column's spans)
    z_score = (scores.amax(5) - mean) / (deviation + _LEAST_DEVIATION)

    # The best columns, and then the two spans that made each the best.
    best, column = z_score.amax(3).topk(min(_FOLLOWED, columns))
    for_each_span = column[:, :, :, None].expand(-1, -1, -1, z_score.shape[3], -1)
    row_span = z_score.gather(4, for_each_span).argmax(3)
    of_column = take(scores.flatten(0, 2).flatten(1, 2), (row_span * columns + column).flatten(0, 2))
    column_span = of_column.argmax(2).view_as(column)
    basis = take(column_frames.basis.flatten(1, 2), column * scores.shape[5] + column_span)
    return _BestFrames(best, row_span, take(among, column), basis)


def _followed_up(
    problem: Problem, motion: Motion, rows: Tensor, column: Tensor, frame: Tensor
) -> tuple[Tensor, Tensor]:
    """Fit each frame (B, S, a, k, D, D) to ever more of its row's neighbours, and say how well they then land."""
    first, second = problem.first, problem.second
    batch, sides, anchors, _, axes, _ = frame.shape
    origin = take(first.position, rows)
    apart = torch.cdist(origin, first.position, compute_mode="donot_use_mm_for_euclid_dist")
    near = apart.topk(min(_REACHES[-1], apart.shape[2]), largest=False).indices

    # From here on each anchor is a problem of its own, with the anchor at the origin.
    is_real = (take(first.present, near) & take(first.present, rows)[..., None]).flatten(0, 1)
    offset = (take(first.position, near) - origin[:, :, None]).flatten(0, 1)
    features = motion.lift(offset * is_real[..., None])
    row_room = take(problem.room, near).flatten(0, 1)[:, None]
    image = take(second.position, column)
    matrix = homogeneous(frame, 0 * image, image)
    matrix = matrix.transpose(1, 2).reshape(batch * anchors, -1, axes + 1, axes + 1)
    ridge = row_room[..., :1].square().repeat(1, 1, axes + 1).mul_(_DAMPING).add_(1e-12)

    # Iterative closest points, with Geman-McClure weights.
    for reach in _REACHES:
        sources = Sources(features[:, :reach], ridge, ridge[:, 0, 0])
        predicted = motion.apply(matrix, sources.features)
        partner = proximity.nearest(predicted.view(batch, -1, axes), second.position)
        target = take(second.position, partner).view_as(predicted)
        room = take(second.spacing, partner).view(predicted.shape[:3])
        room = room.minimum(row_room[..., :reach] * motion.magnification(matrix)[..., None])
        error = (target - predicted).square_().sum(3).div_(room.mul_(_TOLERANCE).square_())
        closeness = error.add_(1).reciprocal_().nan_to_num_(0).mul_(is_real[:, None, :reach])
        matrix = motion.fit(Pairs(sources, target, closeness.square(), predicted), matrix)

    def by_side(values: Tensor) -> Tensor:
        return values.reshape(batch, anchors, sides, -1, *values.shape[2:]).transpose(1, 2)

    support = closeness.sum(2) * closeness.shape[2] ** -0.5
    return by_side(matrix[..., :axes, :axes]), by_side(support)
