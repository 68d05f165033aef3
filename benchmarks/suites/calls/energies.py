import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import hopmatch as hm
from benchmarks.harness import annealers
from benchmarks.harness.model import Call
from benchmarks.problems import energies
from benchmarks.suites.calls import baselines
from benchmarks.suites.calls.entry import Entry, Peer

_SHAPES = (7, 9), (1, 33, 31), (61, 61), (8, 100, 17), (1000, 17, 23), (333, 301), (2501, 1777)


def entries(random: np.random.Generator) -> Iterator[Entry]:
    costs: dict[str, Any] = {f"uniform {shape}": random.random(shape, np.float32) for shape in _SHAPES}
    costs |= {f"three values {shape}": random.integers(0, 3, shape) for shape in [(1000, 19, 19), (1501, 1501)]}
    costs["Machol-Wien (401, 401)"] = np.outer(np.arange(401.0), np.arange(401.0))
    for name, cost in costs.items():
        peer = Peer("SciPy", baselines.scipy_assignment, (cost,))
        yield Entry("linear_assignment", name, hm.linear_assignment, (cost,), peer)
        if cost.ndim == 2:
            yield Entry("linear_sum_assignment", name, hm.linear_sum_assignment, (cost,), peer)

    for shape in (7, 9), (64, 49, 51), (501, 501):
        arrays = (random.random(shape, np.float32),)
        peer = Peer("SciPy", baselines.scipy_assignment, arrays)
        yield Entry("minimize, linear", str(shape), lambda cost: hm.minimize(hm.MatchingEnergy(cost)), arrays, peer)
        peer = Peer("pygmtools Sinkhorn", baselines.sinkhorn, arrays)
        yield Entry("relax", str(shape), lambda cost: hm.relax(hm.MatchingEnergy(cost)), arrays, peer)
    yield from (_grid(shape, random) for shape in [(17, 23, 5), (239, 317, 3), (239, 317, 21)])

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for size in 9, 37, 131:
            yield from _from_file("QAP", energies.generated_qap(folder, size), "SciPy FAQ", _faq)
        for size in 31, 901, 9001:
            yield from _from_file("cut", energies.generated_cut(folder, size), "OpenJij", _openjij)
        for size in 9, 37:
            marks = random.uniform(0, 500, (size, 2))
            path = energies.write_landmarks(folder / f"marks{size}.dd", marks, random.normal(marks[::-1], 8))
            yield from _from_file("graphs", path, "pylibmgm", _fusion)


def _grid(shape: tuple[int, int, int], random: np.random.Generator) -> Entry:
    """Patches of labels under heavy noise."""
    truth = np.add.outer(np.arange(shape[0]) // 31, np.arange(shape[1]) // 43) % shape[2]
    cost = ((truth[..., None] != np.arange(shape[2])) + 3 * random.random(shape)).astype(np.float32)
    grid = partial(hm.GridEnergy, smoothness=0.5, window=[(0, 1), (1, 0)])
    peer = Peer("PyMaxflow", baselines.graph_cuts, (cost, 0.5), lambda state: _score(grid(cost)(state)))
    return Entry("minimize, grid", str(shape), lambda cost: hm.minimize(grid(cost)).energy, (cost,), peer, _score)


def _from_file(kind: str, path: Path, name: str, prepare: Any) -> Iterator[Entry]:
    energy = hm.read_energy(path)
    peer = Peer(name, prepare, (path,), _score, seeded=True)
    yield Entry(f"minimize, {kind}", path.name, lambda: hm.minimize(energy).energy, (), peer, _score)
    peer = Peer("NumPy, the numbers alone", baselines.numbers, (path,))
    yield Entry("read_energy", path.name, partial(hm.read_energy, path), (), peer)


def _faq(path: Path) -> Call:
    """The best of 100 starts."""
    attempt = annealers.faq(path)
    return lambda seed: min(attempt(1, 100 * seed + start) for start in range(100))


def _openjij(path: Path) -> Call:
    """30 million spin updates."""
    return partial(annealers.openjij(path), 30_000_000 // int(path.read_text().split()[0]))


def _fusion(path: Path) -> Call:
    return partial(annealers.fusion(path), 1)


def _score(energy: Any) -> dict[str, float]:
    return {"energy": float(energy)}
