"""Contenders that minimise an energy, scored against its best known value."""

from collections.abc import Callable
from typing import Any

import numpy as np

import hopmatch as hm
from benchmarks.harness.model import Contender, Role, ready

_POINTS = 200  # Of a curve.


def gap(energy: float, best: float) -> float:
    """Percent above the best known energy."""
    return 100 * (float(energy) - best) / abs(best)


def traced(
    name: str, role: Role, solve: Callable[[int], hm.Solution], best: float, within: float, device: str = "cpu",
    more: Callable[[hm.Solution], dict[str, float]] = lambda _: {},
) -> Contender:  # fmt: skip
    """`solve` takes a seed and traces its run. A run has reached `best` when its gap is at most `within` percent."""

    def score(solution: Any, seed: int) -> dict[str, float]:
        there = [gap(energy, best) <= within for energy in solution.trace.energy]
        seconds = solution.trace.seconds[there.index(True)] if any(there) else np.nan
        return {"gap %": gap(solution.energy, best), "reached %": 100 * any(there), "after ms": 1e3 * seconds} | more(
            solution
        )

    def curve(solution: Any) -> dict[str, list[float]]:
        kept = np.unique(np.geomspace(1, len(solution.trace.energy), _POINTS).round().astype(int) - 1)
        return {"energy": solution.trace.energy[kept].tolist(), "seconds": solution.trace.seconds[kept].tolist()}

    return Contender(f"{name}, {device}", role, ready(solve), score, device, curve=curve)
