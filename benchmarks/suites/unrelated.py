"""Sets that have nothing to do with one another, but share a structure: rows, lattices, repeated parts and plans on
one grid. None should be found. Crops of a brick wall should be found only where they truly overlap.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

import hopmatch as hm
from benchmarks.harness.model import Case, Contender, Settings, ready
from benchmarks.problems import repeats

Score = Callable[[Any, int], dict[str, float]]

_POINTS, _REGIONS = 100, 50  # In each set.
_MISPLACED = 5.0  # Pixels, which is well under a brick's width.


def checks(device: str) -> Iterator[tuple[str, bool]]:
    [pair] = _drawn(repeats.REGIONS["tiles in rows"], 20, 1)
    yield "unrelated rows of tiles are not found", not hm.match_surfaces(*pair, device=device).found


def cases(settings: Settings) -> Iterator[Case]:
    seeds = 3 if settings.quick else 50
    for kind in ["eight rows"] if settings.quick else repeats.POINTS:
        pairs = _drawn(repeats.POINTS[kind], _POINTS, seeds)
        yield _case(settings, "unrelated points", kind, hm.match_points, pairs, _found)
    for kind in ["plans on one grid"] if settings.quick else repeats.REGIONS:
        pairs = _drawn(repeats.REGIONS[kind], _REGIONS, seeds)
        yield _case(settings, "unrelated regions", kind, hm.match_surfaces, pairs, _found)

    for are_apart, with_images in product((True, False), (False, True)):
        crops = [repeats.brick_crops(seed, with_images, are_apart) for seed in range(seeds)]
        name = f"{'apart' if are_apart else 'overlapping'}, {'images' if with_images else 'outlines'}"
        yield _bricks(settings, name, crops)


def _bricks(settings: Settings, name: str, crops: list[tuple[hm.Regions, hm.Regions, Any]]) -> Case:
    def placed(match: hm.SurfaceMatch, seed: int) -> dict[str, float]:
        scene, _, shift = crops[seed]
        paired = scene.centroids[match.assignment >= 0]
        errors = np.linalg.norm(match.transform(paired) - paired - shift, axis=1)
        return _found(match, seed) | {"misplaced %": 100.0 * (match.found and np.median(errors) > _MISPLACED)}

    return _case(
        settings,
        f"crops of a brick wall, {name}",
        f"pairs: {len(crops)}",
        hm.match_surfaces,
        [crop[:2] for crop in crops],
        placed,
    )


def _drawn(make: Callable[[np.random.Generator, int], Any], size: int, count: int) -> list[tuple[Any, Any]]:
    random = np.random.default_rng(0)
    return [(make(random, size), make(random, size)) for _ in range(count)]


def _found(match: Any, seed: int) -> dict[str, float]:
    return {"found %": 100.0 * match.found}


def _case(settings: Settings, group: str, name: str, match: Any, pairs: list[tuple[Any, Any]], score: Score) -> Case:
    def call(device: str, seed: int) -> Any:
        return match(*pairs[seed], device=device)

    contenders = [
        Contender(f"hopmatch, {device}", "ours", ready(partial(call, device)), score, device)
        for device in settings.devices
    ]
    return Case(group, name, contenders, len(pairs))
