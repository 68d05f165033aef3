"""Problems in which a row may take only the columns on its list: the caller's match, or the nearest descriptors.

The constants were chosen on the putative matches of twelve pairs of photographs and five pairs of scans.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from hopmatch.spatial.items import Items, upload
from hopmatch.spatial.problem import Problem
from hopmatch.spatial.search import Options
from hopmatch_kernels import nearby

# Clutter spreads in two dimensions in space too, since scans are of surfaces.
_KNOWN = nearby.Odds(tail=30, reach=16, dimensions=2, toll=1, is_listed=True)
_MEASURED = _KNOWN._replace(tail=3, reach=40)
_WITH_DEPTH = _MEASURED._replace(tail=2, reach=1000)  # At last, in images: one face of a building can stand well out.
_LEAST_NOISE = 0.002  # In radii of the second set, which is about half a pixel.
_GRAIN = 0.1  # In radii. A first motion is off by a share of this.
_LEAST_AREA = 0.1  # A share of the median. Many rows may have chosen one column.
_MOST_ROOM = 4.0  # In radii.
_INDEPENDENT_IN_SPACE = 20  # Pairs. In a scan, whole patches are matched a little beside their place.


def listed(first: Items, second: Items, noise: float | None, alike: Tensor, worth: Tensor) -> Problem:
    """With the lists `alike` (B, n, A) int32, whose ranks have the log odds `worth` (B, A)."""
    problem = Problem.of_points(first, second, noise)
    in_space = first.points.shape[2] == 3
    problem = replace(
        problem,
        columns=problem.columns._replace(room=_room_of_all(second)),
        odds=_KNOWN,
        grain=torch.full_like(problem.grain, _GRAIN),
        alike=alike[:, None],
        worth=worth,
        independent=_INDEPENDENT_IN_SPACE if in_space else problem.independent,
    )
    if noise is None:
        least_noise = torch.full_like(problem.grain, _LEAST_NOISE)
        problem = replace(problem, odds=_MEASURED, least_noise=least_noise)
    if in_space:
        return problem
    return replace(problem, is_noise_known=False, odds=_MEASURED, last_odds=_WITH_DEPTH)


def options_for_lists(options: Options, axes: int) -> Options:
    """Without a translation among the choices in space, where a turn of a degree could hide among the near misses."""
    if axes == 3 and len(options.motions) > 1:
        return replace(options, motions=options.motions[1:])
    return options


def _room_of_all(items: Items) -> Tensor:
    """(B, m) the side of the square that all points would fill at the density around each.

    A wrong column on a list may lie anywhere among them, and is no likelier for there being many.
    """
    distance = items.nearest[1]
    area = distance[..., -1].square() * (math.pi / distance.shape[2])
    area = area.maximum(_LEAST_AREA * items.median(area)[:, None]).clamp_(min=1e-12)
    counts = upload(items.counts[:, None] * 1.0, area.device)
    return area.mul_(counts).sqrt_().clamp_(max=_MOST_ROOM).mul_(items.present)
