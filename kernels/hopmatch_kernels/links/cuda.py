"""A row's neurons lie along one axis of a tile, and the neurons that send them their links along the other."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import links as operation
from hopmatch_kernels.links import Links, Neurons
from hopmatch_kernels.triton_tools import INF, kernel, launch, value_at

SLOTS = tl.constexpr(operation.SLOTS)
LEAST_GAIN = tl.constexpr(operation.LEAST_GAIN)
SENDERS = tl.constexpr(32)  # One for each thread of a warp, whose sums then need no barrier.
BLOCK = tl.constexpr(256)  # Neurons that are picked from at a time.
_MOST_HOLDERS = 2**26  # 256 MB of scratch. With more columns in all, a program takes several networks in turn.


def sweep(neurons: Neurons, links: Links, state: Tensor, sweeps: int) -> Tensor:
    batch = len(state)
    columns = neurons.target.shape[1]
    programs = min(batch, _MOST_HOLDERS // max(columns, 1) + 1)
    holder = state.new_empty((programs, columns))
    has_moved = state.new_empty(batch, dtype=torch.bool)
    packed = state.contiguous()
    _launch(_sweep_links, programs, neurons, links, batch, packed, holder, has_moved, sweeps)
    if packed is not state:
        state.copy_(packed)
    return has_moved


def fields(neurons: Neurons, links: Links, state: Tensor) -> Tensor:
    field = neurons.cost.new_empty((*state.shape, operation.SLOTS))
    _launch(_link_fields, state.numel(), neurons, links, len(state), state.contiguous(), field)
    return field


def seeds(neurons: Neurons, links: Links, output: Tensor, count: int) -> Tensor:
    batch, rows, _ = output.shape
    support = output.new_empty(output.shape)
    picks = output.new_empty((batch, count), dtype=torch.int32)
    _launch(_seed_support, batch * rows, neurons, links, batch, output.contiguous(), support)
    _launch(_pick_seeds, batch, neurons, links, batch, support, picks, count, warps=4)
    return picks


def _launch(
    function: Any, programs: int, neurons: Neurons, links: Links, batch: int, *more: Any, warps: int = 1
) -> None:
    """Every kernel here starts with the same arguments."""
    parts = (part.contiguous() for part in neurons)
    lengths = map(len, (neurons.column, neurons.source, neurons.neighbour, neurons.target, neurons.unit, neurons.noise))
    _, rows, axes = neurons.source.shape
    sizes = batch, rows, neurons.target.shape[1], neurons.neighbour.shape[2]
    arguments = *parts, *lengths, *sizes, *map(float, links), *more
    launch(function, programs, *arguments, AXES=axes, FRAMES=len(neurons.frame) > 0, warps=warps)


@triton.jit
def _network(neurons: tl.tuple, lengths: tl.tuple, sizes: tl.tuple, item: tl.tensor, AXES: tl.constexpr) -> tl.tuple:
    """The fields of Neurons for one item of the batch, and then its links per row."""
    column, cost, frame, source, neighbour, target, unit, noise = neurons
    lists, sources, graphs, targets, units, noises = lengths
    batch, rows, columns, degree = sizes
    first = item * lists // batch * rows * SLOTS
    return (
        column + first,
        cost + first,
        frame + first * AXES * AXES,
        source + item * sources // batch * rows * AXES,
        neighbour + item * graphs // batch * rows * degree,
        target + item * targets // batch * columns * AXES,
        unit + item * units // batch * columns,
        tl.load(noise + item * noises // batch),
        degree,
    )


@triton.jit
def _neuron(network: tl.tuple, row: tl.tensor, slot: tl.tensor, AXES: tl.constexpr, FRAMES: tl.constexpr) -> tl.tuple:
    """The column of each neuron, where its row and its column lie, its frame, and its variance."""
    columns, _, frames, sources, _, targets, units, noise, _ = network
    column = tl.load(columns + row * SLOTS + slot)
    k = tl.maximum(column, 0)
    source = ()
    target = ()
    frame = ()
    for axis in tl.static_range(AXES):
        source += (tl.load(sources + row * AXES + axis),)
        target += (tl.load(targets + k * AXES + axis),)
    if FRAMES:
        for entry in tl.static_range(AXES * AXES):
            frame += (tl.load(frames + (row * AXES * AXES + entry) * SLOTS + slot),)
    deviation = tl.load(units + k) * noise
    return column, source, target, frame, deviation * deviation


@triton.jit
def _agreement(one: tl.tuple, other: tl.tuple, strain: float, AXES: tl.constexpr, FRAMES: tl.constexpr) -> tl.tensor:
    _, source, target, frame, variance = one
    _, other_source, other_target, other_frame, other_variance = other
    error = 0.0
    length = 0.0
    for axis in tl.static_range(AXES):
        dy = target[axis] - other_target[axis]
        length += dy * dy
        if FRAMES:
            residual = dy
            other_residual = dy
            for along in tl.static_range(AXES):
                dx = source[along] - other_source[along]
                residual -= frame[axis * AXES + along] * dx
                other_residual -= other_frame[axis * AXES + along] * dx
            error += (residual * residual + other_residual * other_residual) * 0.5
        else:
            miss = dy - (source[axis] - other_source[axis])
            error += miss * miss
    tolerance = variance + other_variance + length * (strain * strain)
    share = tolerance / (tolerance + error)
    return tl.where(share > 0, share * share, 0.0)


@triton.jit
def _winning_slots(network: tl.tuple, state: tl.tensor, row: tl.tensor) -> tl.tensor:
    """For each row, the slot of its column, or -1."""
    slots = tl.arange(0, SLOTS)[None, :]
    taken = tl.load(state + row)[:, None]
    listed = tl.load(network[0] + row[:, None] * SLOTS + slots)
    return tl.max(tl.where((listed == taken) & (taken >= 0), slots, -1), 1)


@triton.jit
def _field(
    network: tl.tuple, links: tl.tuple, state: tl.tensor, row: tl.tensor, silent: tl.tensor, AXES: tl.constexpr,
    FRAMES: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """(SLOTS,) of one row, if the row `silent` sends nothing."""
    _, cost, _, _, neighbour, _, _, _, degree = network
    weight, toll, strain = links
    slots = tl.arange(0, SLOTS)
    receiver = _neuron(network, row, slots[None, :], AXES, FRAMES)
    total = tl.zeros((SENDERS, SLOTS), tl.float32)
    first = 0
    while first < degree:
        link = first + tl.arange(0, SENDERS)
        j = tl.load(neighbour + tl.cast(row, tl.int64) * degree + link, mask=link < degree, other=-1)
        slot = _winning_slots(network, state, tl.maximum(j, 0))
        sends = (j >= 0) & (j != row) & (j != silent) & (slot >= 0)
        sender = _neuron(network, tl.maximum(j, 0)[:, None], slot[:, None] & (SLOTS - 1), AXES, FRAMES)
        agreement = _agreement(receiver, sender, strain, AXES, FRAMES)
        total += tl.where(sends[:, None] & (receiver[0] != sender[0]), toll - agreement, 0.0)
        first += SENDERS
    return tl.load(cost + row * SLOTS + slots) + tl.sum(total, 0) * weight


@kernel
def _link_fields(
    column: tl.tensor, cost: tl.tensor, frame: tl.tensor, source: tl.tensor, neighbour: tl.tensor, target: tl.tensor,
    unit: tl.tensor, noise: tl.tensor, lists: int, sources: int, graphs: int, targets: int, units: int, noises: int,
    batch: int, rows: int, columns: int, degree: int, weight: float, toll: float, strain: float,
    state: tl.tensor, out: tl.tensor, AXES: tl.constexpr, FRAMES: tl.constexpr,
) -> None:  # fmt: skip
    """One program per row."""
    neurons = column, cost, frame, source, neighbour, target, unit, noise
    lengths = lists, sources, graphs, targets, units, noises
    item = (tl.program_id(0) // rows).to(tl.int64)
    row = tl.program_id(0) % rows
    network = _network(neurons, lengths, (batch, rows, columns, degree), item, AXES)
    field = _field(network, (weight, toll, strain), state + item * rows, row, row, AXES, FRAMES)
    tl.store(out + (item * rows + row) * SLOTS + tl.arange(0, SLOTS), field)


@kernel
def _sweep_links(
    column: tl.tensor, cost: tl.tensor, frame: tl.tensor, source: tl.tensor, neighbour: tl.tensor, target: tl.tensor,
    unit: tl.tensor, noise: tl.tensor, lists: int, sources: int, graphs: int, targets: int, units: int, noises: int,
    batch: int, rows: int, columns: int, degree: int, weight: float, toll: float, strain: float,
    states: tl.tensor, holder: tl.tensor, has_moved: tl.tensor, sweeps: int, AXES: tl.constexpr, FRAMES: tl.constexpr,
) -> None:  # fmt: skip
    """One program per network. Barriers order its own writes and reads."""
    neurons = column, cost, frame, source, neighbour, target, unit, noise
    lengths = lists, sources, graphs, targets, units, noises
    item = tl.program_id(0).to(tl.int64)
    holder += item * columns
    while item < batch:
        network = _network(neurons, lengths, (batch, rows, columns, degree), item, AXES)
        state = states + item * rows
        _admit(network, state, holder, rows)
        moves = 0
        left = sweeps + 0
        while left > 0:
            moves = 0
            row = 0
            while row < rows:
                moves += _update(network, (weight, toll, strain), state, holder, row, rows, AXES, FRAMES)
                row += 1
            left = tl.where(moves > 0, left - 1, 0)
        tl.store(has_moved + item, moves > 0)
        item += tl.num_programs(0)


@triton.jit
def _admit(network: tl.tuple, state: tl.tensor, holder: tl.tensor, rows: int) -> None:
    """Note who holds each column of the state. A row whose column is not among its candidates takes NULL."""
    first = 0
    while first < rows:
        row = first + tl.arange(0, SENDERS)
        is_listed = _winning_slots(network, state, tl.minimum(row, rows - 1)) >= 0
        taken = tl.load(state + row, mask=row < rows, other=-1)
        tl.debug_barrier()
        tl.store(holder + taken, row, mask=is_listed & (taken >= 0))
        tl.store(state + row, tl.where(is_listed, taken, -1), mask=row < rows)
        first += SENDERS
    tl.debug_barrier()


@triton.jit
def _holder_of(state: tl.tensor, holder: tl.tensor, column: tl.tensor, rows: int) -> tl.tensor:
    """The row, or -1. `holder` is never cleared, so an entry counts only if the state confirms it."""
    row = tl.minimum(tl.maximum(tl.load(holder + column), 0), rows - 1)
    return tl.where(tl.load(state + row) == column, row, -1)


@triton.jit
def _update(
    network: tl.tuple, links: tl.tuple, state: tl.tensor, holder: tl.tensor, row: tl.tensor, rows: int,
    AXES: tl.constexpr, FRAMES: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """1 if the row moves. The cost of displacing a column's holder is added only once that column seems the best."""
    slots = tl.arange(0, SLOTS)
    listed = tl.load(network[0] + row * SLOTS + slots)
    before = tl.load(state + row)
    change = _field(network, links, state, row, row, AXES, FRAMES)
    present = value_at(change, (listed == before) & (listed >= 0))
    change = tl.where((change < INF) & (listed >= 0), change, INF)

    priced = listed == before
    least = 0.0
    best = -1
    loser = -1
    is_open = 1
    while is_open > 0:
        least = tl.minimum(tl.min(change, 0), 0.0)
        best = -1
        loser = -1
        is_open = 0
        if least < 0:
            chosen = slots == tl.min(tl.where(change == least, slots, SLOTS), 0)
            best = value_at(listed, chosen)
            loser = _holder_of(state, holder, best, rows)
            if (loser >= 0) & (value_at(priced.to(tl.int32), chosen) == 0):
                theirs = _field(network, links, state, loser, row, AXES, FRAMES)
                lost = value_at(theirs, tl.load(network[0] + loser * SLOTS + slots) == best)
                change = tl.where(chosen, change - lost, change)
                priced = priced | chosen
                is_open = 1

    moves = least < present - LEAST_GAIN
    if moves:
        tl.debug_barrier()
        tl.store(state + loser, -1, mask=loser >= 0)
        tl.store(holder + best, row, mask=best >= 0)
        tl.store(state + row, best)
        tl.debug_barrier()
    return moves.to(tl.int32)


@kernel
def _seed_support(
    column: tl.tensor, cost: tl.tensor, frame: tl.tensor, source: tl.tensor, neighbour: tl.tensor, target: tl.tensor,
    unit: tl.tensor, noise: tl.tensor, lists: int, sources: int, graphs: int, targets: int, units: int, noises: int,
    batch: int, rows: int, columns: int, degree: int, weight: float, toll: float, strain: float,
    output: tl.tensor, support: tl.tensor, AXES: tl.constexpr, FRAMES: tl.constexpr,
) -> None:  # fmt: skip
    """One program per row."""
    neurons = column, cost, frame, source, neighbour, target, unit, noise
    lengths = lists, sources, graphs, targets, units, noises
    item = (tl.program_id(0) // rows).to(tl.int64)
    row = tl.program_id(0) % rows
    network = _network(neurons, lengths, (batch, rows, columns, degree), item, AXES)
    output += item * rows * SLOTS
    slots = tl.arange(0, SLOTS)
    receiver = _neuron(network, row, slots[None, :], AXES, FRAMES)
    total = tl.zeros((SENDERS, SLOTS), tl.float32)
    first = 0
    while first < rows:
        j = first + tl.arange(0, SENDERS)[:, None]
        sends = (j < rows) & (j != row)
        j = tl.minimum(j, rows - 1)
        best = tl.zeros((SENDERS, SLOTS), tl.float32)
        slot = 0
        while slot < SLOTS:
            sender = _neuron(network, j, slot, AXES, FRAMES)
            vote = _agreement(receiver, sender, strain, AXES, FRAMES) * tl.load(output + j * SLOTS + slot)
            best = tl.where(sends & (receiver[0] != sender[0]) & (vote > best), vote, best)
            slot += 1
        total += best
        first += SENDERS
    row_output = tl.load(output + row * SLOTS + slots)
    tl.store(support + (item * rows + row) * SLOTS + slots, (1 + tl.sum(total, 0)) * row_output)


@kernel
def _pick_seeds(
    column: tl.tensor, cost: tl.tensor, frame: tl.tensor, source: tl.tensor, neighbour: tl.tensor, target: tl.tensor,
    unit: tl.tensor, noise: tl.tensor, lists: int, sources: int, graphs: int, targets: int, units: int, noises: int,
    batch: int, rows: int, columns: int, degree: int, weight: float, toll: float, strain: float,
    support: tl.tensor, picks: tl.tensor, count: int, AXES: tl.constexpr, FRAMES: tl.constexpr,
) -> None:  # fmt: skip
    """One program per network. Barriers order its own writes and reads."""
    neurons = column, cost, frame, source, neighbour, target, unit, noise
    lengths = lists, sources, graphs, targets, units, noises
    item = tl.program_id(0).to(tl.int64)
    network = _network(neurons, lengths, (batch, rows, columns, degree), item, AXES)
    size = rows * SLOTS
    support += item * size
    turn = 0
    while turn < count:
        pick = _first_highest(support, size)
        tl.store(picks + item * count + turn, pick)
        seed = _neuron(network, pick // SLOTS, pick % SLOTS, AXES, FRAMES)
        first = 0
        while first < size:
            at = first + tl.arange(0, BLOCK)
            receiver = _neuron(network, tl.minimum(at // SLOTS, rows - 1), at % SLOTS, AXES, FRAMES)
            left = 1 - _agreement(receiver, seed, strain, AXES, FRAMES)
            left *= left
            kept = tl.load(support + at, mask=at < size, other=0.0) * left * left
            tl.debug_barrier()
            tl.store(support + at, kept, mask=at < size)
            first += BLOCK
        tl.debug_barrier()
        turn += 1


@triton.jit
def _first_highest(values: tl.tensor, size: tl.tensor) -> tl.tensor:
    """Its place among values that are not negative. NaN counts as 0."""
    highest = tl.zeros((BLOCK,), tl.float32)
    place = tl.zeros((BLOCK,), tl.int32)
    first = 0
    while first < size:
        at = first + tl.arange(0, BLOCK)
        value = tl.load(values + at, mask=at < size, other=0.0)
        place = tl.where(value > highest, at, place)
        highest = tl.where(value > highest, value, highest)
        first += BLOCK
    return tl.min(tl.where(highest == tl.max(highest, 0), place, size), 0)
