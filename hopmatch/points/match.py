"""The public point matching call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hopmatch._arrays import Array, Boundary, Device, Floats
from hopmatch._calls import public
from hopmatch._checks import positive_number
from hopmatch.points.descriptors import most_alike, take_descriptors
from hopmatch.solvers.base import Solver
from hopmatch.spatial import neighbourhoods
from hopmatch.spatial.batches import in_batches, paired_lists
from hopmatch.spatial.inputs import is_list_of_sets, refuse_collinear, take_points
from hopmatch.spatial.items import Items, upload
from hopmatch.spatial.match import Match
from hopmatch.spatial.motions import MOTIONS, MotionName
from hopmatch.spatial.outcome import Outcome
from hopmatch.spatial.priors import take_prior
from hopmatch.spatial.problem import Problem, worth_of_ranks
from hopmatch.spatial.propose import Hypotheses
from hopmatch.spatial.search import Options, Search
from hopmatch.spatial.transform import Transform

_SEEDS = 6
_CROWDED = 0.85  # A share of the median spacing.
MOST_POINTS = 6000
_ATTEMPTS = 4  # With different points of the first set as anchors, until one gives a match.


@dataclass(frozen=True, eq=False)
class _Pair:
    first: Floats
    second: Floats
    descriptors: tuple[Tensor, Tensor] | None
    prior: Transform | None

    @property
    def kind(self) -> tuple[int, bool, bool]:
        return self.first.shape[1], self.descriptors is not None, self.prior is not None


@public
def match_points(
    first: Array,
    second: Array,
    noise: float | None = None,
    *,
    motion: MotionName = "auto",
    descriptors: tuple[Array, Array] | None = None,
    prior: Any = None,
    allow_mirror: bool = False,
    solver: Solver | None = None,
    trace: bool = False,
    device: Device = None,
) -> Any:
    """Pair two sets of points in the plane or in space, under any rotation, with outliers on both sides."""
    noise = None if noise is None else positive_number(noise, "noise")
    given = paired_lists(first, second, prior, is_list_of_sets)
    is_list = is_list_of_sets(first) or is_list_of_sets(second)
    boundary = Boundary.of(*(points for pair in given for points in pair[:2]), device=device, work=0)
    described = take_descriptors(descriptors, len(given), is_list)
    pairs = [_take_pair(*pair, own, boundary) for pair, own in zip(given, described, strict=True)]

    def solve(places: list[int]) -> list[Match]:
        batch = [pairs[at] for at in places]
        options = Options.of(motion, batch[0].first.shape[1], allow_mirror, solver, trace)
        outcome = Outcome(_search(batch, noise, options, boundary.device), boundary)
        return [Match.of(outcome, at) for at in range(len(batch))]

    sizes = [neighbourhoods.size_of(len(pair.first), *pair.second.shape) for pair in pairs]
    matches = in_batches(sizes, [pair.kind for pair in pairs], boundary.device, solve)
    return matches if is_list else matches[0]


def _take_pair(first: Array, second: Array, prior: Any, descriptors: Any, boundary: Boundary) -> _Pair:
    own = take_points(first, "first", (2, 3), 3, MOST_POINTS)
    other = take_points(second, "second", own.shape[1:], 3, MOST_POINTS)
    if own.shape[1] == 3:
        refuse_collinear(own, "first")
    if descriptors is not None:
        descriptors = descriptors.checked(len(own), len(other), boundary)
    return _Pair(own, other, descriptors, None if prior is None else take_prior(prior, own.shape[1]))


def _search(pairs: Sequence[_Pair], noise: float | None, options: Options, device: torch.device) -> Search:
    first = Items.of([pair.first for pair in pairs], device)
    second = Items.of([pair.second for pair in pairs], device)
    problem = Problem.of_points(first, second, noise)
    if pairs[0].descriptors is not None:
        alike = most_alike([pair.descriptors for pair in pairs], first.points.shape[1])
        worth = upload(worth_of_ranks(second.counts, alike.shape[2]), device)
        problem = replace(problem, alike=alike[:, None], worth=worth)
    search = Search(problem, options, None if pairs[0].prior is None else [pair.prior for pair in pairs])
    return search.run(_attempts(search))


def _attempts(search: Search) -> Iterator[Hypotheses]:
    problem = search.problem
    batch, count, axes = problem.first.points.shape
    spacing = problem.first.spacing
    is_crowded = spacing < _CROWDED * problem.first.median(spacing)[:, None]  # There, noise blurs a neighbourhood.
    shuffle = upload(np.random.default_rng(0).random(count), spacing.device) + 0.3 * is_crowded
    framings = [neighbourhoods.SIMILAR[axes]]
    if axes == 2 and search.options.searched.freedoms(axes) > 4:
        framings.append(neighbourhoods.SHEARED)
    anchors = [islice(neighbourhoods.anchor_sets(problem, framing, shuffle), _ATTEMPTS) for framing in framings]
    for attempt in range(_ATTEMPTS):
        for framing, sets in zip(framings, anchors, strict=True):
            if (rows := next(sets, None)) is not None:
                candidates = neighbourhoods.look_alikes(problem, rows, framing)
                yield search.propose(candidates, _SEEDS)
                if len(search.options.motions) > 1 and framing is framings[0] and attempt == 0:
                    yield search.propose(candidates, _SEEDS, MOTIONS["similarity"])  # Few pairs say more under it.
