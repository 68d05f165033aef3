import itertools

import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hopmatch as hm
from hopmatch.energies.matching import affinity

seeds, sizes = st.integers(0, 999), st.integers(1, 4)


def build(form, random, n, m, **options):
    """An energy, and its pair terms as a dense (n, m, n, m) array over ordered pairs."""

    if form == "qap":
        flow, distance = (random.normal(size=(size, size)) * (1 - np.eye(size)) for size in (n, m))
        return hm.MatchingEnergy.from_qap(flow, distance, **options), np.einsum("ij,kl->ikjl", flow, distance)
    if form == "list":
        pairs, costs, dense = random.integers(0, [n, m, n, m], (30, 4)), random.normal(size=30), np.zeros((n, m, n, m))
        np.add.at(dense, tuple(pairs.T), costs)
        return hm.MatchingEnergy.from_pairs(options.pop("unary"), pairs, costs, **options), dense
    first, second = (
        random.uniform(1, 2, (size, size)) * (random.random((size, size)) < 0.7) * (1 - np.eye(size)) for size in (n, m)
    )
    if form == "undirected":
        first, second = (np.triu(matrix) + np.triu(matrix).T for matrix in (first, second))
    side, other = first[:, None, :, None], second[None, :, None, :]
    dense = -np.exp(-((side - other) ** 2) / 0.4**2) * (side > 0) * (other > 0) / 2
    return hm.MatchingEnergy.from_graphs(first, second, width=0.4, **options), dense


@settings(max_examples=120)
@given(
    st.sampled_from(["qap", "list", "directed", "undirected", "on demand"]),
    seeds,
    sizes,
    sizes,
    st.booleans(),
    st.booleans(),
)
def test_every_form_against_brute_force(form, seed, n, m, optional, fix):
    random = np.random.default_rng(seed)
    unary, null = random.normal(size=(n, m)) / 3, {"row_null": 0.1, "column_null": -0.2} if optional else {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(affinity, "_MOST_LISTED", 0 if form == "on demand" else 10**6)
        energy, dense = build(form, random, n, m, unary=unary, fixed=[(n - 1, 0)] * fix, **null)
        descent = hm.minimize(energy, hm.Hopfield(), trace=True)

    def plain(state):
        on = [(i, k) for i, k in enumerate(state) if k >= 0]
        nulls = optional * (0.1 * (n - len(on)) - 0.2 * (m - len(on)))
        return sum(unary[a] for a in on) + sum(dense[a + b] for a in on for b in on) + nulls

    states = set(itertools.permutations([*range(m), *[-1] * (n if optional else max(0, n - m))], n))
    states = [
        state
        for state in states
        if (not fix or state[-1] == 0) and (optional or sum(k >= 0 for k in state) == min(n, m))
    ]
    assert descent.energy == pytest.approx(plain(descent.state))
    assert (np.diff(descent.trace.energy) <= 1e-12).all()
    annealed = hm.minimize(energy, hm.Annealing(sweeps=400))
    assert tuple(annealed.state) in states
    assert annealed.energy == pytest.approx(min(map(plain, states)))


@pytest.mark.parametrize("form", ["qap", "list", "directed", "undirected"])
def test_mean_fields_are_the_gradient_of_the_dense_terms(form):
    random = np.random.default_rng(0)
    energy, dense = build(form, random, 4, 5, unary=np.zeros((4, 5)))
    dense, graded = dense * (1 - np.eye(4))[:, None, :, None] * (1 - np.eye(5))[None, :, None, :], random.random((4, 5))
    expected = np.einsum("ikjl,jl->ik", dense + dense.transpose(2, 3, 0, 1), graded)
    assert np.allclose(energy.pairwise.mean_field(torch.tensor(graded)[None])[0], expected, atol=2e-3)


def adjacency(kind, random):
    if kind == "random":
        upper = np.triu(random.random((70, 70)) < 0.3, 1)
    elif kind == "weighted":
        upper = np.triu(random.random((50, 50)), 1)
    elif kind == "tree":
        upper = np.eye(80)[[0, *(random.integers(0, node) for node in range(1, 80))]] * (1 - np.eye(80))
    elif kind == "grid":
        upper = np.kron(np.eye(7), np.eye(7, k=1)) + np.kron(np.eye(7, k=1), np.eye(7))
    else:  # Every node has three neighbours, so degrees tell nothing.
        upper, chords = np.roll(np.eye(60), 1, 1), np.stack([np.arange(0, 60, 2), (2 * random.permutation(30) + 1)], 1)
        upper[tuple(chords.T)] = 1
    return np.maximum(upper, upper.T).astype(float)


@pytest.mark.parametrize("kind", ["random", "weighted", "tree", "grid", "regular"])
@pytest.mark.parametrize("build", [hm.MatchingEnergy.from_graphs, lambda a, b: hm.MatchingEnergy.from_qap(a, -b)])
def test_isomorphic_graphs_are_solved(kind, build):
    random = np.random.default_rng(0)
    graph = adjacency(kind, random)
    hidden = random.permutation(len(graph))
    state = hm.minimize(build(graph[hidden][:, hidden], graph), hm.Annealing(sweeps=20)).state
    assert np.array_equal(graph[state][:, state], graph[hidden][:, hidden])


def test_a_noisy_copy_is_solved_with_the_defaults():
    random = np.random.default_rng(0)
    graph, hidden = adjacency("weighted", random), random.permutation(50)
    noise = np.triu(random.normal(0, 0.03, (50, 50)), 1)
    assert np.array_equal(
        hm.minimize(hm.MatchingEnergy.from_qap(-(graph + noise + noise.T)[hidden][:, hidden], graph)).state, hidden
    )


def test_a_batch_of_graphs_with_vector_features():
    random = np.random.default_rng(0)
    edges, hidden = np.argwhere(np.triu(random.random((9, 9)) < 0.5, 1)), random.permutation(9)
    features = random.random((3, len(edges), 2))
    energy = hm.MatchingEnergy.from_graphs(
        hm.Graph.from_edges(9, edges, features), hm.Graph.from_edges(11, hidden[edges], features)
    )
    assert np.array_equal(hm.minimize(energy).state, [hidden] * 3)


@given(
    seeds,
    st.integers(1, 9),
    st.sampled_from([np.asarray, scipy.sparse.csr_array, lambda w: torch.tensor(w).to_sparse()]),
)
def test_binary_energies_against_brute_force(seed, n, form):
    random = np.random.default_rng(seed)
    weights, bias = (
        random.normal(size=(n, n)) * (random.random((n, n)) < 0.6) * 10.0 ** (seed % 19 - 9),
        random.normal(size=n) * 10.0 ** (seed % 19 - 9),
    )
    spins = np.array(list(itertools.product([-1, 1], repeat=n)))
    lowest = (-np.einsum("si,ij,sj->s", spins, weights, spins) / 2 - spins @ bias).min()
    assert float(hm.minimize(hm.BinaryEnergy(form(weights), bias), hm.Annealing(sweeps=2000)).energy) == pytest.approx(
        lowest
    )
    x = random.integers(0, 2, n)
    assert float(hm.BinaryEnergy.from_qubo(form(weights))(2 * x - 1)) == pytest.approx(
        x @ weights @ x, abs=1e-9 * abs(weights).max()
    )


@pytest.mark.parametrize("solver", [hm.Hopfield(), hm.Hopfield(step=1)])
def test_the_plain_net_recalls_its_patterns(solver, device):
    random = np.random.default_rng(0)
    patterns = random.choice([-1, 1], (4, 120))
    energy = hm.BinaryEnergy(patterns.T @ patterns, np.zeros((4, 120)), device=device)
    solution = hm.minimize(energy, solver, start=patterns * random.choice([1, 1, 1, 1, -1], (4, 120)), trace=True)
    assert np.array_equal(solution.state, patterns)
    assert np.array_equal(solution.graded.argmax(-1) * 2 - 1, patterns)
    assert (np.diff(solution.trace.energy, axis=0) <= 0).all()
    assert np.abs(patterns @ hm.minimize(energy, hm.MeanField()).state[0]).max() == 120


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hm.MatchingEnergy(np.eye(3), fixed=[(0, 1), (2, 1)]), "a column two rows"),
        (lambda: hm.MatchingEnergy(np.eye(3), fixed=[(0, 3)]), "outside 3 rows"),
        (lambda: hm.MatchingEnergy.from_pairs(np.eye(2), [(0, 0, 1, -1)], [1]), "outside"),
        (lambda: hm.MatchingEnergy.from_pairs(np.eye(2), [(0, 0, 1, 1)], [1, 2]), "one value for each"),
        (lambda: hm.Graph.from_edges(2, [(0, 2)]), "from 0 to 1"),
        (lambda: hm.BinaryEnergy(np.eye(2), [1, 2, 3]), "bias"),
        (lambda: hm.BinaryEnergy(np.eye(2))([0, 1]), "-1 and 1 only"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_an_empty_list_of_pairs_adds_nothing():
    unary = np.random.default_rng(0).normal(size=(30, 30))
    listed = hm.MatchingEnergy.from_pairs(unary, np.zeros((0, 4), int), np.zeros(0))
    first, second = (hm.minimize(energy, hm.Hopfield()) for energy in (listed, hm.MatchingEnergy(unary)))
    assert np.array_equal(first.state, second.state)
