"""Huge costs beside small ones, against brute force in exact arithmetic."""

import functools
import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment

import hopmatch as hm
from hopmatch_kernels.assignment import cpu

FLOAT_MAX, INT_MAX = np.finfo(np.float64).max, np.iinfo(np.int64).max
ONE_VALUE = {
    "1e9 in float32": np.array([1e9], np.float32),
    "float32 max": np.array([np.finfo(np.float32).max]),
    "1e18": np.array([1e18]),
    "1e30 and inf": np.array([1e30, np.inf]),
    "float64 max": np.array([FLOAT_MAX]),
    "rewards": np.array([-1e18]),
    "both signs": np.array([1e18, -1e18]),
    "int64 max": np.array([INT_MAX]),
}
SEVERAL_VALUES = {
    "far apart": np.array([1e9, 1e18, 1e30, np.inf]),
    "multiples": np.array([1e18, 2e18, 3e18, -1e18]),
    "neighbours": np.array([1e18, 1e18 + 128]),
    "a ladder": 1e3 ** np.arange(2, 8),
    "at the limit": np.array([FLOAT_MAX, -FLOAT_MAX, FLOAT_MAX / 2, 1e300]),
    "in float32": np.array([1e9, 1e20, -1e30], np.float32),
    "integers": np.array([INT_MAX, INT_MAX - 1, -INT_MAX - 1, 10**18]),
}
KINDS = ONE_VALUE | SEVERAL_VALUES


def draw(huge, seed, shape):
    """Small costs, of which each matrix has its own share replaced by huge ones."""
    random = np.random.default_rng(seed)
    small = (random.normal(size=shape) * 20).astype(huge.dtype)
    share = random.uniform(0.3, 0.9, (*shape[:-2], 1, 1))
    return np.where(random.random(shape) < share, random.choice(huge, shape), small)


def outcome(cost, gates, pairs):
    """How many rows have neither a column nor a gate, and the exact total of the others."""
    paid = [cost[i][k] if k >= 0 else gates[i] for i, k in enumerate(pairs)]
    return paid.count(math.inf), sum(Fraction(value) for value in paid if value < math.inf)


def brute_force(cost, gates):
    @functools.cache
    def best(i, taken):
        if i == len(cost):
            return 0, 0
        stranded, total = best(i + 1, taken)
        options = [(stranded + 1, total) if gates[i] == math.inf else (stranded, total + Fraction(gates[i]))]
        for k, value in enumerate(cost[i]):
            if value < math.inf and k not in taken:
                stranded, total = best(i + 1, taken | {k})
                options.append((stranded, total + Fraction(value)))
        return min(options)

    return best(0, frozenset())


def assert_exact(cost, pairs, gates=None, total=None):
    gates = [math.inf] * len(cost) if gates is None else gates.tolist()
    best = brute_force(cost.tolist(), gates)
    assert len(set(pairs[pairs >= 0])) == (pairs >= 0).sum()
    assert outcome(cost.tolist(), gates, pairs.tolist()) == best
    if total is not None and abs(best[1]) < FLOAT_MAX:
        assert total == pytest.approx(float(best[1]), rel=1e-12)


def ragged_batch(kind, gated, items):
    random = np.random.default_rng(1)
    cost = draw(KINDS[kind], 0, (items, 5, 5))
    rows, columns = random.integers(2, 6, (2, items))
    gates = None
    if gated:
        gates = draw(KINDS[kind], 2, (items, 1, 5))[:, 0].astype(np.float64)
    return cost, {"rows": rows, "columns": columns, "unmatched_cost": gates}


def assert_items_exact(cost, options, found, items):
    for item in items:
        rows, columns = options["rows"][item], options["columns"][item]
        gates = None if options["unmatched_cost"] is None else options["unmatched_cost"][item, :rows]
        assert_exact(cost[item, :rows, :columns], found.assignment[item, :rows], gates, found.cost[item])


def test_an_unavoidable_huge_cost_leaves_the_small_ones_their_say(device):
    found = hm.linear_assignment([[6.0, 4.0], [1e18, 1e18]], device=device)
    assert found.assignment.tolist() == [1, 0]
    assert found.status == hm.Status.OPTIMAL


@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_ragged_batches_equal_brute_force(kind, gated):
    cost, options = ragged_batch(kind, gated, 30)
    found = hm.linear_assignment(cost, strict=False, **options)
    assert hm.Status.ROUNDED not in found.status
    assert_items_exact(cost, options, found, range(30))


@pytest.mark.parametrize("kind", KINDS)
def test_single_matrices_equal_brute_force(kind):
    huge = KINDS[kind][np.isfinite(KINDS[kind])]
    for seed, shape in enumerate([(4, 4), (3, 5), (5, 3)] * 3):
        cost = draw(huge, seed, shape)
        assert_exact(cost, hm.linear_assignment(cost).assignment)
        gates = np.full(len(cost), float(huge[0]))
        assert_exact(cost, hm.linear_assignment(cost, unmatched_cost=float(huge[0])).assignment, gates)
        rows, columns = hm.linear_sum_assignment(~cost if cost.dtype.kind == "i" else -cost, maximize=True)
        pairs = np.full(len(cost), -1)
        pairs[rows] = columns
        assert_exact(cost, pairs)


@pytest.mark.parametrize("values", [[0, 1e18, 1e18 + 128, 1e18 + 256], [1e30, 2e30, 3e30, 4e30]])
def test_matrices_of_nothing_but_huge_values_equal_brute_force(values, device):
    cost = np.random.default_rng(0).choice(values, (30, 5, 5), p=[0.1, 0.3, 0.3, 0.3])
    for matrix, pairs in zip(cost, hm.linear_assignment(cost, device=device).assignment, strict=True):
        assert_exact(matrix, pairs)


@pytest.mark.parametrize(
    ("kind", "gated"), [("float64 max", True), ("int64 max", False), ("multiples", True), ("integers", False)]
)
def test_other_back_ends_are_exact_or_say_that_they_rounded(elsewhere, kind, gated):
    cost, options = ragged_batch(kind, gated, 3)
    found = elsewhere(lambda device: hm.linear_assignment(cost, strict=False, device=device, **options))
    assert kind in SEVERAL_VALUES or not found.status.any()
    assert_items_exact(cost, options, found, np.flatnonzero(found.status != hm.Status.ROUNDED))


@pytest.mark.cuda
@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_gpu_is_exact_when_strict_and_otherwise_says_what_it_rounded(kind, gated):
    cost, options = ragged_batch(kind, gated, 30)
    found = hm.linear_assignment(cost, strict=False, device="cuda", **options)
    is_one_value = kind in ONE_VALUE and not (gated and kind == "int64 max")  # As a gate, that is 2.0**63.
    assert not is_one_value or hm.Status.ROUNDED not in found.status
    assert_items_exact(cost, options, found, np.flatnonzero(found.status == hm.Status.OPTIMAL))

    feasible = found.status != hm.Status.INFEASIBLE
    options = {name: None if given is None else given[feasible] for name, given in options.items()}
    found = hm.linear_assignment(cost[feasible], device="cuda", **options)
    assert not found.status.any()
    assert_items_exact(cost[feasible], options, found, range(feasible.sum()))


@pytest.mark.parametrize("huge", [[1e18], [1e18, 1e30], [1e18, 2e18]])
@pytest.mark.parametrize("shape", [(60, 90), (910, 910)])
def test_large_matrices_agree_with_scipy_on_weights_that_float64_can_sum(huge, shape):
    random = np.random.default_rng(0)
    small = random.integers(1, 1000, shape).astype(np.float64)
    tier = random.integers(0, len(huge) + 1, shape)
    tier[: shape[0] // 3, shape[0] // 5 :] = len(huge)
    tier[-3:] = 1
    weights = np.array([0, 1e7, 1e11 if huge[-1] == 1e30 else 2e7])
    summable = np.where(tier, weights[tier], small)
    found = hm.linear_sum_assignment(np.where(tier, np.array([0, *huge])[tier], small))
    assert summable[found].sum() == summable[linear_sum_assignment(summable)].sum()


@pytest.mark.parametrize("maximize", [False, True])
@pytest.mark.parametrize("shape", [(200, 8, 8), (2, 200, 200)])
def test_one_huge_value_and_wide_ranges_need_no_second_solve(shape, maximize, device, monkeypatch):
    monkeypatch.setattr(cpu, "solve_exactly", lambda *_: pytest.fail("the exact solver was called"))
    random = np.random.default_rng(0)
    likelihoods = np.exp(-random.uniform(0, 690, shape))
    for cost in likelihoods, random.normal(size=shape) * 1e20, draw(np.array([1e18, -1e18]), 0, shape):
        assert not hm.linear_assignment(cost, maximize=maximize, strict=False, device=device).status.any()


@pytest.mark.parametrize("kind", ["1e18", "multiples"])
def test_the_guess_of_a_matching_energy_is_exact(kind):
    cost = draw(abs(KINDS[kind]), 0, (10, 4, 4))
    cost[:, 0] = 1e18
    cost[:, 1:, 0] = 0  # The energy subtracts each row's least cost, which must not round.
    cost = abs(cost)
    for matrix, pairs in zip(cost, hm.MatchingEnergy(torch.tensor(cost)).guess().numpy(), strict=True):
        assert_exact(matrix, pairs)
