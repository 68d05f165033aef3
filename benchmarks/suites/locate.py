"""A patch of 16 points, with a quarter spurious and a quarter of the true ones missing, at any rotation and scale; and
5 to 7 objects among 25 in a panorama. "right" has most true pairs, and "invented" is reported but wrong. astroalign is
given all reference points, and runs on the first few patches only. Mirrored patches are nowhere in the map.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree

import hopmatch as hm
from benchmarks.harness.hungarian import ablation
from benchmarks.harness.model import Call, Case, Contender, Settings, ours, ready
from benchmarks.problems import points
from hopmatch.io.points import read_points
from hopmatch.io.regions import read_regions
from hopmatch.scores import pair_scores


def checks(device: str) -> Iterator[tuple[str, bool]]:
    case = points.patch(np.random.default_rng(0).random((500, 2)), 0)
    found = hm.locate(case.first, case.second, case.noise, device=device).assignment
    yield "locate finds the true pairs", pair_scores(found, case.truth)["recall"] > 90


def cases(settings: Settings) -> Iterator[Case]:
    count = 5 if settings.quick else 40
    random = np.random.default_rng(0)
    maps = {
        f"{size} uniform": random.uniform(0, 1000, (size, 2)) for size in (1000, 5000)[: 1 if settings.quick else 2]
    }
    for path in sorted(settings.data.rglob("*")) if settings.data else []:
        if path.name == "stars.csv" or path.match("*counties*.geojson"):
            maps[path.stem] = read_points(path)[0] if path.suffix == ".csv" else read_regions(path).centroids
    for name, reference in maps.items():
        made, mirrored = (
            [points.patch(reference, seed, present) for seed in range(count)] for present in (True, False)
        )
        hungarian = ablation(partial(_solve, made), partial(_score, made))
        yield Case("locate", name, [*_ours(settings, made), hungarian], count)
        yield Case("locate, mirrored", name, _ours(settings, mirrored), count)
        if len(reference) == 1000 or (name == "stars" and not settings.quick):  # It takes minutes on larger maps.
            peer = Contender("astroalign", "peer", partial(astroalign, made), partial(_score, made))
            yield Case("locate, beside astroalign", name, [*_ours(settings, made), peer], 1 if settings.quick else 5)

    azimuths = np.linspace(0, 360, 3 * count, endpoint=False)
    skylines = [points.skyline(azimuth, seed) for seed, azimuth in enumerate(azimuths)]

    def heading(seed: int, **options: Any) -> hm.Location:
        sizes = points.FIELD_OF_VIEW, points.IMAGE, points.PANORAMA
        return hm.locate_in_panorama(skylines[seed].first, skylines[seed].second, *sizes, **options)

    def score(where: hm.Location, seed: int) -> dict[str, float]:
        error = abs((where.azimuth - azimuths[seed] + 180) % 360 - 180)
        return {f"within {limit} degrees %": 100 * (where.found and error < limit) for limit in (0.2, 1)}

    contenders = [*ours(settings, heading, score), ablation(heading, score)]
    contenders.append(Contender("classic sectors", "stage", ready(partial(heading, preset="classic")), score))
    yield Case("locate in a panorama", f"{len(skylines)} headings", contenders, len(skylines))


def _ours(settings: Settings, made: list[points.Case]) -> list[Contender]:
    return ours(settings, partial(_solve, made), partial(_score, made))


def _solve(made: list[points.Case], seed: int, **options: Any) -> Any:
    where = hm.locate(made[seed].first, made[seed].second, made[seed].noise, **options)
    return where.assignment if where.found else None


def _score(made: list[points.Case], pairs: Any, seed: int) -> dict[str, float]:
    scores = {"recall": 0.0, "precision": np.nan} if pairs is None else pair_scores(pairs, made[seed].truth)
    right = scores["recall"] > 50
    return {
        "right %": 100 * right,
        "invented %": 100 * (pairs is not None and not right),
        "precision": scores["precision"],
    }


def astroalign(made: list[points.Case], most: int | None = None) -> Call:
    from astroalign import MaxIterError, find_transform

    def call(seed: int) -> Any:
        case = made[seed]
        try:
            transform, _ = find_transform(case.first, case.second, max_control_points=most or len(case.second))
        except MaxIterError:
            return None
        apart, nearest = KDTree(case.second).query(transform(case.first))
        return np.where(apart < 4 * case.noise, nearest, -1)

    return call
