"""Derives a semantic net from regions."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from hopmatch._arrays import Floats
from hopmatch.components.net import MOST_COMPONENTS, Component, Relation, SemanticNet
from hopmatch.components.outlines import Fit, contains, fit_shapes, ramp
from hopmatch.surfaces.geometries import is_layer
from hopmatch.surfaces.regions import Regions

# All are rough choices. In a pair, the first value has certainty 0 and the second has certainty 1.
_CANDIDATES = 8  # Of a region's nearest others, for its relations.
_SAMPLES = 160  # Along an outline, to measure gaps ...
_PROBES = 12  # ... and to tell whether it lies inside another.
_LEAST_CERTAINTY = 0.3  # Of a relation that is listed.
_CLEAR_SHAPE = 0.5  # A region with no shape this certain is also irregular.
_ADJACENT = 0.5, 0.15  # The gap, over the smaller region's width.
_ELONGATED = 1.2, 1.5  # Length over width. Only a long region has a direction.
_PARALLEL = 25, 10  # Degrees between the long axes.
_PERPENDICULAR = 65, 80
_IN_DIRECTION = 0.3, 0.6  # The cosine between a direction and the line from one centroid to the other.
_CONCENTRIC = 0.1  # Centroids closer than this share of the smaller width lie in no direction.


def describe_regions(regions: Regions, *, directions: bool = True, name: str = "") -> SemanticNet:
    """A component per region, named by its id, with the relations between neighbours.

    Args:
        regions: The parts. One that is no circle, rectangle, ellipse or trapezoid has the shape "irregular".
        directions: Include above, below, left of and right of. Leave them out if the object may be turned.
        name: The net's name.

    Returns:
        The net, for `match_components`.

    Raises:
        ValueError: If there are more than 2,000 regions.

    Example:
        >>> import hopmatch as hm, numpy as np
        >>> labels = np.zeros((60, 80), int)
        >>> labels[5:15, 10:70], labels[15:55, 35:45] = 1, 2
        >>> net = hm.describe_regions(hm.Regions.from_labels(labels))
        >>> [part.shape for part in net.components]
        ['rectangle', 'rectangle']
        >>> [relation.name for relation in net.relations if relation.source == "1"]
        ['adjacent to', 'perpendicular to', 'above']
    """
    if not isinstance(regions, Regions) and is_layer(regions):
        regions = Regions.from_polygons(regions)
    if len(regions) > MOST_COMPONENTS:
        raise ValueError(
            f"There are {len(regions)} regions, and the limit is {MOST_COMPONENTS}. Leave out the smallest."
        )
    # A wall is a rectangle whatever its windows.
    solid = Regions.from_polygons(map(regions.outer, range(len(regions))))
    fits = [
        fit_shapes(rings[0], centroid, covariance)
        for rings, centroid, covariance in zip(solid.outlines, solid.centroids, solid.covariances, strict=True)
    ]
    names = [str(identity) for identity in regions.ids]
    is_inside = cache(partial(_is_inside, regions))
    variances, axes = np.linalg.eigh(regions.covariances)

    relations = []
    neighbours: list[set[int]] = [set() for _ in fits]
    for (i, j), gap in sorted(_gaps_to_neighbours(regions, is_inside).items()):
        neighbours[i].add(j)
        if is_inside(i, j) != is_inside(j, i):
            certainties = {"inside" if is_inside(i, j) else "contains": 1.0}
        else:
            certainties = _side_by_side(variances[[i, j]], axes[[i, j]], gap)
        if directions:
            certainties |= _directions(regions, i, j)
        for word, certainty in certainties.items():
            if certainty >= _LEAST_CERTAINTY:
                relations.append(Relation(names[i], word, names[j], round(certainty, 3)))

    components = []
    for i, others in enumerate(neighbours):
        largest_first = sorted(others, key=lambda j: -regions.areas[j])
        components.append(_component(names[i], fits[i], [fits[j] for j in largest_first]))
    return SemanticNet(tuple(components), tuple(relations), name)


def _component(name: str, fits: dict[str, Fit], nearby: list[dict[str, Fit]]) -> Component:
    """`nearby` holds the fits of its neighbours, the largest first."""
    dimensions = {shape: fit.length / fit.width for shape, fit in fits.items() if shape != "circle"}
    yardstick = _yardstick(nearby) if "circle" in fits else None
    if yardstick:
        dimensions["circle"] = fits["circle"].length / yardstick.length
    shapes = {shape: round(fit.certainty, 3) for shape, fit in fits.items()}
    clearest = max(shapes.values(), default=0)
    if clearest < _CLEAR_SHAPE:
        shapes["irregular"] = round(1 - clearest, 3)
    return Component(name, shapes, {shape: float(f"{value:.4g}") for shape, value in dimensions.items()})


def _yardstick(nearby: list[dict[str, Fit]]) -> Fit | None:
    """A circle has no length over width, so it is measured against its largest neighbour that is no circle."""
    for fits in filter(None, nearby):
        shape, fit = max(fits.items(), key=lambda item: item[1].certainty)
        if shape != "circle":
            return fit
    return None


def _gaps_to_neighbours(regions: Regions, is_inside: Callable[[int, int], bool]) -> dict[tuple[int, int], float]:
    """Gaps over the smaller region's width, of the pairs in which it is at most 1, or one is the other's nearest."""
    from scipy.spatial.distance import cdist

    widths = np.sqrt(regions.areas)
    borders = [_resampled(rings) for rings in regions.outlines]

    @cache
    def gap_between(i: int, j: int) -> float:
        return cdist(borders[i], borders[j], "sqeuclidean").min() ** 0.5 / min(widths[i], widths[j])

    rough_gaps = cdist(regions.centroids, regions.centroids) - widths[:, None] / 2 - widths / 2
    np.fill_diagonal(rough_gaps, np.inf)
    nearest = np.argsort(rough_gaps, 1)[:, : min(_CANDIDATES, len(regions) - 1)]
    gaps = {}
    for i, others in enumerate(nearest.tolist()):
        candidates = {j: gap_between(min(i, j), max(i, j)) for j in others}
        for j, gap in candidates.items():
            if gap <= max(1, min(candidates.values())) or is_inside(i, j):
                gaps[i, j] = gaps[j, i] = gap
    return gaps


def _resampled(rings: list[Floats]) -> Floats:
    """(_SAMPLES, 2) points, evenly spaced along all the rings."""
    starts = np.concatenate(rings)
    ends = np.concatenate([np.roll(ring, -1, 0) for ring in rings])
    lengths = np.hypot(*(ends - starts).T)
    distances = np.linspace(0, lengths.sum(), _SAMPLES, endpoint=False)
    along = np.interp(distances, np.r_[0, lengths.cumsum()], range(len(starts) + 1))
    edge = along.astype(int)
    return starts[edge] + (along - edge)[:, None] * (ends - starts)[edge]


def _is_inside(regions: Regions, i: int, j: int) -> bool:
    """Whether region i lies within the outer outline of region j, or in a hole of it."""
    ring = regions.outlines[i][0]
    vertices = ring[:: len(ring) // _PROBES + 1]
    probes = 0.1 * regions.centroids[i] + 0.9 * vertices  # Drawn inwards, off any border that the two share.
    return bool(contains(regions.outer(j), probes).all())


def _side_by_side(variances: Floats, axes: Floats, gap: float) -> dict[str, float]:
    """How certainly two regions touch and line up, given their principal `variances` (2, 2) and `axes` (2, 2, 2)."""
    squared_elongations = variances[:, 1] / abs(variances[:, 0]).clip(1e-300)
    both_long = ramp(squared_elongations.min() ** 0.5, *_ELONGATED)
    cosine = abs(float(axes[0, :, 1] @ axes[1, :, 1]))
    degrees = np.degrees(np.arccos(min(1.0, cosine)))
    return {
        "adjacent to": ramp(gap, *_ADJACENT),
        "parallel to": both_long * ramp(degrees, *_PARALLEL),
        "perpendicular to": both_long * ramp(degrees, *_PERPENDICULAR),
    }


def _directions(regions: Regions, i: int, j: int) -> dict[str, float]:
    """The certainties that i lies in each direction from j."""
    x, y = regions.centroids[i] - regions.centroids[j]
    up = -y if regions.in_image else y
    apart = np.hypot(x, up)
    if apart < _CONCENTRIC * min(regions.areas[[i, j]]) ** 0.5:
        return {}
    offsets = {"above": up, "below": -up, "left of": -x, "right of": x}
    return {word: ramp(offset / apart, *_IN_DIRECTION) for word, offset in offsets.items()}
