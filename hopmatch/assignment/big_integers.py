"""Assignment in Python's own integers, for costs whose sums float64 would round. Far slower than the kernels."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray


def solve_exactly(cost: NDArray[Any], sign: int, gates: list[float] | None) -> tuple[NDArray[np.int64], float]:
    """Each row's column or -1, and the total, for a feasible problem on an integer matrix."""
    (rows, columns), values = cost.shape, cost.astype(object) * sign
    pairs = np.full(rows, -1)
    if gates is not None:
        exits = [Fraction(gate) * sign if math.isfinite(gate) else None for gate in gates]
        barred = 2 * (rows + 1) * (int(abs(values).max()) + sum(abs(gate) for gate in exits if gate))
        own = np.full((rows, rows), barred, object)  # A column for each row's gate.
        np.fill_diagonal(own, [barred if gate is None else gate for gate in exits])
        values = np.hstack([values, own])
    if rows > values.shape[1]:
        pairs = _holders(values.T)
    else:
        holder = _holders(values)[:columns]
        pairs[holder[holder >= 0]] = np.flatnonzero(holder >= 0)
    total = sum(int(cost[i, k]) if k >= 0 else Fraction(gates[i]) if gates else 0 for i, k in enumerate(pairs))
    return pairs, float(total)


def _holders(cost: NDArray[Any]) -> NDArray[Any]:
    """The row of each column, or -1, by shortest augmenting paths."""
    columns = cost.shape[1]
    price, holder = np.zeros(columns, object), np.full(columns, -1)
    for root in range(len(cost)):
        distance, before, is_open = cost[root] - price, np.full(columns, -1), np.ones(columns, bool)
        while holder[k := np.flatnonzero(is_open)[distance[is_open].argmin()]] >= 0:
            is_open[k] = False
            through = cost[holder[k]] - price + (distance[k] - cost[holder[k], k] + price[k])
            better = is_open & (through < distance)
            distance[better], before[better] = through[better], k
        price[~is_open] += distance[~is_open] - distance[k]
        while k >= 0:
            holder[k], k = holder[before[k]] if before[k] >= 0 else root, before[k]
    return holder
