"""Finds the regions that are several on the other side of a match."""

from dataclasses import replace

import numpy as np

from hopmatch._arrays import Floats
from hopmatch.spatial.transform import Transform
from hopmatch.surfaces.overlaps import Edges, Overlaps, find_overlaps
from hopmatch.surfaces.regions import Regions

Parts = dict[int, tuple[int, ...]]

_MOST = 0.5  # The share of a part that lies in its whole, and of a whole that its parts cover, is above this.
_RING_VERTICES = 256  # Traced rings are thinned to so many, since a smooth transform is slow to apply.


def splits_and_merges(scene: Regions, model: Regions, transform: Transform) -> tuple[Parts, Parts]:
    """The model's regions that make up each one of the scene, and the reverse, wherever there are several."""
    edges = Edges.of(_outlines(scene))
    moved = np.nan_to_num(transform(edges.vertices), posinf=0, neginf=0)  # A vertex may lie on the horizon.
    overlaps = find_overlaps(replace(edges, vertices=moved), Edges.of(_outlines(model)))
    return _parts(overlaps, 0), _parts(overlaps, 1)


def _outlines(regions: Regions) -> list[list[Floats]]:
    if not regions.in_image:
        return regions.outlines
    return [[ring[:: 1 + len(ring) // _RING_VERTICES] for ring in rings] for rings in regions.outlines]


def _parts(overlaps: Overlaps, side: int) -> Parts:
    """Those of the wholes on one side."""
    wholes = overlaps.places[side]
    parts = overlaps.places[1 - side]
    inside = np.flatnonzero(overlaps.shared > _MOST * overlaps.areas[1 - side])

    # Polygons may be nested. A part then belongs to the whole that it fits best.
    inside = inside[np.argsort(-overlaps.over_union[inside], kind="stable")]
    inside = inside[np.unique(parts[inside], return_index=True)[1]]

    counts = np.bincount(wholes[inside])
    covered = np.bincount(wholes[inside], overlaps.shared[inside] / overlaps.areas[side, inside])
    found: dict[int, list[int]] = {whole: [] for whole in np.flatnonzero((counts > 1) & (covered > _MOST)).tolist()}
    for whole, part in zip(wholes[inside].tolist(), parts[inside].tolist(), strict=True):
        if whole in found:
            found[whole].append(part)
    return {whole: tuple(members) for whole, members in found.items()}
