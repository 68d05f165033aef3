import _thread
import threading
import time
from contextlib import nullcontext
from importlib import import_module
from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.optimize import quadratic_assignment

import hopmatch as hm
from hopmatch.solvers.base import Clock
from hopmatch.solvers.population import Population
from hopmatch_kernels import backends, stopwatch

FLOW, DISTANCE = np.random.default_rng(0).integers(0, 99, (2, 24, 24))


@pytest.mark.real_gpu
@pytest.mark.parametrize("scale", [1, 1e-20, 1e20])
def test_it_beats_scipys_restarts_at_any_scale(scale, device):
    options = {"P0": "randomized", "rng": np.random.default_rng(0)}
    theirs = min(quadratic_assignment(FLOW, DISTANCE, options=options).fun for _ in range(20))
    solution = hm.minimize(hm.MatchingEnergy.from_qap(FLOW * scale, DISTANCE, device=device), trace=True)
    assert solution.energy / scale < theirs
    assert solution.converged
    assert (np.diff(solution.trace.energy) <= 0).all()


@pytest.mark.cuda
@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_a_gpu_finds_a_small_optimum_at_any_scale(scale):
    flow, distance = FLOW[:6, :6], DISTANCE[:6, :6]
    lowest = min((flow * distance[np.ix_(order, order)]).sum() for order in permutations(range(6)))
    energy = hm.MatchingEnergy.from_qap(flow * scale, distance, device="cuda")
    assert hm.minimize(energy, hm.Annealing(sweeps=20)).energy / scale == pytest.approx(lowest)


def test_the_seed_decides_and_the_thread_count_does_not():
    energy, threads, states = hm.MatchingEnergy.from_qap(FLOW, DISTANCE), torch.get_num_threads(), []
    try:
        for count, seed in (1, 0), (3, 0), (3, 1):
            torch.set_num_threads(count)
            states.append(hm.minimize(energy, hm.Annealing(sweeps=300), seed=seed).state.tolist())
    finally:
        torch.set_num_threads(threads)
    assert states[0] == states[1] != states[2]


def test_a_warm_start_is_never_lost():
    energy = hm.MatchingEnergy.from_qap(FLOW, DISTANCE)
    good = hm.minimize(energy)
    assert (
        hm.minimize(energy, start=good.state, time_limit=1e-9).energy
        <= good.energy
        < hm.minimize(energy, time_limit=1e-9).energy
    )


def test_forbidden_pairs_stay_forbidden():
    unary = np.where((np.random.default_rng(0).random((24, 24)) < 0.6) & ~np.eye(24, dtype=bool), np.inf, 0)
    energy = hm.MatchingEnergy.from_qap(FLOW, DISTANCE, unary=unary)
    assert hm.minimize(energy).energy < energy(np.arange(24))


@pytest.mark.usefixtures("ctrl_c_raises")
def test_ctrl_c_ends_a_search_that_would_run_for_hours():
    energy = hm.MatchingEnergy.from_qap(FLOW, DISTANCE)
    hm.minimize(energy, hm.Annealing(sweeps=10))
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        hm.minimize(energy, time_limit=1e5)


def test_a_time_limit_is_not_spent_on_loading_kernels(monkeypatch):
    """The first use of each kernel seems to take an hour."""
    lost = []
    monkeypatch.setattr(stopwatch, "_pauses", stopwatch._Pauses())
    monkeypatch.setattr(stopwatch, "time", SimpleNamespace(perf_counter=lambda: time.perf_counter() + sum(lost)))
    monkeypatch.setattr(backends, "import_module", lambda name: lost.append(3600) or import_module(name))
    backends.implementation.cache_clear()
    energy = hm.MatchingEnergy.from_qap(FLOW, DISTANCE)
    assert hm.minimize(energy, time_limit=0.3).energy < hm.minimize(energy, hm.Hopfield(step=1)).energy
    assert lost


@pytest.mark.cuda
@pytest.mark.parametrize("kind", ["graphs", "grid", "without Triton"])
def test_chains_that_run_one_after_another_get_the_work_of_the_cpu(kind):
    def plan(device):
        if kind == "graphs":
            energy = hm.MatchingEnergy.from_graphs(FLOW[:6, :6], DISTANCE[:6, :6], device=device)
        elif kind == "grid":
            energy = hm.GridEnergy(FLOW.reshape(6, 6, 16), device=device)
        else:
            energy = hm.MatchingEnergy.from_qap(FLOW, DISTANCE, device=device)
        with backends.use_backend("reference") if kind == "without Triton" else nullcontext():
            population = Population(energy, energy.search(), 0, Clock(None))
        return population.width, population.pace

    assert plan("cuda") == plan("cpu")
