"""Derives a semantic net from regions."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from hopmatch._arrays import Floats
from hopmatch.components.net import MOST_COMPONENTS, Component, Relation, SemanticNet
from hopmatch.components.outlines import Fit, contains, fit_shapes, ramp
from hopmatch.surfaces.geometries import is_layer
from hopmatch.surfaces.regions import Regions

_CANDIDATES = 8  # Of a region's nearest others, for its relations.
_SAMPLES = 160  # Along an outline.
_LEAST_CERTAINTY = 0.3


def describe_regions(regions: Regions, *, directions: bool = True, name: str = "") -> SemanticNet:
    """A component per region, named by its id, with the relations between neighbours.

    Args:
        regions: One that is no circle, rectangle, ellipse or trapezoid has the shape "irregular".
        directions: Include above, below, left of and right of. Leave them out if the object may be turned.
        name: The net's name.
    """
    if is_layer(regions):
        regions = Regions.from_polygons(regions)
    if len(regions) > MOST_COMPONENTS:
        raise ValueError(
            f"There are {len(regions)} regions, and the limit is {MOST_COMPONENTS}. Leave out the smallest."
        )
    # A wall is a rectangle whatever its windows.
    solid = Regions.from_polygons(map(regions.outer, range(len(regions))))
    fits = list(map(fit_shapes, [rings[0] for rings in solid.outlines], solid.centroids, solid.covariances))
    relations, nearby = [], [set[int]() for _ in fits]
    is_inside = cache(partial(_is_inside, regions))
    variances, axes = np.linalg.eigh(regions.covariances)
    for i, j, gap in _neighbours(regions, is_inside):
        nearby[i].add(j)
        certainties = _relations(is_inside(i, j), is_inside(j, i), variances[[i, j]], axes[[i, j]], gap)
        certainties |= _directions(regions, i, j) if directions else {}
        relations += [
            Relation(str(regions.ids[i]), word, str(regions.ids[j]), round(certainty, 3))
            for word, certainty in certainties.items()
            if certainty >= _LEAST_CERTAINTY
        ]
    components = [
        _component(str(own), fit, [fits[j] for j in sorted(others, key=lambda j: -regions.areas[j])])
        for own, fit, others in zip(regions.ids, fits, nearby, strict=True)
    ]
    return SemanticNet(tuple(components), tuple(relations), name)


def _component(name: str, fits: dict[str, Fit], nearby: list[dict[str, Fit]]) -> Component:
    """`nearby` holds the fits of its neighbours, the largest first."""
    dimensions = {shape: fit.length / fit.width for shape, fit in fits.items() if shape != "circle"}
    best = (max(other.items(), key=lambda item: item[1].certainty) for other in nearby if other)
    if "circle" in fits and (yardstick := next((fit for shape, fit in best if shape != "circle"), None)):
        dimensions["circle"] = fits["circle"].length / yardstick.length
    shapes = {shape: round(fit.certainty, 3) for shape, fit in fits.items()}
    if (clearest := max(shapes.values(), default=0)) < 0.5:
        shapes["irregular"] = round(1 - clearest, 3)
    return Component(name, shapes, {shape: float(f"{value:.4g}") for shape, value in dimensions.items()})


def _neighbours(regions: Regions, is_inside: Callable[[int, int], bool]) -> Iterator[tuple[int, int, float]]:
    """Ordered pairs whose gap is at most the smaller one's width, or in which one is the other's nearest."""
    from scipy.spatial.distance import cdist

    widths, borders = np.sqrt(regions.areas), [_resampled(rings) for rings in regions.outlines]
    roughly = cdist(regions.centroids, regions.centroids) - widths[:, None] / 2 - widths / 2
    np.fill_diagonal(roughly, np.inf)

    @cache
    def gap_between(i: int, j: int) -> float:
        return cdist(borders[i], borders[j], "sqeuclidean").min() ** 0.5 / min(widths[i], widths[j])

    gaps = {}
    for i, others in enumerate(np.argsort(roughly, 1)[:, : min(_CANDIDATES, len(regions) - 1)].tolist()):
        own = {j: gap_between(min(i, j), max(i, j)) for j in others}
        for j, gap in own.items():
            if gap <= max(1, min(own.values())) or is_inside(i, j):
                gaps[i, j] = gaps[j, i] = gap
    yield from ((i, j, gap) for (i, j), gap in sorted(gaps.items()))


def _resampled(rings: list[Floats]) -> Floats:
    starts, ends = np.concatenate(rings), np.concatenate([np.roll(ring, -1, 0) for ring in rings])
    lengths = np.hypot(*(ends - starts).T)
    along = np.interp(
        np.linspace(0, lengths.sum(), _SAMPLES, endpoint=False), np.r_[0, lengths.cumsum()], range(len(starts) + 1)
    )
    edge = along.astype(int)
    return starts[edge] + (along - edge)[:, None] * (ends - starts)[edge]


def _is_inside(regions: Regions, i: int, j: int) -> bool:
    """Whether region i lies within the outer outline of region j, or in a hole of it."""
    ring = regions.outlines[i][0]
    return bool(contains(regions.outer(j), 0.1 * regions.centroids[i] + 0.9 * ring[:: len(ring) // 12 + 1]).all())


def _relations(is_inside: bool, is_around: bool, variances: Floats, axes: Floats, gap: float) -> dict[str, float]:
    """Of one region to another. `variances` (2, 2) and `axes` (2, 2, 2) are the principal ones of both."""
    if is_inside != is_around:
        return {"inside" if is_inside else "contains": 1.0}
    both_long = ramp((variances[:, 1] / abs(variances[:, 0]).clip(1e-300)).min() ** 0.5, 1.2, 1.5)
    degrees = np.degrees(np.arccos(min(1.0, abs(float(axes[0, :, 1] @ axes[1, :, 1])))))
    aligned = {"parallel to": both_long * ramp(degrees, 25, 10), "perpendicular to": both_long * ramp(degrees, 65, 80)}
    return {"adjacent to": ramp(gap, 0.5, 0.15)} | aligned


def _directions(regions: Regions, i: int, j: int) -> dict[str, float]:
    x, y = (regions.centroids[i] - regions.centroids[j]) * (1, -1 if regions.in_image else 1)
    if (apart := np.hypot(x, y)) < 0.1 * min(regions.areas[[i, j]]) ** 0.5:
        return {}
    cosines = {"above": y / apart, "below": -y / apart, "left of": -x / apart, "right of": x / apart}
    return {word: ramp(cosine, 0.3, 0.6) for word, cosine in cosines.items()}
