"""Random networks of candidates, and their energy term by term as `hopmatch_kernels.links` states it."""

import itertools

import numpy as np
import torch

from hopmatch_kernels.links import SLOTS, Links, Neurons

LINKS = Links(weight=0.8, toll=0.3, strain=0.2)


def random_networks(batch, rows, columns, axes, frames, seed=0, slots=SLOTS):
    """Rows compete for columns, and links matter as much as costs. Of several rows, the last has no candidate."""
    random = np.random.default_rng(seed)
    column = random.random((batch, rows, max(columns, SLOTS))).argsort()[..., :SLOTS]
    column = np.where(column < columns, column, -1)
    column = np.take_along_axis(column, np.argsort(column < 0, kind="stable"), 2)
    column[np.arange(SLOTS) >= random.integers(1 + slots // 2, slots + 1, (batch, rows, 1))] = -1
    column[:, 1:][:, -1:] = -1
    cost = np.where(column >= 0, random.normal(-0.5, 1, column.shape), np.inf)
    frame = np.eye(axes)[..., None] + random.normal(0, 0.3, (batch * frames, rows, axes, axes, SLOTS))
    is_linked = np.triu(random.random((batch, rows, rows)) < 0.7)
    neighbour = np.where(is_linked | is_linked.mT, np.arange(rows), -1)
    source = random.random((batch, rows, axes))
    target = random.random((batch, columns, axes))
    unit = random.uniform(0.5, 2, (batch, columns))
    noise = random.uniform(0.2, 0.4, batch)
    parts = column, cost, frame, source, neighbour, target, unit, noise
    return Neurons(*(torch.tensor(part, dtype=torch.int32 if part.dtype == int else torch.float32) for part in parts))


def random_states(neurons, count):
    """(count, n) admissible states, in runs for each network."""
    random = np.random.default_rng(1)
    column = neurons.column.numpy().repeat(count // len(neurons.column), 0)
    states = np.full(column.shape[:2], -1, np.int32)
    for item, row in np.ndindex(states.shape):
        wanted = random.choice(column[item, row])
        states[item, row] = -1 if wanted in states[item] else wanted
    return torch.from_numpy(states)


def agreement(neurons, item, one, other):
    """Of two neurons, each given as (row, slot)."""
    column, _, frame, source, _, target, unit, noise = (part.numpy() for part in neurons)
    columns = [column[item][one], column[item][other]]
    dx = source[item, one[0]] - source[item, other[0]]
    dy = np.subtract(*target[item, columns])
    predicted = [frame[item, row, :, :, slot] @ dx if len(frame) else dx for row, slot in (one, other)]
    error = np.square(dy - predicted).sum() / 2
    tolerance = noise[item] ** 2 * np.square(unit[item, columns]).sum() + LINKS.strain**2 * dy @ dy
    return float(tolerance / (tolerance + error)) ** 2


def link(neurons, item, one, other):
    column = neurons.column.numpy()[item]
    if one[0] == other[0] or column[one] == column[other] or other[0] not in neurons.neighbour.numpy()[item, one[0]]:
        return 0
    return LINKS.weight * (LINKS.toll - agreement(neurons, item, one, other))


def winners(neurons, item, state):
    state = np.asarray(state)[:, None]
    found = list(map(tuple, np.argwhere((neurons.column.numpy()[item] == state) & (state >= 0))))
    assert len(found) == (state >= 0).sum() == len(np.unique(state[state >= 0])), "The state is not admissible."
    return found


def field(neurons, item, state, row, slot):
    received = sum(link(neurons, item, (row, slot), other) for other in winners(neurons, item, state))
    return float(neurons.cost[item, row, slot]) + received


def energy(neurons, item, state):
    on = winners(neurons, item, state)
    unary = sum(float(neurons.cost.numpy()[item][neuron]) for neuron in on)
    return unary + sum(link(neurons, item, *pair) for pair in itertools.combinations(on, 2))
