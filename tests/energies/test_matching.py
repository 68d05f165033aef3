import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import hopmatch as hm

sizes, seeds = st.integers(1, 6), st.integers(0, 999)


def partial_matchings(rows, columns):
    return set(itertools.permutations([*range(columns), *[-1] * rows], rows))


@given(seeds, sizes, sizes, st.sampled_from([0.5, 1]))
def test_hopfield_descends_a_qap_to_where_no_swap_helps(seed, rows, columns, step):
    random = np.random.default_rng(seed)
    flow, distance = random.integers(-3, 6, (rows, rows)), random.integers(0, 9, (columns, columns))

    def plain(state):
        return sum(
            flow[i, j] * distance[k, q] for i, k in enumerate(state) for j, q in enumerate(state) if min(k, q) >= 0
        )

    solution = hm.minimize(hm.MatchingEnergy.from_qap(flow, distance), hm.Hopfield(step=step), trace=True)
    assert solution.converged
    assert solution.energy == plain(solution.state)
    assert (np.diff(solution.trace.energy) <= 0).all()
    assert len(set(solution.state) - {-1}) == min(rows, columns)
    slots = [*solution.state, *sorted(set(range(columns)) - set(solution.state))]
    for a, b in itertools.combinations(range(len(slots)), 2):
        swapped = slots.copy()
        swapped[a], swapped[b] = swapped[b], swapped[a]
        assert plain(swapped[:rows]) >= solution.energy


@pytest.mark.parametrize("solver", [None, hm.MeanField()])
@pytest.mark.parametrize("shape", [(4, 3), (2, 4), (1, 1)])
def test_null_costs_on_both_sides_against_brute_force(solver, shape):
    random = np.random.default_rng(2)
    unary, row_null, column_null = random.random(shape), random.random(shape[0]) / 3, random.random(shape[1]) / 3
    unary[0, 0] = np.inf

    def plain(state):
        rows = sum(unary[i, k] if k >= 0 else row_null[i] for i, k in enumerate(state))
        return rows + sum(cost for k, cost in enumerate(column_null) if k not in state)

    solution = hm.minimize(hm.MatchingEnergy(unary, row_null=row_null, column_null=column_null), solver)
    assert solution.energy == pytest.approx(plain(solution.state))
    assert solution.energy == pytest.approx(min(map(plain, partial_matchings(*shape))))


@given(seeds)
def test_hopfield_never_raises_the_energy_with_null_labels(seed):
    energy = hm.MatchingEnergy(np.random.default_rng(seed).normal(size=(7, 5)), row_null=-0.5, column_null=0.2)
    trace = hm.minimize(energy, hm.Hopfield(), start=[0, 1, -1, 2, -1, 3, -1], trace=True).trace
    assert np.array_equal(np.sign(np.diff(trace.energy)), -np.sign(trace.changed[1:]))


LINEAR = {
    "uniform": lambda random, n, m: random.random((n, m)),
    "tiny": lambda random, n, m: random.random((n, m)) * 1e-12,
    "huge": lambda random, n, m: random.random((n, m)) * 1e15,
    "planar": lambda random, n, m: cdist(random.random((n, 2)), random.random((m, 2))),
    "ties": lambda random, n, m: random.integers(1, 10, (n, m)),
    "gated": lambda random, n, m: np.where(random.random((n, m)) < 0.6, 1e9, random.random((n, m))),
}


@pytest.mark.parametrize("kind", LINEAR)
@pytest.mark.parametrize("shape", [(40, 40), (25, 60), (60, 25)])
def test_mean_field_reaches_the_hungarian_optimum_by_its_own_dynamics(kind, shape, device):
    cost = LINEAR[kind](np.random.default_rng(0), *shape)
    solution = hm.minimize(hm.MatchingEnergy(cost, device=device), hm.MeanField())
    matched = solution.state >= 0
    assert solution.energy <= 1.01 * cost[linear_sum_assignment(cost)].sum()
    assert (solution.graded.argmax(1) == solution.state)[matched].mean() >= 0.97


def test_mean_field_recovers_a_hidden_permutation():
    random = np.random.default_rng(0)
    points, hidden = random.random((20, 2)), random.permutation(20)
    distance = cdist(points, points)
    energy = hm.MatchingEnergy.from_qap(-distance[hidden][:, hidden], distance)
    assert hm.minimize(energy, hm.MeanField()).energy <= 0.99 * energy(hidden)


@pytest.mark.parametrize("solver", [None, hm.Hopfield(), hm.MeanField(), hm.Annealing(sweeps=20)])
@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (2, 0, 0), (0, 2, 2), (2, 3, 4, 5)])
def test_shapes_follow_the_batch(solver, shape):
    solution = hm.minimize(hm.MatchingEnergy(torch.rand(shape)), solver)
    assert (solution.state.shape, solution.energy.shape, solution.graded.shape) == (shape[:-1], shape[:-2], shape)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hm.MatchingEnergy(np.zeros(3)), "rows, columns"),
        (lambda: hm.MatchingEnergy([[np.nan]]), "NaN"),
        (lambda: hm.MatchingEnergy(np.eye(2), row_null=[1, 2, 3]), "row_null"),
        (lambda: hm.MatchingEnergy.from_qap(np.ones((2, 3)), np.eye(3)), "square"),
        (lambda: hm.MatchingEnergy(np.eye(2))([1, 1]), "several rows"),
        (lambda: hm.MatchingEnergy(np.eye(2))([1, -1]), "must match 2 pairs"),
        (lambda: hm.minimize(hm.MatchingEnergy(np.eye(2)), start=[0, 2]), "columns from 0 to 1"),
        (lambda: hm.minimize(hm.MatchingEnergy([[1, np.inf], [1, np.inf]])), "infeasible"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
