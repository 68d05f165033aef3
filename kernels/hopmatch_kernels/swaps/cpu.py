import numpy as np

from hopmatch_kernels.chains import Chains, Segment
from hopmatch_kernels.chains.cpu import Arrays, Plan, as_arrays, first_random, keep, next_offset, steered
from hopmatch_kernels.numba_tools import Array, draw, helper, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.swaps import Quadratic
from hopmatch_kernels.swaps.tables import CHANGE, LINES, choose, fill, pitch_for, start_lines, swap


def anneal(problem: Quadratic, chains: Chains, segment: Segment) -> Chains:
    size = chains.state.shape[2]
    work = chains.state.numel() * (segment.sweeps + 3) * (20 + size * size / 100)
    run_parallel(_anneal, chains.lowest.numel(), work, *(part.numpy() for part in problem), *as_arrays(chains, segment))
    return chains


@kernel
def _anneal(queue: Array, unary: Array, flow: Array, distance: Array, chains: Arrays, plan: Plan) -> None:
    _, sides, size, _ = flow.shape
    pitch = pitch_for(size)
    replicas = chains[2].shape[1]
    tables = v.aligned_bytes(4 * (2 + 2 * sides) * size * pitch).view(np.float32).reshape(-1, size, pitch)
    lines = v.aligned_bytes(4 * LINES * pitch).view(np.float32).reshape(LINES, pitch)
    for chain in draw(queue):
        b, r = chain // replicas, chain % replicas
        energy = fill(unary[b], flow[b], distance[b], chains[0][b, r], tables)
        _run(energy, tables, lines, chains, plan, b, r, first_random(plan[6], chain))


@helper
def _run(energy: float, tables: Array, lines: Array, chains: Arrays, plan: Plan, b: int, r: int, random: int) -> None:
    state = chains[0][b, r]
    best = chains[1][b, r]
    temperature = chains[3][b, r]
    held, noise, sweeps, rate, decay, gain, _ = plan
    free = start_lines(tables, lines, held[b, r])
    lowest = keep(energy, chains[2][b, r], state, best)
    for _ in range(sweeps):
        uphill = 0
        for i in range(len(state)):
            if held[b, r, i]:
                continue
            random, offset = next_offset(random)
            h = choose(tables, lines, i, noise[offset:], temperature)
            if h != i and h < len(state):
                uphill += lines[CHANGE, h] > 1e-5
                energy += lines[CHANGE, h]
                swap(tables, lines, state, i, h)
                lowest = keep(energy, lowest, state, best)
        temperature = steered(temperature, gain, rate * free, uphill)
        rate = rate * decay
    chains[2][b, r] = lowest
    chains[3][b, r] = temperature
