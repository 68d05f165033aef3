"""Pictures of paired points."""

from typing import Any

from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy import stack
from numpy.typing import NDArray


def overlay(
    moved: NDArray[Any],
    fixed: NDArray[Any],
    assignment: NDArray[Any],
    names: tuple[str, str],
    title: str,
    *,
    zoom: bool = False,
) -> Figure:
    """The first set, already carried onto the second, with paired points in colour. Only x and y are drawn."""
    figure = Figure((9, 7.5), layout="compressed")
    axes: Any = figure.subplots()
    paired = assignment >= 0
    size, partners = max(5, min(45, 6000 / len(moved))), fixed[assignment[paired], :2]
    axes.scatter(*fixed[:, :2].T, s=size / 2, c="0.7", linewidths=0, label=f"{names[1]}, unpaired")
    axes.scatter(*moved[~paired, :2].T, s=size, c="#e08a1e", marker="x", linewidths=0.8, label=f"{names[0]}, unpaired")
    axes.add_collection(LineCollection(list(stack([moved[paired, :2], partners], 1)), colors="#1f6fd0", linewidths=0.8))
    axes.scatter(*partners.T, s=size / 2, c="black", linewidths=0, label=names[1])
    axes.scatter(
        *moved[paired, :2].T, s=size * 2, facecolors="none", edgecolors="#1f6fd0", linewidths=0.8, label=names[0]
    )
    if zoom and paired.any():
        centre, reach = moved[:, :2].mean(0), 1.6 * abs(moved[:, :2] - moved[:, :2].mean(0)).max()
        axes.set(xlim=(centre[0] - reach, centre[0] + reach), ylim=(centre[1] - reach, centre[1] + reach))
    axes.set(aspect="equal", title=title)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure
