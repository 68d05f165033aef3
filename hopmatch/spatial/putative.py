"""Hypotheses for rows that may take only the columns on a list, most of which are wrong.

A match by itself says nothing of the turn and the scale, so it gets its frame from a few others that agree with it.
The constants were chosen with those of `listed`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch.spatial.items import take, upload
from hopmatch.spatial.motions import MOTIONS
from hopmatch.spatial.motions.base import Motion, Pairs, Sources
from hopmatch.spatial.propose import Candidates, Hypotheses
from hopmatch.spatial.search import Search
from hopmatch_kernels import agreement, proximity
from hopmatch_kernels.links import SLOTS

MOST_MATCHES = 6000  # That frames are sought among.
_SEEDS = 3
_FRAMES_PER_MATCH = 100.0  # About how many are tried.
_FAR = 1e6  # Radii. Only padding lies further.

_ANCHORS = 1200  # In the plane: the matches that get a frame in one attempt ...
_NEURONS = 96  # ... and the best of them, which make the network.
_TOLERANCE = 0.06
_SOFTENING = 0.7  # The power that turns support into an output.
_STRAIN = 0.25

_ANCHORS_IN_SPACE = 600
_NEURONS_IN_SPACE = 32
_STRAIN_IN_SPACE = 0.05
_TOLERANCES = 0.7, 0.2, 2.5  # Of a distance, in spacings of the first set, which in a scan is about a voxel.
_DEVIATIONS = 2.0  # The same in units of a noise that was given.
_REACH = 2.0  # In tolerances: how far a pair may lie from its motion, and still support it.
_REWEIGHINGS = 3
_SCALE_BINS = 300  # Of the histogram of the logs of ratios of distances ...
_MOST_LOG_SCALE = 1.5  # ... which reaches so far either side of the ratio of the sets' radii.
_LAGS = 8  # Each match is compared with so many of the next for it.


@dataclass(frozen=True, eq=False)
class _Matches:
    """The first match on the lists of N rows of each problem.

    Attributes:
        rows: (B, N) int64.
        columns: (B, N) int32, or -1 on padding.
        first: (B, N, D) the places of the rows.
        second: (B, N, D) those of the columns.
    """

    rows: Tensor
    columns: Tensor
    first: Tensor
    second: Tensor

    def candidates(self, chosen: Tensor, output: Tensor, frame: Tensor, strain: float) -> Candidates:
        """A neuron for each of the matches `chosen` (B, a), with an output (B, S, a) and a frame (B, S, a, D, D)."""
        column = take(self.columns, chosen)[:, None]
        output = output.nan_to_num_(0).mul_(column >= 0)
        empty_slots = 0, SLOTS - 1
        column = pad(column.where(output > 0, -1)[..., None], empty_slots, value=-1)
        frame = frame[:, :, :, None].expand(-1, -1, -1, SLOTS, -1, -1)
        return Candidates(take(self.rows, chosen), column, pad(output[..., None], empty_slots), frame, strain)


def size_of(count: int, axes: int) -> int:
    """About the numbers in the largest tensor of a problem with so many matches."""
    return 100 * count + (min(count, MOST_MATCHES) ** 2 // 32 if axes == 3 else 0)


def hypotheses(search: Search, rows: Tensor) -> Iterator[Hypotheses]:
    """From the first matches of the different `rows` (B, N) int64, the most promising first and any padding last."""
    problem = search.problem
    columns = take(problem.alike[:, 0, :, 0], rows)
    second = take(problem.second.position, columns.clamp(min=0))
    matches = _Matches(rows, columns, take(problem.first.position, rows), second)
    attempts = _in_the_plane if second.shape[2] == 2 else _in_space
    tries = _FRAMES_PER_MATCH * problem.first.counts
    for proposed in attempts(search, matches):
        yield replace(proposed, rounds=1, keeps_all=True, tries=tries)


def _in_the_plane(search: Search, matches: _Matches) -> Iterator[Hypotheses]:
    """Right matches that are neighbours in one view are so in the other. So neighbours are sought in both at once."""
    both = torch.cat([matches.first, matches.second], 2)
    batch, count, _ = both.shape
    sides = 1 + search.options.allow_mirror
    for start in range(0, count, _ANCHORS):
        anchors = both[:, start : start + _ANCHORS]
        index, distance = proximity.nearest_few(anchors, both)
        offset = take(both, index) - anchors[:, :, None]
        offset.masked_fill_(distance[..., None] > _FAR, torch.nan)
        before, after = offset.flatten(0, 1).mT.split(2, 1)
        maps = agreement.local_maps(before, after, _TOLERANCE)
        support, frame = (part[:, :sides].unflatten(0, (batch, -1)) for part in maps)

        best, chosen = support.amax(2).topk(min(_NEURONS, support.shape[1]))
        output = (take(support, chosen) / best[:, :1, None]).pow_(_SOFTENING)
        candidates = matches.candidates(chosen + start, output.mT, take(frame, chosen).transpose(1, 2), _STRAIN)
        proposed = search.propose(candidates, _SEEDS)
        assert proposed.state is not None
        # Each seed may have found one face of the scene, so the last starts from the pairs of all.
        proposed.state[:, _SEEDS - 1] = proposed.state[:, :_SEEDS].amax(1)
        proposed.matrix[:, _SEEDS - 1] = proposed.matrix[:, 0]
        yield proposed


def _in_space(search: Search, matches: _Matches) -> Iterator[Hypotheses]:
    """Right matches keep their distances, or failing that their ratio.

    Unless a motion is named, none richer is tried: it could squash a room onto a wall, whose patches all look alike.
    """
    problem = search.problem
    options = search.options
    ratio = upload(problem.first.radius / problem.second.radius, matches.first.device)
    is_named = len(options.motions) == 1
    scales = [(ratio, options.searched if is_named else MOTIONS["rigid"])]
    if not options.searched.keeps_scale:
        scales.append((_commonest_scale(matches), options.searched if is_named else MOTIONS["similarity"]))
    factors = _TOLERANCES[:1] if problem.is_noise_known else _TOLERANCES
    for factor in factors:
        for scale, motion in scales:
            spacing = problem.first.median(problem.first.spacing) * scale
            tolerance = _DEVIATIONS * problem.least_noise if problem.is_noise_known else factor * spacing
            yield _keeping_distances(search, matches, scale, tolerance, motion)


def _commonest_scale(matches: _Matches) -> Tensor:
    """(B,) the mode of the ratios of distances in the second set to those in the first."""
    both = torch.stack([matches.first, matches.second])
    apart = torch.cat([(both - both.roll(lag, 2)).norm(dim=3) for lag in range(1, _LAGS + 1)], 2)
    width = 2 * _MOST_LOG_SCALE / _SCALE_BINS
    log_ratio = (apart[1] / apart[0]).log_()
    bins = (log_ratio + _MOST_LOG_SCALE).div_(width).nan_to_num_(0).clamp_(0, _SCALE_BINS).long()
    counts = torch.zeros_like(bins[:, :1]).repeat(1, _SCALE_BINS + 1)
    counts.scatter_add_(1, bins, torch.ones_like(bins))
    fullest = counts[:, 1:-1].argmax(1)  # The end bins hold all that is out of range.
    middle = fullest + 1.5  # Of that bin, counting the first again.
    return (middle * width - _MOST_LOG_SCALE).exp()


def _keeping_distances(
    search: Search, matches: _Matches, scale: Tensor, tolerance: Tensor, motion: Motion
) -> Hypotheses:
    """Fit a motion to each of the best anchors with its partners, and score it on all matches as MSAC does."""
    batch, count, _ = matches.first.shape
    scaled = (matches.first * scale[:, None, None]).where((matches.columns >= 0)[..., None], torch.nan)
    anchors = torch.arange(min(count, _ANCHORS_IN_SPACE), device=scale.device).expand(batch, -1)
    partners, counts = agreement.rigid_partners(scaled, matches.second, tolerance, anchors)
    chosen = counts.sum(2).topk(min(_NEURONS_IN_SPACE, anchors.shape[1])).indices
    group = torch.cat([chosen[..., None], take(partners, chosen)], 2)
    is_member = pad(take(counts, chosen) > 0, (1, 0), value=True)

    limit = (_REACH * tolerance).square()[:, None, None]
    matrix = _rigid_fits(take(matches.first, group), take(matches.second, group), is_member, scale, limit)
    rigid = MOTIONS["rigid"]
    error = (rigid.apply(matrix, rigid.lift(matches.first)) - matches.second[:, None]).square_().sum(3)
    support = (1 - error / limit).clamp_(min=0).nan_to_num_(0).sum(2)
    output = support / support.amax(1, keepdim=True)
    candidates = matches.candidates(chosen, output[:, None], matrix[:, None, :, :3, :3], _STRAIN_IN_SPACE)
    return search.propose(candidates, _SEEDS, motion)


def _rigid_fits(source: Tensor, target: Tensor, is_member: Tensor, scale: Tensor, limit: Tensor) -> Tensor:
    """(B, a, 4, 4) for groups of pairs (B, a, k, 3). Those whose squared error passes `limit` count little."""
    rigid = MOTIONS["rigid"]
    groups = source.shape[:2]
    features = rigid.lift(source.flatten(0, 1))
    sources = Sources(features, features[:, :1], scale.repeat_interleave(groups[1]))
    target = target.flatten(0, 1)[:, None]
    matrix = torch.eye(4, device=scale.device).expand(len(features), 1, 4, 4)
    weight = is_member.float()
    for _ in range(_REWEIGHINGS):
        matrix = rigid.fit(Pairs(sources, target, weight.flatten(0, 1)[:, None], target), matrix)
        error = (rigid.apply(matrix, features) - target).square_().sum(3).view_as(weight)
        weight = is_member / (1 + error / limit).square_()
    return matrix.view(*groups, 4, 4)
