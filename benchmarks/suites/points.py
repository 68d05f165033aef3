"""Clustered points with 40% outliers on each side, at any rotation and scale, and recognition among rendered views of
polyhedra. Scenes are 2 degrees off their stored view, have noisy corners and miss a fifth of their faces.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import hopmatch as hm
from benchmarks.harness.hungarian import ablation
from benchmarks.harness.model import Case, Contender, Settings, ours, ready
from benchmarks.problems import points, views
from hopmatch.scores import pair_scores


def checks(device: str) -> Iterator[tuple[str, bool]]:
    for axes in 2, 3:
        case = points.clustered(80, 0, axes, noise=0.1)
        found = hm.match_points(case.first, case.second, case.noise, device=device)
        yield f"points in {axes} dimensions find the true pairs", np.array_equal(found.assignment, case.truth)


def cases(settings: Settings) -> Iterator[Case]:
    for axes in 2, 3:
        for count in (200,) if settings.quick else (200, 632, 2000):
            made = [points.clustered(count, seed, axes) for seed in range(3 if settings.quick or count > 200 else 20)]
            yield Case(f"points in {axes}-D by points", str(count), _contenders(settings, made), len(made), count)

    random = np.random.default_rng(0)
    count = 10 if settings.quick else 60
    poses = views.library(20, 10, random)
    stored = [hm.Regions.from_polygons(views.render(*pose)) for pose in poses]
    shown = random.choice(len(poses), count)
    known = [hm.Regions.from_polygons(views.scene(poses[index], random)) for index in shown]
    unknown = [hm.Regions.from_polygons(views.scene(pose, random)) for pose in views.library(count, 1, random)]

    def recognize(scenes: list[hm.Regions], device: str, seed: int) -> Any:
        return hm.recognize(scenes[seed], stored, device=device)

    for name, scenes, score in [
        (
            "a stored object",
            known,
            lambda ranked, seed: {"first %": 100 * (ranked[0].index == shown[seed]), "found %": 100 * ranked.found},
        ),
        ("an unknown object", unknown, lambda ranked, seed: {"found %": 100 * ranked.found}),
    ]:
        contenders = [
            Contender(f"hopmatch, {device}", "ours", ready(partial(recognize, scenes, device)), score, device)
            for device in settings.devices
        ]
        yield Case(f"recognition of {name}", f"{len(stored)} views", contenders, len(scenes))


def _contenders(settings: Settings, made: list[points.Case]) -> list[Contender]:
    def solve(seed: int, **options: Any) -> Any:
        return hm.match_points(made[seed].first, made[seed].second, made[seed].noise, **options).assignment

    def score(pairs: Any, seed: int) -> dict[str, float]:
        return pair_scores(pairs, made[seed].truth)

    return [*ours(settings, solve, score), ablation(solve, score)]
