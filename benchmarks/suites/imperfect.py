"""Stereo on rigs that are not perfect, beside OpenCV's grey SGBM: rows that are off, a rolled camera, noise, and two
satellite tiles, whose coarse truth is scored at 3 pixels. OpenCV's block is 3, and 7 on noisy pairs, which is its best
there. Most constants were chosen on the even-numbered public scenes, so the odd ones are a group of their own.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import hopmatch as hm
from benchmarks.harness.model import Case, Contender, Settings, ready
from benchmarks.problems import stereo
from benchmarks.suites.stereo import filled, opencv
from hopmatch.scores import disparity_errors

_FAULTS: dict[str, tuple[Callable[[stereo.Scene], stereo.Scene], int]] = {  # With OpenCV's block.
    "clean": (lambda scene: scene, 3),
    "rows 1 px off": (partial(stereo.misaligned, offset=1), 3),
    "rows 2.4 px off and rolled by 0.2 degrees": (partial(stereo.misaligned, offset=2.4, roll=0.2), 3),
    "noise of deviation 5": (partial(stereo.noisy, deviation=5), 7),
}


def checks(device: str) -> Iterator[tuple[str, bool]]:
    scene = stereo.misaligned(stereo.generated(90, 131, 24), 2.4)
    match = hm.match_stereo(scene.left, scene.right, scene.disparities, device=device)
    yield "a known row offset is found", bool(np.abs(match.row_offset - 2.4).mean() < 0.1)


def cases(settings: Settings) -> Iterator[Case]:
    groups = {"motorcycle": [stereo.motorcycle()]}
    if settings.data:
        public = list(stereo.public(settings.data))
        groups["even scenes"] = public[:: 10 if settings.quick else 2]
        groups["odd scenes"] = public[1 :: 10 if settings.quick else 2]
    for group, scenes in groups.items():
        for fault, (spoil, block) in _FAULTS.items():
            for scene in scenes:
                yield Case(f"{fault}, {group}", scene.name, list(_contenders(settings, spoil(scene), block)))
    for scene in stereo.satellites(settings.data) if settings.data else []:
        yield Case("satellite tiles", scene.name, list(_contenders(settings, scene, 3)))


def _contenders(settings: Settings, scene: stereo.Scene, block: int) -> Iterator[Contender]:
    def errors(disparity: Any) -> dict[str, float]:
        wrong = np.abs(disparity - scene.truth)[np.isfinite(scene.truth)] > 3
        return disparity_errors(disparity, scene.truth) | {"bad-3": 100 * wrong.mean()}

    def variant(name: str, role: Any, device: str, **options: Any) -> Contender:
        match = partial(hm.match_stereo, scene.left, scene.right, scene.disparities, device=device, **options)
        return Contender(name, role, ready(lambda _: match()), lambda found, _: errors(found.disparity), device)

    for device in settings.devices:
        yield variant(f"fast, {device}", "ours", device)
        yield variant(f"accurate, {device}", "stage", device, preset="accurate")
    yield variant("fast, not aligned", "stage", "cpu", align=False)
    yield Contender("OpenCV SGBM", "peer", lambda: opencv(scene, 1, block), lambda raw, _: errors(filled(raw, scene)))
