"""Looks for a graph isomorphism, which annealing has no slope to guide it to."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

_EFFORT = 3e7  # Matrix entries read, after which the search gives up.
_ROUND_OVERHEAD = 20_000  # What NumPy's calls add to a round, in such entries, roughly.


def isomorphism(first: Tensor, second: Tensor) -> list[int] | None:
    """A permutation p with first[i, j] == second[p_i, p_j] for matrices of small integers, if one is found soon.

    This is individualisation and refinement. Nodes are coloured by their neighbours' colours until nothing changes.
    Where nodes stay alike, one of each graph gets a colour of its own, and each such pair is tried in turn.
    """
    pair = np.stack([first.numpy(force=True), second.numpy(force=True)])
    if not pair.size or not np.array_equal(np.bincount(pair[0].ravel()), np.bincount(pair[1].ravel())):
        return None
    size = len(first)

    # With a random number for each label and colour, a sum of products hashes a node's neighbourhood.
    random = np.random.default_rng(0)
    outgoing, incoming = random.integers(0, 2**64, (2, pair.max() + 1), np.uint64)
    edges = outgoing[pair] + incoming[pair.transpose(0, 2, 1)]
    marks = random.integers(0, 2**64, 2 * size + 1, np.uint64)

    rounds_left = 8 * size + _EFFORT // (pair.size + _ROUND_OVERHEAD)
    stack: list[tuple[NDArray[Any], tuple[int, int] | None]] = [(np.zeros((2, size), np.int64), None)]
    while stack and rounds_left > 0:
        colours, singled_out = stack.pop()
        if singled_out:
            colours = colours.copy()
            colours[(0, 1), singled_out] = 2 * size
        colours, rounds = _refined(colours, edges, marks)
        rounds_left -= rounds
        if not _is_balanced(colours):
            continue
        of_first, of_second = colours
        if len(np.unique(of_first)) == size:
            rank = of_first.argsort().argsort()
            return of_second.argsort()[rank].tolist()
        node = int(np.bincount(of_first)[of_first].argmax())  # One of the largest class.
        stack += [(colours, (node, int(other))) for other in np.flatnonzero(of_second == of_first[node])]
    return None


def _refined(colours: NDArray[Any], edges: NDArray[Any], marks: NDArray[Any]) -> tuple[NDArray[Any], int]:
    """Split the colours (2, n) until none splits or the graphs differ. Also returns the number of rounds."""
    rounds = 0
    count_before = 0
    while _is_balanced(colours):
        count = len(np.unique(colours))
        if count <= count_before:
            break
        hashes = (edges @ marks[colours][..., None])[..., 0] + marks[::-1][colours]
        colours = np.unique(hashes, return_inverse=True)[1].reshape(colours.shape)
        count_before = count
        rounds += 1
    return colours, rounds


def _is_balanced(colours: NDArray[Any]) -> bool:
    """Whether both graphs have as many nodes of each colour."""
    return np.array_equal(np.sort(colours[0]), np.sort(colours[1]))
