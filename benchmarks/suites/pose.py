"""Pose with no prior and no correspondences. A fifth of the model is hidden and 40% of the detections are clutter.
"right" is within 3 degrees, and "wrong" is reported as found but is not. OpenCV's solvePnPRansac gets all pairs,
100,000 iterations and its fastest solver, P3P; it is slow, so it runs on the first few scenes only, beside hopmatch on
the same. The rows with a prior, and the unrelated lattices, say what they hold.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import hopmatch as hm
from benchmarks.harness.hungarian import ablation
from benchmarks.harness.model import Call, Case, Contender, Settings, ours
from benchmarks.problems import poses


def checks(device: str) -> Iterator[tuple[str, bool]]:
    case = poses.generated(20, 0)
    match = hm.match_pose(case.model, case.image, case.intrinsics, device=device)
    yield "pose finds the true camera", match.found and case.degrees_off(match.rotation) < 1


def cases(settings: Settings) -> Iterator[Case]:
    count = 3 if settings.quick else 20
    sets = {f"{size} points": [poses.generated(size, seed) for seed in range(count)] for size in (20, 70)}
    sets |= dict(poses.public(settings.data, count) if settings.data else [])
    for at, (name, made) in enumerate(sets.items()):
        yield Case("pose", name, [*_ours(settings, made), _ablation(made)], count)
        if at == 0 or (settings.data and not settings.quick):
            few = made[: 1 if settings.quick else 2]
            peer = Contender("OpenCV RANSAC", "peer", partial(ransac, few), partial(_score, few))
            yield Case("pose, beside OpenCV", name, [*_ours(settings, few), peer], len(few))
            absent = [replace(case, model=case.model[:, ::-1] * (1, 1.3, 1)) for case in made[: count // 3]]
            yield Case("pose, object absent", name, _ours(settings, absent), len(absent))
    yield from _hard_cases(settings, count)


def _hard_cases(settings: Settings, count: int) -> Iterator[Case]:
    fifths = [poses.partly_seen(120, 24, 16, seed) for seed in range(count)]
    fours = [replace(case, image=case.pixels()) for case in (poses.generated(4, seed) for seed in range(count))]
    for name, made, deviations in [("24 of 120 points seen", fifths, (3, 0.1)), ("4 exact points", fours, (1, 0.05))]:
        priors = [case.prior(seed, *deviations) for seed, case in enumerate(made)]
        yield Case("pose with a prior", name, [*_ours(settings, made, priors), _ablation(made, priors)], count)
    lattices = [poses.unrelated_lattices(seed) for seed in range(count)]
    yield Case("pose, object absent", "unrelated lattices", _ours(settings, lattices), count)
    if not settings.quick:
        absent = replace(poses.generated(300, 0), model=poses.generated(300, 1).model)
        yield Case("pose, object absent", "400 detections", _ours(settings, [absent]), 1)


def _ours(settings: Settings, made: list[poses.Case], priors: Any = None) -> list[Contender]:
    return ours(settings, partial(_solve, made, priors), partial(_score, made))


def _ablation(made: list[poses.Case], priors: Any = None) -> Contender:
    return ablation(partial(_solve, made, priors), partial(_score, made))


def _solve(made: list[poses.Case], priors: Any, seed: int, **options: Any) -> tuple[bool, Any]:
    case = made[seed]
    match = hm.match_pose(case.model, case.image, case.intrinsics, prior=priors and priors[seed], **options)
    return match.found, match.rotation


def _score(made: list[poses.Case], result: tuple[bool, Any], seed: int) -> dict[str, float]:
    found = result[0]
    degrees = made[seed].degrees_off(result[1])
    right = bool(found and degrees < 3)
    return {"right %": 100 * right, "wrong %": 100 * (found and not right), "degrees": degrees if found else np.nan}


def ransac(made: list[poses.Case], tries: int = 100_000) -> Call:
    import cv2

    def call(seed: int) -> tuple[bool, Any]:
        case = made[seed]
        pairs = case.model.repeat(len(case.image), 0), np.tile(case.image, (len(case.model), 1))
        options: Any = {
            "iterationsCount": tries,
            "reprojectionError": 4,
            "confidence": 0.999,
            "flags": cv2.SOLVEPNP_P3P,
        }
        found, turn, _, _ = cv2.solvePnPRansac(*pairs, case.intrinsics, np.zeros(4), **options)
        return found, cv2.Rodrigues(turn)[0] if found else np.eye(3)

    return call
