"""Public instances of quadratic assignment, graph matching and maximum cut, and generated ones of the same kinds."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import Delaunay


def with_best_known(folder: Path, suffix: str) -> Iterator[tuple[Path, float]]:
    """The files that a best_known.csv beside them names."""
    for table in sorted(folder.rglob("best_known.csv")):
        for name, best in list(csv.reader(table.read_text().splitlines()))[1:]:
            if (path := table.with_name(name + suffix)).exists():
                yield path, float(best)


def generated_qap(folder: Path, size: int) -> Path:
    path = folder / f"uniform{size}.dat"
    upper = np.triu(np.random.default_rng(size).integers(0, 100, (2, size, size)), 1)
    np.savetxt(path, (upper + upper.mT).reshape(-1, size), "%d", header=str(size), comments="")
    return path


def generated_cut(folder: Path, nodes: int) -> Path:
    path = folder / f"random{nodes}"
    ends = np.random.default_rng(nodes).integers(1, nodes + 1, (5 * nodes, 2))
    ends = np.unique(np.sort(ends[ends[:, 0] != ends[:, 1]], 1), axis=0)
    np.savetxt(path, np.c_[ends, np.ones(len(ends))], "%d", header=f"{nodes} {len(ends)}", comments="")
    return path


def house_pairs(folder: Path, into: Path, step: int) -> Iterator[tuple[Path, float]]:
    """Every `step`-th pair of frames as a .dd file, with the landmarks shuffled, and its optimum."""
    random = np.random.default_rng(0)
    for table in folder.rglob("house-optima.csv"):
        marks = np.loadtxt(table.with_name("house-landmarks.csv"), delimiter=",", skiprows=1)
        for *frames, best in np.loadtxt(table, delimiter=",", skiprows=1)[::step]:
            first, second = (random.permutation(marks[marks[:, 0] == frame, 2:]) for frame in frames)
            yield write_landmarks(into / f"house-{frames[0]:.0f}-{frames[1]:.0f}.dd", first, second), best


def write_landmarks(path: Path, first: Any, second: Any) -> Path:
    """Each pair of Delaunay edges costs -exp(-(d1 - d2)^2 / 2500)."""
    edges, edge_length = _edges(first)
    other, other_length = _edges(second)
    columns = len(second)
    other = np.r_[other, other[:, ::-1]]
    other_length = np.tile(other_length, 2)
    ends = (edges[:, None] * columns + other).reshape(-1, 2)
    costs = -np.exp(-((edge_length[:, None] - other_length) ** 2) / 2500).ravel()
    lines = [f"p {len(first)} {columns} {len(first) * columns} {len(costs)}"]
    lines += [f"a {at} {at // columns} {at % columns} 0" for at in range(len(first) * columns)]
    path.write_text(
        "\n".join(
            lines + [f"e {a} {b} {cost:.12f}" for (a, b), cost in zip(ends.tolist(), costs.tolist(), strict=True)]
        )
        + "\n"
    )
    return path


def _edges(points: Any) -> tuple[Any, Any]:
    corners = Delaunay(points).simplices
    ends = np.unique(np.sort(np.r_[corners[:, :2], corners[:, 1:], corners[:, ::2]], 1), axis=0)
    return ends, np.hypot(*(points[ends[:, 0]] - points[ends[:, 1]]).T)


def clustered_qap(sizes: tuple[int, int, int], seed: int) -> Any:
    """Flows and distances (2, n, n) built like Drezner, Hahn and Taillard's `e` instances, with their ranges of values.

    `sizes` are the number of groups, the clusters in a group and the items in a cluster. Flows thin out and distances
    grow from one level to the next. The two then change places on every other entry, and both are shuffled.
    """
    random = np.random.default_rng(seed)
    size = int(np.prod(sizes))
    items = np.arange(size)
    cluster = items // sizes[2]
    group = cluster // sizes[1]
    levels = [cluster[:, None] == cluster, group[:, None] == group]
    inside = random.integers(1, 11, (2, size, size))
    between_clusters = random.integers(11, 25, (size, size))[np.ix_(cluster, cluster)]
    between_groups = random.integers(25, 40, (size, size))[np.ix_(group, group)]
    some = random.geometric(0.55, (size, size)) * (random.random((size, size)) < 0.2)
    few = random.random((size, size)) < 0.02
    flow = np.select(levels, [inside[0], some], few)
    distance = np.select(levels, [inside[1], between_clusters], between_groups)
    upper = np.triu(np.where((items[:, None] + items) % 2, [distance, flow], [flow, distance]), 1)
    orders = [random.permutation(size) for _ in upper]
    return np.stack([(half + half.T)[np.ix_(order, order)] for half, order in zip(upper, orders, strict=True)])


def knapsack(items: int, seed: int) -> tuple[Any, float]:
    """A QUBO over the items and the bits of the unused capacity, and its minimum by dynamic programming."""
    random = np.random.default_rng(seed)
    weights = random.integers(5, 40, items)
    values = random.integers(10, 100, items)
    capacity = int(weights.sum()) // 2
    best = np.zeros(capacity + 1)
    for weight, value in zip(weights, values, strict=True):
        best[weight:] = np.maximum(best[weight:], best[:-weight] + value)
    loads = np.r_[weights, 2 ** np.arange(capacity.bit_length())]
    penalty = values.max() + 1.0
    matrix = penalty * (np.outer(loads, loads) - np.diag(2 * capacity * loads))
    matrix[range(items), range(items)] -= values
    return matrix, -best[-1] - penalty * capacity**2
