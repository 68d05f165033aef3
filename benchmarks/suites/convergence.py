"""The energy of the winners as each solver runs, for the first seed. "reached" is the share of seeds that come within
0.1% of the dotted line at any iteration, and "after" their mean time to get there. Hopfield runs on matchings start
from a random state per seed. On linear energies, rounding alone would find the optimum at any temperature, so
MeanField's curve there is the mean cost under its graded outputs. Times include the trace, and curves do not.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import hopmatch as hm
from benchmarks.harness.energies import traced
from benchmarks.harness.model import Case, Contender, Settings
from benchmarks.problems import stereo
from hopmatch.solvers.base import Clock
from hopmatch.solvers.loop import Run
from hopmatch.stereo.classic import correlation
from hopmatch_kernels.backends import use_backend

_WITHIN = 0.1


def checks(device: str) -> Iterator[tuple[str, bool]]:
    random = np.random.default_rng(0)
    cost = random.random((30, 45))
    volume = random.random((20, 30, 17), np.float32)
    settled = hm.minimize(hm.MatchingEnergy(cost, device=device), hm.MeanField())
    yield "MeanField finds SciPy's assignment", np.array_equal(settled.state, linear_sum_assignment(cost)[1])
    ours = hm.minimize(hm.GridEnergy(volume, device=device), hm.Hopfield(), trace=True)
    with use_backend("reference"):
        plain = hm.minimize(hm.GridEnergy(volume, device="cpu"), hm.Hopfield())
    yield "grid sweeps equal the torch reference", np.array_equal(ours.state, plain.state)
    yield "Hopfield never raises the energy", bool((np.diff(ours.trace.energy) <= 0).all())  # type: ignore[union-attr]


def cases(settings: Settings) -> Iterator[Case]:
    random = np.random.default_rng(1)
    seeds = 3 if settings.quick else 10
    linear = {
        "uniform 100 x 100": random.random((100, 100)),
        "planar 60 x 90, times 1e9": 1e9 * cdist(random.random((60, 2)), random.random((90, 2))),
    }
    for name, cost in list(linear.items())[: 1 if settings.quick else 2]:
        best = cost[linear_sum_assignment(cost)].sum()
        contenders = list(_on_matching(settings, partial(hm.MatchingEnergy, cost), best))
        yield Case("convergence, linear", name, contenders, seeds, target=("Hungarian optimum", best))

    points = random.random((30, 2))
    hidden = random.permutation(30)
    qap = partial(hm.MatchingEnergy.from_qap, -cdist(points[hidden], points[hidden]), cdist(points, points))
    best = float(qap()(hidden))
    contenders = list(_on_matching(settings, qap, best))
    yield Case("convergence, quadratic", "hidden permutation of 30", contenders, seeds, target=("optimum", best))

    scene = stereo.motorcycle()
    step = 6 if settings.quick else 3
    left, right = (
        torch.tensor(image[::step, ::step].mean(2, dtype=np.float32))[None] for image in (scene.left, scene.right)
    )
    volume = 1 - correlation(left, right, [-shift for shift in range(66 // step)])[0].numpy()
    runs: dict[str, tuple[Any, Any]] = {
        "classic network, step 0.1": (hm.Hopfield(step=0.1), volume.argmin(-1)),
        "classic network, step 0.5": (hm.Hopfield(), volume.argmin(-1)),
        "classic network, step 1": (hm.Hopfield(step=1), volume.argmin(-1)),
        "MeanField": (hm.MeanField(), None),
        "default: from semi-global matching": (None, None),
    }

    def settle(device: str, solver: Any, start: Any, seed: int) -> hm.Solution:
        return hm.minimize(hm.GridEnergy(volume, device=device), solver, start=start, seed=seed, trace=True)

    best = min(float(settle("cpu", *run, 0).energy) for run in runs.values())
    contenders = [
        traced(name, "stage" if run[0] else "ours", partial(settle, device, *run), best, _WITHIN, device)
        for device in settings.devices
        for name, run in runs.items()
    ]
    yield Case("convergence, stereo volume", f"motorcycle at 1/{step} size", contenders, target=("best of these", best))


def _on_matching(settings: Settings, build: Any, best: float) -> Iterator[Contender]:
    def settle(device: str, solver: Any, seed: int) -> hm.Solution:
        energy = build(device=device)
        start = np.random.default_rng(seed).permutation(energy.columns)[: energy.rows]
        if energy.pairwise is None and isinstance(solver, hm.MeanField):
            return _unrounded(energy, build.args[0], seed)
        return hm.minimize(energy, solver, start=start, seed=seed, trace=True)

    def decided(solution: hm.Solution) -> dict[str, float]:
        return {"rows decided %": 100 * np.mean(solution.graded.argmax(1) == solution.state)}

    for device in settings.devices:
        for name, solver in {
            "Hopfield": hm.Hopfield(),
            "MeanField": hm.MeanField(),
            "Annealing": hm.Annealing(sweeps=3000),
        }.items():
            yield traced(name, "ours", partial(settle, device, solver), best, _WITHIN, device, decided)


def _unrounded(energy: hm.MatchingEnergy, cost: Any, seed: int) -> hm.Solution:
    clock = Clock(None)
    costs = energy.boundary.take(cost, "cost")
    means = []
    seconds = []
    for network in hm.MeanField().run(energy, None, seed, clock):
        means.append(float((network.graded() * costs).sum()))
        seconds.append(clock.seconds)
    solution = Run(energy, network, network.winners(), []).solution()
    changed = np.zeros(len(means), np.int64)  # No winners are picked on the way.
    return replace(solution, trace=hm.Trace(np.array(means), changed, np.array(seconds)))
