"""Region matching under a random turn and scale, with a fifth of the regions missing on each side (not for the states,
buildings and cells). Regions keep their looks from call to call, except where they are said to be new. pygmtools' RRWM
is given the true scale, and only its solver and rounding are timed. Hungarian is hopmatch with that method in the
network's place.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import hopmatch as hm
from benchmarks.harness.hungarian import Hungarian
from benchmarks.harness.model import Call, Case, Contender, Settings, ready
from benchmarks.problems import regions
from hopmatch.surfaces.classic import MOST_REGIONS as MOST_CLASSIC_REGIONS
from hopmatch_kernels.backends import use_backend


def checks(device: str) -> Iterator[tuple[str, bool]]:
    case = regions.generated("mosaic", 50, 0, jitter=0.03)
    ours = np.asarray(hm.match_surfaces(case.scene, case.model, device=device).assignment)
    paired = case.truth >= 0
    with use_backend("reference"):
        plain = hm.match_surfaces(case.scene, case.model, device="cpu").assignment
    yield "surfaces equal the torch reference", np.array_equal(ours, plain)
    yield "surfaces find the true pairs", np.array_equal(ours[paired], case.truth[paired])


def cases(settings: Settings) -> Iterator[Case]:
    seeds = 3 if settings.quick else 10
    for kind, count in [("floor plan", 25), ("floor plan", 140), ("mosaic", 60)][: 1 if settings.quick else 3]:
        made = [regions.generated(kind, count, seed, jitter=0.05) for seed in range(seeds)]
        yield Case("surfaces, generated", f"{kind}, {count}", [*_ours(settings, made), *_stages(made)], seeds)
    bent = [regions.generated("mosaic", 80, seed, bend=0.03) for seed in range(seeds)]
    yield Case("surfaces, bent", "mosaic, 80", [*_ours(settings, bent), *_stages(bent)], seeds)
    for name, found in regions.public(settings.data, seeds) if settings.data else []:
        yield Case("surfaces, public", name, [*_ours(settings, found), *_stages(found)], len(found))
    for count in (20, 50) if settings.quick else (25, 50, 100, 1000):
        made = [regions.generated("mosaic", round(count / 0.8), 0, jitter=0.05)]
        peers = [_contender("pygmtools RRWM", "peer", made, lambda made=made: rrwm(made[0]))] * (count <= 100)
        yield Case("surfaces by regions", str(count), [*_ours(settings, made), *peers], size=count)
    yield _as_a_list(
        settings, [regions.generated("mosaic", 38, seed, jitter=0.05) for seed in range(16 if settings.quick else 128)]
    )


def _as_a_list(settings: Settings, made: list[regions.Case]) -> Case:
    scenes = [case.scene for case in made]
    models = [case.model for case in made]

    def score(matches: list[hm.SurfaceMatch], seed: int) -> dict[str, float]:
        scores = [case.score(np.asarray(match.assignment)) for case, match in zip(made, matches, strict=True)]
        return {name: float(np.mean([one[name] for one in scores])) for name in scores[0]}

    def together(device: str) -> Call:
        return lambda seed: hm.match_surfaces(scenes, models, device=device)

    def afresh(seed: int) -> Any:
        return hm.match_surfaces(
            [replace(shapes) for shapes in scenes], [replace(shapes) for shapes in models], device="cpu"
        )

    def one_by_one(seed: int) -> Any:
        return [hm.match_surfaces(case.scene, case.model, device="cpu") for case in made]

    contenders = [
        Contender(f"hopmatch, {device}", "ours", ready(together(device)), score, device) for device in settings.devices
    ]
    contenders.append(Contender("a list of new regions", "stage", ready(afresh), score))
    contenders.append(Contender("a call for each pair", "peer", ready(one_by_one), score))
    return Case("surfaces, a list", f"{len(made)} pairs of {len(scenes[0])} regions", contenders)


def _contender(name: str, role: Any, made: list[regions.Case], prepare: Any, device: str = "cpu") -> Contender:
    return Contender(name, role, prepare, lambda pairs, seed: made[seed].score(pairs), device)


def _matching(made: list[regions.Case], field: str, **options: Any) -> Any:
    return ready(lambda seed: getattr(hm.match_surfaces(made[seed].scene, made[seed].model, **options), field))


def _ours(settings: Settings, made: list[regions.Case]) -> Iterator[Contender]:
    for device in settings.devices:
        yield _contender(f"hopmatch, {device}", "ours", made, _matching(made, "assignment", device=device), device)


def _stages(made: list[regions.Case]) -> Iterator[Contender]:
    yield _contender("starting point", "stage", made, _matching(made, "start", device="cpu"))
    if max(len(made[0].scene), len(made[0].model)) <= MOST_CLASSIC_REGIONS:
        classic = _matching(made, "assignment", preset="classic", device="cpu")
        yield _contender("classic network", "stage", made, classic)
    ablated = _matching(made, "assignment", solver=Hungarian(), device="cpu")
    yield _contender("Hungarian in the network's place", "stage", made, ablated)


def hungarian(case: regions.Case) -> Any:
    """The Hungarian method on each region's area and elongation: the peer for sets that are too large for RRWM."""

    def looks(shapes: hm.Regions) -> Any:
        axes = np.linalg.eigvalsh(shapes.covariances)
        return np.stack([np.log(shapes.areas / np.median(shapes.areas)), np.log(axes[:, 1] / axes[:, 0]) / 2], 1)

    pairs = np.full(len(case.scene), -1)
    rows, columns = linear_sum_assignment(cdist(looks(case.scene), looks(case.model)))
    pairs[rows] = columns
    return pairs


def rrwm(case: regions.Case) -> Call:
    import pygmtools

    scale = hm.match_surfaces(case.scene, case.model).transform.scale
    width = np.median(case.model.areas) ** 0.5
    first, second = (
        torch.tensor(cdist(points, points) / width).float()
        for points in (case.scene.centroids * scale, case.model.centroids)
    )
    n, m = len(first), len(second)
    affinity = (first[None, :, None, :] - second[:, None, :, None]).square_().mul_(-1 / 0.15**2).clamp_(min=-30).exp_()
    sizes = np.log(case.scene.areas * scale**2)[None] - np.log(case.model.areas)[:, None]
    affinity = affinity.view(n * m, n * m)  # Column by column, as pygmtools orders the neurons.
    affinity.diagonal().copy_(torch.tensor(np.exp(-(sizes**2) / 0.2**2)).flatten())

    def call(seed: int) -> Any:
        soft = pygmtools.rrwm(affinity, torch.tensor([n]), torch.tensor([m]), backend="pytorch")
        hard = pygmtools.hungarian(soft, backend="pytorch").numpy()
        return np.where(hard.any(1), hard.argmax(1), -1)

    return call
