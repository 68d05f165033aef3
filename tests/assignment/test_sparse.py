import itertools
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import maximum_bipartite_matching

import hopmatch as hm
from benchmarks.problems import sparse_costs

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .*(tensor support|invariant checks)")
DENSE = np.array([[4.0, 1.0, 0.0], [2.0, 0.0, 0.0], [0.0, 2.0, 7.0]])  # Its zeros are absent.


def listed(values, present):
    return sparse.coo_array((values[present], present.nonzero()), values.shape)


def filled(cost, value):
    dense, entries = np.full(cost.shape, value), cost.tocoo()
    dense[entries.coords] = entries.data
    return dense


def paid(found, values, present, gate):
    """The count of rows left at a closed gate and the exact total, after checking that the pairs are a matching."""
    columns = [k for k in found if k >= 0]
    assert len(set(columns)) == len(columns)
    assert all(present[i, k] for i, k in enumerate(found) if k >= 0)
    total = sum(Fraction(values[i, k].item()) if k >= 0 else Fraction(gate or 0) for i, k in enumerate(found))
    return (len(found) - len(columns)) * (gate is None), total


@pytest.mark.parametrize(
    "pool",
    [
        [0, 1, 2, -1],
        [0.0, 0.25, 1.5, -3.125, 7.0],
        [1.0, 2.5, 0.0, 1e18, -1e18],
        [1e-300, 3e-300, 1.0, 1e30, 1.7e308],
        [2**62, 2**62 + 1, 2**62 + 3, 5, 0],
    ],
)
def test_small_matrices_equal_an_exhaustive_search(pool):
    random = np.random.default_rng(0)
    for _ in range(120):
        n, m = random.integers(0, 5, 2)
        values, present = random.choice(pool, (n, m)), random.random((n, m)) < random.uniform(0.3, 1)
        gate, sign = random.choice([None, None, 1.25, 1e18]), random.choice([1, -1]).item()
        options = {"maximize": sign < 0, "unmatched_cost": gate and sign * gate, "strict": False}
        found = hm.linear_assignment(listed(sign * values, present), **options)
        choices = itertools.product(*([-1, *np.flatnonzero(row)] for row in present))
        matchings = (choice for choice in choices if len(set(choice) - {-1}) == n - choice.count(-1))
        left, total = min(paid(choice, values, present, gate) for choice in matchings)
        assert paid(found.assignment, values, present, gate) == (left, total)
        assert found.status == (hm.Status.INFEASIBLE if left > max(0, n - m) else hm.Status.OPTIMAL)
        if abs(total) < 1e308:
            assert sign * found.cost == pytest.approx(float(total), rel=1e-15, abs=0)


@pytest.mark.parametrize("kind", sparse_costs.KINDS)
def test_larger_matrices_equal_scipy_on_a_dense_copy(kind):
    cost = sparse_costs.KINDS[kind](np.random.default_rng(1), 700)
    for matrix, sign in (cost, 1), (cost.T, 1), (cost, -1):
        dense = filled(matrix, sign * np.inf)
        found = hm.linear_assignment(matrix, maximize=sign < 0)
        rows = np.flatnonzero(found.assignment >= 0)
        assert len(set(found.assignment[rows])) == 700
        assert found.cost == pytest.approx(dense[rows, found.assignment[rows]].sum(), rel=1e-13)
        assert found.cost == pytest.approx(dense[linear_sum_assignment(dense, sign < 0)].sum(), rel=1e-13)
    gates = np.random.default_rng(2).uniform(0, np.median(cost.data), 700)
    dense = np.hstack([filled(cost, np.inf), np.where(np.eye(700), gates, np.inf)])
    found = hm.linear_assignment(cost, unmatched_cost=gates)
    assert found.cost == pytest.approx(dense[linear_sum_assignment(dense)].sum(), rel=1e-13)


def test_an_infeasible_matrix_is_refused_or_gets_the_cheapest_largest_matching():
    cost = sparse.random_array((600, 600), density=0.005, format="csr", random_state=np.random.default_rng(0))
    with pytest.raises(ValueError, match="infeasible: too many pairs are absent"):
        hm.linear_assignment(cost)
    dense = filled(cost, 1000.0)
    best = dense[linear_sum_assignment(dense)]
    for options in {"strict": False}, {"unmatched_cost": 1e18}:
        columns = hm.linear_assignment(cost, **options).assignment
        rows = np.flatnonzero(columns >= 0)
        assert len(rows) == (maximum_bipartite_matching(cost) >= 0).sum()
        assert dense[rows, columns[rows]].sum() == pytest.approx(best[best < 1000].sum(), rel=1e-12)


def test_a_hundred_thousand_rows_need_no_dense_copy():
    random, n = np.random.default_rng(0), 100_000
    cost = sparse_costs.scattered(random, n, n, lambda count: random.integers(1, 1000, count))
    # A planted optimum: its reduced costs are 0, and all others are positive.
    rows, columns = cost.nonzero()
    best = hm.linear_assignment(cost).assignment
    cost.data[best[rows] == columns] = 0
    cost.data += random.integers(0, 3000, n)[rows] + random.integers(0, 3000, n)[columns]
    tracemalloc.start()
    found = hm.linear_assignment(cost)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(found.assignment, best)
    assert peak < 60 * cost.nnz


@pytest.mark.parametrize("kind", [sparse.coo_array, sparse.coo_matrix])
@pytest.mark.parametrize("name", ["coo", "csr", "csc", "lil", "dok", "bsr"])
@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_every_format_keeps_a_stored_zero(kind, name, dtype):
    cost = kind((np.array([0, 3, 3, 1], dtype), ([0, 0, 1, 1], [0, 1, 0, 2])), (2, 3)).asformat(name)
    found = hm.linear_assignment(cost)
    assert (found.assignment.tolist(), found.cost) == ([0, 2], 1)


def test_the_padding_of_blocks_and_diagonals_is_no_cost():
    blocks = sparse.bsr_array(DENSE, blocksize=(3, 3))
    for cost in sparse.dia_array(DENSE), blocks, torch.tensor(DENSE).to_sparse_bsr((3, 3)):
        with pytest.warns(UserWarning, match="zeros are taken as absent"):
            assert hm.linear_assignment(cost).cost == 10
    assert blocks.nnz == 9


def test_repeated_entries_add_up_and_the_matrix_is_left_alone():
    cost = sparse.csr_array(([2.0, 3.0, 2.0], [1, 0, 1], [0, 3]), (1, 2))
    assert hm.linear_assignment(cost).assignment.tolist() == [0]
    assert cost.indices.tolist() == [1, 0, 1]
    repeated = torch.sparse_coo_tensor([[0, 0, 0], [1, 0, 1]], [2.0, 3.0, 2.0])
    assert hm.linear_assignment(repeated).assignment.tolist() == [0]


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
def test_tensors_give_tensors_in_batches(layout):
    batch = torch.tensor(np.stack([DENSE, DENSE[::-1]])).float().to_sparse(layout=layout)
    found = hm.linear_assignment(batch)
    assert (found.assignment.tolist(), found.cost.tolist()) == ([[1, 0, 2], [2, 0, 1]], [10, 10])
    rows, columns = hm.linear_sum_assignment(torch.tensor(DENSE).to_sparse(layout=layout))
    assert (rows.tolist(), columns.tolist()) == ([0, 1, 2], [1, 0, 2])


def test_the_total_has_a_gradient():
    values = torch.tensor([5.0, 0.0, 1.0], requires_grad=True)
    hm.linear_assignment(torch.sparse_coo_tensor([[1, 0, 0], [0, 0, 1]], values)).cost.backward()
    assert values.grad.tolist() == [1, 0, 1]


def test_bad_input_names_its_cause():
    cost = sparse.csr_array(np.where(DENSE == 4, np.nan, DENSE)[::-1])
    with pytest.raises(ValueError, match="NaN or the wrong infinity at row 2, column 0"):
        hm.linear_assignment(cost)
    found = hm.linear_assignment(cost, strict=False)
    assert (found.status, found.cost) == (hm.Status.INVALID, 10)
    with pytest.raises(ValueError, match="in its unmatched cost"):
        hm.linear_assignment(sparse.csr_array(DENSE), unmatched_cost=np.nan)
    with pytest.raises(ValueError, match="are for dense costs"):
        hm.linear_assignment(cost, rows=2)
    with pytest.raises(TypeError, match="real numbers"):
        hm.linear_assignment(cost * 1j)
    with pytest.raises(ValueError, match="the limit is"):
        hm.linear_assignment(sparse.coo_array((2, 2**40)))


@pytest.mark.parametrize(
    "convert", [sparse.csr_array, sparse.lil_matrix, lambda dense: torch.tensor(dense).to_sparse()]
)
def test_a_qap_takes_sparse_matrices(convert):
    distance = np.arange(9.0).reshape(3, 3)
    result = hm.minimize(hm.MatchingEnergy.from_qap(convert(DENSE), convert(distance)))
    energies = [(DENSE * distance[np.ix_(order, order)]).sum() for order in itertools.permutations(range(3))]
    assert float(result.energy) == min(energies)
    with pytest.raises(MemoryError, match="Match fewer items"):
        hm.MatchingEnergy.from_qap(sparse.eye_array(10**6), sparse.eye_array(10**6))
