"""The report's charts, as SVG."""

import io
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.harness.model import Row
from benchmarks.harness.results import grouped


def sweep(rows: list[Row], unit: str) -> str:
    """Time against size for each contender, with the exponent by which its last step grows."""
    figure = Figure((8.5, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, members in grouped((row for row in rows if row.median), lambda row: row.contender).items():
        sizes, times = np.array([(row.size, row.median) for row in members], float).T
        if len(members) > 1:
            name += f" (grows as size^{np.log(times[-1] / times[-2]) / np.log(sizes[-1] / sizes[-2]):.2f})"
        axes.loglog(sizes, times * 1e3, "o--" if members[0].role == "peer" else "o-", label=name)
    axes.set(xlabel=unit, ylabel="milliseconds")
    return _svg(figure, axes)


def convergence(rows: list[Row]) -> str:
    """One case's energies against iterations and against time, and its errors if the curves have them."""
    figure = Figure((10.5, 3.4), layout="constrained")
    with_errors = [row.curve["error"] for row in rows if row.curve and "error" in row.curve]
    by_iteration, by_time, *by_error = figure.subplots(1, 2 + bool(with_errors))
    by_time.sharey(by_iteration)
    for errors in with_errors:
        by_error[0].plot(errors, ".-")
        by_error[0].set(xlabel="iterations", ylabel="error")
    for row in rows:
        if row.curve:
            energy = row.curve["energy"]
            by_iteration.step(range(len(energy)), energy, ".-", where="post", markersize=3, label=row.contender)
            by_time.step(np.multiply(row.curve["seconds"], 1e3), energy, ".-", where="post", markersize=3)
    if target := rows[0].target:
        for axes in by_iteration, by_time:
            axes.axhline(target[1], color="black", linestyle=":", label=target[0])
    by_iteration.set_xscale("symlog", linthresh=2)
    by_iteration.set(xlabel="iterations", ylabel="energy of the winners", xlim=(0, None))
    by_time.set(xlabel="milliseconds", xscale="log")
    figure.suptitle(rows[0].case, parse_math=False)
    return _svg(figure, by_iteration)


def _svg(figure: Figure, labelled: Any) -> str:
    for axes in figure.axes:
        axes.grid(alpha=0.25)
    figure.legend(*labelled.get_legend_handles_labels(), loc="outside right center", frameon=False, fontsize=9)
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return text.getvalue()[text.getvalue().index("<svg") :]
