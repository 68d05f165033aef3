"""The CPU's tables for a chain of swaps: the fields, the flows summed, then each side's flows and distances.

They are indexed by rows on both axes: `field[i, h]` is row i's cost in the column that row h holds. Beside them go
some lines, with an entry for each row.
"""

from typing import Any

import numpy as np

from hopmatch_kernels.numba_tools import Array, helper, inline
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import WORDS, Lanes

BARRED, PRESENT, COLUMN, CHANGE, STEP = range(5)  # The lines. BARRED is infinite for held rows and for padding.
LINES = 5


@inline
def pitch_for(size: int) -> int:
    """The length of a padded row. Long ones avoid a power of two, at which a column would share few cache sets."""
    return -(-size // WORDS) * WORDS | WORDS * (size > 128)


@helper
def fill(unary: Array, flow: Array, distance: Array, state: Array, tables: Array) -> float:
    """Fill the tables for `state`, and return its energy."""
    sides = len(flow)
    size = len(state)
    pitch = tables.shape[2]
    energy = 0.0
    for at in range(0, tables.size, WORDS):
        v.store(tables, at, v.splat(np.float32(0), WORDS))
    for i in range(size):
        energy += unary[i, state[i]]
        for h in range(size):
            tables[0, i, h] = unary[i, state[h]]
            for side in range(sides):
                tables[1, i, h] += flow[side, i, h] * (3 - sides)
                tables[2 + side, i, h] = flow[side, i, h]
                tables[2 + sides + side, i, h] = distance[side, state[i], state[h]]
                energy += np.float64(flow[side, i, h]) * tables[2 + sides + side, i, h] / 2
    for side in range(sides):
        for i in range(size):
            for j in range(size):
                _add(tables[0, i], flow[side, i, j], tables[1 + 2 * sides - side, j], pitch)
    return energy


@inline
def _add(target: Array, factor: float, source: Array, count: int) -> None:
    for at in range(0, count if factor else 0, WORDS):
        v.store(target, at, v.load(target, at, WORDS) + v.load(source, at, WORDS) * factor)


@helper
def start_lines(tables: Array, lines: Array, held: Array) -> int:
    """Fill the lines from the tables, and return the number of free rows."""
    size = tables.shape[1]
    free = 0
    for h in range(tables.shape[2]):
        is_free = h < size and not held[h]
        lines[BARRED, h] = 0 if is_free else np.inf
        lines[PRESENT, h] = tables[0, h, h] if h < size else 0
        lines[COLUMN, h] = 0
        free += is_free
    return free


@inline
def choose(tables: Array, lines: Array, i: int, noise: Array, temperature: float) -> int:
    """Fill CHANGE with what each swap of row i costs, and return the partner whose cost less its noise is lowest."""
    size = tables.shape[1]
    sides = len(tables) // 2 - 1
    field = tables[0]
    present = lines[PRESENT]
    column = lines[COLUMN]
    for h in range(size):
        column[h] = field[h, i]
    least = v.splat(np.float32(np.inf), WORDS)
    choice = v.splat(np.int32(i), WORDS)
    for at in range(0, size, WORDS):
        apart = v.load(tables[2 + sides, i], at, WORDS)
        if sides == 2:
            apart += v.load(tables[5, i], at, WORDS)
        delta = (v.load(field[i], at, WORDS) - present[i]) + (v.load(column, at, WORDS) - v.load(present, at, WORDS))
        delta += v.load(tables[1, i], at, WORDS) * apart + v.load(lines[BARRED], at, WORDS)
        v.store(lines[CHANGE], at, delta)
        delta -= v.load(noise, at, WORDS) * temperature
        choice = v.where(delta < least, v.lane_numbers(np.int32, WORDS) + at, choice)
        least = v.minimum(delta, least)
    return first_lowest(least, choice, size)


@inline
def first_lowest(least: Lanes, choice: Lanes, size: int) -> Any:
    """The first of the choices in the lanes where `least` is lowest, as an int64."""
    return np.int64(v.lowest(v.where(least == v.lowest(least), choice, size)))


@helper
def swap(tables: Array, lines: Array, state: Array, i: int, h: int) -> None:
    """Let rows i and h give their columns to each other."""
    size = tables.shape[1]
    pitch = tables.shape[2]
    sides = len(tables) // 2 - 1
    field = tables[0]
    present = lines[PRESENT]
    step = lines[STEP]
    for side in range(sides):  # Columns of one side are rows of the other.
        flow = tables[2 + side]
        distance = tables[2 + sides + side]
        for at in range(0, pitch, WORDS):
            first, second = v.load(distance[i], at, WORDS), v.load(distance[h], at, WORDS)
            v.store(step, at, second - first)
            v.store(distance[i], at, second)
            v.store(distance[h], at, first)
        for j in range(size):
            _add(field[j], flow[i, j] - flow[h, j], step, size)
        for j in range(size):
            distance[j, i], distance[j, h] = distance[j, h], distance[j, i]
    for j in range(size):
        field[j, i], field[j, h] = field[j, h], field[j, i]
        present[j] = field[j, j]
    state[i], state[h] = state[h], state[i]
