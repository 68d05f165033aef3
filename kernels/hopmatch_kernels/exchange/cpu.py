from typing import Any

import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.chains import Chains, Segment
from hopmatch_kernels.chains.cpu import Arrays, Plan, as_arrays, first_random, next_offset, steered
from hopmatch_kernels.exchange import LIMIT, Problem
from hopmatch_kernels.exchange.fields import Graphs, item_of, move, row_changes, start_fields
from hopmatch_kernels.numba_tools import Array, draw, empty, helper, kernel, run_parallel

_NO_LIST = np.empty(0, np.int64), np.empty(0, np.int32), np.empty((1, 0))


def exchange(
    problem: Problem, state: Tensor, potential: Tensor | None, step: float, frozen: bool
) -> tuple[Tensor, Tensor | None, Tensor]:
    unary = problem.unary.numpy()
    can_move = np.zeros(len(unary), bool)
    potentials = empty((0, 0, 0), np.float64) if potential is None else potential.numpy()
    settings = problem.optional, step, frozen
    arguments = (
        unary,
        _terms(problem),
        problem.tolerance.numpy(),
        settings,
        state.numpy(),
        potentials,
        can_move,
    )
    run_parallel(_exchange, len(unary), unary.size * (3 + problem.edges.neighbour.shape[2] / 2), *arguments)
    return state, potential, torch.from_numpy(can_move)


def anneal(problem: Problem, chains: Chains, segment: Segment) -> Chains:
    unary = problem.unary.numpy()
    terms = _terms(problem)
    work = chains.state.numel() * (segment.sweeps + 2) * unary.shape[2] * 4
    arguments = unary, terms, problem.optional, problem.tolerance.numpy(), *as_arrays(chains, segment)
    run_parallel(_anneal, chains.lowest.numel(), work, *arguments)
    return chains


def _terms(problem: Problem) -> Any:
    given = problem.listed  # A list without entries has no partners either, and must not pass for the dense form.
    listed = _NO_LIST if given is None or not given.cost.numel() else (part.numpy() for part in given)
    return *(part.numpy() for part in problem.edges[:-1]), problem.edges.gaussian, *listed


@kernel
def _exchange(
    queue: Array, unary: Array, graphs: Graphs, tolerance: Array, settings: tuple[bool, float, bool], state: Array,
    potential: Array, can_move: Array,
) -> None:  # fmt: skip
    _, rows, width = unary.shape
    scratch = np.empty((rows, width)), np.empty(width, np.int32), np.empty((3, width)), np.empty(width, np.bool_)
    for b in draw(queue):
        can_move[b] = _sweep_item(unary[b], graphs, b, tolerance[b], settings, state[b], potential, scratch)


@helper
def _sweep_item(
    unary: Array, batch: Graphs, b: int, tolerance: float, settings: tuple[bool, float, bool], state: Array,
    potential: Array, scratch: tuple[Array, Array, Array, Array],
) -> bool:  # fmt: skip
    optional, step, frozen = settings
    field, holder, lines, evicts = scratch
    graphs = item_of(batch, b)
    change = lines[2]
    can_move = False
    start_fields(unary, graphs, state, field, holder)
    for i in range(len(state)):
        row_changes(field, graphs, optional, state, holder, i, np.inf, lines, evicts)
        best = 0
        least = np.inf
        for k in range(len(change)):
            drive = change[k]
            can_move |= drive < -tolerance
            if len(potential):
                if step < 1 and potential[b, i, k] < np.inf:
                    drive = potential[b, i, k] * (1 - step) + drive * step
                potential[b, i, k] = drive
            if drive < least:
                best = k
                least = drive
        if change[best] < -tolerance and not frozen:
            move(field, graphs, state, holder, i, best, evicts[best])
    return can_move


@kernel
def _anneal(
    queue: Array, unary: Array, graphs: Graphs, optional: bool, tolerance: Array, chains: Arrays, plan: Plan
) -> None:
    _, rows, width = unary.shape
    replicas = chains[2].shape[1]
    scratch = np.empty((rows, width)), np.empty(width, np.int32), np.empty((3, width)), np.empty(width, np.bool_)
    for chain in draw(queue):
        b = chain // replicas
        random = first_random(plan[6], chain)
        _anneal_chain(unary[b], graphs, optional, tolerance[b], chains, plan, b, chain % replicas, random, scratch)


@helper
def _anneal_chain(
    unary: Array, batch: Graphs, optional: bool, tolerance: float, chains: Arrays, plan: Plan, b: int, r: int,
    random: int, scratch: tuple[Array, Array, Array, Array],
) -> None:  # fmt: skip
    state = chains[0][b, r]
    best = chains[1][b, r]
    lowest = chains[2][b, r]
    temperature = chains[3][b, r]
    held, noise, sweeps, rate, decay, gain, _ = plan
    field, holder, lines, evicts = scratch
    graphs = item_of(batch, b)
    change = lines[2]
    energy = 0.0
    free = 0
    start_fields(unary, graphs, state, field, holder)
    for i in range(len(state)):
        energy = energy + (field[i, state[i]] + unary[i, state[i]]) / 2
        free = free + (not held[b, r, i])
    for sweep in range(sweeps + 1):
        if energy < lowest:
            lowest = energy
            for i in range(len(state)):
                best[i] = state[i]
        if sweep == sweeps:
            break
        uphill = 0
        for i in range(len(state)):
            if held[b, r, i]:
                continue
            row_changes(field, graphs, optional, state, holder, i, LIMIT * temperature, lines, evicts)
            random, offset = next_offset(random)
            choice = 0
            least = np.inf
            for k in range(len(change)):
                shaken = change[k] - temperature * noise[offset + k]
                if shaken < least and (holder[k] < 0 or not held[b, r, holder[k]]):
                    choice = k
                    least = shaken
            if choice != state[i] % len(change):
                energy = energy + change[choice]
                uphill = uphill + (change[choice] > tolerance)
                move(field, graphs, state, holder, i, choice, evicts[choice])
        temperature = steered(temperature, gain, rate * free, uphill)
        rate = rate * decay
    chains[2][b, r] = lowest
    chains[3][b, r] = temperature
