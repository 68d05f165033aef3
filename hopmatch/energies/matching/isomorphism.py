"""Looks for an exact copy of one graph in another, which is a needle that annealing would not find in its haystack."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

_EFFORT = 3e7  # Matrix entries read, after which the search gives up.


def isomorphism(first: Tensor, second: Tensor) -> list[int] | None:
    """A permutation p with first[i, j] == second[p_i, p_j] for matrices of small integers, if one is found soon.

    Nodes are coloured by their neighbours' colours until nothing changes. Where nodes stay alike, one pair is tried.
    """
    pair = np.stack([first.numpy(force=True), second.numpy(force=True)])
    if not pair.size or not np.array_equal(np.bincount(pair[0].ravel()), np.bincount(pair[1].ravel())):
        return None
    size, random = len(pair[0]), np.random.default_rng(0)
    keys = random.integers(0, 2**64, (2, pair.max() + 1), np.uint64)
    edges, marks = keys[0][pair] + keys[1][pair.transpose(0, 2, 1)], random.integers(0, 2**64, 2 * size + 1, np.uint64)
    rounds = 8 * size + _EFFORT // (pair.size + 20_000)
    stack: list[tuple[NDArray[Any], tuple[int, int] | None]] = [(np.zeros((2, size), np.int64), None)]
    while stack and rounds > 0:
        colours, tried = stack.pop()
        if tried:
            colours = colours.copy()
            colours[(0, 1), tried] = 2 * size
        count = 0
        while count < (count := len(np.unique(colours))) and np.array_equal(*np.sort(colours, 1)):
            seen = (edges @ marks[colours][..., None])[..., 0] + marks[::-1][colours]
            colours, rounds = np.unique(seen, return_inverse=True)[1].reshape(2, size), rounds - 1
        if not np.array_equal(*np.sort(colours, 1)):
            continue
        if count == size:
            return np.argsort(colours[1])[colours[0].argsort().argsort()].tolist()
        node = int(np.bincount(colours[0])[colours[0]].argmax())
        stack += [(colours, (node, int(other))) for other in np.flatnonzero(colours[1] == colours[0, node])]
    return None
