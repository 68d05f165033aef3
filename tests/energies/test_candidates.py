import itertools
from functools import cache

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linear_sum_assignment

import hopmatch as hm
from benchmarks.problems import points, regions
from hopmatch.energies.matching.candidates import CandidateEnergy
from hopmatch_kernels.links import Links
from tests.networks import LINKS, energy, field, random_networks, random_states

BATCH = 6
NEURONS = random_networks(BATCH, 6, 5, 2, True, slots=3)
SOLVERS = [hm.Hopfield(), hm.Hopfield(step=1), hm.MeanField(iterations=30), hm.Annealing(sweeps=200)]


def energies(states):
    return [energy(NEURONS, item, state) for item, state in enumerate(states.cpu())]


def admissible_states(column):
    for state in itertools.product(*({-1, *row} for row in column.tolist())):
        if len(set(state) - {-1}) == len(state) - state.count(-1):
            yield state


@cache
def lowest():
    every = (admissible_states(column) for column in NEURONS.column)
    return [min(energy(NEURONS, item, state) for state in states) for item, states in enumerate(every)]


def test_the_energy_is_the_sum_of_its_terms():
    states = random_states(NEURONS, 2 * BATCH)
    expected = [energy(NEURONS, item // 2, state) for item, state in enumerate(states)]
    assert_allclose(CandidateEnergy(NEURONS, LINKS, 2 * BATCH)(states), expected, atol=1e-5)


def test_winners_give_the_same_mean_fields():
    states = random_states(NEURONS, BATCH)
    found = CandidateEnergy(NEURONS, LINKS, BATCH).mean_field((states[..., None] == torch.arange(5)).float())
    for item, row, slot in np.ndindex(found.shape):
        assert found[item, row, slot] == pytest.approx(field(NEURONS, item, states[item], row, slot), abs=1e-5)


@pytest.mark.parametrize(
    ("start", "message"), [([0, 0, -1, -1, -1, -1], "several rows"), ([-1] * 5 + [2], "candidates")]
)
def test_a_start_must_be_admissible(start, message):
    with pytest.raises(ValueError, match=message):
        hm.minimize(CandidateEnergy(NEURONS, LINKS, BATCH), start=start)


@pytest.mark.parametrize("solver", SOLVERS, ids=repr)
def test_every_solver_gives_a_state_with_its_energy_and_outputs(solver, device):
    solution = hm.minimize(CandidateEnergy(NEURONS, LINKS, BATCH), solver, device=device)
    assert_allclose(solution.energy.cpu(), energies(solution.state), atol=1e-5)
    assert solution.converged.all()
    assert (solution.energy < 0).all()
    has_neuron = (NEURONS.column[..., None] == torch.arange(5)).any(2)
    graded = solution.graded.cpu()
    assert (graded[~has_neuron] == 0).all()
    assert graded.min() >= 0
    assert graded.sum(2).max() <= 1 + 1e-6


@pytest.mark.parametrize("step", [0.2, 0.5, 1])
def test_hopfield_never_raises_the_energy_and_ends_at_rest(step):
    network = CandidateEnergy(NEURONS, LINKS, BATCH)
    solution = hm.minimize(network, hm.Hopfield(step=step), start=random_states(NEURONS, BATCH), trace=True)
    assert (solution.trace.energy.diff(dim=0) <= 0).all()
    assert (solution.trace.energy[-1] < solution.trace.energy[0]).all()
    for item, row in np.ndindex(solution.state.shape):
        state = solution.state[item].clone()
        for column in {-1, *NEURONS.column[item, row].tolist()} - (set(state.tolist()) - {-1}):
            state[row] = column
            assert energy(NEURONS, item, state) > solution.energy[item] - 1e-4


def test_annealing_finds_the_lowest_state_where_a_descent_does_not():
    network = CandidateEnergy(NEURONS, LINKS, BATCH)
    assert (np.subtract(energies(hm.minimize(network, hm.Hopfield(step=1)).state), lowest()) > 0.1).any()
    assert_allclose(energies(hm.minimize(network, hm.Annealing()).state), lowest(), atol=1e-5)


@pytest.mark.parametrize("scale", [3, 30])
def test_mean_field_solves_an_assignment_however_high_the_odds(scale):
    neurons = NEURONS._replace(cost=NEURONS.cost * scale)
    solution = hm.minimize(CandidateEnergy(neurons, Links(0, 0, 0), BATCH), hm.MeanField())
    costs = neurons.cost[..., None].where(neurons.column[..., None] == torch.arange(5), 0).amin(2).numpy()
    assert_allclose(solution.energy, [cost[linear_sum_assignment(cost)].sum() for cost in costs], rtol=1e-6)


@pytest.mark.parametrize("costs", [(-1, 0.5, -2), (-60, -61, -5), (-900, -900, 3)])
@pytest.mark.parametrize("shared", ["row", "column"])
def test_rivals_share_their_outputs_by_their_odds(costs, shared):
    column = torch.full_like(NEURONS.column[:1], -1)
    cost = torch.full(column.shape, torch.inf)
    at = (0, 0, slice(3)) if shared == "row" else (0, slice(3), 0)
    column[at] = torch.arange(3) if shared == "row" else 2
    cost[at] = torch.tensor(costs)
    neurons = type(NEURONS)(column, cost, *(part[:1] for part in NEURONS[2:]))
    graded = hm.minimize(CandidateEnergy(neurons, Links(0, 0, 0), 1)).graded
    expected = (-torch.tensor([*costs, 0.0])).softmax(0)[:3]
    assert_allclose(graded[0, 0, :3] if shared == "row" else graded[0, :3, 2], expected, atol=1e-6)


@pytest.mark.parametrize("solver", SOLVERS, ids=repr)
def test_every_solver_serves_surfaces(solver):
    cases = [regions.generated("mosaic", 25, 1), regions.generated("floor plan", 30, 0)]
    matches = hm.match_surfaces([case.scene for case in cases], [case.model for case in cases], solver=solver)
    for case, match in zip(cases, matches, strict=True):
        assert match.found
        assert_array_equal(match.assignment, case.truth)
        assert np.median(match.confidence[case.truth >= 0]) > 0.9
        assert np.isfinite(np.asarray(match.network.graded)).all()


@pytest.mark.parametrize("solver", SOLVERS, ids=repr)
def test_every_solver_serves_points(solver):
    case = points.clustered(30, 0, outliers=0.2)
    match = hm.match_points(case.first, case.second, case.noise, solver=solver)
    assert match.found
    assert_array_equal(match.assignment, case.truth)
