"""A race to the same quality. The target of an instance is the lowest energy that a peer reaches in a reference run:
100 starts of SciPy's FAQ, pylibmgm's fusion moves, or 4,096 sweeps of dwave-samplers or OpenJij. A knapsack's is its
optimum. Every contender then tries again and again, with twice the sweeps each time, until it reaches the target or
five seconds have passed. All its tries are timed, so a speed-up over a peer that gave up is a lower bound. Files are
read beforehand. The gap is that of the best try to the best known value, and the stage "by default" shows what
`minimize` gives when nothing is chosen.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import count, permutations
from pathlib import Path
from typing import Any

import numpy as np

import hopmatch as hm
from benchmarks.harness import annealers
from benchmarks.harness.annealers import Attempt
from benchmarks.harness.energies import gap
from benchmarks.harness.model import Call, Case, Contender, Settings
from benchmarks.problems import energies

_FIRST_SWEEPS = 64
_REFERENCE_SWEEPS = 4096
_FAQ_STARTS = 100
_GIVE_UP, _GIVE_UP_QUICKLY = 5.0, 0.5  # Seconds.
_TRIES = 10_000  # Seeds that are set aside for each run.

Peers = dict[str, Callable[[Path], Attempt]]
_QAP: Peers = {"SciPy FAQ": annealers.faq}
_GRAPHS: Peers = {"pylibmgm": annealers.fusion}
_QUBO: Peers = {"dwave-samplers, annealing": annealers.dwave_annealing, "dwave-samplers, tabu": annealers.dwave_tabu}
_CUT: Peers = {"dwave-samplers, annealing": annealers.dwave_annealing, "OpenJij": annealers.openjij}


def checks(device: str) -> Iterator[tuple[str, bool]]:
    random = np.random.default_rng(0)
    flow, distance = random.integers(0, 9, (2, 7, 7))
    weights = random.normal(size=(12, 12))
    lowest = min((flow * distance[np.ix_(order, order)]).sum() for order in permutations(range(7)))
    yield (
        "Annealing finds a QAP's optimum",
        float(hm.minimize(hm.MatchingEnergy.from_qap(flow, distance, device=device)).energy) == lowest,
    )
    spins = 1 - 2 * (np.arange(2**12)[:, None] >> np.arange(12) & 1)
    lowest = -np.einsum("si,ij,sj->s", spins, weights, spins).max() / 2
    yield (
        "Annealing finds a ground state",
        bool(np.isclose(hm.minimize(hm.BinaryEnergy(weights, device=device)).energy, lowest)),
    )


def cases(settings: Settings) -> Iterator[Case]:
    data = settings.data
    step = 8 if settings.quick else 1
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        random = np.random.default_rng(0)
        marks = random.uniform(0, 500, (30, 2))
        noisy = energies.write_landmarks(
            folder / "landmarks30.dd", marks, random.permutation(marks) + random.normal(0, 8, (30, 2))
        )
        race = partial(_race, settings)
        yield race("generated QAP", {energies.generated_qap(folder, 30): None}, _QAP)
        yield race("generated graphs", {noisy: None}, _GRAPHS)
        yield race("generated cut", {energies.generated_cut(folder, 1000): None}, _CUT)
        matrix, optimum = energies.knapsack(20, 0)
        np.save(folder / "knapsack20.npy", matrix)
        yield race("generated knapsack", {folder / "knapsack20.npy": optimum}, _QUBO)
        if data:
            for path, best in list(energies.with_best_known(data, ".dat"))[::step]:
                yield race("QAPLIB", {path: best}, _QAP)
            for path in sorted(data.rglob("*.dd")):
                yield race(".dd files", {path: None}, _GRAPHS)
            if pairs := dict(energies.house_pairs(data, folder, 3 * step - 2)):
                yield race("house", {**pairs}, _GRAPHS)
            for path, best in list(energies.with_best_known(data, ""))[::step]:
                yield race("Gset", {path: -best}, _CUT)


def _race(settings: Settings, group: str, files: dict[Path, float | None], peers: Peers) -> Case:
    """`files` have their best known energies. The seed picks among them."""
    paths = list(files)
    patience = _GIVE_UP_QUICKLY if settings.quick else _GIVE_UP

    @cache
    def target(path: Path) -> float:
        best = files[path]
        return best if peers is _QUBO and best is not None else _reference(path, peers)

    def prepare(read: Callable[[Path], Attempt]) -> Call:
        runs = [partial(_until, read(path), target(path), patience) for path in paths]
        return lambda seed: runs[seed % len(runs)](seed)

    def prepare_stage(solver: Any) -> Call:
        read = [_read(path, "cpu") for path in paths]
        return lambda seed: hm.minimize(read[seed % len(read)], solver, seed=seed).energy

    def score(value: float, seed: int) -> dict[str, float]:
        path = paths[seed % len(paths)]
        best = files[path]
        reached = {"reached %": 100.0 * _reaches(value, target(path))}
        return reached | ({"energy": float(value)} if best is None else {"gap %": gap(value, best)})

    contenders = [Contender(name, "peer", partial(prepare, peer), score) for name, peer in peers.items()]
    contenders += [
        Contender(f"Annealing, {device}", "ours", partial(prepare, partial(_ours, device=device)), score, device)
        for device in settings.devices
    ]
    stages = {"starting point": hm.Hopfield(iterations=0), "Hopfield alone": hm.Hopfield(step=1), "by default": None}
    contenders += [Contender(name, "stage", partial(prepare_stage, solver), score) for name, solver in stages.items()]
    name = paths[0].name if len(paths) == 1 else f"{len(paths)} pairs"
    return Case(f"annealing, {group}", name, contenders, max(len(paths), 1 if settings.quick else 5))


def _reference(path: Path, peers: Peers) -> float:
    """The target. Without any peer, Annealing sets it."""
    reached = []
    for peer in peers.values():
        with suppress(ImportError):
            attempt = peer(path)
            reached += [attempt(_REFERENCE_SWEEPS, seed) for seed in range(_FAQ_STARTS if peers is _QAP else 1)]
    return min(reached or [_ours(path, "cpu")(_REFERENCE_SWEEPS, 0)])


def _until(attempt: Attempt, target: float, patience: float, seed: int) -> float:
    """The lowest energy of the tries that it takes to reach the target. None has the seed of a reference run."""
    began = time.perf_counter()
    lowest = np.inf
    for tried in count():
        lowest = min(lowest, attempt(_FIRST_SWEEPS << tried, (seed + 1) * _TRIES + tried))
        if _reaches(lowest, target) or time.perf_counter() - began > patience:
            break
    return lowest


def _reaches(value: float, target: float) -> bool:
    return value <= target + 1e-9 * abs(target)


def _read(path: Path, device: str) -> Any:
    if path.suffix == ".npy":
        return hm.BinaryEnergy.from_qubo(np.load(path), device=device)
    return hm.read_energy(path, device=device)


def _ours(path: Path, device: str) -> Attempt:
    energy = _read(path, device)
    return lambda sweeps, seed: float(hm.minimize(energy, hm.Annealing(sweeps=sweeps), seed=seed).energy)
