import _thread
import threading
import time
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
def test_without_triton_chains_get_the_work_of_the_cpu():
    def plan(device):
        energy = hm.MatchingEnergy.from_qap(FLOW, DISTANCE, device=device)
        with backends.use_backend("reference"):
            cooling = Population(energy, energy.search(), 0, Clock(None)).single_moves
        return cooling.width, cooling.pace

    assert plan("cuda") == plan("cpu")


@pytest.mark.cuda
@pytest.mark.parametrize("kind", ["graphs", "pairs", "grid"])
def test_a_gpu_anneals_its_replicas_side_by_side(kind, monkeypatch):
    if kind == "grid":
        energy = hm.GridEnergy(FLOW[:2, :6].reshape(2, 2, 3), smoothness=20, device="cuda")
        states = np.indices((3,) * 4).reshape(4, -1).T.reshape(-1, 2, 2)
    else:
        pairs = np.c_[FLOW[0], FLOW[1], FLOW[2], FLOW[3]] % 4
        listed = hm.MatchingEnergy.from_pairs(FLOW[:4, :4], pairs, DISTANCE[0], device="cuda")
        graphs = hm.MatchingEnergy.from_graphs(FLOW[:4, :4], DISTANCE[:4, :4], device="cuda")
        energy, states = listed if kind == "pairs" else graphs, np.array(list(permutations(range(4))))
    lowest = min(energy(state) for state in states)
    population = Population(energy, energy.search(), 0, Clock(None))
    monkeypatch.setattr(backends, "map_tensors", None)  # Nothing may go through the CPU.
    list(population.evolve(48, None))
    assert population.members.shape[1] >= 16
    assert float(energy.evaluate(population.best().winners())) == pytest.approx(lowest)
