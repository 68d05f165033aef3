import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.chains import Chains, Segment
from hopmatch_kernels.chains.cpu import Arrays, Plan, as_arrays, first_random, next_offset, steered
from hopmatch_kernels.flips import Network
from hopmatch_kernels.numba_tools import Array, draw, helper, inline, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import WORDS


def anneal(network: Network, chains: Chains, segment: Segment) -> Chains:
    work = chains.lowest.numel() * (segment.sweeps + 10) * (chains.state.shape[2] + network.weight.shape[1] / 20)
    run_parallel(
        _anneal, chains.lowest.numel(), work, tuple(part.numpy() for part in network), *as_arrays(chains, segment)
    )
    return chains


def descend(network: Network, state: Tensor, potential: Tensor, step: float) -> tuple[Tensor, Tensor, Tensor]:
    can_move = np.zeros(len(state), bool)
    arrays = tuple(part.numpy() for part in network)
    work = len(state) * network.weight.shape[1]
    run_parallel(_descend, len(state), work, arrays, state.numpy(), potential.numpy(), step, can_move)
    return state, potential, torch.from_numpy(can_move)


@inline
def send(start: Array, column: Array, weight: Array, i: int, change: float, field: Array) -> None:
    first, last = start[np.uint64(i)], start[np.uint64(i + 1)]
    if len(column):
        for entry in range(np.uint64(first), np.uint64(last)):
            field[np.uint32(column[entry])] += weight[entry] * change
    else:
        for at in range(0, last - first, WORDS):
            v.store(field, at, v.load(field, at, WORDS) + v.load_padded(weight[first:last], at, WORDS, 0) * change)


@helper
def start_fields(network: Arrays, b: int, state: Array, field: Array) -> float:
    """Fill `field` with W.s + b, and return the energy."""
    start, column, weight, bias = network
    for i in range(len(state)):
        field[i] = bias[b, i]
    for i in range(len(state)):
        send(start, column, weight[b % len(weight)], i, np.float64(state[i]), field)
    energy = 0.0
    for i in range(len(state)):
        energy -= state[i] * (field[i] + bias[b, i]) / 2
    return energy


@kernel
def _descend(queue: Array, network: Arrays, state: Array, potential: Array, step: float, can_move: Array) -> None:
    start, column, weight, _ = network
    field = np.zeros(state.shape[1] + WORDS)
    for b in draw(queue):
        start_fields(network, b, state[b], field)
        for i in range(state.shape[1]):
            potential[b, i] += step * (field[i] - potential[b, i])
            if field[i] * state[b, i] < -1e-11:
                can_move[b] = True
                if potential[b, i] * state[b, i] < 0:
                    state[b, i] = -state[b, i]
                    send(start, column, weight[b % len(weight)], i, 2.0 * state[b, i], field)


@kernel
def _anneal(queue: Array, network: Arrays, chains: Arrays, plan: Plan) -> None:
    _, replicas, size = chains[0].shape
    field = np.zeros(size + WORDS)
    twice = np.empty(size + WORDS)
    for chain in draw(queue):
        _run(network, chains, plan, chain // replicas, chain % replicas, first_random(plan[6], chain), field, twice)


@helper
def _run(network: Arrays, chains: Arrays, plan: Plan, b: int, r: int, random: int, field: Array, twice: Array) -> None:
    start = network[0]
    column = network[1]
    weight = network[2][b % len(network[2])]
    state = chains[0][b, r]
    best = chains[1][b, r]
    lowest = chains[2][b, r]
    temperature = chains[3][b, r]
    held, noise, sweeps, rate, decay, gain, _ = plan
    energy = start_fields(network, b, state, field)
    size = len(state)
    free = 0
    for i in range(len(twice)):  # Twice the state, so that a flip costs this times the field. NaN never flips.
        twice[i] = np.nan if i >= size or held[b, r, i] else 2 * state[i]
        free += twice[i] == twice[i]
    for sweep in range(sweeps + 1):
        if energy < lowest:
            lowest = energy
            for i in range(size):
                best[i] = state[i]
        if sweep == sweeps:
            break
        uphill = 0
        random, offset = next_offset(random)
        for at in range(0, size, WORDS):
            # Few neurons flip, so a whole block is tried at once, and again only after a flip.
            limit = v.cast(v.load(noise, offset + at, WORDS), np.float64) * temperature
            waiting = -1
            while True:
                waiting &= v.bits(v.load(twice, at, WORDS) * v.load(field, at, WORDS) < limit)
                if not waiting:
                    break
                lane = v.first_bit(waiting)
                i = np.uint64(at + lane)
                waiting = -2 << lane
                change = twice[i] * field[i]
                energy = energy + change
                uphill = uphill + (change > 1e-9)
                twice[i] = -twice[i]
                state[i] = -state[i]
                send(start, column, weight, at + lane, twice[i], field)
        temperature = steered(temperature, gain, rate * free, uphill)
        rate = rate * decay
    chains[2][b, r] = lowest
    chains[3][b, r] = temperature
