import torch
import triton
import triton.language as tl

from hopmatch_kernels import backends
from hopmatch_kernels.chains import Chains, Segment
from hopmatch_kernels.chains.cuda import first_random, next_offset, steered
from hopmatch_kernels.swaps import MOST_LANES, Quadratic
from hopmatch_kernels.triton_tools import block_for, kernel, launch, value_at, warps_for


def anneal(problem: Quadratic, chains: Chains, segment: Segment) -> Chains:
    batch, replicas, size = chains.state.shape
    if size > MOST_LANES:
        return backends.on_host("hopmatch_kernels.swaps", "anneal")(problem, chains, segment)
    # Row i's cost in column k beside the other rows' columns. A matrix product is the quick way to start this table.
    columns = chains.state.long()[:, :, None, :, None].expand(-1, -1, problem.flow.shape[1], -1, size)
    placed = problem.distance.mT[:, None].expand(-1, replicas, -1, -1, -1).gather(3, columns)
    pull = (problem.flow[:, None].double() @ placed.double()).sum(2)
    energy = (problem.unary[:, None] + pull / 2).gather(3, chains.state.long()[..., None]).sum((2, 3))
    field, block = (problem.unary[:, None] + pull).to(torch.float32), block_for(size)
    launch(
        _anneal_swaps, batch * replicas, field, energy, *problem[1:], *chains, *segment, replicas, size,
        SIDES=problem.flow.shape[1], BLOCK=block, warps=min(8, warps_for(block * block, 32)),
    )  # fmt: skip
    return chains


@triton.jit
def _line(matrix: tl.tensor, row: tl.tensor, columns: tl.tensor, size: tl.tensor) -> tl.tensor:
    return tl.load(matrix + row * size + columns, mask=columns < size, other=0.0)


@kernel
def _anneal_swaps(
    fields: tl.tensor, energies: tl.tensor, flow: tl.tensor, distance: tl.tensor, states: tl.tensor, bests: tl.tensor,
    lowests: tl.tensor, temperatures: tl.tensor, held: tl.tensor, noise: tl.tensor, sweeps: int, rate: tl.float64,
    decay: tl.float64, gain: tl.float64, seed: int, replicas: int, size: int, SIDES: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """One program per chain. Its table of fields, by row and column, stays in registers."""
    chain, k = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    flow += chain // replicas * SIDES * size * size
    distance += chain // replicas * SIDES * size * size
    inside = (k[:, None] < size) & (k[None, :] < size)
    field = tl.load(fields + (chain * size + k[:, None]) * size + k[None, :], mask=inside, other=0.0)
    state = tl.where(k < size, tl.load(states + chain * size + k, mask=k < size, other=0), k)
    free = (k < size) & (tl.load(held + chain * size + k, mask=k < size, other=1) == 0)
    energy, lowest, temperature = tl.load(energies + chain), tl.load(lowests + chain), tl.load(temperatures + chain)
    best = tl.where(energy < lowest, state, tl.load(bests + chain * size + k, mask=k < size, other=0))
    lowest, random = tl.minimum(energy, lowest), first_random(seed, chain)
    own, wanted = value_at(field, k[None, :] == state[:, None]), rate * tl.sum(free.to(tl.float64), 0)
    while sweeps > 0:
        uphill, i = 0, tl.min(tl.where(free, k, size), 0)
        while i < size:
            a = value_at(state, k == i)
            row = tl.gather(tl.sum(tl.where(k[:, None] == i, field, 0.0), 0), state, 0)
            flows, apart = _line(flow, i, k, size) * (3 - SIDES), _line(distance, a, state, size)
            if SIDES == 2:
                flows += _line(flow + size * size, i, k, size)
                apart += _line(distance + size * size, a, state, size)
            change = (row - value_at(own, k == i)) + (value_at(field, k[None, :] == a) - own) + flows * apart
            random, offset = next_offset(random)
            shaken = change - tl.load(noise + offset + k, mask=k < size, other=0.0) * temperature.to(tl.float32)
            h = tl.argmin(tl.where(free, shaken, float("inf")), 0).to(tl.int32)
            if h != i:
                step, c = value_at(change, k == h), value_at(state, k == h)
                uphill += (step > 1e-5).to(tl.int32)
                energy += step
                for side in tl.static_range(SIDES):
                    flows = _line(flow + side * size * size, i, k, size) - _line(flow + side * size * size, h, k, size)
                    apart = _line(distance + side * size * size, c, k, size) - _line(
                        distance + side * size * size, a, k, size
                    )
                    field += flows[:, None] * apart[None, :]
                state = tl.where(k == i, c, tl.where(k == h, a, state))
                own = value_at(field, k[None, :] == state[:, None])
                best, lowest = tl.where(energy < lowest, state, best), tl.minimum(energy, lowest)
            i = tl.min(tl.where(free & (k > i), k, size), 0)
        temperature, wanted, sweeps = steered(temperature, gain, wanted, uphill), wanted * decay, sweeps - 1
    tl.debug_barrier()  # Every warp has read what is now overwritten.
    tl.store(states + chain * size + k, state, mask=k < size)
    tl.store(bests + chain * size + k, best, mask=k < size)
    tl.store(lowests + chain, lowest)
    tl.store(temperatures + chain, temperature)
