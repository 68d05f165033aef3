"""Sets of regions. A shape is a list of parts, and a part is a list of rings."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import Voronoi

import hopmatch as hm
from hopmatch.scores import overlap_scores, pair_scores, partners
from hopmatch.surfaces.overlaps import Edges, find_overlaps

Shape = list[list[NDArray[Any]]]
Random = np.random.Generator


@dataclass(frozen=True, eq=False)
class Case:
    """`truth` is (n,) each scene region's partner or -1, or else (n, m) the intersections over union."""

    scene: hm.Regions
    model: hm.Regions
    truth: NDArray[Any]

    def score(self, assignment: NDArray[Any]) -> dict[str, float]:
        return (pair_scores if self.truth.ndim == 1 else overlap_scores)(assignment, self.truth)


def floor_plan(count: int, random: Random) -> list[Shape]:
    """Rows of rooms, most of them of one size."""
    rooms: list[Shape] = []
    y = 0.0
    while len(rooms) < count:
        x = 0.0
        depth = random.choice([4, 4, 5])
        while x < 5 * count**0.5 and len(rooms) < count:
            width = random.choice([3, 3, 3, 3, 4, 6])
            rooms.append([[np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (width - 0.2, depth - 0.2) + (x, y)]])
            x += width
        y += depth + random.choice([0, 2])
    return rooms


def mosaic(count: int, random: Random) -> list[Shape]:
    """The central cells of a random Voronoi diagram."""
    points = random.uniform(-1, 1, (3 * count + 30, 2))
    diagram = Voronoi(np.concatenate([points, 3 * np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])]))
    central = np.argsort(np.hypot(*points.T))[:count]
    return [[[diagram.vertices[diagram.regions[diagram.point_region[point]]]]] for point in central]


def generated(kind: str, count: int, seed: int, **changes: Any) -> Case:
    """`disturbed` for a new "floor plan" or "mosaic"."""
    random = np.random.default_rng(seed)
    return disturbed({"floor plan": floor_plan, "mosaic": mosaic}[kind](count, random), random, **changes)


def disturbed(
    shapes: list[Shape], random: Random, *, missing: float = 0.2, jitter: float = 0.0, bend: float = 0.0,
    mirror: bool = False,
) -> Case:  # fmt: skip
    """Two shuffled copies that each miss a share of the regions. The scene is turned, scaled and moved at random.

    `jitter` moves each region, by a share of the typical region's width. `bend` is a wave across the whole scene, as
    a share of its extent.
    """
    whole = hm.Regions.from_polygons(shapes)
    width = np.median(whole.areas) ** 0.5
    extent = np.ptp(whole.centroids, axis=0).max()
    first, second = (random.permutation(len(shapes))[: round(len(shapes) * (1 - missing))] for _ in range(2))
    phase = random.uniform(0, 7, 2)
    move = similarity(random, mirror)

    def change(shift: NDArray[Any]) -> Callable[[NDArray[Any]], NDArray[Any]]:
        return lambda ring: move(ring + shift + bend * extent * np.sin(ring[:, ::-1] * 5 / extent + phase))

    scene = [mapped(shapes[i], change(random.normal(0, jitter * width, 2))) for i in first]
    model = [shapes[i] for i in second]
    return Case(hm.Regions.from_polygons(scene), hm.Regions.from_polygons(model), partners(first, second))


def similarity(random: Random, mirror: bool = False) -> Callable[[NDArray[Any]], NDArray[Any]]:
    """A random turn, a scale from 0.14 to 7, and a shift."""
    angle = random.uniform(0, 2 * np.pi)
    scale = np.exp(random.uniform(-2, 2))
    shift = random.normal(0, 100, 2)
    linear = scale * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return lambda points: points * (-1 if mirror else 1, 1) @ linear + shift


def mapped(shape: Shape, change: Callable[[NDArray[Any]], NDArray[Any]]) -> Shape:
    return [[change(ring) for ring in part] for part in shape]


def aligned(scene: hm.Regions, model: hm.Regions) -> Case:
    """Two sets in the same coordinates, whose overlaps are the truth."""
    overlaps = find_overlaps(Edges.of(scene.outlines), Edges.of(model.outlines))
    truth = np.zeros((len(scene), len(model)))
    truth[tuple(overlaps.places)] = overlaps.over_union
    return Case(scene, model, truth)


def public(folder: Path, seeds: int) -> Iterator[tuple[str, list[Case]]]:
    """The cases that the files below `folder` allow: patches of counties, states at two scales, buildings, cells."""
    from hopmatch.io.regions import read_features, read_regions

    random = np.random.default_rng(0)
    for path in sorted(folder.rglob("*counties*.geojson")):
        shapes = [parts for parts, _ in read_features(path).values()]
        centroids = hm.Regions.from_polygons(shapes).centroids
        for count in 25, 60, len(shapes):
            patches = [np.argsort(np.hypot(*(centroids - random.choice(centroids)).T))[:count] for _ in range(seeds)]
            yield f"counties, {count}", [disturbed([shapes[i] for i in patch], random) for patch in patches]
    for path in folder.rglob("states-110m.geojson"):
        coarse, fine = (read_features(file).values() for file in (path, path.with_name("states-50m.geojson")))
        truth = partners(*([about["adm1_code"] for _, about in features] for features in (coarse, fine)))
        model = hm.Regions.from_polygons(parts for parts, _ in fine)
        moves = [similarity(random) for _ in range(seeds)]
        scenes = [hm.Regions.from_polygons(mapped(parts, move) for parts, _ in coarse) for move in moves]
        yield "states at two map scales", [Case(scene, model, truth) for scene in scenes]
    for path in folder.rglob("buildings-survey.geojson"):
        cadastre = read_regions(path.with_name("buildings-cadastre.geojson"))
        yield "buildings, survey and cadastre", [aligned(read_regions(path), cadastre)]
    frames = {int(path.stem[6:]): read_regions(path) for path in sorted(folder.rglob("cells-[0-9]*.tif"))}
    for frame, scene in frames.items():
        if after := frames.get(frame + 1):
            yield f"cells, frames {frame} and {frame + 1}", [Case(scene, after, partners(scene.ids, after.ids))]
