from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import hopmatch as hm
from benchmarks.gpu_audit.counting import audit
from benchmarks.gpu_audit.kernels import ARCHITECTURES
from benchmarks.harness.results import as_markdown
from benchmarks.problems import points, poses, regions, stereo

Tasks = Iterator[tuple[str, Callable[[], Any]]]


def tasks() -> Tasks:
    """Calls whose torch operations all run on the device. With `spatial_tasks`, they reach every kernel."""
    uniform = partial(torch.rand, generator=torch.Generator().manual_seed(0))
    pair = stereo.generated(440, 1024, 128)
    left, right = (torch.tensor(image).permute(2, 0, 1) for image in (pair.left, pair.right))
    yield "stereo, 1024 x 440 x 128", partial(hm.match_stereo, left, right, pair.disparities)
    yield "stereo, accurate", partial(hm.match_stereo, left, right, pair.disparities, "accurate")
    yield "stereo, float32, range found", partial(hm.match_stereo, left.float(), right.float())
    camera = [[700, 0, 512], [0, 700, 220], [0, 0, 1]]
    rig = hm.StereoRig.from_cameras(camera, None, camera, None, [0, 0.01, 0.01], [-0.1, 0, 0], (1024, 440))
    yield "rectify, 1024 x 440", partial(rig.rectify, left, right)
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
    """Calls that also run torch on the host. The audit cannot tell that apart, so it counts only their launches."""
    floor = regions.generated("floor plan", 125, 0)
    yield "surfaces, 100 regions", partial(hm.match_surfaces, floor.scene, floor.model)
    mosaics = [regions.generated("mosaic", 38, seed) for seed in range(16)]
    scenes = [case.scene for case in mosaics]
    models = [case.model for case in mosaics]
    yield "surfaces, 16 pairs of 30, with confidence", lambda: hm.match_surfaces(scenes, models)[0].confidence
    cloud, shot = points.clustered(200, 0), poses.generated(20, 0)
    patch = points.patch(np.random.default_rng(0).random((1000, 2)), 0)
    yield "points, 200", partial(hm.match_points, torch.tensor(cloud.first), torch.tensor(cloud.second), cloud.noise)
    yield "locate, 16 in 1,000", partial(hm.locate, torch.tensor(patch.first), torch.tensor(patch.second), patch.noise)
    yield "pose, 20 points", partial(hm.match_pose, torch.tensor(shot.model), torch.tensor(shot.image), shot.intrinsics)
    for axes, place in (2, "in the plane"), (3, "in space"):
        first, second = np.random.default_rng(0).uniform(0, 500, (2, 1000, axes))
        second[:200] = first[:200] + 20
        yield f"verify, 1,000 matches {place}", partial(hm.verify_matches, first, second)


def main() -> None:
    totals = [["task", "Triton launches", "torch operations", "host waits", "through the CPU", "MB moved"]]
    on = " / ".join(f"sm_{architecture}" for architecture in ARCHITECTURES)
    kernels = [["kernel", "task", "launches", "floor, MB", f"registers, {on}", "spilled bytes"]]
    listed: set[str] = set()
    spatial = dict(spatial_tasks())
    for name, task in (dict(tasks()) | spatial).items():
        costs = audit(task)
        moved = costs.moved + sum(launch.moved for launch in costs.launches)
        counts = [str(costs.operations), str(costs.waits), str(costs.on_host), f"{moved / 1e6:.0f}"]
        if name in spatial:
            counts = ["-", "-", str(costs.on_host), "-"]
        totals.append([name, str(len(costs.launches)), *counts])
        for kernel in dict.fromkeys(launch.kernel for launch in costs.launches if launch.kernel not in listed):
            listed.add(kernel)
            own = [launch for launch in costs.launches if launch.kernel == kernel]
            worst = max(own, key=lambda launch: (launch.spilled, launch.registers))
            usage = (" / ".join(map(str, values)) for values in (worst.registers, worst.spilled))
            kernels.append([kernel, name, str(len(own)), f"{max(launch.moved for launch in own) / 1e6:.2f}", *usage])
    print(as_markdown(totals), as_markdown(kernels), sep="\n\n")


main()
