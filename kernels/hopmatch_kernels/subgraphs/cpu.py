"""Forward checking, with the smallest domain first (Haralick and Elliott, 1980).

A node's domain is the start of its row of `domains`. Narrowing it only reorders the row, so going back up a level only
needs the earlier length.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hopmatch_kernels.numba_tools import Array, helper, inline, kernel
from hopmatch_kernels.subgraphs import ANY


def embed(pattern: NDArray[Any], target: NDArray[Any], order: NDArray[Any], effort: int) -> NDArray[Any] | None:
    domains = np.argsort(order, axis=1, kind="stable").astype(np.int32)
    lengths = np.empty((len(pattern) + 1, len(pattern)), np.int32)
    lengths[0] = np.isfinite(order).sum(1)
    both_ways = (np.ascontiguousarray(np.stack([graph, graph.T], 2)) for graph in (pattern, target))
    state = np.full(len(pattern), -1)
    return state if _search(*both_ways, domains, lengths, state, effort) else None


@kernel
def _search(pattern: Array, target: Array, domains: Array, lengths: Array, state: Array, effort: int) -> bool:
    size = len(pattern)
    nodes = np.zeros(size, np.int64)
    tried = np.zeros(size, np.int64)
    taken = np.zeros(len(target), np.bool_)
    level = 0
    nodes[0] = _most_constrained(lengths[0], state)
    while level >= 0 and effort > 0:
        i = nodes[level]
        if state[i] >= 0:
            taken[state[i]] = False
            state[i] = -1
        if tried[level] == lengths[level, i]:
            level -= 1
            continue
        k = domains[i, tried[level]]
        tried[level] += 1
        effort -= 1
        if taken[k]:
            continue
        taken[k] = True
        state[i] = k
        if level == size - 1:
            return True
        possible, work = _narrow(pattern[i], target[k], k, state, domains, lengths[level], lengths[level + 1])
        effort -= work
        if possible:
            level += 1
            nodes[level] = _most_constrained(lengths[level], state)
            tried[level] = 0
    return False


@helper
def _narrow(
    wanted: Array, given: Array, k: int, state: Array, domains: Array, before: Array, after: Array
) -> tuple[bool, int]:
    """Narrow the open nodes' domains to fit a node that has taken k. Returns whether none is empty, and the work."""
    work = 0
    for j in range(len(state)):
        after[j] = before[j]
        work += 1
        out = wanted[j, 0]
        back = wanted[j, 1]
        if state[j] >= 0 or (out == ANY and back == ANY):
            continue
        domain = domains[j]
        kept = np.uint32(0)
        for at in range(np.uint32(before[j])):  # It has no branch, since half of the tests fail at random.
            node = np.uint32(domain[at])
            fits = ((out == ANY) | (given[node, 0] == out)) & ((back == ANY) | (given[node, 1] == back)) & (node != k)
            domain[at] = domain[kept]
            domain[kept] = node
            kept += np.uint32(fits)
        after[j] = kept
        work += before[j]
        if not kept:
            return False, work
    return True, work


@inline
def _most_constrained(lengths: Array, state: Array) -> int:
    best = -1
    for j in range(len(state)):
        if state[j] < 0 and (best < 0 or lengths[j] < lengths[best]):
            best = j
    return best
