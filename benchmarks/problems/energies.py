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
    path, ends = folder / f"random{nodes}", np.random.default_rng(nodes).integers(1, nodes + 1, (5 * nodes, 2))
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
    (own, own_length), (other, other_length), columns = _edges(first), _edges(second), len(second)
    other, other_length = np.r_[other, other[:, ::-1]], np.tile(other_length, 2)
    ends = (own[:, None] * columns + other).reshape(-1, 2)
    costs = -np.exp(-((own_length[:, None] - other_length) ** 2) / 2500).ravel()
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
