"""Looks for an exact copy of one graph in a larger one, which annealing has no slope to guide it to."""

import numpy as np
from torch import Tensor

from hopmatch.energies.matching.pairwise import Pattern
from hopmatch_kernels.subgraphs import ANY, embed

_PER_SECOND = 5e8  # Comparisons on one core, roughly.


def subgraph(first: Pattern, second: Pattern, allowed: Tensor, seconds: float) -> list[int] | None:
    """A column or -1 for each row, which lays every edge of the smaller graph on its like, if one is found soon.

    An induced copy, which also keeps the gaps between the edges, is sought first: it narrows the search far more.

    Args:
        first: The graph on the n rows.
        second: The graph on the m columns.
        allowed: (n, m) bool.
        seconds: About how long to search. The work is counted, so the answer does not depend on the machine.
    """
    if len(first.labels) > len(second.labels):
        rows = subgraph(second, first, allowed.T, seconds)
        if rows is None:
            return None
        columns = np.full(len(first.labels), -1)
        columns[rows] = np.arange(len(rows))
        return columns.tolist()

    pattern, target = (graph.labels.int().numpy(force=True) for graph in (first, second))
    edges, target_edges = (graph.edges.numpy(force=True) for graph in (first, second))
    kinds = max(pattern.max(), target.max()) + 1
    if (np.bincount(pattern[edges], minlength=kinds) > np.bincount(target[target_edges], minlength=kinds)).any():
        return None
    allowed_here = allowed.numpy(force=True) & (edges.sum(1)[:, None] <= target_edges.sum(1))
    unlikeness = abs(edges.mean(1)[:, None] - target_edges.mean(1))  # Nodes of like density are tried first.
    preference = np.where(allowed_here, unlikeness, np.inf)
    surprise = -np.log((np.bincount(target.ravel(), minlength=kinds) + 1) / (target.size + kinds))
    for wanted in pattern, np.where(edges, pattern, np.int32(ANY)):
        # Among equal domains the search takes the first node, so those with the rarest labels go first.
        order = np.argsort(-np.where(wanted == ANY, 0, surprise[wanted]).sum(1), kind="stable")
        found = embed(wanted[np.ix_(order, order)], target, preference[order], int(seconds / 2 * _PER_SECOND))
        if found is not None:
            return found[order.argsort()].tolist()
    return None
