"""Sparse cost matrices that have a full matching. No cost is zero, since SciPy would take that for an absent pair."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

_DEGREE = 10


def scattered(random: np.random.Generator, n: int, m: int, draw: Callable[[int], Any]) -> csr_array:
    """Each row lists columns at random."""
    columns = random.integers(0, m, (n, _DEGREE))
    columns[:, 0] = random.permutation(m)[:n]
    cost = _pattern(columns, m)
    cost.data = draw(cost.nnz).astype(np.float64)
    return cost


def neighbours(random: np.random.Generator, n: int, m: int, jitter: float) -> csr_array:
    """Distances in the plane to a point's nearest others and to its own copy, which is `jitter` spacings away."""
    second = random.random((m, 2)) * m**0.5
    partner = random.permutation(m)[:n]
    first = second[partner] + random.normal(0, jitter, (n, 2))
    cost = _pattern(np.column_stack([partner, KDTree(second).query(first, _DEGREE)[1]]), m)
    rows, columns = cost.nonzero()
    cost.data = np.linalg.norm(first[rows] - second[columns], axis=1)
    return cost


def _pattern(columns: Any, m: int) -> csr_array:
    rows = np.arange(len(columns), dtype=np.int32).repeat(columns.shape[1])
    return csr_array((np.ones(columns.size), (rows, columns.ravel().astype(np.int32))), (len(columns), m))


KINDS: dict[str, Callable[[np.random.Generator, int], csr_array]] = {
    "uniform": lambda random, n: scattered(random, n, n, lambda count: 1 - random.random(count)),
    "uniform, wide": lambda random, n: scattered(random, n, n + n // 5, lambda count: 1 - random.random(count)),
    "ties": lambda random, n: scattered(random, n, n, lambda count: random.integers(1, 11, count)),
    "integers": lambda random, n: scattered(random, n, n, lambda count: random.integers(1, 1001, count)),
    "neighbours": lambda random, n: neighbours(random, n, n, 1.0),
    "neighbours, little motion": lambda random, n: neighbours(random, n, n, 0.2),
}
