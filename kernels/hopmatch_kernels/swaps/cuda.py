import torch
import triton
import triton.language as tl

from hopmatch_kernels import backends
from hopmatch_kernels.chains import Chains, Segment
from hopmatch_kernels.chains.cuda import first_random, next_offset, steered
from hopmatch_kernels.swaps import MOST_LANES, Quadratic
from hopmatch_kernels.triton_tools import block_for, kernel, launch, value_at, warps_for

_TILE = 1024  # Fields that are updated together.


def anneal(problem: Quadratic, chains: Chains, segment: Segment) -> Chains:
    batch, replicas, size = chains.state.shape
    if size > MOST_LANES:
        return backends.on_host("hopmatch_kernels.swaps", "anneal")(problem, chains, segment)
    # Row i's cost in column k beside the other rows' columns. A matrix product is the quick way to start this table.
    columns = chains.state.long()[:, :, None, :, None].expand(-1, -1, problem.flow.shape[1], -1, size)
    placed = problem.distance.mT[:, None].expand(-1, replicas, -1, -1, -1).gather(3, columns)
    pull = (problem.flow[:, None].double() @ placed.double()).sum(2)
    energy = (problem.unary[:, None] + pull / 2).gather(3, chains.state.long()[..., None]).sum((2, 3))
    field = (problem.unary[:, None] + pull).to(torch.float32)
    block = block_for(size)
    launch(
        _anneal_swaps, batch * replicas, field, energy, *problem[1:], *chains, *segment, replicas, size,
        SIDES=problem.flow.shape[1], BLOCK=block, ROWS=_TILE // block, warps=warps_for(block, 1),
    )  # fmt: skip
    return chains


@triton.jit
def _line(matrix: tl.tensor, row: tl.tensor, columns: tl.tensor, size: tl.tensor) -> tl.tensor:
    return tl.load(matrix + row * size + columns, mask=columns < size, other=0.0)


@triton.jit
def _swap(
    fields: tl.tensor, flow: tl.tensor, distance: tl.tensor, rows: tl.tuple, columns: tl.tuple, size: tl.tensor,
    SIDES: tl.constexpr, BLOCK: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """Update the table for two rows that give their columns to each other. Barriers order this among the reads."""
    tl.debug_barrier()
    first = 0
    k = tl.arange(0, BLOCK)[None, :]
    while first < size:
        j = first + tl.arange(0, ROWS)[:, None]
        field = tl.load(fields + j * size + k, mask=(j < size) & (k < size), other=0.0)
        for side in tl.static_range(SIDES):
            side_flow = flow + side * size * size
            side_distance = distance + side * size * size
            flows = _line(side_flow, rows[0], j, size) - _line(side_flow, rows[1], j, size)
            field += flows * (_line(side_distance, columns[1], k, size) - _line(side_distance, columns[0], k, size))
        tl.store(fields + j * size + k, field, mask=(j < size) & (k < size))
        first += ROWS
    tl.debug_barrier()


@kernel
def _anneal_swaps(
    fields: tl.tensor, energies: tl.tensor, flow: tl.tensor, distance: tl.tensor, states: tl.tensor, bests: tl.tensor,
    lowests: tl.tensor, temperatures: tl.tensor, held: tl.tensor, noise: tl.tensor, sweeps: int, rate: tl.float64,
    decay: tl.float64, gain: tl.float64, seed: int, replicas: int, size: int, SIDES: tl.constexpr, BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """One program per chain. A visit reads two lines of the chain's table of fields, and only a swap rewrites it."""
    chain, k = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    flow += chain // replicas * SIDES * size * size
    distance += chain // replicas * SIDES * size * size
    fields += chain * size * size
    state = tl.where(k < size, tl.load(states + chain * size + k, mask=k < size, other=0), k)
    free = (k < size) & (tl.load(held + chain * size + k, mask=k < size, other=1) == 0)
    energy = tl.load(energies + chain)
    lowest = tl.load(lowests + chain)
    temperature = tl.load(temperatures + chain)
    best = tl.where(energy < lowest, state, tl.load(bests + chain * size + k, mask=k < size, other=0))
    lowest = tl.minimum(energy, lowest)
    random = first_random(seed, chain)
    present = _line(fields, k, state, size)
    wanted = rate * tl.sum(free.to(tl.float64), 0)
    while sweeps > 0:
        uphill = 0
        i = tl.min(tl.where(free, k, size), 0)
        while i < size:
            a = value_at(state, k == i)
            row, column = _line(fields, i, state, size), tl.load(fields + k * size + a, mask=k < size, other=0.0)
            flows = _line(flow, i, k, size) * (3 - SIDES)
            apart = _line(distance, a, state, size)
            if SIDES == 2:
                flows += _line(flow + size * size, i, k, size)
                apart += _line(distance + size * size, a, state, size)
            change = (row - value_at(present, k == i)) + (column - present) + flows * apart
            random, offset = next_offset(random)
            shaken = change - tl.load(noise + offset + k, mask=k < size, other=0.0) * temperature.to(tl.float32)
            h = tl.argmin(tl.where(free, shaken, float("inf")), 0).to(tl.int32)
            if h != i:
                step = value_at(change, k == h)
                c = value_at(state, k == h)
                uphill += (step > 1e-5).to(tl.int32)
                energy += step
                _swap(fields, flow, distance, (i, h), (a, c), size, SIDES, BLOCK, ROWS)
                state = tl.where(k == i, c, tl.where(k == h, a, state))
                present = _line(fields, k, state, size)
                best = tl.where(energy < lowest, state, best)
                lowest = tl.minimum(energy, lowest)
            i = tl.min(tl.where(free & (k > i), k, size), 0)
        temperature = steered(temperature, gain, wanted, uphill)
        wanted = wanted * decay
        sweeps -= 1
    tl.debug_barrier()  # Every warp has read what is now overwritten.
    tl.store(states + chain * size + k, state, mask=k < size)
    tl.store(bests + chain * size + k, best, mask=k < size)
    tl.store(lowests + chain, lowest)
    tl.store(temperatures + chain, temperature)
