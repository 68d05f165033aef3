"""The gap between two planes, as torch, Numba's vectors and Triton all run it. Triton needs quoted annotations."""

from typing import Any


def squared_gap(plane: "Any", other: "Any", x: "Any", y: "Any", spread: "Any") -> "Any":
    """The mean square of their difference over points with the mean (x, y) and the variance `spread`."""
    a, b, c = plane[0] - other[0], plane[1] - other[1], plane[2] - other[2]
    step = a * x + b * y + c
    return step * step + (a * a + b * b) * spread
