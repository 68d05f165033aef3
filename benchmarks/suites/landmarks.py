"""15 to 50 landmarks without descriptors, on two different cars or on frames of a house that are 50 to 90 apart.
hopmatch gets them at a random turn and scale. "recall" counts its pairs even where it calls them ambiguous, and "found
recall" only where it does not. Coherent point drift has no verdict, so its answers all count as found. It gets them
upright, is told whether there are outliers, and has its moved points paired by the Hungarian method. The constants of
both were chosen on the first, third, fifth... pair of cars, and the others were held out. Without the public sets, the
landmarks are generated.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import hopmatch as hm
from benchmarks.harness.hungarian import ablation
from benchmarks.harness.model import Call, Case, Contender, Settings, ours
from benchmarks.problems import landmarks
from hopmatch.scores import pair_scores

# The best settings that were tried, and the distance in radii beyond which points are not paired.
_CLEAN = {"alpha": 0.5, "beta": 2.0, "w": 0.2}, 3.0
_WITH_OUTLIERS = {"alpha": 2.0, "beta": 1.2, "w": 0.0}, 0.3


def checks(device: str) -> Iterator[tuple[str, bool]]:
    case = landmarks.bent(30, 0)
    yield "bent landmarks are paired", _score([case], _solve([case], 0, device=device), 0)["found recall"] > 85


def cases(settings: Settings) -> Iterator[Case]:
    sets = {}
    if settings.data and not settings.quick:
        for path in sorted(settings.data.rglob("car-landmarks.csv")):
            for outliers in 0, 10:
                made = landmarks.cars(path, outliers)
                sets[f"cars, {outliers} outliers, tuned on"] = made[::2]
                sets[f"cars, {outliers} outliers, held out"] = made[1::2]
        for path in settings.data.rglob("house-landmarks.csv"):
            sets["a house"] = landmarks.houses(path)
    if not sets:
        sets["bent shapes"] = [landmarks.bent(30, seed) for seed in range(3 if settings.quick else 20)]
    for name, made in sets.items():
        solve = partial(_solve, made)
        score = partial(_score, made)
        peer = Contender("pycpd, upright", "peer", partial(coherent_point_drift, made), score)
        contenders = [*ours(settings, solve, score), ablation(solve, score), peer]
        yield Case(f"landmarks of {name}", f"pairs: {len(made)}", contenders, len(made))


def _solve(made: list[landmarks.Case], seed: int, **options: Any) -> Any:
    match = hm.match_points(made[seed].turned, made[seed].second, **options)
    return match.assignment, match.found


def _score(made: list[landmarks.Case], result: tuple[Any, bool], seed: int) -> dict[str, float]:
    assignment, found = result
    scores = pair_scores(assignment, made[seed].truth)
    scores |= {"found %": 100.0 * found, "found recall": scores["recall"] * found}
    return scores if (assignment >= 0).any() else scores | {"precision": np.nan}


def coherent_point_drift(made: list[landmarks.Case]) -> Call:
    from pycpd import DeformableRegistration

    def call(seed: int) -> Any:
        first, second = _normalised(made[seed].upright), _normalised(made[seed].second)
        drift, reach = _WITH_OUTLIERS if (made[seed].truth < 0).any() else _CLEAN
        moved, _ = DeformableRegistration(X=second, Y=first, tolerance=1e-5, **drift).register()
        cost = np.minimum(cdist(moved, second), reach) ** 2
        rows, columns = linear_sum_assignment(cost)
        assignment = np.full(len(first), -1)
        assignment[rows] = np.where(cost[rows, columns] < reach**2, columns, -1)
        return assignment, True

    return call


def _normalised(points: Any) -> Any:
    centred = points - points.mean(0)
    return centred / np.sqrt(np.square(centred).sum(1).mean())
