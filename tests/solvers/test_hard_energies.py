"""Energies on which single moves fail. Effort is counted in sweeps, so nothing depends on the machine's speed."""

from itertools import permutations

import numpy as np
import pytest
import torch

import hopmatch as hm
from benchmarks.problems.energies import clustered_qap, knapsack
from hopmatch.solvers.base import Clock
from hopmatch.solvers.population import Population


def random_graph(nodes, density, seed):
    upper = np.triu(np.random.default_rng(seed).random((nodes, nodes)) < density, 1)
    return (upper | upper.T).astype(float)


def ejection_search(energy):
    population = Population(energy, energy.search(), 0, Clock(None))
    list(population.evolve(40, None))
    return population.search.ejections(population.search.to_chain(population.best().winners()))


def test_moves_of_clusters_beat_ten_times_the_sweeps_of_single_moves(monkeypatch):
    energy = hm.MatchingEnergy.from_qap(*clustered_qap((5, 5, 5), 1))
    with_chains = hm.minimize(energy, hm.Annealing(sweeps=500)).energy
    monkeypatch.setattr("hopmatch.energies.ejections._MOST_SITES", 0)
    assert with_chains < 0.95 * hm.minimize(energy, hm.Annealing(sweeps=5000)).energy


def test_every_seed_ends_near_the_same_value_on_a_clustered_instance_and_effort_pays():
    energy = hm.MatchingEnergy.from_qap(*clustered_qap((3, 5, 5), 0))
    brief, usual, long = (
        np.array([hm.minimize(energy, hm.Annealing(sweeps=sweeps), seed=seed).energy for seed in range(5)])
        for sweeps in (20, 200, 1500)
    )
    assert brief.mean() > usual.mean() >= long.mean()
    assert long.max() < 1.01 * long.min()
    assert brief.max() < 1.5 * long.min()


@pytest.mark.parametrize("kind", ["clusters", "directed clusters with forbidden pairs", "knapsack"])
def test_ejection_chains_keep_true_account_of_the_energy(kind):
    flow, distance = clustered_qap((3, 3, 5), 1)
    if kind == "knapsack":
        energy = hm.BinaryEnergy.from_qubo(knapsack(20, 0)[0])
    elif kind == "clusters":
        energy = hm.MatchingEnergy.from_qap(flow, distance)
    else:
        random = np.random.default_rng(0)
        unary = np.where(random.random((45, 45)) < 0.03, np.inf, random.random((45, 45)))
        energy = hm.MatchingEnergy.from_qap(flow + np.triu(flow > 0), distance + np.tril(distance > 0), unary=unary)
    search = ejection_search(energy)
    cooling = Population(energy, search, 0, Clock(None)).single_moves
    *_, chains = cooling.anneal(search.state[:, None].expand(-1, 4, -1), None, 10, None)
    assert energy.evaluate(chains.best[:, 0]) < energy.evaluate(search.state)
    torch.testing.assert_close(chains.lowest, cooling.measure(chains.best).lowest, rtol=1e-4, atol=1e-9)


def test_energies_without_barriers_keep_to_single_moves():
    uniform = np.random.default_rng(0).random((2, 40, 40))
    assert ejection_search(hm.MatchingEnergy.from_qap(*uniform)) is None
    assert ejection_search(hm.BinaryEnergy(-random_graph(200, 0.03, 0))) is None


@pytest.mark.parametrize(("items", "seed"), [(20, 0), (20, 1), (20, 2), (20, 3), (35, 4)])
def test_a_knapsack_with_slack_bits_is_filled_as_by_dynamic_programming(items, seed):
    matrix, lowest = knapsack(items, seed)
    assert hm.minimize(hm.BinaryEnergy.from_qubo(matrix)).energy == pytest.approx(lowest, abs=1e-3)


@pytest.mark.cuda
def test_ejection_chains_serve_an_energy_on_a_gpu():
    matrix, lowest = knapsack(6, 0)
    energy = hm.BinaryEnergy.from_qubo(matrix, device="cuda")
    assert hm.minimize(energy, hm.Annealing(sweeps=100)).energy == pytest.approx(lowest, abs=1e-3)


@pytest.mark.parametrize("density", [0.1, 0.3, 0.5, 0.8])
@pytest.mark.parametrize("build", [hm.MatchingEnergy.from_graphs, lambda a, b: hm.MatchingEnergy.from_qap(-a, b)])
def test_an_induced_subgraph_is_found(build, density):
    graph, hidden = random_graph(60, density, 1), np.random.default_rng(2).permutation(60)[:30]
    part = graph[np.ix_(hidden, hidden)]
    state = hm.minimize(build(part, graph)).state
    assert (graph[np.ix_(state, state)] == part).all()


def test_a_directed_subgraph_that_lacks_edges_is_found_among_the_rows():
    random = np.random.default_rng(0)
    graph, hidden = random.integers(0, 4, (40, 40)) * (1 - np.eye(40)), random.permutation(40)[:15]
    part = graph[np.ix_(hidden, hidden)] * (random.random((15, 15)) < 0.7)
    state = hm.minimize(hm.MatchingEnergy.from_graphs(graph, part), hm.Annealing(sweeps=100)).state
    assert (state[hidden] == np.arange(15)).all()


@pytest.mark.parametrize("build", [hm.MatchingEnergy.from_graphs, lambda a, b: hm.MatchingEnergy.from_qap(-a, b)])
def test_the_run_ends_once_the_graphs_coincide(build, monkeypatch):
    graph, hidden = random_graph(300, 0.03, 0), np.random.default_rng(0).permutation(300)
    monkeypatch.setattr(Population, "evolve", None)
    solution = hm.minimize(build(graph[np.ix_(hidden, hidden)], graph), time_limit=1e6)
    assert (graph[np.ix_(solution.state, solution.state)] == graph[np.ix_(hidden, hidden)]).all()
    assert solution.converged


@pytest.mark.parametrize("seed", range(8))
def test_only_a_minimum_is_taken_for_one(seed):
    random = np.random.default_rng(seed)
    graph, unary = random_graph(5, 0.5, seed), random.integers(0, 2, (4, 5)) * (seed // 4)
    build = hm.MatchingEnergy.from_qap if seed % 2 else hm.MatchingEnergy.from_graphs
    energy = build(graph[:4, :4] * (-1) ** seed, graph, unary=unary)
    states = torch.tensor(list(permutations(range(5), 4)), dtype=torch.int32)[:, None]
    values = torch.cat([energy.evaluate(state) for state in states])
    proven = torch.tensor([energy.is_minimum(state) for state in states])
    assert (values[proven] == values.min()).all()
    assert proven.any() or unary.any()
