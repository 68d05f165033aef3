"""Pictures of paired points."""

from typing import Any

from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy import stack
from numpy.typing import NDArray

from hopmatch.plot.figures import BLUE, ORANGE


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
    size = max(5, min(45, 6000 / len(moved)))
    sources = moved[paired, :2]
    partners = fixed[assignment[paired], :2]
    first, second = names

    axes.scatter(*fixed[:, :2].T, s=size / 2, c="0.7", linewidths=0, label=f"{second}, unpaired")
    axes.scatter(*moved[~paired, :2].T, s=size, c=ORANGE, marker="x", linewidths=0.8, label=f"{first}, unpaired")
    axes.add_collection(LineCollection(list(stack([sources, partners], 1)), colors=BLUE, linewidths=0.8))
    axes.scatter(*partners.T, s=size / 2, c="black", linewidths=0, label=second)
    axes.scatter(*sources.T, s=size * 2, facecolors="none", edgecolors=BLUE, linewidths=0.8, label=first)
    if zoom and paired.any():
        x, y = moved[:, :2].mean(0)
        reach = 1.6 * abs(moved[:, :2] - (x, y)).max()
        axes.set(xlim=(x - reach, x + reach), ylim=(y - reach, y + reach))
    axes.set(aspect="equal", title=title)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure
