"""The hypotheses for bare points, in the order in which they are tried."""

from collections.abc import Iterator
from itertools import islice, zip_longest

import numpy as np
from torch import Tensor

from hopmatch.spatial import neighbourhoods
from hopmatch.spatial.items import Items, upload
from hopmatch.spatial.motions import MOTIONS
from hopmatch.spatial.propose import Hypotheses
from hopmatch.spatial.search import Search

_SEEDS = 6  # On each side.
_CROWDED = 0.85  # A share of the median spacing.
_CROWD_DELAY = 0.3  # The share of the other points that come before the first crowded one.


def from_neighbourhoods(search: Search, order: Tensor, most: int) -> Iterator[Hypotheses]:
    """From up to `most` sets of anchors, which are taken in the rising `order` (B, n), with each kind of frame."""
    problem, motion = search.problem, search.options.searched
    axes = problem.first.points.shape[2]
    is_richer = motion.freedoms(axes) > MOTIONS["similarity"].freedoms(axes)
    framings = [neighbourhoods.SIMILAR[axes]]
    if is_richer and axes == 2 and min(problem.first.points.shape[1], problem.second.points.shape[1]) > 3:
        framings.append(neighbourhoods.SHEARED)
    anchors = (islice(neighbourhoods.anchor_sets(problem, framing, order), most) for framing in framings)
    for attempt, sets in enumerate(zip_longest(*anchors)):
        for framing, rows in zip(framings, sets, strict=True):
            if rows is None:
                continue
            candidates = neighbourhoods.look_alikes(problem, rows, framing)
            yield search.propose(candidates, _SEEDS)
            if attempt == 0 and framing is framings[0] and len(search.options.motions) > 1:
                yield search.propose(candidates, _SEEDS, MOTIONS["similarity"])  # A few pairs say more under it.


def shuffled(items: Items) -> Tensor:
    """(B, n) a fixed random order. Points in crowds, where noise blurs a neighbourhood, come later."""
    is_crowded = items.spacing < _CROWDED * items.median(items.spacing)[:, None]
    draws = np.random.default_rng(0).random(items.points.shape[1:2])
    return upload(draws, is_crowded.device) + _CROWD_DELAY * is_crowded
