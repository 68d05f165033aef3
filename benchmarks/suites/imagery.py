"""The accurate preset, the same pipeline with no settling, the range found by itself, tiling, and how well the
confidence ranks errors: "top 50%" and "top 80%" are the bad-2 among the most confident pixels. Constants were chosen on
the even public scenes. The settling curve gives the energy, per pixel, and the error after each number of rounds.
"""

import tempfile
import time
from collections.abc import Iterator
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
from hopmatch.stereo import accurate

_UNSETTLED = hm.Hopfield(iterations=0)
_MOST_ROUNDS = 6


def checks(device: str) -> Iterator[tuple[str, bool]]:
    scene = stereo.generated(150, 400, 30)
    tight = 8e6 if device == "cpu" else 1.6e7  # A GPU stores its volumes, so its smallest tile is larger.
    whole, tiled = (
        hm.match_stereo(scene.left, scene.right, (0, 29), "accurate", device=device, memory_budget=budget)
        for budget in (1e9, tight)
    )
    yield (
        "accurate stereo is right, whole and in tiles",
        max(disparity_errors(match.disparity, scene.truth)["bad-2"] for match in (whole, tiled)) < 2,
    )


def cases(settings: Settings) -> Iterator[Case]:
    groups = {"generated": [stereo.generated(300, 400, 48, seed=seed) for seed in range(1 if settings.quick else 3)]}
    if settings.data:
        public = list(stereo.public(settings.data))
        step = 10 if settings.quick else 2
        groups |= {"even public scenes": public[::step], "odd public scenes": public[1::step]}
        for truth in settings.data.rglob("satellite-truth.tif"):
            left, right = (read_image(truth.with_name(f"satellite-{side}.tif")) for side in ("left", "right"))
            groups["satellite"] = [stereo.Scene("satellite", left, right, read_disparity(truth), (-16, 15))]
    for group, scenes in groups.items():
        for at, scene in enumerate(scenes):
            yield Case(f"accurate, {group}", f"{at}: {scene.name}", list(_contenders(settings, scene)))
    scenes = groups.get("odd public scenes") or groups["generated"]
    yield Case("settling of the planes", "an iteration is a round, and the error is bad-2", [_settling(scenes)])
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

    def variant(name: str, role: Any, device: str = "cpu", **options: Any) -> Contender:
        options.setdefault("disparities", scene.disparities)

        def call(seed: int) -> hm.StereoMatch:
            return hm.match_stereo(scene.left, scene.right, **options, device=device)

        return Contender(name, role, ready(call), score, device)

    yield from (variant(f"accurate, {device}", "ours", device=device, preset="accurate") for device in settings.devices)
    yield Contender("OpenCV SGBM", "peer", lambda: opencv(scene, 1), lambda raw, _: errors(filled(raw, scene)))
    yield variant("planes unsettled", "stage", preset="accurate", solver=_UNSETTLED)
    yield variant("fast", "stage")
    yield variant("fast, range found", "stage", disparities=None)
    yield variant(
        "fast, in tiles", "stage", memory_budget=known.size * (40 + 0.2 * (np.ptp(scene.disparities) + 65)) * 0.95
    )


def _settling(scenes: list[stereo.Scene]) -> Contender:
    """Means over the scenes, after each number of rounds."""

    def after(rounds: int, scene: stereo.Scene) -> tuple[float, float, float]:
        solver = None if rounds else _UNSETTLED
        started = time.perf_counter()
        with patch.object(accurate, "ROUNDS", max(rounds, 1)):
            match = hm.match_stereo(scene.left, scene.right, scene.disparities, "accurate", solver=solver, device="cpu")
        seconds = time.perf_counter() - started
        energy = float(match.network.energy) / scene.truth.size
        return energy, disparity_errors(match.disparity, scene.truth)["bad-2"], seconds

    def call(seed: int) -> dict[str, list[float]]:
        means = np.mean([[after(rounds, scene) for rounds in range(_MOST_ROUNDS + 1)] for scene in scenes], 0)
        return dict(zip(("energy", "error", "seconds"), means.T.tolist(), strict=True))

    def score(curve: dict[str, list[float]], seed: int) -> dict[str, float]:
        return {"unsettled bad-2": curve["error"][0], "settled bad-2": curve["error"][-1]}

    return Contender("accurate", "ours", ready(call), score, curve=lambda curve: curve)


def _streamed(folder: Path, side: int) -> Call:
    from hopmatch.rasters.windows import opened

    scene = stereo.generated(1000, 1000, 128)
    for name, image in {"left": scene.left, "right": scene.right}.items():
        with opened(
            folder / f"{name}.tif", "w", width=side, height=side, count=1, dtype="uint8", tiled=True, crs="EPSG:32633"
        ) as raster:
            for row in range(0, side, 1000):
                raster.write(np.tile(image[..., 1], side // 1000), 1, window=((row, row + 1000), (0, side)))

    return lambda _: command_memory("stereo", "left.tif", "right.tif", "-o", "out.tif", "-d", "0", "127", folder=folder)
