import itertools
from fractions import Fraction
from importlib import import_module

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import hopmatch as hm


def planted(random, n, m, outside):
    """Few pairs are allowed beyond one hidden matching."""
    cost = np.where(random.random((n, m)) < 2 / max(n, m, 1), random.random((n, m)), outside)
    cost[random.permutation(n)[: min(n, m)], random.permutation(m)[: min(n, m)]] = random.random(min(n, m))
    return cost


KINDS = {
    "uniform": lambda random, n, m: random.random((n, m)),
    "ties": lambda random, n, m: random.integers(-2, 3, (n, m)),
    "few ties": lambda random, n, m: random.integers(0, max(n, 3) // 3, (n, m)).astype(np.int32),
    "huge": lambda random, n, m: random.normal(size=(n, m)) * 1e300,
    "tiny": lambda random, n, m: random.random((n, m)) * 1e-300,
    "mixed scales": lambda random, n, m: 10 ** random.uniform(-30, 30, (n, m)),
    "planar": lambda random, n, m: cdist(random.random((n, 2)), random.random((m, 2))).astype(np.float32),
    "near infeasible": lambda random, n, m: planted(random, n, m, np.inf),
    "stand-ins for infinity": lambda random, n, m: planted(random, n, m, 1e30),
    "Machol-Wien": lambda random, n, m: np.outer(np.arange(n), np.arange(m)),
}
seeds, sizes = st.integers(0, 9999), st.integers(0, 40)


def assert_optimal(cost, found):
    rows = np.flatnonzero(found.assignment >= 0)
    assert len(set(found.assignment[rows])) == min(cost.shape)
    best = cost[linear_sum_assignment(cost)].sum(dtype=np.float64)
    assert cost[rows, found.assignment[rows]].sum(dtype=np.float64) == pytest.approx(best, rel=1e-12, abs=0)
    assert found.cost == pytest.approx(best, rel=1e-12, abs=0)


@settings(max_examples=400)
@given(st.sampled_from(list(KINDS)), seeds, sizes, sizes, st.booleans())
def test_against_scipy(kind, seed, n, m, square):
    cost = KINDS[kind](np.random.default_rng(seed), n, n if square else m)
    assert_optimal(cost, hm.linear_assignment(cost))
    assert_optimal(cost.T, hm.linear_assignment(cost.T))
    assert hm.linear_assignment(-cost, maximize=True).cost == pytest.approx(-hm.linear_assignment(cost).cost, rel=1e-12)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(950, 950), (1010, 901)])
def test_large_matrices_against_scipy(kind, shape):
    cost = KINDS[kind](np.random.default_rng(0), *shape)
    assert_optimal(cost, hm.linear_assignment(cost))


@pytest.mark.cuda
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(70, 70), (12, 300), (130, 9)])
def test_batches_on_a_gpu_against_scipy(kind, shape):
    costs = np.stack([KINDS[kind](np.random.default_rng(seed), *shape) for seed in range(3)])
    found = hm.linear_assignment(costs, strict=False, device="cuda")  # Strict, so few would go to the CPU.
    for item, cost in enumerate(costs):
        assert_optimal(cost, hm.Assignment(found.assignment[item], found.cost[item], 0))


@pytest.mark.parametrize(("n", "m"), [(1, 1), (12, 30), (30, 12), (25, 25), (5, 0), (950, 930)])
@pytest.mark.parametrize("kind", ["uniform", "planar", "near infeasible"])
def test_the_gate_acts_inside_the_solve(kind, n, m, device):
    random = np.random.default_rng(1)
    cost, gate = KINDS[kind](random, n, m), random.random(n) * 2 / n**0.5
    widened = np.hstack([cost, np.where(np.eye(n), gate, np.inf)])
    best = widened[linear_sum_assignment(widened)].sum()
    found = hm.linear_assignment(cost, unmatched_cost=gate, device=device)
    assert found.cost == pytest.approx(best)
    assert sum(cost[i, k] if k >= 0 else gate[i] for i, k in enumerate(found.assignment)) == pytest.approx(best)


def matchings(n, m):
    return set(itertools.permutations([*range(m), *[-1] * n], n))


@given(seeds, st.integers(1, 4), st.integers(1, 4))
def test_without_strict_it_gives_the_cheapest_of_the_largest_matchings(seed, n, m):
    random = np.random.default_rng(seed)
    cost = random.choice([np.inf, np.inf, np.inf, np.nan, *random.normal(size=4)], (n, m))
    chosen = ([cost[i, k] for i, k in enumerate(state) if k >= 0] for state in matchings(n, m))
    count, total = min((-len(values), sum(values)) for values in chosen if np.isfinite(values).all())
    found = hm.linear_assignment(cost, strict=False)
    assert ((found.assignment >= 0).sum(), found.cost) == (-count, pytest.approx(total))
    assert found.status == (hm.Status.INVALID if np.isnan(cost).any() else -count < min(n, m))


@given(
    seeds, st.integers(1, 4), st.integers(1, 4), st.sampled_from([np.int64, np.uint64]), st.booleans(), st.booleans()
)
def test_integers_beyond_float64_are_exact(seed, n, m, dtype, maximize, gated):
    random = np.random.default_rng(seed)
    bases = np.array([np.iinfo(dtype).max - 9, 2**62 - 4], dtype)
    cost = random.choice(bases, (n, m)) + random.integers(0, 9, (n, m), dtype)

    def total(state):
        return sum(int(cost[i, k]) if k >= 0 else Fraction(2**62) * gated for i, k in enumerate(state))

    states = [state for state in matchings(n, m) if gated or sum(k >= 0 for k in state) == min(n, m)]
    found = hm.linear_assignment(cost, maximize=maximize, unmatched_cost=2.0**62 if gated else None)
    assert total(found.assignment) == (max if maximize else min)(map(total, states))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.uint8, torch.int64, torch.bool])
def test_ragged_batches_of_any_dtype_never_read_their_padding(dtype, device):
    random = torch.Generator().manual_seed(0)
    cost = (torch.rand((4, 5, 9, 7), generator=random) * 99).int().to(dtype)
    rows, columns = torch.randint(0, 10, (4, 5), generator=random), torch.randint(0, 8, (4, 5), generator=random)
    if dtype.is_floating_point:
        cost[(torch.arange(9)[:, None] >= rows[..., None, None]) | (torch.arange(7) >= columns[..., None, None])] = (
            torch.nan
        )
    found = hm.linear_assignment(cost.to(device), rows=rows, columns=columns)
    assert found.assignment.device.type == found.cost.device.type == device
    for item in np.ndindex(4, 5):
        matrix = cost[item][: rows[item], : columns[item]].double().numpy()
        assert_optimal(matrix, hm.Assignment(found.assignment[item].numpy(force=True), found.cost[item].item(), 0))


@pytest.mark.parametrize("shape", [(0, 3, 3), (2, 0, 3), (2, 3, 0), (0, 0)])
def test_empty_input(shape, device):
    found = hm.linear_assignment(torch.zeros(shape, device=device))
    assert (found.assignment.shape, found.cost.shape) == (shape[:-1], shape[:-2])
    assert (found.assignment == -1).all()


def test_ties_break_the_same_way_alone_in_a_batch_and_on_any_threads():
    cost, threads = np.random.default_rng(0).integers(0, 3, (300, 30, 30)), torch.get_num_threads()
    try:
        torch.set_num_threads(4)
        together = hm.linear_assignment(cost, device="cpu").assignment
    finally:
        torch.set_num_threads(threads)
    assert np.array_equal(together, [hm.linear_assignment(matrix).assignment for matrix in cost])


def test_the_total_has_a_gradient():
    cost = torch.tensor([[1.0, 9], [torch.inf, 2], [7, 7]], requires_grad=True)
    hm.linear_assignment(cost).cost.backward()
    assert cost.grad.tolist() == [[1, 0], [0, 1], [0, 0]]


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (np.nan, {}, "batch item 1, 2 contains invalid numeric entries.*row 1, column 0"),
        (-np.inf, {}, "batch item 1, 2 contains invalid"),
        (np.inf, {"maximize": True}, "Use -inf to forbid"),
        (np.inf, {}, "batch item 1, 2 is infeasible"),
        (0, {"rows": 3}, "cannot have 3 `rows`"),
        (0, {"columns": [1, 2]}, "`columns` must hold"),
        (0, {"unmatched_cost": np.nan}, "in its unmatched cost"),
        (0, {"unmatched_cost": [1, 2, 3]}, "broadcast"),
    ],
)
def test_errors_name_the_item(value, options, message, device):
    cost = np.ones((2, 3, 2, 2))
    cost[1, 2, 1] = value
    with pytest.raises(ValueError, match=message):
        hm.linear_assignment(cost, device=device, **options)


SCIPY_TESTS = import_module("scipy.optimize.tests.test_linear_assignment")


@pytest.mark.parametrize("name", [name for name in vars(SCIPY_TESTS) if name.startswith("test_")])
def test_scipys_own_tests_pass_with_the_drop_in(name, monkeypatch):
    monkeypatch.setattr(SCIPY_TESTS, "linear_sum_assignment", hm.linear_sum_assignment)
    test = getattr(SCIPY_TESTS, name)
    tables = [mark.args for mark in getattr(test, "pytestmark", []) if mark.name == "parametrize"]
    for choice in itertools.product(*(values for _, values in tables)):
        arguments = {}
        for (names, _), value in zip(tables, choice, strict=True):
            keys = [key.strip() for key in names.split(",")]
            arguments |= dict(zip(keys, value if len(keys) > 1 else [value], strict=True))
        test(**arguments)


@pytest.mark.parametrize("gate", [1e16, 1e300])
def test_a_huge_gate_does_not_round_the_costs_away(gate, device):
    cost = np.random.default_rng(0).random((30, 10))
    assert np.array_equal(
        hm.linear_assignment(cost, unmatched_cost=gate, device=device).assignment, hm.linear_assignment(cost).assignment
    )


def test_a_mask_is_not_ignored():
    with pytest.raises(TypeError, match="filled"):
        hm.linear_assignment(np.ma.array(np.eye(2), mask=np.eye(2)))
