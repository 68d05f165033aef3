"""The published search for a configuration: every combination of objects from left to right, sector by sector."""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hopmatch._arrays import Boundary, Floats
from hopmatch.points.location import Location, Place, measures, nowhere
from hopmatch.points.metrics import distance_ratio_similarity, position_relation_similarity
from hopmatch.spatial.selection import best_similarity
from hopmatch.spatial.transform import Transform
from hopmatch.spatial.verdict import Verdict

MOST_COMBINATIONS = 2_000_000
_LEAST_DISTANCE_RATIO = 0.95  # As published, like the next.
_DISTANCE_WEIGHT = 0.75
_KEPT = 10  # The best combinations. A rough choice.


class Circle(NamedTuple):
    """A panorama, in its own pixels."""

    width: float
    image_width: float  # What the camera sees of it.
    centre: Floats  # (2,) of the camera's image, in that image's pixels


def search_sectors(boundary: Boundary, query: Floats, reference: Floats, circle: Circle | None) -> Location:
    """Without a `circle`, the whole reference is one sector."""
    points = boundary.take(query, "query")
    objects = boundary.take(reference, "reference")
    states, matrices = _best_combinations(points, objects, circle)
    places = []
    for state, matrix in zip(states, matrices, strict=True):
        transform = Transform(boundary.give(matrix.clone()))
        columns = state.numpy(force=True)
        azimuth = float(transform(circle.centre)[0]) * 360 / circle.width % 360 if circle else math.nan
        published = measures(query, reference[columns], columns)
        places.append(Place(boundary.give(state.clone()), transform, math.nan, *published, azimuth, "similarity"))
    best = places[0] if places else nowhere(lambda array: boundary.give(torch.from_numpy(array)), len(query))
    verdict: Verdict = "not checked" if places else "not beyond chance"
    return Location(**vars(best), verdict=verdict, start=best.assignment, _source=tuple(places))


def _sectors(reference: Tensor, circle: Circle | None) -> set[tuple[int, ...]]:
    """The objects of each, from left to right. Sectors are 1.5 images wide, half an image apart, and do not wrap."""
    x, order = reference[:, 0].sort(stable=True)
    if circle is None:
        return {tuple(order.tolist())}
    starts = np.arange(0, max(circle.width - circle.image_width, 1e-9), circle.image_width / 2)
    return {tuple(order[(x >= start) & (x < start + 1.5 * circle.image_width)].tolist()) for start in starts}


def _best_combinations(query: Tensor, reference: Tensor, circle: Circle | None) -> tuple[Tensor, Tensor]:
    """The best assignments (H, n) and their transforms."""
    count = len(query)
    sectors = _sectors(reference, circle)
    total = sum(math.comb(len(sector), count) for sector in sectors)
    if total > MOST_COMBINATIONS:
        raise ValueError(
            f"The classic search would try {total:.3g} combinations, over {MOST_COMBINATIONS:,}. Use the default."
        )
    every = sorted({chosen for sector in sectors for chosen in combinations(sector, count)})
    rank_from_left = query[:, 0].argsort(stable=True).argsort()
    states = rank_from_left.new_tensor(every).view(-1, count)[:, rank_from_left]

    distance = torch.cat([distance_ratio_similarity(query, reference[part]) for part in states.split(2**14)])
    is_alike = distance > _LEAST_DISTANCE_RATIO
    states = states[is_alike]
    distance = distance[is_alike]
    position = torch.cat([position_relation_similarity(query, reference[part]) for part in states.split(2**12)])
    score = _DISTANCE_WEIGHT * distance + (1 - _DISTANCE_WEIGHT) * position
    states = states[score.argsort(descending=True, stable=True)[:_KEPT]]
    return states, best_similarity(query, reference[states], torch.ones_like(states).double())
