"""Putative matches. hopmatch is not told the motion, and only answers that are found count. In space, "right" is
within 5 degrees and 0.6 m, or 0.15 m in a room, and "wrong" is reported but not right; KISS-Matcher's prune_and_solve
gets the noise as its voxel size. In images, a time is that of the whole set, and MAGSAC is told the model, with 100,000
iterations, a confidence of 0.999, and 3 px for a homography or 2 px for a fundamental matrix. hopmatch's constants were
chosen on the public sets. Without those, the matches are generated.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import hopmatch as hm
from benchmarks.harness import kiss
from benchmarks.harness.hungarian import ablation
from benchmarks.harness.magsac import inliers as magsac_inliers
from benchmarks.harness.model import Call, Case, Contender, Settings, ours
from benchmarks.problems import putative

_GENERATED = {"space": (2000, 0.03), "plane": (500, 0.2), "scene": (500, 0.5)}  # Matches, and the share that is right.


def checks(device: str) -> Iterator[tuple[str, bool]]:
    for kind in _GENERATED:
        case = putative.generated(kind, 300, 0.4, 0)
        verified = hm.verify_matches(case.first, case.second, device=device)
        yield f"the right matches are kept: {kind}", verified.found and case.f1(verified.inliers) > 0.9


def cases(settings: Settings) -> Iterator[Case]:
    for kind, size in _GENERATED.items():
        made = list(putative.public(None if settings.quick else settings.data, kind))
        if kind == "space":
            yield from (_in_space(settings, case) for case in made or [putative.generated(kind, *size, 0)])
        else:
            seeds = range(1 if settings.quick else 5)
            yield _in_images(settings, made or [putative.generated(kind, *size, seed) for seed in seeds])


def _in_space(settings: Settings, case: putative.Case) -> Case:
    motion = case.motion
    assert motion is not None

    def solve(seed: int, **options: Any) -> Any:
        verified = hm.verify_matches(case.first, case.second, **options)
        return verified.transform.matrix if verified.found else None

    def score(matrix: Any, seed: int) -> dict[str, float]:
        return motion.score(matrix)

    contenders = [
        *ours(settings, solve, score),
        *ours(settings, partial(solve, noise=motion.noise), score, "hopmatch, noise given"),
        ablation(solve, score),
        Contender("KISS-Matcher", "peer", partial(kiss_matcher, case), score),
    ]
    return Case("putative matches in space", case.name, contenders)


def _in_images(settings: Settings, made: list[putative.Case]) -> Case:
    def solve(seed: int, **options: Any) -> list[Any]:
        results = [hm.verify_matches(case.first, case.second, **options) for case in made]
        return [verified.inliers & verified.found for verified in results]

    def solve_together(seed: int, **options: Any) -> list[Any]:
        results = hm.verify_matches([case.first for case in made], [case.second for case in made], **options)
        return [verified.inliers & verified.found for verified in results]

    def score(masks: list[Any], seed: int) -> dict[str, float]:
        each = [case.f1(mask) for case, mask in zip(made, masks, strict=True)]
        return {"F1": float(np.mean(each)), "least F1": min(each)}

    peer = Contender("MAGSAC, told the model", "peer", partial(magsac, made), score)
    together = ours(settings, solve_together, score, "hopmatch, as one list")
    contenders = [*ours(settings, solve, score), *together, ablation(solve, score), peer]
    return Case(f"putative matches of {made[0].kind}s", f"pairs: {len(made)}", contenders)


def magsac(made: list[putative.Case]) -> Call:
    return lambda seed: [magsac_inliers(case.first, case.second, case.kind == "plane") for case in made]


def kiss_matcher(case: putative.Case) -> Call:
    assert case.motion is not None
    return kiss.registration("prune_and_solve", case.first, case.second, case.motion.noise)
