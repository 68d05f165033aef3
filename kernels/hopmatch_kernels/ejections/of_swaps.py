"""Ejection chains of swaps, by which two clusters of rows change places.

After a forced swap, the row whose cost has risen most is the next to move, with the partner that the swaps so far have
made most attractive. A chain is worked out beside the tables, which change only if it is accepted. Before it is judged,
its rows settle among themselves on a small copy of the tables.

The constants were chosen on tai75e09, tai125e09 and generated instances of their kind.
"""

import numpy as np

from hopmatch_kernels.chains.cpu import Arrays, Plan, first_random, keep, next_uniform, steered
from hopmatch_kernels.numba_tools import Array, draw, helper, inline, kernel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import WORDS
from hopmatch_kernels.swaps.tables import (
    BARRED,
    CHANGE,
    LINES,
    choose,
    fill,
    first_lowest,
    pitch_for,
    start_lines,
    swap,
)

_DEPTH = 9  # The most swaps of a chain.
_CALM = 0.25  # A chain ends when no row's cost has risen by this share of the largest rise so far.
_PRICE = 0.2  # The weight of a swap's cost before the chain, beside what the chain has added to it.
_SETTLING = 0.5  # Settling is tried only if it need gain less than this share of the chain's highest cost.
_TOLERANCE = 1e-4  # Above the rounding of the fields, for matrices of unit size.
_DRAWS = 8  # For a first partner that costs less than the average one.

# More lines: how far each row's cost has fallen, a ranking, the rows that are taken, and zeros. Then, for each swap and
# side, the two vectors whose outer product the swap adds to the fields.
_RELIEF, _RANK, _TAKEN, _ZEROS, _PRODUCTS = range(LINES, LINES + 5)

Problem = tuple[Array, Array, Array]  # The fields of Quadratic.


@kernel
def anneal(queue: Array, problem: Problem, chains: Arrays, plan: Plan) -> None:
    unary, flow, distance = problem
    _, sides, size, _ = flow.shape
    replicas = chains[2].shape[1]
    pitch = pitch_for(size)
    small = pitch_for(2 * _DEPTH)
    tables = v.aligned_bytes(4 * (2 + 2 * sides) * size * pitch).view(np.float32).reshape(-1, size, pitch)
    lines = np.zeros((_PRODUCTS + 2 * sides * _DEPTH, pitch), np.float32)
    copies = [np.zeros((len(tables), 2 * depth, pitch_for(2 * depth)), np.float32) for depth in range(_DEPTH + 1)]
    small_lines = np.zeros((_PRODUCTS, small), np.float32)
    rows = np.zeros(2 * _DEPTH, np.int32)
    places = np.zeros(2 * _DEPTH, np.int32)
    none_held = np.zeros(small, np.bool_)
    held, _, sweeps, _, decay, gain, seed = plan
    for chain in draw(queue):
        b, r = chain // replicas, chain % replicas
        state = chains[0][b, r]
        best = chains[1][b, r]
        temperature = chains[3][b, r]
        energy = fill(unary[b], flow[b], distance[b], state, tables)
        wanted = plan[3] * start_lines(tables, lines, held[b, r])
        lowest = keep(energy, chains[2][b, r], state, best)
        random = first_random(seed, chain)
        for _ in range(sweeps):
            energy += _descend(tables, lines, state, 1)
            lowest = keep(energy, lowest, state, best)
            uphill = 0
            for i in range(size):
                if held[b, r, i]:
                    continue
                random, depth, peak, change = _grow(tables, lines, i, rows, random)
                random, uniform = next_uniform(random)
                limit = -temperature * np.log(uniform)
                if depth < 2 or not change - _SETTLING * peak < limit:
                    continue
                change += _settle(tables, rows, copies[depth], small_lines, places, none_held)
                if change < limit and abs(change) > _TOLERANCE:
                    _apply(tables, lines, state, rows, places[: 2 * depth])
                    energy = energy + change
                    uphill = uphill + (change > 0)
                    lowest = keep(energy, lowest, state, best)
            temperature = steered(temperature, gain, wanted, uphill)
            wanted = wanted * decay
        chains[2][b, r] = lowest
        chains[3][b, r] = temperature


@kernel
def survey(queue: Array, problem: Problem, states: Array, changes: Array) -> None:
    unary, flow, distance = problem
    _, sides, size, _ = flow.shape
    tables = np.zeros((2 + 2 * sides, size, pitch_for(size)), np.float32)
    lines = np.zeros((_PRODUCTS + 2 * sides * _DEPTH, tables.shape[2]), np.float32)
    rows = np.zeros(2 * _DEPTH, np.int32)
    none_held = np.zeros(size, np.bool_)
    trials = changes.shape[1]
    for b in draw(queue):
        fill(unary[b], flow[b], distance[b], states[b], tables)
        start_lines(tables, lines, none_held)
        _descend(tables, lines, states[b], 20)
        random = 0
        for trial in range(trials):
            random, _, peak, change = _grow(tables, lines, trial * size // trials, rows, random)
            changes[b, trial, 0] = peak
            changes[b, trial, 1] = change


@helper
def _descend(tables: Array, lines: Array, state: Array, sweeps: int) -> float:
    """Make each free row's best swap while that gains. Returns the change in energy."""
    total = 0.0
    for _ in range(sweeps):
        before = total
        for i in range(tables.shape[1]):
            if lines[BARRED, i]:
                continue
            h = choose(tables, lines, i, lines[_ZEROS], 0.0)
            if h < tables.shape[1] and lines[CHANGE, h] < -_TOLERANCE:
                total += lines[CHANGE, h]
                swap(tables, lines, state, i, h)
        if total == before:
            break
    return total


@helper
def _grow(tables: Array, lines: Array, i: int, rows: Array, random: int) -> tuple[int, int, float, float]:
    """Write a chain that starts with row i to `rows`, pair by pair.

    Returns the generator's state, the number of swaps, and the change in energy at its highest and at the end.
    """
    size = tables.shape[1]
    for at in range(0, size, WORDS):
        v.store(lines[_RELIEF], at, v.load(lines[_ZEROS], at, WORDS))
        v.store(lines[_TAKEN], at, v.load(lines[BARRED], at, WORDS))
    random, h = _first_partner(tables, lines, i, random)
    depth = 0
    change = 0.0
    peak = 0.0
    most_strain = 0.0
    while h != i and lines[CHANGE, h] < np.inf:
        change += lines[CHANGE, h]
        peak = max(peak, change)
        rows[2 * depth] = i
        rows[2 * depth + 1] = h
        _record(tables, lines, depth, i, h)
        depth += 1
        i = _lowest_rank(lines, size, i)
        strain = -lines[_RANK, i]
        most_strain = max(most_strain, strain)
        if depth == _DEPTH or not strain > _CALM * most_strain:
            break
        h = _next_partner(tables, lines, depth, i)
    return random, depth, peak, change


@inline
def _first_partner(tables: Array, lines: Array, i: int, random: int) -> tuple[int, int]:
    """A random one of the cheaper partners of row i, or i itself if none is drawn."""
    size = tables.shape[1]
    change = lines[CHANGE]
    choose(tables, lines, i, lines[_ZEROS], 0.0)
    total = np.float32(0)
    count = 0
    for _ in range(_DRAWS):
        random, uniform = next_uniform(random)
        h = int(uniform * size)
        if change[h] < np.inf and h != i:
            total = total + change[h]
            count += 1
    for _ in range(_DRAWS):
        random, uniform = next_uniform(random)
        h = int(uniform * size)
        if h != i and change[h] * count <= total:
            return random, h
    return random, i


@inline
def _record(tables: Array, lines: Array, depth: int, i: int, h: int) -> None:
    """Note what swapping rows i and h does to the fields, and rank the other rows by their relief."""
    size = tables.shape[1]
    sides = len(tables) // 2 - 1
    lines[_TAKEN, i] = lines[_TAKEN, h] = np.inf
    for side in range(sides):
        flow = tables[2 + side]
        distance = tables[2 + sides + side]
        line = _PRODUCTS + 2 * (depth * sides + side)
        for at in range(0, size, WORDS):
            flows = v.load(flow[i], at, WORDS) - v.load(flow[h], at, WORDS)
            step = v.load(distance[h], at, WORDS) - v.load(distance[i], at, WORDS)
            relief = v.load(lines[_RELIEF], at, WORDS) - flows * step
            v.store(lines[line], at, flows)
            v.store(lines[line + 1], at, step)
            v.store(lines[_RELIEF], at, relief)
            v.store(lines[_RANK], at, relief + v.load(lines[_TAKEN], at, WORDS))


@inline
def _next_partner(tables: Array, lines: Array, depth: int, i: int) -> int:
    """Fill CHANGE with the costs of row i's swaps after the chain so far, and return the most attractive partner."""
    size = tables.shape[1]
    sides = len(tables) // 2 - 1
    choose(tables, lines, i, lines[_ZEROS], 0.0)
    lines[_TAKEN, i] = np.inf
    for at in range(0, size, WORDS):
        before = v.load(lines[CHANGE], at, WORDS)
        added = v.load(lines[_TAKEN], at, WORDS)
        for line in range(_PRODUCTS, _PRODUCTS + 2 * depth * sides, 2):
            flows = lines[line]
            step = lines[line + 1]
            added -= (v.load(flows, at, WORDS) - flows[i]) * (v.load(step, at, WORDS) - step[i])
        v.store(lines[CHANGE], at, before + added)
        v.store(lines[_RANK], at, before * _PRICE + added)
    return _lowest_rank(lines, size, i)


@inline
def _lowest_rank(lines: Array, size: int, otherwise: int) -> int:
    least = v.splat(np.float32(np.inf), WORDS)
    choice = v.splat(np.int32(otherwise), WORDS)
    for at in range(0, size, WORDS):
        rank = v.load(lines[_RANK], at, WORDS)
        choice = v.where(rank < least, v.lane_numbers(np.int32, WORDS) + at, choice)
        least = v.where(rank < least, rank, least)
    return first_lowest(least, choice, size)


@helper
def _settle(tables: Array, rows: Array, copy: Array, lines: Array, places: Array, none_held: Array) -> float:
    """Make a chain's swaps on a copy of its rows' tables, and descend. Returns the descent's change in energy.

    Afterwards, `rows[x]` is to take the column of `rows[places[x]]`.
    """
    count = copy.shape[1]
    for table in range(len(tables)):
        for x in range(count):
            source, target = tables[table, np.uint32(rows[x])], copy[table, x]
            for y in range(count):
                target[y] = source[np.uint32(rows[y])]
    start_lines(copy, lines, none_held)
    for x in range(count):
        places[x] = x
    for x in range(0, count, 2):
        swap(copy, lines, places, x, x + 1)
    return _descend(copy, lines, places, 2)


@helper
def _apply(tables: Array, lines: Array, state: Array, rows: Array, places: Array) -> None:
    """Carry out the permutation `places` cycle by cycle, which uses it up."""
    for first in range(len(places)):
        x = first
        while places[x] != first:
            y = places[x]
            swap(tables, lines, state, np.int64(rows[x]), np.int64(rows[y]))
            places[x] = x
            x = y
        places[x] = x
