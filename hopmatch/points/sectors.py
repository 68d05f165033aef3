"""The published search for a configuration: every combination of objects from left to right, sector by sector."""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hopmatch._arrays import Boundary
from hopmatch.geometry.transform import apply, fit
from hopmatch.points.location import Location, judged, place
from hopmatch.points.metrics import distance_ratio_similarity, position_relation_similarity

MOST_COMBINATIONS = 2_000_000
_LEAST_DISTANCE_RATIO = 0.95
_DISTANCE_WEIGHT = 0.75
_KEPT = 10


class Circle(NamedTuple):
    """A panorama, in its own pixels."""

    width: float
    image_width: float  # What the camera sees of it.
    centre: Tensor  # (2,) of the camera's image, in that image's pixels


def search_sectors(boundary: Boundary, query: Tensor, reference: Tensor, circle: Circle | None) -> Location:
    """Without a `circle`, the whole reference is one sector."""
    states, matrices = _best_combinations(query, reference, *(circle[:2] if circle else (math.inf, math.inf)))
    places = []
    for state, matrix in zip(states, matrices, strict=True):
        azimuth = float(apply(matrix, circle.centre)[0]) * 360 / circle.width % 360 if circle else math.nan
        places.append(place(boundary, query, reference[state], state, matrix, math.nan, azimuth))
    return judged(boundary, places, states[0] if places else states.new_full((len(query),), -1))


def _best_combinations(query: Tensor, reference: Tensor, width: float, image_width: float) -> tuple[Tensor, Tensor]:
    """The best assignments (H, n) and their transforms. Sectors are 1.5 images wide and do not wrap."""
    count, (x, order) = len(query), reference[:, 0].sort(stable=True)
    starts = np.arange(0, max(width - image_width, 1e-9), image_width / 2) if math.isfinite(width) else [-math.inf]
    sectors = {tuple(order[(x >= start) & ~(x >= start + 1.5 * image_width)].tolist()) for start in starts}
    if (total := sum(math.comb(len(sector), count) for sector in sectors)) > MOST_COMBINATIONS:
        raise ValueError(
            f"The classic search would try {total:.3g} combinations, over {MOST_COMBINATIONS:,}. Use the default."
        )
    every = sorted({chosen for sector in sectors for chosen in combinations(sector, count)})
    states = order.new_tensor(every).view(-1, count)[:, query[:, 0].argsort(stable=True).argsort()]
    distance = torch.cat([distance_ratio_similarity(query, reference[part]) for part in states.split(2**14)])
    states, distance = states[distance > _LEAST_DISTANCE_RATIO], distance[distance > _LEAST_DISTANCE_RATIO]
    position = torch.cat([position_relation_similarity(query, reference[part]) for part in states.split(2**12)])
    score = _DISTANCE_WEIGHT * distance + (1 - _DISTANCE_WEIGHT) * position
    states = states[score.argsort(descending=True, stable=True)[:_KEPT]]
    return states, fit(query, reference[states], torch.ones_like(states).double(), torch.eye(3).to(query))
