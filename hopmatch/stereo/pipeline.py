"""Matches a pair whose range is known: whole, or in tiles."""

from dataclasses import replace
from typing import Literal

from hopmatch._arrays import Array
from hopmatch._calls import public
from hopmatch._checks import positive_number
from hopmatch.solvers.base import Solver
from hopmatch.stereo import accurate, classic, fast
from hopmatch.stereo.blocks import field_of
from hopmatch.stereo.pair import Pair
from hopmatch.stereo.tiles import match_tiled
from hopmatch.stereo.whole import Matched, match_whole

Preset = Literal["fast", "accurate", "classic"]
PRESETS = {"fast": fast, "accurate": accurate, "classic": classic}

_CPU_BUDGET = 2e9  # Bytes that a laptop can spare ...
_GPU_BUDGET = 8e9  # ... and half of a small server card.
_ONE_FIT = 2304  # Pixels a side, three blocks, up to which one quadratic describes the row offsets.


@public
def match_pair(
    pair: Pair,
    preset: Preset,
    memory_budget: float | None,
    solver: Solver | None = None,
    trace: bool = False,
    features: tuple[Array, Array] | None = None,
) -> Matched:
    """In one piece, or past the budget in tiles, which keep no network."""
    if memory_budget is None:
        memory_budget = _GPU_BUDGET if pair.boundary.device.type == "cuda" else _CPU_BUDGET
    budget = positive_number(memory_budget, "memory_budget")
    method = PRESETS[preset]
    is_whole = features is not None or trace or method.working_memory(pair) <= budget
    if pair.align and (not is_whole or max(pair.left.shape[2:]) > _ONE_FIT):
        pair = replace(pair, field=field_of(pair))
    if is_whole:
        return match_whole(pair, method, solver, trace, features)
    return Matched(match_tiled(pair, method, solver, budget), None, pair.field)
