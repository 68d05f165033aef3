"""Exact assignment on float32 costs. SciPy, lap and lapjv each get the dtype they work in, and batches are split over
the same number of threads for them. lap and lapjv are run on square ones only. The gap is against SciPy's total.

Sparse costs are float64 in CSR form, with about ten entries a row. Their peer is `min_weight_full_bipartite_matching`.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial.distance import cdist

import hopmatch as hm
from benchmarks.harness.model import Call, Case, Contender, Settings, on_each_device, ready
from benchmarks.problems import sparse_costs

_KINDS: dict[str, Callable[[Any, int, int], Any]] = {
    "uniform": lambda random, n, m: random.random((n, m)),
    "planar": lambda random, n, m: cdist(random.random((n, 2)), random.random((m, 2))),
    "descriptors": lambda random, n, m: cdist(random.normal(size=(n, 64)), random.normal(size=(m, 64))),
    "ties": lambda random, n, m: random.integers(0, 100, (n, m)),
}
_CALLS = 1000  # Of the single small matrix, per timing.


def checks(device: str) -> Iterator[tuple[str, bool]]:
    for kind in _KINDS:
        batches = [_costs(kind, 16, n, m) for n, m in [(33, 33), (20, 70), (70, 20)]]
        agree = [
            np.allclose(hm.linear_assignment(costs, device=device).cost, _totals(costs), 1e-12) for costs in batches
        ]
        yield f"assignment equals SciPy on {kind} costs", all(agree)


def cases(settings: Settings) -> Iterator[Case]:
    batches = [("uniform", 4096, 20, 20), ("uniform", 256, 100, 100), ("uniform", 256, 40, 900)]
    batches += [("uniform", 4096, 30, 30), ("planar", 256, 100, 100), ("uniform", 208, 300, 300)] * (not settings.quick)
    singles = [(kind, 1, n, n) for n in (1000, 4000)[: 1 if settings.quick else 2] for kind in _KINDS]
    for kind, batch, n, m in batches + singles:
        yield Case("assignment", f"{kind}, {batch} x {n} x {m}", _contenders(settings, _costs(kind, batch, n, m)))
    for batch in 1, 16, 256, 4096:
        yield Case(
            "assignment of 32 x 32 by batch size",
            str(batch),
            _contenders(settings, _costs("uniform", batch, 32, 32)),
            size=batch,
        )

    small = np.random.default_rng(0).random((10, 10))

    def repeated(solve: Any, matrix: Any) -> Any:
        return ready(lambda _: [solve(matrix) for _ in range(_CALLS)][-1])

    contenders = [
        Contender("linear_assignment, NumPy", "ours", repeated(hm.linear_assignment, small)),
        Contender("linear_assignment, tensor", "ours", repeated(hm.linear_assignment, torch.tensor(small))),
        Contender("linear_sum_assignment", "ours", repeated(hm.linear_sum_assignment, small)),
        Contender("SciPy", "peer", repeated(linear_sum_assignment, small)),
        Contender("SciPy, tensor", "peer", repeated(linear_sum_assignment, torch.tensor(small))),
    ]
    yield Case(f"assignment, {_CALLS} calls on 10 x 10", "uniform", contenders)

    for n in (1000,) if settings.quick else (1000, 10_000, 100_000):
        for kind, make in sparse_costs.KINDS.items():
            cost = make(np.random.default_rng(0), n)
            yield Case("sparse assignment", f"{kind}, {n} rows", _sparse_contenders(cost))


def _sparse_contenders(cost: Any) -> list[Contender]:
    def score(columns: Any, seed: int) -> dict[str, float]:
        return {"total": float(cost[np.arange(len(columns)), columns].sum())}

    return [
        Contender("hopmatch, cpu", "ours", ready(lambda _: hm.linear_assignment(cost).assignment), score),
        Contender("SciPy", "peer", ready(lambda _: min_weight_full_bipartite_matching(cost)[1]), score),
    ]


def _costs(kind: str, batch: int, n: int, m: int) -> Any:
    random = np.random.default_rng(0)
    return np.stack([_KINDS[kind](random, n, m).astype(np.float32) for _ in range(batch)])


def _totals(costs: Any) -> Any:
    return np.array([cost[linear_sum_assignment(cost)].sum(dtype=np.float64) for cost in costs])


def _contenders(settings: Settings, costs: Any) -> list[Contender]:
    best = cache(lambda: _totals(costs[:64]).sum())

    def score(pairs: Any, seed: int) -> dict[str, float]:
        total = np.take_along_axis(costs[:64], np.array(pairs[:64])[..., None], 2).sum(dtype=np.float64)
        return {"gap %": 100 * (total - best()) / max(best(), 1)}

    def peer(name: str, module: str, dtype: type, solve: Callable[[Any, Any], Any]) -> Contender:
        def prepare() -> Call:
            library = import_module(module)
            threads = min(torch.get_num_threads(), len(costs))
            parts = np.array_split(costs.astype(dtype), threads)
            pool = ThreadPoolExecutor(threads)
            spread: Any = pool.map if threads > 1 else map
            return lambda _: [
                pairs for part in spread(lambda part: [solve(library, cost) for cost in part], parts) for pairs in part
            ]

        return Contender(name, "peer", prepare, score)

    square = costs.shape[1] == costs.shape[2]
    return [
        *on_each_device(settings, lambda: (costs,), hm.linear_assignment, lambda found: found.assignment, score),
        peer("SciPy", "scipy.optimize", np.float64, lambda scipy, cost: scipy.linear_sum_assignment(cost)[1]),
        *[peer("lap", "lap", np.float64, lambda lap, cost: lap.lapjv(cost, return_cost=False)[0])] * square,
        *[peer("lapjv", "lapjv", np.float32, lambda lapjv, cost: lapjv.lapjv(cost)[0])] * square,
    ]
