"""Peers of Annealing. Each reads a file, and gives a function from an effort and a seed to the energy that it reached.

An effort counts sweeps, or what takes about as long.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import quadratic_assignment

Attempt = Callable[[int, int], float]


def faq(path: Path) -> Attempt:
    """One random start, whatever the effort: it has no longer setting but more of them."""
    numbers = np.array(path.read_text().split(), float)
    flow, distance = numbers[1:].reshape(2, int(numbers[0]), -1)

    def attempt(_: int, seed: int) -> float:
        options: Any = {"P0": "randomized", "rng": np.random.default_rng(seed)}
        return quadratic_assignment(flow, distance, options=options).fun

    return attempt


def fusion(path: Path) -> Attempt:
    """pylibmgm at its own settings."""
    import pylibmgm

    model = pylibmgm.io.parse_dd_file_gm(path)
    return lambda *_: pylibmgm.solver.solve_gm(model).evaluate()


def openjij(path: Path) -> Attempt:
    from openjij import BinaryQuadraticModel, SASampler

    couplings, offset = _cut(path)
    model = BinaryQuadraticModel({}, couplings, "SPIN", sparse=True)
    sampler = SASampler()
    return lambda sweeps, seed: sampler.sample(model, num_sweeps=sweeps, seed=seed + 1).first.energy + offset


def dwave_annealing(path: Path) -> Attempt:
    """Its range of temperatures is worked out once, and not timed."""
    from dwave.samplers import SimulatedAnnealingSampler

    model = _dimod_model(path)
    sampler = SimulatedAnnealingSampler()
    betas = sampler.sample(model, num_sweeps=1).info["beta_range"]
    return lambda sweeps, seed: sampler.sample(model, beta_range=betas, num_sweeps=sweeps, seed=seed).first.energy


def dwave_tabu(path: Path) -> Attempt:
    from dwave.samplers import TabuSampler

    model = _dimod_model(path)
    sampler = TabuSampler()
    return lambda sweeps, seed: sampler.sample(model, timeout=max(1, sweeps // 64), seed=seed).first.energy


def _dimod_model(path: Path) -> Any:
    """From a QUBO saved by NumPy, or a Gset file."""
    from dimod import BinaryQuadraticModel

    if path.suffix == ".npy":
        return BinaryQuadraticModel(np.load(path), "BINARY")
    couplings, offset = _cut(path)
    return BinaryQuadraticModel({}, couplings, offset, "SPIN")


def _cut(path: Path) -> tuple[dict[tuple[int, int], float], float]:
    """The couplings and the offset of an Ising energy that is minus the cut."""
    edges = np.loadtxt(path, skiprows=1)
    return {(int(i), int(j)): weight / 2 for i, j, weight in edges}, -edges[:, 2].sum() / 2
