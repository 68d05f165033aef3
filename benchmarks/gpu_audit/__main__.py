from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import hopmatch as hm
from benchmarks.gpu_audit.kernels import ARCHITECTURES, Launch
from benchmarks.gpu_audit.launches import launches_of
from benchmarks.harness.results import as_markdown
from benchmarks.problems import points, poses, regions, stereo

Tasks = Iterator[tuple[str, Callable[[], Any]]]


def tasks() -> Tasks:
    """With `spatial_tasks`, these calls reach every kernel."""
    uniform = partial(torch.rand, generator=torch.Generator().manual_seed(0))
    pair = stereo.generated(96, 256, 128)
    left, right = (torch.tensor(image).permute(2, 0, 1) for image in (pair.left, pair.right))
    yield "stereo, 128 disparities", partial(hm.match_stereo, left, right, pair.disparities)
    yield "stereo, accurate", partial(hm.match_stereo, left, right, pair.disparities, "accurate")
    yield "stereo, float32, range found", partial(hm.match_stereo, left.float(), right.float())
    camera = [[175, 0, 128], [0, 175, 48], [0, 0, 1]]
    rig = hm.StereoRig.from_cameras(camera, None, camera, None, [0, 0.01, 0.01], [-0.1, 0, 0], (256, 96))
    yield "rectify", partial(rig.rectify, left, right)
    yield "assignment, 208 x 300 x 300", partial(hm.linear_assignment, uniform((208, 300, 300)), strict=False)
    ragged = (uniform((30, 40, 64)) * 9).int(), torch.arange(30)
    yield "assignment, gated", partial(hm.linear_assignment, ragged[0], unmatched_cost=2, rows=ragged[1], strict=False)

    briefly = hm.Annealing(sweeps=4)
    yield (
        "grid, 120 x 160 x 64",
        partial(hm.minimize, hm.GridEnergy(uniform((120, 160, 64))), hm.Hopfield(iterations=1)),
    )
    wide = hm.GridEnergy(uniform((8, 8, 64)), window=31)
    yield "grid, 8 x 8 x 64, window of 31", partial(hm.minimize, wide, hm.Hopfield(iterations=1))
    yield "annealing, QAP of 100", partial(hm.minimize, hm.MatchingEnergy.from_qap(*uniform((2, 100, 100))), briefly)
    graphs = hm.MatchingEnergy.from_graphs(*(uniform((2, 30, 30)) - 0.8).relu())
    yield "annealing, graphs of 30", partial(hm.minimize, graphs, briefly)
    yield "annealing, 250 spins", partial(hm.minimize, hm.BinaryEnergy(uniform((250, 250)) - 0.5), briefly)


def spatial_tasks() -> Tasks:
    floor = regions.generated("floor plan", 125, 0)
    yield "surfaces, 100 regions", partial(hm.match_surfaces, floor.scene, floor.model)
    mosaics = [regions.generated("mosaic", 38, seed) for seed in range(16)]
    scenes = [case.scene for case in mosaics]
    models = [case.model for case in mosaics]
    yield "surfaces, 16 pairs of 30, with confidence", lambda: hm.match_surfaces(scenes, models)[0].confidence
    cloud = points.clustered(200, 0)
    shot = poses.generated(20, 0)
    patch = points.patch(np.random.default_rng(0).random((1000, 2)), 0)
    yield "points, 200", partial(hm.match_points, torch.tensor(cloud.first), torch.tensor(cloud.second), cloud.noise)
    yield "locate, 16 in 1,000", partial(hm.locate, torch.tensor(patch.first), torch.tensor(patch.second), patch.noise)
    yield "pose, 20 points", partial(hm.match_pose, torch.tensor(shot.model), torch.tensor(shot.image), shot.intrinsics)
    for axes, place in (2, "in the plane"), (3, "in space"):
        first, second = np.random.default_rng(0).uniform(0, 500, (2, 1000, axes))
        second[:200] = first[:200] + 20
        yield f"verify, 1,000 matches {place}", partial(hm.verify_matches, first, second)


def main() -> None:
    found: dict[str, list[tuple[str, Launch]]] = {}
    for name, task in (*tasks(), *spatial_tasks()):
        for launch in launches_of(task):
            found.setdefault(launch.kernel, []).append((name, launch))
    on = " / ".join(f"sm_{architecture}" for architecture in ARCHITECTURES)
    table = [["kernel", "at its heaviest in", f"registers, {on}", "spilled bytes"]]
    for kernel, launches in found.items():
        name, worst = max(launches, key=lambda entry: (entry[1].spilled, entry[1].registers))
        table.append([kernel, name, *(" / ".join(map(str, values)) for values in (worst.registers, worst.spilled))])
    print(as_markdown(table))


main()
