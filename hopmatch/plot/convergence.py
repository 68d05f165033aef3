"""Pictures of a solver's course."""

from matplotlib.figure import Figure

from hopmatch.solvers.solution import Trace


def convergence_picture(trace: Trace) -> Figure:
    """The winners' energy against time, as a whole and close to its end."""
    figure = Figure((10, 3.8), layout="constrained")
    whole, end = figure.subplots(1, 2)
    for axes, first in (whole, 0), (end, len(trace.energy) // 8):
        axes.step(trace.seconds[first:], trace.energy[first:], ".-", where="post")
        axes.set(xlabel="seconds", ylabel="energy")
        axes.grid(alpha=0.25)
    whole.set(xscale="log", title=f"Lowest energy {trace.energy[-1]:.10g}")
    end.set(title="The later part")
    return figure
