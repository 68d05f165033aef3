"""Tables are indexed by rows on both axes: `field[i, h]` is row i's cost in the column that row h holds."""

import numpy as np

from hopmatch_kernels.chains import Chains, Segment
from hopmatch_kernels.chains.cpu import Arrays, Plan, as_arrays, first_random, next_offset, steered
from hopmatch_kernels.numba_tools import Array, draw, helper, inline, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import WORDS
from hopmatch_kernels.swaps import Quadratic


def anneal(problem: Quadratic, chains: Chains, segment: Segment) -> Chains:
    size = chains.state.shape[2]
    work = chains.state.numel() * (segment.sweeps + 3) * (20 + size * size / 100)
    run_parallel(_anneal, chains.lowest.numel(), work, *(part.numpy() for part in problem), *as_arrays(chains, segment))
    return chains


@kernel
def _anneal(queue: Array, unary: Array, flow: Array, distance: Array, chains: Arrays, plan: Plan) -> None:
    _, sides, size, _ = flow.shape
    pitch, replicas = -(-size // WORDS) * WORDS | WORDS * (size > 128), chains[2].shape[1]
    tables = v.aligned_bytes(4 * (2 + 2 * sides) * size * pitch).view(np.float32).reshape(-1, size, pitch)
    lines = v.aligned_bytes(4 * 6 * pitch).view(np.float32).reshape(6, pitch)
    for chain in draw(queue):
        b, r = chain // replicas, chain % replicas
        energy = _fill(unary[b], flow[b], distance[b], chains[0][b, r], tables)
        _run(energy, tables, lines, chains, plan, b, r, first_random(plan[6], chain))


@helper
def _fill(unary: Array, flow: Array, distance: Array, state: Array, tables: Array) -> float:
    """Fill the tables: the fields, the flows summed, then each side's flows and distances. Returns the energy."""
    sides, size, pitch, energy = len(flow), len(state), tables.shape[2], 0.0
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
def _run(energy: float, tables: Array, lines: Array, chains: Arrays, plan: Plan, b: int, r: int, random: int) -> None:
    state, best, temperature = chains[0][b, r], chains[1][b, r], chains[3][b, r]
    held, noise, sweeps, rate, decay, gain, _ = plan
    size, pitch, sides = len(state), tables.shape[2], len(tables) // 2 - 1
    field, barred, own, column, change = tables[0], lines[0], lines[1], lines[2], lines[3]
    free = 0
    for h in range(pitch):
        barred[h] = np.inf if h >= size or held[b, r, h] else 0
        own[h], column[h], free = field[h, h] if h < size else 0, 0, free + (barred[h] == 0)
    lowest = _keep(energy, chains[2][b, r], state, best)
    for _ in range(sweeps):
        uphill = 0
        for i in range(size):
            if barred[i]:
                continue
            for h in range(size):
                column[h] = field[h, i]
            random, offset = next_offset(random)
            least, choice = v.splat(np.float32(np.inf), WORDS), v.splat(np.int32(0), WORDS)
            for at in range(0, size, WORDS):
                apart = v.load(tables[2 + sides, i], at, WORDS)
                if sides == 2:
                    apart += v.load(tables[5, i], at, WORDS)
                delta = (v.load(field[i], at, WORDS) - own[i]) + (v.load(column, at, WORDS) - v.load(own, at, WORDS))
                delta += v.load(tables[1, i], at, WORDS) * apart + v.load(barred, at, WORDS)
                v.store(change, at, delta)
                delta -= v.load(noise, offset + at, WORDS) * temperature
                least, choice = (
                    v.minimum(delta, least),
                    v.where(delta < least, v.lane_numbers(np.int32, WORDS) + at, choice),
                )
            h = np.int64(v.lowest(v.where(least == v.lowest(least), choice, size)))
            if h != i and h < size:
                uphill += change[h] > 1e-5
                energy += change[h]
                _swap(tables, lines, i, h)
                state[i], state[h] = state[h], state[i]
                lowest = _keep(energy, lowest, state, best)
        temperature, rate = steered(temperature, gain, rate * free, uphill), rate * decay
    chains[2][b, r], chains[3][b, r] = lowest, temperature


@inline
def _keep(energy: float, lowest: float, state: Array, best: Array) -> float:
    for i in range(len(state) if energy < lowest else 0):
        best[i] = state[i]
    return min(energy, lowest)


@helper
def _swap(tables: Array, lines: Array, i: int, h: int) -> None:
    size, pitch, sides = tables.shape[1], tables.shape[2], len(tables) // 2 - 1
    field, own, step = tables[0], lines[1], lines[4]
    for side in range(sides):  # Columns of one side are rows of the other.
        flow, distance = tables[2 + side], tables[2 + sides + side]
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
        own[j] = field[j, j]
