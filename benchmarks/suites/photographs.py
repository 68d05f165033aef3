"""Regions of two photographs, each segmented by itself with three segmenters. A true pair overlaps by over a half
(intersection over union), and a reported pair is wrong under a tenth. Only answers that are found count. With the
images, pairs of photographs with 8 or more true pairs are scored, and with outlines alone those with 20 or more.
The constants of hopmatch and of SIFT were chosen on the even-numbered pairs of the public data. The odd ones are not
fully held out: one prompted the rectifying of keypoints, and one scene is in both halves.
Times run from label images and pictures to pairs. SIFT needs the pictures, and is told whether the scene is
planar. Hungarian is hopmatch with that method in the network's place.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from skimage import data

import hopmatch as hm
from benchmarks.harness import sift
from benchmarks.harness.hungarian import ablation
from benchmarks.harness.model import Case, Contender, Settings, ours, ready
from benchmarks.problems import photos, stereo
from benchmarks.problems.photos import Segmented

_LEAST_TRUE_PAIRS = {True: 8, False: 20}  # With the images and without.


def checks(device: str) -> Iterator[tuple[str, bool]]:
    pair = Segmented.of(photos.tilted("chelsea", data.chelsea(), 2), "watershed")
    scores = pair.score(pair_regions(pair, True, device=device))
    yield "the regions of a tilted photograph are paired", min(scores.values()) > 80


def cases(settings: Settings) -> Iterator[Case]:
    if settings.quick:
        pairs = [photos.tilted("astronaut", data.astronaut(), 0), photos.turned(stereo.motorcycle(), 1)]
        for views in pairs:
            yield from _cases(settings, [Segmented.of(views, "blobs")], views.name)
        return
    pairs = photos.pairs(settings.data)
    for is_planar, (first, half) in product((True, False), enumerate(("even", "odd"))):
        segmenters = "Felzenszwalb 300" if is_planar else "Felzenszwalb 200", "watershed", "blobs"
        chosen = [views for views in pairs[first::2] if views.is_planar == is_planar]
        if settings.data:  # Only real pairs then count, and not pictures that were tilted here.
            chosen = [views for views in chosen if views.name not in photos.TILTED] or chosen
        yield from _cases(settings, [Segmented.of(*both) for both in product(chosen, segmenters)], half)


def pair_regions(pair: Segmented, with_images: bool, **options: Any) -> Any:
    """(n,) hopmatch's pairs, or none unless they are found."""
    scene = hm.Regions.from_labels(pair.first, image=pair.views.first if with_images else None)
    model = hm.Regions.from_labels(pair.second, image=pair.views.second if with_images else None)
    match = hm.match_surfaces(scene, model, **options)
    return np.where(match.found, match.assignment, -1)


def _cases(settings: Settings, pairs: list[Segmented], part: str) -> Iterator[Case]:
    for with_images, least in _LEAST_TRUE_PAIRS.items():
        if scored := [pair for pair in pairs if pair.true_pairs >= least]:
            scenes = "planar" if scored[0].views.is_planar else "with depth"
            group = f"photographs {scenes}, {'images' if with_images else 'outlines'}, {part}"
            yield Case(group, f"pairs: {len(scored)}", list(_contenders(settings, scored, with_images)), len(scored))


def _contenders(settings: Settings, pairs: list[Segmented], with_images: bool) -> Iterator[Contender]:
    def score(assignment: Any, seed: int) -> dict[str, float]:
        return pairs[seed].score(assignment) | {"found %": 100.0 * (assignment >= 0).any()}

    def solve(seed: int, **options: Any) -> Any:
        return pair_regions(pairs[seed], with_images, **options)

    yield from ours(settings, solve, score)
    yield ablation(solve, score)
    if with_images:
        yield Contender("SIFT, MAGSAC and overlap", "peer", ready(lambda seed: sift.pair_regions(pairs[seed])), score)
