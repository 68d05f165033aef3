"""The published search for a configuration: every combination of objects from left to right, sector by sector."""

import math
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from hopmatch.geometry.transform import fit
from hopmatch.points.metrics import distance_ratio_similarity, position_relation_similarity

MOST_COMBINATIONS = 2_000_000
_LEAST_DISTANCE_RATIO = 0.95
_DISTANCE_WEIGHT = 0.75
_KEPT = 10


def search_sectors(query: Tensor, reference: Tensor, image_width: float, width: float) -> tuple[Tensor, Tensor]:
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
    states = states[
        (_DISTANCE_WEIGHT * distance + (1 - _DISTANCE_WEIGHT) * position).argsort(descending=True, stable=True)[:_KEPT]
    ]
    return states, fit(query, reference[states], torch.ones_like(states).double(), torch.eye(3).to(query))
