import dataclasses
import itertools
import pickle

import numpy as np
import pytest
import torch

import hopmatch as hm


def qap():
    return hm.MatchingEnergy.from_qap(*np.random.default_rng(0).integers(0, 9, (2, 12, 12)))


@pytest.mark.parametrize("solver", [hm.Hopfield(), hm.MeanField(iterations=20)])
def test_the_trace_ends_at_the_solution_and_does_not_alter_it(solver):
    traced, plain = hm.minimize(qap(), solver, trace=True), hm.minimize(qap(), solver)
    assert plain.trace is None
    assert np.array_equal(traced.state, plain.state)
    assert traced.trace.energy[-1] == traced.energy == qap()(traced.state)
    assert traced.trace.energy.shape == traced.trace.changed.shape == traced.trace.seconds.shape
    assert traced.trace.changed[0] == 0 < traced.trace.changed.sum()


@pytest.mark.parametrize("solver", [hm.MeanField(iterations=10**9), hm.Annealing()])
def test_no_time_limit_is_too_short_for_a_descent(solver):
    energy = qap()
    solution = hm.minimize(energy, solver, time_limit=1e-9)
    assert sorted(solution.state) == list(range(12))
    for pair in map(list, itertools.combinations(range(12), 2)):
        swapped = solution.state.copy()
        swapped[pair] = swapped[pair[::-1]]
        assert energy(swapped) >= solution.energy


def test_hopfield_sweeps_once_under_a_spent_time_limit():
    trace = hm.minimize(qap(), hm.Hopfield(step=1), time_limit=1e-9, trace=True).trace
    assert len(trace.energy) == 2
    assert trace.energy[1] < trace.energy[0]


def test_global_random_state_and_the_start_are_left_alone():
    before, start = torch.random.get_rng_state(), torch.arange(12, dtype=torch.int32)
    hm.minimize(qap(), hm.MeanField(iterations=3))
    hm.minimize(qap(), hm.Hopfield(), start=start)
    assert torch.equal(torch.random.get_rng_state(), before)
    assert start.tolist() == list(range(12))


def test_a_solution_is_frozen_and_pickles():
    solution = hm.minimize(qap(), hm.Hopfield())
    assert np.array_equal(pickle.loads(pickle.dumps(solution)).graded, solution.graded)
    with pytest.raises(dataclasses.FrozenInstanceError):
        solution.energy = 0


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: hm.Hopfield(step=2), ValueError, "step"),
        (lambda: hm.MeanField(iterations=0), ValueError, "iterations"),
        (lambda: hm.minimize(np.eye(2)), TypeError, "energy"),
        (lambda: hm.minimize(qap(), hm.Hopfield), TypeError, "solver"),
        (lambda: hm.minimize(qap(), time_limit=-1), ValueError, "time_limit"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
