"""An index of a large map, which tells the few places that a query could show.

A point and three of its nearest have a code that no similarity changes, as in astrometry.net (Lang et al., 2010).
"""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from hopmatch._arrays import Floats
from hopmatch.spatial.items import Items

LEAST_POINTS = 15_000  # Of a map. From about here, building the index takes less than one search without it.
_MAP_NEIGHBOURS = 5  # They give ten codes a point.
_QUERY_NEIGHBOURS = 6  # One more, since a query has spurious points among them.
_LOOK_ALIKES = 6  # Codes of the map for each of the query's. At 2% of noise, about so many lie as near as the true one.
_NOWHERE = 9.0  # The code of points that lie in one place. All others lie within 1.


class QuadIndex:
    """Of the one set of some Items in the plane."""

    def __init__(self, items: Items) -> None:
        from scipy.spatial import KDTree

        codes = _codes(items, np.arange(items.counts[0]), _MAP_NEIGHBOURS)
        self._per_point = codes.shape[1]
        self._tree = KDTree(codes.reshape(-1, 4), leafsize=32, balanced_tree=False, compact_nodes=False)

    def shortlist(self, query: Items, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """The points of the map that have a code like one of those `rows`, as they are or mirrored."""
        codes = _codes(query, rows, _QUERY_NEIGHBOURS).reshape(-1, 4)
        mirrored = codes * (1, -1, 1, -1)
        _, found = self._tree.query(np.concatenate([codes, mirrored]), _LOOK_ALIKES)
        return np.unique(found // self._per_point)


def _codes(items: Items, rows: NDArray[np.int64], neighbours: int) -> Floats:
    """(rows, triples, 4) the offsets of the two nearer of each three neighbours, over that of the farthest."""
    places = items.points[0] @ (1, 1j)
    nearest = items.nearest[0][0].numpy(force=True)[rows, 1 : 1 + neighbours]
    triples = list(combinations(range(nearest.shape[1]), 3))
    offsets = (places[nearest] - places[rows, None])[:, triples]
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        ratios = np.ascontiguousarray(offsets[..., :2] / offsets[..., 2:])
    return np.nan_to_num(ratios.view(np.float64), copy=False, nan=_NOWHERE, posinf=_NOWHERE, neginf=_NOWHERE)
