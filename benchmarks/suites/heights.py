"""Surface models from images with RPCs, from the files to the GeoTIFF. Errors are metres, against the truth of rendered
scenes and against s2p's model of a Pleiades pair, which is another result and not truth. The constants were chosen on
that model's northern half. The peer is the same chain with OpenCV's SGBM as its matcher, at the setting that did best
there. "Bare" leaves out the chain's least-squares refinement and its second match over the terrain.

Set HOPMATCH_SCENE_SIDE=40000 to time a whole generated scene of that many pixels a side, too.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

import hopmatch as hm
from benchmarks.harness.model import Call, Case, Contender, Role, Settings
from benchmarks.harness.processes import command_memory

Score = Callable[[hm.HeightModel, int], dict[str, float]]

# Block, and penalties per pixel of it, with all eight paths. Each is the best of its sweep.
_SGBM = 5, 16, 64
_BARE_SGBM = 5, 32, 128


def checks(device: str) -> Iterator[tuple[str, bool]]:
    if not find_spec("rasterio"):
        return
    from benchmarks.problems import satellites

    land = satellites.Landscape(hills=3, period=64)
    cameras = [replace(camera, size=(96, 96)) for camera in (satellites.FORWARD, satellites.BACKWARD)]
    with tempfile.TemporaryDirectory() as folder:
        first, second = satellites.write_pair(Path(folder), land, *cameras)
        model = hm.measure_heights(first, second, Path(folder, "out.tif"), heights=(780, 820), device=device)
        errors = _against_truth(land, 15, model, 0)
    yield "heights of a rendered scene are right", errors["coverage"] > 95 and errors["NMAD"] < 0.2


def cases(settings: Settings) -> Iterator[Case]:
    if not find_spec("rasterio"):
        return
    from benchmarks.problems import satellites

    houses = tuple((x, y, 24, 20 + x / 10) for x in (-60, 0, 60) for y in (-50, 40))
    scenes = {
        "hills and houses, B/H 0.36": (satellites.Landscape(buildings=houses), (0.05, 0.15), (-0.03, -0.2)),
        "steep hills, B/H 0.82": (satellites.Landscape(hills=30), (0.1, 0.4), (-0.1, -0.4)),
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for scene, (land, *leans) in list(scenes.items())[: 1 if settings.quick else 2]:
            paths = satellites.write_pair(folder, land, *(satellites.Camera(lean, (512, 512)) for lean in leans))
            score = partial(_against_truth, land, 100)
            yield Case("heights, rendered", scene, list(_contenders(settings, paths, folder, score)))
        for reference in settings.data.rglob("heights-by-s2p.tif") if settings.data else ():
            paths = [reference.with_name(f"pleiades-{number}.tif") for number in (1, 2)]
            score = partial(_against_s2p, reference)
            yield Case("heights, against s2p", "Pleiades", list(_contenders(settings, paths, folder, score)))
        sides = [] if settings.quick else [3000]
        for side in sides + list(map(int, os.environ.get("HOPMATCH_SCENE_SIDE", "").split())):
            command = Contender("hopmatch heights", "ours", partial(_whole_scene, folder, side), lambda facts, _: facts)
            yield Case("heights of generated scenes by pixels", f"{side} x {side}", [command], size=side**2)


def _contenders(settings: Settings, paths: list[Path], folder: Path, score: Score) -> Iterator[Contender]:
    from hopmatch.cameras.heights import dense

    def contender(name: str, role: Role, sgbm: Any = None, bare: bool = False, **options: Any) -> Contender:
        options.setdefault("device", "cpu")
        out = folder / f"{name.replace(':', '')}.tif"

        def prepare() -> Call:
            changes: dict[str, Any] = {"matched": opencv(*sgbm)} if sgbm else {}
            if bare:
                changes |= {"refined": _unrefined, "rematched": lambda surface, *_: surface}

            def call(seed: int) -> hm.HeightModel:
                with ExitStack() as stack:
                    for step, replacement in changes.items():
                        stack.enter_context(patch.object(dense, step, replacement))
                    return hm.measure_heights(paths[0], paths[1], out, **options)

            return call

        return Contender(name, role, prepare, score, options["device"])

    yield from (contender(f"hopmatch, {device}", "ours", device=device) for device in settings.devices)
    yield contender("OpenCV SGBM", "peer", _SGBM)
    yield contender("accurate", "stage", preset="accurate")
    yield contender("hopmatch, bare", "stage", bare=True)
    yield contender("OpenCV SGBM, bare", "stage", _BARE_SGBM, bare=True)


def opencv(block: int, step: int, jump: int) -> Callable[..., tuple[Tensor, Tensor]]:
    """SGBM in the place of the chain's matcher. Views are stretched to 8 bits, and padded to cover their full width."""
    import cv2

    cv2.setNumThreads(torch.get_num_threads())

    def matched(left: Tensor, right: Tensor, disparities: tuple[int, int], **_: Any) -> tuple[Tensor, Tensor]:
        low, high = disparities
        count = -(-(high - low + 1) // 16) * 16
        before = max(0, low + count)

        def prepared(view: Tensor) -> Any:
            dark, bright = np.nanpercentile(view[::4, ::4].numpy(), [0.5, 99.5]).tolist()
            levels = ((view - dark) * (255 / max(bright - dark, 1e-6))).nan_to_num(0).clamp(0, 255).round().byte()
            return np.pad(levels.numpy(), [(0, 0), (before, max(0, -low))], "edge")

        penalties = step * block**2, jump * block**2
        matcher = cv2.StereoSGBM.create(low, count, block, *penalties, 1, 63, 10, 100, 2, cv2.STEREO_SGBM_MODE_HH)
        sixteenths = matcher.compute(prepared(left), prepared(right))[:, before : before + left.shape[1]]
        disparity = torch.from_numpy(sixteenths) / 16
        return disparity, (disparity >= low) & left.isfinite()

    return matched


def _unrefined(left: Tensor, right: Tensor, disparity: Tensor, valid: Tensor) -> tuple[Tensor, float]:
    return disparity, 0.0


def _against_truth(land: Any, radius: float, model: hm.HeightModel, seed: int) -> dict[str, float]:
    from benchmarks.problems.satellites import height_errors

    x, y = land.places(model.path)
    return height_errors(model.read()[0], np.where(np.hypot(x, y) < radius, land.height(x, y), np.nan))


def _against_s2p(reference: Path, model: hm.HeightModel, seed: int) -> dict[str, float]:
    from benchmarks.problems.satellites import height_errors, resampled_like

    ours, theirs = (resampled_like(path, reference) for path in (model.path, reference))
    south = slice(len(theirs) // 2, None)
    held_out = height_errors(ours[south], theirs[south])
    return height_errors(ours, theirs) | {f"{name}, south": held_out[name] for name in ("coverage", "NMAD")}


def _whole_scene(folder: Path, side: int) -> Call:
    from benchmarks.problems import satellites

    satellites.write_large_pair(folder, satellites.Landscape(hills=40, period=512), side)
    return lambda _: command_memory("heights", "first.tif", "second.tif", "-o", "out.tif", folder=folder)
