import torch
import triton.language as tl
from torch import Tensor

from hopmatch_kernels.chains import Chains, Segment
from hopmatch_kernels.chains.cuda import first_random, next_offset, steered
from hopmatch_kernels.flips import MOST_LANES, Network, reference
from hopmatch_kernels.triton_tools import block_for, kernel, launch, value_at, warps_for


def anneal(network: Network, chains: Chains, segment: Segment) -> Chains:
    batch, replicas, size = chains.state.shape
    if size > MOST_LANES:
        return reference.anneal(network, chains, segment)
    weight = _dense(network)
    spins = chains.state.double()
    block = block_for(size)
    field = spins @ weight + network.bias[:, None]
    energy = -(spins * (field + network.bias[:, None])).sum(2) / 2
    launch(
        _anneal_flips, batch * replicas, field, energy, weight, *chains, *segment, replicas, size, len(weight),
        BLOCK=block, warps=warps_for(block),
    )  # fmt: skip
    return chains


def descend(network: Network, state: Tensor, potential: Tensor, step: float) -> tuple[Tensor, Tensor, Tensor]:
    batch, size = state.shape
    if size > MOST_LANES:
        return reference.descend(network, state, potential, step)
    weight = _dense(network)
    can_move = state.new_empty(batch, dtype=torch.bool)
    block = block_for(size)
    field = state[:, None].double() @ weight + network.bias[:, None]
    arguments = field, weight, state, potential, can_move, step, size, len(weight)
    launch(_descend, batch, *arguments, BLOCK=block, warps=warps_for(block))
    return state, potential, can_move


def _dense(network: Network) -> Tensor:
    """(B or 1, n, n)"""
    weight = network.weight
    size = network.bias.shape[1]
    if weight.shape[1] != size * size:
        rows = torch.repeat_interleave(network.start.diff(), output_size=len(network.column))
        weight = weight.new_zeros((len(weight), size * size)).index_copy_(1, rows * size + network.column, weight)
    return weight.view(len(weight), size, size)


@kernel
def _descend(
    fields: tl.tensor, weight: tl.tensor, states: tl.tensor, potentials: tl.tensor, can_move: tl.tensor,
    step: tl.float64, size: int, matrices: int, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """One program per item, with a lane per neuron. Each field stays as its neuron saw it when its turn came."""
    b, k = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    weight += b % matrices * size * size
    at = b * size + k
    inside = k < size
    field = tl.load(fields + at, mask=inside, other=0.0)
    state = tl.load(states + at, mask=inside, other=0)
    before = tl.load(potentials + at, mask=inside, other=0.0)
    i = -1
    while i < size:
        flips = (field * state < -1e-11) & ((before + step * (field - before)) * state < 0)
        i = tl.min(tl.where(flips & (k > i), k, size), 0)
        field -= tl.load(weight + i * size + k, mask=inside & (k > i), other=0.0) * (2 * value_at(state, k == i))
    potential = before + step * (field - before)
    unstable = field * state < -1e-11
    tl.debug_barrier()  # Every warp has read what is now overwritten.
    tl.store(states + at, tl.where(unstable & (potential * state < 0), -state, state), mask=inside)
    tl.store(potentials + at, potential, mask=inside)
    tl.store(can_move + b, tl.max(unstable.to(tl.int32), 0) > 0)


@kernel
def _anneal_flips(
    fields: tl.tensor, energies: tl.tensor, weight: tl.tensor, states: tl.tensor, bests: tl.tensor, lowests: tl.tensor,
    temperatures: tl.tensor, held: tl.tensor, noise: tl.tensor, sweeps: int, rate: tl.float64, decay: tl.float64,
    gain: tl.float64, seed: int, replicas: int, size: int, matrices: int, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """One program per chain, with a lane per neuron. It goes straight to the next neuron that flips."""
    chain, k = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    weight += chain // replicas % matrices * size * size
    at = chain * size + k
    inside = k < size
    field = tl.load(fields + at, mask=inside, other=0.0)
    state = tl.load(states + at, mask=inside, other=0)
    free = inside & (tl.load(held + at, mask=inside, other=1) == 0)
    energy = tl.load(energies + chain)
    lowest = tl.load(lowests + chain)
    temperature = tl.load(temperatures + chain)
    best = tl.where(energy < lowest, state, tl.load(bests + at, mask=inside, other=0))
    lowest = tl.minimum(energy, lowest)
    random = first_random(seed, chain)
    wanted = rate * tl.sum(free.to(tl.float64), 0)
    while sweeps > 0:
        random, offset = next_offset(random)
        limit = tl.load(noise + offset + k, mask=inside, other=0.0) * temperature
        uphill = 0
        i = tl.min(tl.where(free & (2 * state * field < limit), k, size), 0)
        while i < size:
            row = tl.load(weight + i * size + k, mask=inside, other=0.0)
            change = value_at(2 * state * field, k == i)
            energy = energy + change
            uphill = uphill + (change > 1e-9).to(tl.int32)
            state = tl.where(k == i, -state, state)
            field += row * (2 * value_at(state, k == i))
            i = tl.min(tl.where(free & (k > i) & (2 * state * field < limit), k, size), 0)
        best = tl.where(energy < lowest, state, best)
        lowest = tl.minimum(energy, lowest)
        temperature = steered(temperature, gain, wanted, uphill)
        wanted = wanted * decay
        sweeps -= 1
    tl.debug_barrier()  # Every warp has read what is now overwritten.
    tl.store(states + at, state, mask=inside)
    tl.store(bests + at, best, mask=inside)
    tl.store(lowests + chain, lowest)
    tl.store(temperatures + chain, temperature)
