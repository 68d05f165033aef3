"""Annealing is given 45% of the time that its peer takes on the same instance, so the speed-up is set and quality is
what counts. The peers are SciPy's FAQ with 100 restarts, pylibmgm's fusion moves, and OpenJij's annealing with 30
million spin updates. Files are read beforehand. Where no best value is known, the gap is to the peer's. Without the
peer, Annealing gets 0.2 s.
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import quadratic_assignment

import hopmatch as hm
from benchmarks.harness.energies import gap
from benchmarks.harness.machine import timed
from benchmarks.harness.model import Call, Case, Contender, Settings
from benchmarks.problems import energies

_SHARE = 0.45


def checks(device: str) -> Iterator[tuple[str, bool]]:
    random = np.random.default_rng(0)
    (flow, distance), weights = random.integers(0, 9, (2, 7, 7)), random.normal(size=(12, 12))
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
    data, step = settings.data, 8 if settings.quick else 1
    with tempfile.TemporaryDirectory() as name:
        folder, random = Path(name), np.random.default_rng(0)
        marks = random.uniform(0, 500, (30, 2))
        noisy = energies.write_landmarks(
            folder / "landmarks30.dd", marks, random.permutation(marks) + random.normal(0, 8, (30, 2))
        )
        yield _case(settings, "annealing, generated QAP", energies.generated_qap(folder, 30), None, "SciPy FAQ", faq)
        yield _case(settings, "annealing, generated graphs", noisy, None, "pylibmgm", fusion)
        yield _case(
            settings, "annealing, generated cut", energies.generated_cut(folder, 1000), None, "OpenJij", openjij
        )
        if data:
            for path, best in list(energies.with_best_known(data, ".dat"))[::step]:
                yield _case(settings, "annealing, QAPLIB", path, best, "SciPy FAQ", faq)
            for path in sorted(data.rglob("*.dd")):
                yield _case(settings, "annealing, .dd files", path, None, "pylibmgm", fusion)
            if pairs := dict(energies.house_pairs(data, folder, 3 * step - 2)):
                yield _contest(settings, "annealing, house", f"{len(pairs)} pairs", pairs, "pylibmgm", fusion)
            for path, best in list(energies.with_best_known(data, ""))[::step]:
                yield _case(settings, "annealing, Gset", path, -best, "OpenJij", openjij)


def _case(settings: Settings, group: str, path: Path, best: float | None, name: str, peer: Any) -> Case:
    return _contest(settings, group, path.name, {path: best}, name, peer)


def _contest(
    settings: Settings, group: str, case: str, files: dict[Path, Any], name: str, peer: Callable[[Path], Call]
) -> Case:
    """The seed picks the file. The peer goes first, since its time sets the limit."""
    paths, limits = list(files), dict.fromkeys(files, 0.2)

    def prepare_peer() -> Call:
        calls = [peer(path) for path in paths]

        def call(seed: int) -> float:
            path = paths[seed % len(paths)]
            value, seconds = timed(partial(calls[seed % len(paths)], seed), "cpu")
            limits[path], files[path] = _SHARE * seconds, value if files[path] is None else files[path]
            return value

        return call

    def prepare(device: str, solver: Any) -> Call:
        read = [hm.read_energy(path, device=device) for path in paths]
        hm.minimize(read[0], solver, time_limit=0.1)
        return lambda seed: (
            hm.minimize(read[seed % len(read)], solver, seed=seed, time_limit=limits[paths[seed % len(read)]]).energy
        )

    def score(value: float, seed: int) -> dict[str, float]:
        best = files[paths[seed % len(paths)]]
        return (
            {"energy": float(value)}
            if best is None
            else {"gap %": gap(value, best), "reached %": 100 * (gap(value, best) < 1e-4)}
        )

    stages = {"starting point": hm.Hopfield(iterations=0), "Hopfield alone": hm.Hopfield(step=1)}
    contenders = [Contender(name, "peer", prepare_peer, score)]
    contenders += [
        Contender(f"Annealing, {device}", "ours", partial(prepare, device, None), score, device)
        for device in settings.devices
    ]
    contenders += [
        Contender(stage, "stage", partial(prepare, "cpu", solver), score) for stage, solver in stages.items()
    ] * (len(paths) == 1)
    return Case(group, case, contenders, len(paths))


def faq(path: Path) -> Call:
    numbers = np.array(path.read_text().split(), float)
    flow, distance = numbers[1:].reshape(2, int(numbers[0]), -1)

    def call(seed: int) -> float:
        options: Any = {"P0": "randomized", "rng": np.random.default_rng(seed)}
        return min(quadratic_assignment(flow, distance, options=options).fun for _ in range(100))

    return call


def fusion(path: Path) -> Call:
    import pylibmgm

    model = pylibmgm.io.parse_dd_file_gm(path)
    return lambda _: pylibmgm.solver.solve_gm(model).evaluate()


def openjij(path: Path) -> Call:
    from openjij import SASampler

    edges, nodes = np.loadtxt(path, skiprows=1), int(path.read_text().split()[0])
    couplings, sampler = {(int(i), int(j)): weight for i, j, weight in edges}, SASampler()
    return lambda seed: (
        (
            sampler.sample_ising({}, couplings, num_sweeps=30_000_000 // nodes, seed=seed + 1).first.energy
            - edges[:, 2].sum()
        )
        / 2
    )
