import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.exchange import FAR
from hopmatch_kernels.numba_tools import Array, draw, helper, inline, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import Lanes
from hopmatch_kernels.shortlist import LENGTH, Shortlists

Item = tuple[Array, Array, Array, Array, Array, Array]  # The fields of Shortlists, for one batch item.


def sweep(lists: Shortlists, state: Tensor, tolerance: float) -> tuple[Tensor, Tensor]:
    restless, arrays = np.zeros(len(state), bool), tuple(part.numpy() for part in lists)
    run_parallel(_sweep, len(state), 300 * state.numel(), arrays, state.numpy(), tolerance, restless)
    return state, torch.from_numpy(restless)


@kernel
def _sweep(queue: Array, lists: Item, state: Array, tolerance: float, restless: Array) -> None:
    column, cost, neighbour, offset, sharpness, position = lists
    holder, held = np.empty(position.shape[1], np.int32), np.empty(state.shape[1])
    scratch = np.empty((2, LENGTH)), np.empty((position.shape[2], LENGTH))
    for b in draw(queue):
        item = column[b], cost[b], neighbour, offset[b], sharpness[b], position[b]
        restless[b] = _sweep_item(item, state[b], tolerance, holder, held, scratch)


@helper
def _sweep_item(
    item: Item, state: Array, tolerance: float, holder: Array, held: Array, scratch: tuple[Array, Array]
) -> bool:
    """`held` is the cost of each row's own column, without its links."""
    (column, cost, neighbour, _, _, _), (fields, places), restless = item, scratch, False
    for k in range(len(holder)):
        holder[k] = -1
    for i in range(len(state)):
        held[i] = _entry(column, cost[i], i, np.int64(state[i]))
        if state[i] >= 0:
            holder[state[i]] = i
    for i in range(len(state)):
        old = np.int64(state[i])
        _fill(item, state, i, i, old, places, fields[0])
        own = _entry(column, fields[0], i, old)
        least, best, evicts = -own, len(holder), False
        for at in range(LENGTH):
            k, change, evict = np.int64(column[i, at]), fields[0, at] - own, False
            h = np.int64(holder[k])
            if k == old or change == np.inf:
                continue
            if h >= 0:
                # No link adds less than -1, and this rules out nearly every swap before the holder's are summed.
                if change + min(_entry(column, cost[h], h, old) - neighbour.shape[1], 0.0) - held[h] > min(least, 0.0):
                    continue
                _fill(item, state, h, i, k, places, fields[1])
                swap = _entry(column, fields[1], h, old)
                change, evict = change + min(swap, 0.0) - _entry(column, fields[1], h, k), swap > 0
            if change < least or (change == least and k < best):
                least, best, evicts = change, k, evict
        if least < -tolerance:
            new, restless = best if best < len(holder) else -1, True
            h = np.int64(holder[new] if new >= 0 else -1)
            if old >= 0:
                holder[old] = -1 if evicts else h
            if h >= 0:
                state[h] = -1 if evicts else old
                held[h] = _entry(column, cost[h], h, np.int64(state[h]))
            if new >= 0:
                holder[new] = i
            state[i], held[i] = new, _entry(column, cost[i], i, new)
    return restless


@inline
def _entry(column: Array, values: Array, i: int, k: int) -> float:
    """The one of row i's `values` that belongs to column k: 0 for NULL, and infinite if k is not on its list."""
    listed: Lanes = v.load(column, i * LENGTH, LENGTH) == k
    return v.lowest(v.where(listed, v.load(values, 0, LENGTH), np.inf)) if k >= 0 else 0.0


@helper
def _fill(item: Item, state: Array, i: int, moved: int, moved_to: int, places: Array, fields: Array) -> None:
    """The costs of row i's columns beside the winners, were the row `moved` in the column `moved_to`."""
    column, cost, neighbour, offset, sharpness, position = item
    for axis in range(len(places)):
        for at in range(LENGTH):
            places[axis, at] = position[np.uint64(column[i, at]), axis]
    columns, total = v.load(column, i * LENGTH, LENGTH), v.load(cost, i * LENGTH, LENGTH)
    for slot in range(neighbour.shape[1]):
        j = neighbour[i, slot]
        if j < 0:
            break
        other = moved_to if j == moved else state[j]
        if other >= 0:
            error = v.splat(0.0, LENGTH)
            for axis in range(len(places)):
                apart = v.load(places, axis * LENGTH, LENGTH) - (position[other, axis] - offset[i, slot, axis])
                error += apart * apart
            error *= sharpness[i, slot]
            near = (error < FAR) & (columns != other)
            if v.bits(near):
                total -= v.where(near, v.decay(error), 0)
    v.store(fields, 0, total)
