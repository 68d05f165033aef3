"""A row's neurons are one vector, to which one other neuron at a time sends its link."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from hopmatch_kernels.links import LEAST_GAIN, SLOTS, Links, Neurons
from hopmatch_kernels.numba_tools import Array, draw, empty, helper, inline, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import Lanes

Axes = tuple[int, ...]  # (0, 1) or (0, 1, 2). Its length is known when a kernel is compiled, so loops over it unroll.
# One network: columns, costs, frames, sources, neighbours, and (n, D + 1, SLOTS) each neuron's place and variance.
Network = tuple[Array, Array, Array, Array, Array, Array]
Constants = tuple[float, float, float]  # The fields of Links.


def sweep(neurons: Neurons, links: Links, state: Tensor, sweeps: int) -> Tensor:
    has_moved = np.empty(len(state), bool)
    work = 4 * state.numel() * neurons.neighbour.shape[2]
    run_parallel(_sweep, len(state), work, *_arguments(neurons, links), state.numpy(), sweeps, has_moved)
    return torch.from_numpy(has_moved)


def fields(neurons: Neurons, links: Links, state: Tensor) -> Tensor:
    out = empty((*state.shape, SLOTS), np.float32)
    work = 2 * state.numel() * neurons.neighbour.shape[2]
    run_parallel(_fields, len(state), work, *_arguments(neurons, links), state.numpy(), out)
    return torch.from_numpy(out)


def seeds(neurons: Neurons, links: Links, output: Tensor, count: int) -> Tensor:
    picks = np.empty((len(output), count), np.int32)
    work = 3 * output.numel() * output.shape[1]
    run_parallel(_seeds, len(output), work, *_arguments(neurons, links), output.numpy(), picks)
    return torch.from_numpy(picks)


def _arguments(neurons: Neurons, links: Links) -> tuple[Any, Constants, Axes]:
    constants = float(links.weight), float(links.toll), float(links.strain)
    return tuple(part.numpy() for part in neurons), constants, tuple(range(neurons.source.shape[2]))


@helper
def _gather_places(neurons: Any, item: int, batch: int, place: Array) -> None:
    columns, _, _, _, _, targets, units, noises = neurons
    column = columns[item * len(columns) // batch]
    target = targets[item * len(targets) // batch]
    unit = units[item * len(units) // batch]
    noise = noises[item * len(noises) // batch]
    axes = target.shape[1]
    for i in range(len(column)):
        for slot in range(SLOTS):
            k = np.uint64(max(column[i, slot], 0))
            for axis in range(axes):
                place[i, axis, slot] = target[k, axis]
            place[i, axes, slot] = (unit[k] * noise) * (unit[k] * noise)


@kernel
def _sweep(
    queue: Array, neurons: Any, links: Constants, axes: Axes, states: Array, sweeps: int, has_moved: Array
) -> None:
    batch, rows = states.shape
    place = np.empty((rows, len(axes) + 1, SLOTS), np.float32)
    winner = np.empty(rows, np.int64)
    holder = np.empty(neurons[5].shape[1], np.int64)
    change = np.empty(SLOTS, np.float32)
    for item in draw(queue):
        _gather_places(neurons, item, batch, place)
        network = _network(neurons, item, batch, place)
        has_moved[item] = _settle(network, links, axes, states[item], sweeps, winner, holder, change)


@kernel
def _fields(queue: Array, neurons: Any, links: Constants, axes: Axes, states: Array, out: Array) -> None:
    batch, rows = states.shape
    place = np.empty((rows, len(axes) + 1, SLOTS), np.float32)
    winner = np.empty(rows, np.int64)
    for item in draw(queue):
        _gather_places(neurons, item, batch, place)
        network = _network(neurons, item, batch, place)
        _find_slots(network[0], states[item], winner)
        for i in range(rows):
            v.store(out, (item * rows + i) * SLOTS, _field(network, links, axes, winner, i))


@kernel
def _seeds(queue: Array, neurons: Any, links: Constants, axes: Axes, outputs: Array, picks: Array) -> None:
    batch, rows, _ = outputs.shape
    place = np.empty((rows, len(axes) + 1, SLOTS), np.float32)
    support = np.empty(rows * SLOTS, np.float32)
    for item in draw(queue):
        _gather_places(neurons, item, batch, place)
        _pick(_network(neurons, item, batch, place), links, axes, outputs[item], support, picks[item])


@njit(inline="always")  # In the kernel itself, since a helper must not return arrays to it.
def _network(neurons: Any, item: int, batch: int, place: Array) -> Network:
    column, cost, frames, source, neighbour, _, _, _ = neurons
    index = item * len(column) // batch
    frame = frames[index : index + 1]  # Empty if there are none.
    source = source[item * len(source) // batch]
    neighbour = neighbour[item * len(neighbour) // batch]
    return column[index], cost[index], frame, source, neighbour, place


@inline
def _agreement(network: Network, strain: float, axes: Axes, i: int, j: int, slot: int) -> Lanes:
    """Of each neuron of row i with the one in `slot` of row j."""
    _, _, frame, source, _, place = network
    count = len(axes)
    other = np.uint64(j)  # Unsigned, so that Numba does not test for a negative index.
    slot = np.uint64(slot)
    error = length = v.splat(np.float32(0), SLOTS)
    for axis in range(count):
        dy = v.load(place, (i * (count + 1) + axis) * SLOTS, SLOTS) - place[other, axis, slot]
        length += dy * dy
        if len(frame):
            residual = other_residual = dy
            for along in range(count):
                dx = source[np.uint64(i), along] - source[other, along]
                residual -= v.load(frame, ((i * count + axis) * count + along) * SLOTS, SLOTS) * dx
                other_residual -= frame[0, other, axis, along, slot] * dx
            error += (residual * residual + other_residual * other_residual) * 0.5
        else:
            residual = dy - (source[np.uint64(i), axis] - source[other, axis])
            error += residual * residual
    variance = v.load(place, (i * (count + 1) + count) * SLOTS, SLOTS) + place[other, count, slot]
    tolerance = variance + length * (strain * strain)
    share = v.maximum(tolerance / (tolerance + error), 0)
    return share * share


@inline
def _is_other_column(column: Array, i: int, j: int, slot: int) -> Lanes:
    return v.load(column, i * SLOTS, SLOTS) != column[np.uint64(j), np.uint64(slot)]


@helper
def _field(network: Network, links: Constants, axes: Axes, winner: Array, i: int) -> Lanes:
    column, cost, _, _, neighbour, _ = network
    weight, toll, strain = links
    total = v.splat(np.float32(0), SLOTS)
    for link in range(neighbour.shape[1]):
        j = np.int64(neighbour[np.uint64(i), link])
        if j >= 0 and j != i and winner[j] >= 0:
            agreement = _agreement(network, strain, axes, i, j, winner[j])
            total += v.where(_is_other_column(column, i, j, winner[j]), toll - agreement, 0)
    return v.load(cost, i * SLOTS, SLOTS) + total * weight


@helper
def _find_slots(column: Array, state: Array, winner: Array) -> None:
    for i in range(len(state)):
        found = v.bits(v.load(column, i * SLOTS, SLOTS) == state[i])
        winner[i] = v.first_bit(found) if found and state[i] >= 0 else -1


@inline
def _lane(values: Lanes, slot: int) -> float:
    return v.lowest(v.where(v.lane_numbers(np.int32, SLOTS) == slot, values, np.inf))


@helper
def _settle(
    network: Network, links: Constants, axes: Axes, state: Array, sweeps: int, winner: Array, holder: Array,
    change: Array,
) -> bool:  # fmt: skip
    column = network[0]
    _find_slots(column, state, winner)
    for k in range(len(holder)):
        holder[k] = -1
    for i in range(len(state)):
        if winner[i] >= 0:
            holder[state[i]] = i
    moved = False
    for _ in range(sweeps):
        moved = False
        for i in range(len(state)):
            moved |= _update(network, links, axes, i, winner, holder, change)
        if not moved:
            break
    for i in range(len(state)):
        state[i] = column[i, winner[i]] if winner[i] >= 0 else -1
    return moved


@inline
def _update(
    network: Network, links: Constants, axes: Axes, i: int, winner: Array, holder: Array, change: Array
) -> bool:
    """The cost of displacing a column's holder is added only once that column seems the best."""
    column = network[0]
    if v.lowest(v.load(network[1], i * SLOTS, SLOTS)) == np.inf and winner[i] < 0:
        return False
    v.store(change, 0, _field(network, links, axes, winner, i))
    before = winner[i]
    present = change[before] if before >= 0 else np.float32(0)
    winner[i] = -1
    best = -1
    priced = 0  # A bit for each slot whose `change` includes the loss of its column's holder.
    while True:
        options = v.load(change, 0, SLOTS)
        least = v.lowest(options)
        if not least < 0:
            least = np.float32(0)  # NULL is best.
            best = -1
            break
        best = v.first_bit(v.bits(options == least))
        j = holder[column[i, best]]
        if j < 0 or j == i or priced >> best & 1:
            break
        change[best] -= _lane(_field(network, links, axes, winner, j), winner[j])
        priced |= 1 << best
    if not least < present - LEAST_GAIN:
        winner[i] = before
        return False
    if before >= 0:
        holder[column[i, before]] = -1
    if best >= 0:
        if holder[column[i, best]] >= 0:
            winner[holder[column[i, best]]] = -1
        holder[column[i, best]] = i
    winner[i] = best
    return True


@helper
def _pick(network: Network, links: Constants, axes: Axes, output: Array, support: Array, picks: Array) -> None:
    column = network[0]
    _, _, strain = links
    rows = len(column)
    for i in range(rows):
        total = v.splat(np.float32(1), SLOTS)
        for j in range(rows if column[i, 0] >= 0 else 0):
            best = v.splat(np.float32(0), SLOTS)
            for slot in range(SLOTS if j != i and column[j, 0] >= 0 else 0):
                if column[j, slot] < 0:
                    continue
                vote = _agreement(network, strain, axes, i, j, slot) * output[j, slot]
                best = v.maximum(v.where(_is_other_column(column, i, j, slot), vote, 0), best)
            total += best
        v.store(support, i * SLOTS, total * v.load(output, i * SLOTS, SLOTS))
    for turn in range(len(picks)):
        pick = 0
        for neuron in range(len(support)):
            pick = neuron if support[neuron] > support[pick] else pick
        picks[turn] = pick
        for i in range(rows):
            left = 1 - _agreement(network, strain, axes, i, pick // SLOTS, pick % SLOTS)
            left *= left
            v.store(support, i * SLOTS, v.load(support, i * SLOTS, SLOTS) * left * left)
