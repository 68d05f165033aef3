"""Calls on a busy machine, where two or five other processes per core compute without a pause. Each is timed with the
default threads and, as its peer, on one thread under the same load, so a speed-up of 0.67 is 1.5 times that time. A
timing covers several calls, since one alone may or may not meet a rival's time slice.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch

import hopmatch as hm
from benchmarks.harness.model import Case, Contender, Settings, on_threads
from benchmarks.problems import points, regions, stereo
from benchmarks.suites.stereo import opencv

# It ends with the process that started it, however that one ends.
_RIVAL = "import os, sys; print(flush=True)\nwhile os.getppid() == int(sys.argv[1]): pass"


def checks(device: str) -> Iterator[tuple[str, bool]]:
    yield from ()


def cases(settings: Settings) -> Iterator[Case]:
    if torch.get_num_threads() == 1:
        return
    scene = stereo.motorcycle()
    calls = _calls(scene)
    for rivals in (2,) if settings.quick else (2, 5):
        with _load(rivals):
            for name, (call, repeats) in list(calls.items())[: 1 if settings.quick else None]:
                repeated = partial(_repeated, call, repeats)
                contenders = [
                    Contender("default threads", "ours", partial(on_threads, torch.get_num_threads(), repeated)),
                    Contender("one thread", "peer", partial(on_threads, 1, repeated)),
                ]
                if name == "stereo":
                    contenders.append(Contender("OpenCV SGBM", "stage", partial(opencv, scene, repeats)))
                yield Case(f"busy machine, {rivals} rivals per core", f"{name}, {repeats} calls", contenders)


def _calls(scene: stereo.Scene) -> dict[str, tuple[Callable[[], Any], int]]:
    """Each with the number of calls that take about 30 ms on an idle machine."""
    random = np.random.default_rng(0)
    match = partial(hm.match_stereo, scene.left, scene.right, device="cpu")
    mosaic = regions.generated("mosaic", 125, 0)
    cloud = points.clustered(200, 0)
    grid = hm.GridEnergy(random.random((120, 160, 16), np.float32), device="cpu")
    qap = hm.MatchingEnergy.from_qap(*random.random((2, 50, 50)), device="cpu")
    return {
        "stereo": (partial(match, scene.disparities), 8),
        "stereo, range found": (match, 4),
        "stereo, accurate": (partial(match, scene.disparities, "accurate"), 4),
        "assignment": (partial(hm.linear_assignment, random.random((256, 100, 100)), device="cpu"), 8),
        "relax": (partial(hm.relax, grid), 1),
        "annealing": (partial(hm.minimize, qap, hm.Annealing(sweeps=5000)), 1),
        "surfaces": (partial(hm.match_surfaces, mosaic.scene, mosaic.model), 3),
        "points": (partial(hm.match_points, cloud.first, cloud.second, cloud.noise), 2),
    }


def _repeated(call: Callable[[], Any], repeats: int, seed: int) -> None:
    for _ in range(repeats):
        call()


@contextmanager
def _load(per_core: int) -> Iterator[None]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    command = [sys.executable, "-I", "-S", "-c", _RIVAL, str(os.getpid())]
    rivals = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(per_core * cores)]
    try:
        for rival in rivals:
            assert rival.stdout is not None
            rival.stdout.readline()
        yield
    finally:
        for rival in rivals:
            rival.kill()
            rival.communicate()
