import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hopmatch as hm


def plain_energy(cost, state, smoothness, truncation, reach, guide=None):
    total, pixels = 0.0, list(np.ndindex(state.shape))
    for p, q in itertools.combinations(pixels, 2):
        if max(abs(p[0] - q[0]), abs(p[1] - q[1])) <= reach:
            weight = 1 if guide is None else max(1, 6 - np.abs(guide[p].astype(int) - guide[q]).max() // 8) / 6
            total += smoothness * weight * min(abs(state[p] - state[q]), truncation)
    return total + sum(float(cost[p][state[p]]) for p in pixels)


def blocks(noise, seed=0):
    truth = np.zeros((30, 40), int)
    truth[5:20, 5:18], truth[12:28, 24:36] = 5, 2
    return np.random.default_rng(seed).normal(0, noise, (30, 40, 8)) - (np.arange(8) == truth[..., None]), truth


@given(
    st.integers(0, 999), st.integers(1, 5), st.integers(1, 6), st.integers(1, 4), st.sampled_from([3, 5]), st.booleans()
)
def test_energy_is_the_stated_sum(seed, height, width, truncation, window, guided):
    random = np.random.default_rng(seed)
    cost, state = random.normal(size=(height, width, 6)), random.integers(0, 6, (height, width))
    guide = random.integers(0, 60, (height, width, 2), np.uint8) if guided else None
    energy = hm.GridEnergy(cost, smoothness=0.3, truncation=truncation, window=window, guide=guide)
    assert energy(state) == pytest.approx(plain_energy(cost, state, 0.3, truncation, window // 2, guide))


@given(st.integers(0, 999), st.sampled_from([0.1, 0.5, 1]), st.sampled_from([3, 5, [(0, 1), (2, -1)]]))
def test_hopfield_never_raises_the_energy(seed, step, window):
    cost = np.random.default_rng(seed).integers(0, 9, (2, 9, 35, 5))
    energy = hm.GridEnergy(cost, smoothness=1, window=window)
    trace = hm.minimize(energy, hm.Hopfield(step=step), start=cost.argmin(-1), trace=True).trace
    assert (trace.energy[-1] < trace.energy[0]).all()
    assert np.array_equal(np.sign(np.diff(trace.energy, axis=0)), -np.sign(trace.changed[1:]))


def test_a_converged_state_is_a_local_minimum_and_the_largest_output():
    cost = np.random.default_rng(1).integers(0, 5, (4, 5, 4))
    energy = hm.GridEnergy(cost, smoothness=0.5)
    solution = hm.minimize(energy, hm.Hopfield())
    assert solution.converged
    assert np.array_equal(solution.graded.argmax(-1), solution.state)
    assert 0 < solution.graded.min() < solution.graded.max() < 1
    for y, x, label in np.ndindex(cost.shape):
        other = solution.state.copy()
        other[y, x] = label
        assert energy(other) >= solution.energy


def test_converged_is_not_claimed_early():
    cost, _ = blocks(0.7)
    assert not hm.minimize(hm.GridEnergy(cost), hm.Hopfield(iterations=1), start=cost.argmin(-1)).converged


@pytest.mark.parametrize("solver", [None, hm.Hopfield(), hm.MeanField(), hm.Annealing(sweeps=100)])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-12, 0), (1e3, 1e12)])
def test_default_smoothness_suits_any_costs(solver, scale, offset, device):
    cost, truth = blocks(0.6)
    assert (cost.argmin(-1) != truth).mean() > 0.3
    assert (hm.minimize(hm.GridEnergy(cost * scale + offset, device=device), solver).state != truth).mean() < 0.03


@pytest.mark.parametrize("solver", [None, hm.Hopfield(), hm.MeanField(), hm.Annealing(sweeps=100)])
def test_forbidden_labels_are_never_chosen(solver):
    cost, _ = blocks(0.3)
    cost[:, ::2, [0, 5]] = np.inf
    solution = hm.minimize(hm.GridEnergy(cost), solver)
    assert np.isfinite(solution.energy)
    assert np.isfinite(solution.graded).all()


def test_without_smoothness_each_pixel_takes_its_cheapest_label():
    cost, _ = blocks(1)
    assert np.array_equal(hm.minimize(hm.GridEnergy(cost, smoothness=0)).state, cost.argmin(-1))


def test_a_batch_equals_its_items_and_stays_where_it_is(device):
    costs = torch.tensor(np.stack([blocks(0.6, seed)[0] * 10**seed for seed in range(4)]), device=device).float()
    before = costs.clone()
    solution = hm.minimize(hm.GridEnergy(costs.view(2, 2, 30, 40, 8)))
    assert solution.energy.shape == solution.converged.shape == (2, 2)
    assert solution.state.device == solution.graded.device == costs.device
    assert torch.equal(solution.state[1, 0], hm.minimize(hm.GridEnergy(costs[2])).state)
    assert torch.equal(costs, before)


@pytest.mark.parametrize(
    ("cost", "options", "message"),
    [
        (np.zeros((4, 4)), {}, "labels last"),
        (np.zeros((4, 4, 0)), {}, "no empty axis"),
        (np.full((2, 2, 2), np.nan), {}, "NaN"),
        (np.full((2, 2, 2), np.inf), {}, "forbids every label"),
        (np.zeros((2, 2, 2)), {"smoothness": -1}, "smoothness"),
        (np.zeros((2, 2, 2)), {"window": 4}, "odd width"),
        (np.zeros((2, 2, 2)), {"guide": np.zeros((3, 2))}, "guide"),
        (np.zeros((2, 2, 2)), {"device": "cuda:99"}, "not available"),
    ],
)
def test_bad_input_names_its_cause(cost, options, message):
    with pytest.raises(ValueError, match=message):
        hm.GridEnergy(cost, **options)


def test_a_label_out_of_range_never_reaches_a_kernel():
    with pytest.raises(ValueError, match="labels from 0 to 1"):
        hm.minimize(hm.GridEnergy(np.zeros((2, 2, 2))), start=np.full((2, 2), 2))


def test_a_volume_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match="GB"):
        hm.GridEnergy(np.broadcast_to(np.float32(0), (10**5, 10**5, 1000)))
