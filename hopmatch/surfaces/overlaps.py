"""The areas that the regions of two sets share, measured along horizontal lines.

The plane is cut into bands, and the line through the middle of each stands for it. Lengths along a line are exact.
The work grows with the numbers of regions, of vertices and of overlaps, and not with the extent of the map.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hopmatch._arrays import Floats

Places = NDArray[np.int64]

_BANDS_PER_REGION = 32  # Each cuts its height into so many, so that bands are narrow where regions are small.
_MOST_CROSSINGS = 128  # Of lines and outlines, per region. Surveyed buildings' overlaps are then right to about 1%.
_FEW_CROSSINGS = 2**17  # So many take milliseconds, and are always allowed.


@dataclass(frozen=True, eq=False)
class Edges:
    """The E sides of the outlines of some regions. A point is inside a region if an odd number of its rings hold it.

    Attributes:
        vertices: (E, 2) where each begins.
        following: (E,) the place of the vertex at which it ends.
        region: (E,) its region, in rising order.
    """

    vertices: Floats
    following: Places
    region: Places

    @classmethod
    def of(cls, outlines: Sequence[Sequence[Floats]]) -> Self:
        """From the rings (K, 2) of each region."""
        rings = [ring for region in outlines for ring in region]
        lengths = np.array([len(ring) for ring in rings])
        ends = lengths.cumsum()
        following = np.arange(ends[-1]) + 1
        following[ends - 1] = ends - lengths
        owners = np.repeat(np.arange(len(outlines)), [len(region) for region in outlines])
        return cls(np.concatenate(rings), following, owners.repeat(lengths))

    def levels(self) -> Floats:
        """The heights that cut each region into its own bands."""
        starts = np.flatnonzero(np.diff(self.region, prepend=-1))
        low = np.minimum.reduceat(self.vertices[:, 1], starts)
        high = np.maximum.reduceat(self.vertices[:, 1], starts)
        return np.linspace(low, high, _BANDS_PER_REGION + 1).ravel()

    def crossed(self, heights: Floats) -> tuple[Places, Places]:
        """(E,) each: the first of the lines at these rising heights that each side crosses, and how many it does."""
        below = heights.searchsorted(self.vertices[:, 1])
        return np.minimum(below, below[self.following]), np.abs(below - below[self.following])

    def crossings(self, heights: Floats) -> Places:
        """How many sides cross each of those lines."""
        first, count = self.crossed(heights)
        size = len(heights) + 1
        return (np.bincount(first, minlength=size) - np.bincount(first + count, minlength=size)).cumsum()[:-1]


@dataclass(frozen=True, eq=False)
class Overlaps:
    """The P pairs of regions that overlap.

    Attributes:
        places: (2, P) in the first set and in the second.
        shared: (P,) the areas of their intersections.
        areas: (2, P) their own areas.
    """

    places: Places
    shared: Floats
    areas: Floats

    @property
    def over_union(self) -> Floats:
        """(P,) the intersection over the union."""
        return self.shared / (self.areas.sum(0) - self.shared)


@dataclass(frozen=True, eq=False)
class _Spans:
    """The stretches of the lines that lie inside regions, in the order of their starts.

    A point is held as line + 1j * x, since NumPy orders complex numbers by the real part and then by the imaginary.
    """

    start: NDArray[np.complex128]
    end: NDArray[np.complex128]
    region: Places


def find_overlaps(first: Edges, second: Edges) -> Overlaps:
    """All pairs of a region of each set that overlap. Those of one set may overlap one another too.

    Example:
        >>> import numpy as np
        >>> square = np.array([[0, 0], [2, 0], [2, 2], [0, 2.0]])
        >>> find_overlaps(Edges.of([[square]]), Edges.of([[square + 1]])).shared.round(2).tolist()
        [1.0]
    """
    heights, widths = _lines(first, second)
    spans = _spans(first, heights)
    other = _spans(second, heights)

    def area(start: NDArray[Any], end: NDArray[Any]) -> Floats:
        return (end - start).imag * widths[start.real.astype(np.int64)]

    left, right = _meeting(spans, other)
    starts = np.maximum(spans.start[left], other.start[right])
    ends = np.minimum(spans.end[left], other.end[right])

    # Add up the pieces of each pair of regions.
    shape = first.region[-1] + 1, second.region[-1] + 1
    keys = np.ravel_multi_index((spans.region[left], other.region[right]), shape)
    pairs, pair_of_piece = np.unique(keys, return_inverse=True)
    shared = np.bincount(pair_of_piece, area(starts, ends)).astype(np.float64)

    places = np.array(np.unravel_index(pairs, shape))
    areas = [np.bincount(side.region, area(side.start, side.end)) for side in (spans, other)]
    return Overlaps(places, shared, np.array([areas[0][places[0]], areas[1][places[1]]]))


def _lines(first: Edges, second: Edges) -> tuple[Floats, Floats]:
    """The heights of the lines, and the widths of their bands."""
    levels = np.unique(np.concatenate([first.levels(), second.levels()]))
    crossings = first.crossings(levels) + second.crossings(levels)
    regions = int(first.region[-1] + second.region[-1]) + 2
    allowed = max(_MOST_CROSSINGS * regions, _FEW_CROSSINGS) / len(levels)

    # Where a line would cross many outlines, only a share of the levels is kept.
    shares = allowed / np.maximum(crossings, allowed)
    is_kept = np.diff(np.floor(shares.cumsum()), prepend=-1) > 0
    is_kept[-1] = True
    levels = levels[is_kept]
    return (levels[:-1] + levels[1:]) / 2, np.diff(levels)


def _spans(edges: Edges, heights: Floats) -> _Spans:
    side, line = _ranges(*edges.crossed(heights))
    x, y = edges.vertices[side].T
    run, rise = (edges.vertices[edges.following] - edges.vertices)[side].T
    points = line + 1j * (x + (heights[line] - y) * run / rise)

    # Along a line, the crossings of one region's rings lead in and out by turns.
    order = np.lexsort((points.imag, edges.region[side] * len(heights) + line))
    entries, exits = order.reshape(-1, 2).T
    kept = np.flatnonzero(points[entries] != points[exits])
    kept = kept[points[entries[kept]].argsort()]
    return _Spans(points[entries[kept]], points[exits[kept]], edges.region[side[entries[kept]]])


def _meeting(spans: _Spans, other: _Spans) -> tuple[Places, Places]:
    """The places of each two spans that overlap. One of them starts within the other, and a tie counts once."""
    first = other.start.searchsorted(spans.start, "left")
    holding, held_other = _ranges(first, other.start.searchsorted(spans.end) - first)
    first = spans.start.searchsorted(other.start, "right")
    holding_other, held = _ranges(first, spans.start.searchsorted(other.end) - first)
    return np.concatenate([holding, held]), np.concatenate([held_other, holding_other])


def _ranges(firsts: Places, counts: Places) -> tuple[Places, Places]:
    """All members of ranges of whole numbers: the place of each one's range, and the member itself."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (firsts + counts - counts.cumsum())[owner]
