"""The accurate preset with each of its stages left out in turn, the range found by itself, tiling, and how well the
confidence ranks errors: "top 50%" and "top 80%" are the bad-2 among the most confident pixels. The stages were
chosen on the public scenes. The others were in view during development too, so none is truly held out.
"""

import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import hopmatch as hm
from benchmarks.harness.model import Call, Case, Contender, Settings, ready
from benchmarks.harness.processes import command_memory
from benchmarks.problems import stereo
from benchmarks.suites.stereo import filled, opencv
from hopmatch.io.images import read_disparity, read_image
from hopmatch.scores import disparity_errors
from hopmatch.stereo import accurate, fast


def checks(device: str) -> Iterator[tuple[str, bool]]:
    scene = stereo.generated(150, 400, 30)
    tight = 6e6 if device == "cpu" else 1.2e7  # A GPU stores its volumes, so its smallest tile is larger.
    whole, tiled = (
        hm.match_stereo(scene.left, scene.right, (0, 29), "accurate", device=device, memory_budget=budget)
        for budget in (1e9, tight)
    )
    yield (
        "accurate stereo is right, whole and in tiles",
        max(disparity_errors(own.disparity, scene.truth)["bad-2"] for own in (whole, tiled)) < 2,
    )


def cases(settings: Settings) -> Iterator[Case]:
    groups = {"generated": [stereo.generated(300, 400, 48, seed=seed) for seed in range(1 if settings.quick else 3)]}
    if settings.data:
        groups["public scenes"] = list(stereo.public(settings.data))[:: 5 if settings.quick else 1]
        for truth in settings.data.rglob("satellite-truth.tif"):
            left, right = (read_image(truth.with_name(f"satellite-{side}.tif")) for side in ("left", "right"))
            groups["satellite"] = [stereo.Scene("satellite", left, right, read_disparity(truth), (-16, 15))]
    for group, scenes in groups.items():
        for at, scene in enumerate(scenes):
            yield Case(f"accurate, {group}", f"{at}: {scene.name}", list(_contenders(settings, scene)))
    for side in () if settings.quick else (5000, 20_000)[: 2 if settings.data else 1]:
        with tempfile.TemporaryDirectory() as folder:
            command = Contender(
                "hopmatch stereo", "ours", partial(_streamed, Path(folder), side), lambda facts, _: facts
            )
            yield Case("streamed GeoTIFFs with 128 disparities by pixels", f"{side} x {side}", [command], size=side**2)


def _contenders(settings: Settings, scene: stereo.Scene) -> Iterator[Contender]:
    known = np.isfinite(scene.truth)

    def errors(disparity: Any) -> dict[str, float]:
        return disparity_errors(disparity, scene.truth) | {
            "bad-3": 100 * np.mean(abs(disparity - scene.truth)[known] > 3)
        }

    def score(match: hm.StereoMatch, seed: int) -> dict[str, float]:
        shuffled = np.random.default_rng(0).permutation(known.sum())  # Equal confidences come in no telling order.
        ranked = (abs(match.disparity - scene.truth)[known] > 2)[
            shuffled[np.argsort(-match.confidence[known][shuffled], kind="stable")]
        ]
        return errors(match.disparity) | {
            f"top {share}%": 100 * ranked[: len(ranked) * share // 100].mean() for share in (50, 80)
        }

    def variant(name: str, role: Any, without: str = "", device: str = "cpu", **options: Any) -> Contender:
        options.setdefault("disparities", scene.disparities)

        def call(seed: int) -> hm.StereoMatch:
            with patch.object(accurate, without, lambda *arguments: arguments[-1]) if without else nullcontext():
                return hm.match_stereo(scene.left, scene.right, **options, device=device)

        return Contender(name, role, ready(call), score, device)

    yield from (variant(f"accurate, {device}", "ours", device=device, preset="accurate") for device in settings.devices)
    yield Contender("OpenCV SGBM", "peer", lambda: opencv(scene, 1), lambda raw, _: errors(filled(raw, scene)))
    yield variant("without visibility", "stage", "refilled", preset="accurate")
    yield variant("without slopes", "stage", "with_slopes", preset="accurate")
    yield variant("without the second sweep", "stage", preset="accurate", solver=fast.SOLVER)
    yield variant("fast", "stage")
    yield variant("fast, range found", "stage", disparities=None)
    yield variant(
        "fast, in tiles", "stage", memory_budget=known.size * (40 + 0.2 * (np.ptp(scene.disparities) + 65)) * 0.95
    )


def _streamed(folder: Path, side: int) -> Call:
    from hopmatch.rasters.job import opened

    scene = stereo.generated(1000, 1000, 128)
    for name, image in {"left": scene.left, "right": scene.right}.items():
        with opened(
            folder / f"{name}.tif", "w", width=side, height=side, count=1, dtype="uint8", tiled=True, crs="EPSG:32633"
        ) as raster:
            for row in range(0, side, 1000):
                raster.write(np.tile(image[..., 1], side // 1000), 1, window=((row, row + 1000), (0, side)))

    return lambda _: command_memory("stereo", "left.tif", "right.tif", "-o", "out.tif", "-d", "0", "127", folder=folder)
