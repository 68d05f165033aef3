"""Ejection chains of flips, by which a state moves from one way of meeting a penalised constraint to another.

After two flips at random, the cheapest of the neurons that the chain has touched flips next, even uphill, as in
Kernighan and Lin's search. That carries a binary counter over. The chain is then cut back to its lowest point.
"""

import numpy as np

from hopmatch_kernels.chains.cpu import Arrays, Plan, first_random, keep, next_uniform, steered
from hopmatch_kernels.flips.cpu import send, start_fields
from hopmatch_kernels.numba_tools import Array, draw, helper, inline, kernel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import WORDS

_DEPTH = 10  # The most flips of a chain.
_TOLERANCE = 1e-11  # Above the rounding of fields of unit size.

# The lines: the fields, twice the state (NaN where a neuron may not flip), and both as a chain would leave them.
_FIELD, _TWICE, _TRIAL_FIELD, _TRIAL_TWICE = range(4)


@kernel
def anneal(queue: Array, network: Arrays, chains: Arrays, plan: Plan) -> None:
    _, replicas, size = chains[0].shape
    lines = np.zeros((4, size + WORDS))
    flipped = np.zeros(_DEPTH, np.int64)
    held, _, sweeps, _, decay, gain, seed = plan
    for chain in draw(queue):
        b, r = chain // replicas, chain % replicas
        state = chains[0][b, r]
        best = chains[1][b, r]
        temperature = chains[3][b, r]
        energy = start_fields(network, b, state, lines[_FIELD])
        wanted = plan[3] * _start_lines(lines, state, held[b, r])
        lowest = keep(energy, chains[2][b, r], state, best)
        random = first_random(seed, chain)
        for _ in range(sweeps):
            energy += _descend(network, b, lines, state, 1)
            lowest = keep(energy, lowest, state, best)
            uphill = 0
            for _ in range(size):
                random, uniform = next_uniform(random)
                i = int(uniform * size)
                if held[b, r, i]:
                    continue
                random, uniform = next_uniform(random)
                depth, _, change = _grow(network, b, lines, i, int(uniform * size), flipped)
                random, uniform = next_uniform(random)
                if change < -temperature * np.log(uniform):
                    for step in range(depth):
                        _flip(network, b, lines, state, flipped[step])
                    energy = energy + change
                    uphill = uphill + (change > _TOLERANCE)
                    lowest = keep(energy, lowest, state, best)
            temperature = steered(temperature, gain, wanted, uphill)
            wanted = wanted * decay
        chains[2][b, r] = lowest
        chains[3][b, r] = temperature


@kernel
def survey(queue: Array, network: Arrays, states: Array, changes: Array) -> None:
    size = states.shape[1]
    trials = changes.shape[1]
    lines = np.zeros((4, size + WORDS))
    flipped = np.zeros(_DEPTH, np.int64)
    none_held = np.zeros(size, np.bool_)
    for b in draw(queue):
        start_fields(network, b, states[b], lines[_FIELD])
        _start_lines(lines, states[b], none_held)
        _descend(network, b, lines, states[b], 20)
        for trial in range(trials):
            _, peak, change = _grow(network, b, lines, trial * size // trials, size, flipped)
            changes[b, trial, 0] = peak
            changes[b, trial, 1] = change


@helper
def _start_lines(lines: Array, state: Array, held: Array) -> int:
    """Returns the number of free neurons."""
    free = 0
    for i in range(lines.shape[1]):
        is_free = i < len(state) and not held[i]
        lines[_TWICE, i] = 2 * state[i] if is_free else np.nan
        free += is_free
    return free


@inline
def _flip(network: Arrays, b: int, lines: Array, state: Array, i: int) -> None:
    state[i] = -state[i]
    lines[_TWICE, i] = 2 * state[i]
    send(network[0], network[1], network[2][b % len(network[2])], i, lines[_TWICE, i], lines[_FIELD])


@helper
def _descend(network: Arrays, b: int, lines: Array, state: Array, sweeps: int) -> float:
    """Flip each free neuron that gains by it. Returns the change in energy."""
    total = 0.0
    for _ in range(sweeps):
        before = total
        for i in range(len(state)):
            change = lines[_TWICE, i] * lines[_FIELD, i]
            if change < -_TOLERANCE:
                total += change
                _flip(network, b, lines, state, i)
        if total == before:
            break
    return total


@helper
def _grow(network: Arrays, b: int, lines: Array, i: int, second: int, flipped: Array) -> tuple[int, float, float]:
    """Write a chain that starts with neuron i to `flipped`. It goes on with `second`, if that is free and touched.

    Returns its length up to its lowest point, the highest change in energy before that point, and the change there.
    """
    size = lines.shape[1] - WORDS
    weight = network[2][b % len(network[2])]
    field = lines[_TRIAL_FIELD]
    twice = lines[_TRIAL_TWICE]
    for at in range(0, size, WORDS):
        v.store(field, at, v.load(lines[_FIELD], at, WORDS))
        v.store(twice, at, v.load(lines[_TWICE], at, WORDS))
    change = 0.0
    peak = 0.0
    lowest = (0, 0.0, np.inf)
    for depth in range(_DEPTH):
        change += twice[i] * field[i]
        peak = max(peak, change)
        flipped[depth] = i
        if change < lowest[2]:
            lowest = depth + 1, peak, change
        if change < 0:
            break
        send(network[0], network[1], weight, i, -twice[i], field)
        twice[i] = np.nan
        is_forced = depth == 0 and abs(twice[second] * (field[second] - lines[_FIELD, second])) > 0
        i = second if is_forced else _cheapest_touched(lines, size)
        if i == size:
            break
    return lowest


@inline
def _cheapest_touched(lines: Array, size: int) -> int:
    """The free neuron that is cheapest to flip among those whose field the chain has changed, or else `size`."""
    least = v.splat(np.inf, WORDS)
    choice = v.splat(np.int64(size), WORDS)
    for at in range(0, size, WORDS):
        field = v.load(lines[_TRIAL_FIELD], at, WORDS)
        cost = v.where(
            field == v.load(lines[_FIELD], at, WORDS), np.inf, field * v.load(lines[_TRIAL_TWICE], at, WORDS)
        )
        choice = v.where(cost < least, v.lane_numbers(np.int64, WORDS) + at, choice)
        least = v.where(cost < least, cost, least)
    return v.lowest(v.where(least == v.lowest(least), choice, size))
