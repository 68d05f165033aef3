"""The hypotheses for bare points, in the order in which they are tried."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from torch import Tensor

from hopmatch.spatial import frames, neighbourhoods
from hopmatch.spatial.items import Items, upload
from hopmatch.spatial.motions import MOTIONS
from hopmatch.spatial.propose import Hypotheses
from hopmatch.spatial.search import Search

# Rough choices.
_SEEDS = 5  # On each side.
_CROWDED = 0.85  # A share of the median spacing.
_CROWD_DELAY = 0.3  # The share of the other points that come before the first crowded one.


def for_two_sets(search: Search, most: int) -> Iterator[Hypotheses]:
    """For sets that may overlap anywhere, from up to `most` sets of anchors."""
    yield from from_neighbourhoods(search, _shuffled(search.problem.first), most)


def from_shortlist(search: Search, rows: Tensor, columns: Tensor) -> Iterator[Hypotheses]:
    """From the neighbourhoods of the `rows` (B, a), laid on those of only some `columns` (B, c)."""
    candidates = neighbourhoods.look_alikes(search.problem, rows, frames.SIMILAR[2], columns)
    yield search.propose(candidates, _SEEDS)
    if len(search.options.motions) > 1:
        yield search.propose(candidates, _SEEDS, MOTIONS["similarity"])


def from_neighbourhoods(search: Search, order: Tensor, most: int) -> Iterator[Hypotheses]:
    """From up to `most` sets of anchors, which are taken in the rising `order` (B, n), with each kind of frame."""
    problem = search.problem
    motion = search.options.searched
    axes = problem.first.points.shape[2]
    is_richer = motion.freedoms(axes) > MOTIONS["similarity"].freedoms(axes)
    fewest = min(problem.first.points.shape[1], problem.second.points.shape[1])
    may_shear = is_richer and axes == 2 and fewest > 3
    for attempt, rows in enumerate(islice(neighbourhoods.anchor_sets(problem, order), most)):
        candidates = neighbourhoods.look_alikes(problem, rows, frames.SIMILAR[axes])
        yield search.propose(candidates, _SEEDS)
        if attempt == 0 and len(search.options.motions) > 1:
            yield search.propose(candidates, _SEEDS, MOTIONS["similarity"])  # A few pairs say more under it.
        is_only_attempt = most == 1 or order.shape[1] == rows.shape[1]
        if may_shear and (attempt > 0 or is_only_attempt):
            yield search.propose(neighbourhoods.look_alikes(problem, rows, frames.SHEARED), _SEEDS)


def _shuffled(items: Items) -> Tensor:
    """(B, n) a fixed random order. Points in crowds, where noise blurs a neighbourhood, come later."""
    is_crowded = items.spacing < _CROWDED * items.median(items.spacing)[:, None]
    draws = np.random.default_rng(0).random(items.points.shape[1:2])
    return upload(draws, is_crowded.device) + _CROWD_DELAY * is_crowded
