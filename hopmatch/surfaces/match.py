"""The public surface matching call."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from hopmatch._arrays import Array, Boundary, Device
from hopmatch.geometry.transform import Transform, fit
from hopmatch.solvers.base import Solver
from hopmatch.solvers.hopfield import Hopfield
from hopmatch.solvers.loop import Run, settle
from hopmatch.solvers.solution import Solution
from hopmatch.surfaces import classic
from hopmatch.surfaces.alignment import Alignments, align
from hopmatch.surfaces.regions import Regions

MOST_REGIONS = 5000
SOLVER = Hopfield(step=1)
_AS_GOOD = 0.94  # Another answer with this share of the best one's support makes the match ambiguous.
_MIRRORED_BY = 1.3  # Mirror images of symmetric layouts fit about as well as the layouts, so a mirror must win clearly.
_PLAINLY_ALIKE = 0.75  # Too few regions can never rule out chance. With this similarity, they keep their pairs.

Verdict = Literal["found", "ambiguous", "mirror image", "not beyond chance", "not checked"]


@dataclass(frozen=True, eq=False)
class Candidate:
    """One way to lay the scene on the model."""

    assignment: Array  # (n,) int64: each scene region's place among the model's, or -1. One-to-one.
    similarity: float  # In [0, 1]: the share of both sides' regions that are paired, less for pairs that fit badly.
    transform: Transform  # From the scene's coordinates to the model's.


@dataclass(frozen=True, eq=False)
class SurfaceMatch(Candidate):
    """What `match_surfaces` found. Where nothing matches, no region is paired and the transform is the identity."""

    verdict: Verdict
    candidates: tuple[Candidate, ...]  # The best answer, and any that are as good.
    active: Array  # (n, m) bool, the neurons that are on. Only the classic network's can break one-to-one.
    start: Array  # (n,) the pairs of the best starting point, before any network ran
    _run: Run = field(repr=False)

    @property
    def found(self) -> bool:
        """Whether there is one clear answer that chance does not explain."""
        return self.verdict == "found"

    @cached_property
    def network(self) -> Solution:
        """The neurons, with both outputs. The default preset has a batch of them, one for each hypothesis."""
        return self._run.solution()


def match_surfaces(
    scene: Regions,
    model: Regions,
    preset: Literal["default", "classic"] = "default",
    *,
    allow_mirror: bool = False,
    solver: Solver | None = None,
    trace: bool = False,
    device: Device = None,
) -> SurfaceMatch:
    """Pair the regions of a scene with those of a model, whatever their scale and rotation.

    Args:
        scene: The regions that were observed. Each may stay unmatched.
        model: The regions of one stored view. Each may stay unmatched too.
        preset: "classic" runs the published network and similarity, which can exceed 1, and checks nothing.
        allow_mirror: Also accept the model's mirror image, as when a map with y up meets an image with y down.
        solver: Replaces the dynamics.
        trace: Record each sweep in `.network.trace`.
        device: Where to compute.
    """
    if preset not in ("default", "classic"):
        raise ValueError(f"`preset` must be 'default' or 'classic', got {preset!r}.")
    most = classic.MOST_REGIONS if preset == "classic" else MOST_REGIONS
    boundary = boundary_for({"scene": scene, "model": model}, most, device)
    if preset == "classic":
        return _match_classic(scene, model, boundary, solver or SOLVER, trace)
    found = align(scene, [model, model], [False, True], solver or SOLVER, boundary.device, trace)
    found.run.energy.boundary = boundary
    proper, mirror = found.support.amax(1).tolist()
    proper_alarms, mirror_alarms = found.false_alarms.amin(1).tolist()
    lead = 1 / _AS_GOOD if allow_mirror else _MIRRORED_BY
    side = int(mirror > proper * lead and mirror_alarms < min(0, proper_alarms * lead))
    match = read_match(found, side, len(model), boundary)
    return unmatched(match, "mirror image", boundary) if side and not allow_mirror else match


def boundary_for(named: dict[str, Regions], most: int, device: Device) -> Boundary:
    """Check the regions of a call. The first are the scene."""
    for name, regions in named.items():
        if not isinstance(regions, Regions):
            raise TypeError(
                f"`{name}` must be Regions, got {type(regions).__name__}. "
                "Use Regions.from_labels(label_image) or Regions.from_polygons(polygons)."
            )
        if len(regions) > most:
            raise ValueError(f"`{name}` has {len(regions)} regions, and the limit is {most}. Leave out the smallest.")
    scene, *others = named.values()
    tensors = (torch.empty(0, device=regions.home) for regions in named.values() if regions.home is not None)
    return Boundary.of(*tensors, device=device, work=len(scene) * sum(map(len, others)))


def read_match(found: Alignments, model: int, columns: int, boundary: Boundary) -> SurfaceMatch:
    """The best of one model's replicas, and the verdict on it."""
    support, states = found.support[model].tolist(), found.state[model]
    best, *others = sorted(range(len(support)), key=lambda replica: -support[replica])
    distinct = [best]
    for other in others:
        paired = states[other] >= 0
        differs = (2 * ((states[distinct] == states[other]) & paired).sum(1) < paired.sum()).all()
        if support[other] >= _AS_GOOD * support[best] and differs:
            distinct.append(other)
    candidates = tuple(
        Candidate(
            boundary.give(states[replica].clone()),
            min(1.0, float(found.similarity[model, replica])),
            Transform(boundary.give(found.matrix[model, replica].clone())),
        )
        for replica in distinct
    )
    significant = found.false_alarms[model, best] < 0
    verdict: Verdict = "not beyond chance" if not significant else "ambiguous" if len(distinct) > 1 else "found"
    active = boundary.give(_one_hot(states[best], columns))
    start = boundary.give(found.start[model, 0].clone())
    match = _with_details(candidates, verdict, active, start, found.run)
    return match if significant or match.similarity >= _PLAINLY_ALIKE else unmatched(match, verdict, boundary)


def unmatched(match: SurfaceMatch, verdict: Verdict, boundary: Boundary) -> SurfaceMatch:
    """`match` with no pairs."""
    identity = Transform(boundary.give(torch.eye(3, dtype=torch.float64)))
    cleared = {"assignment": match.assignment * 0 - 1, "active": match.active & False, "transform": identity}
    return replace(match, **cleared, similarity=0.0, verdict=verdict, candidates=())


def _with_details(
    candidates: tuple[Candidate, ...], verdict: Verdict, active: Array, start: Array, run: Run
) -> SurfaceMatch:
    best = candidates[0]
    return SurfaceMatch(best.assignment, best.similarity, best.transform, verdict, candidates, active, start, run)


def _one_hot(state: Tensor, columns: int) -> Tensor:
    return state[:, None] == torch.arange(columns, device=state.device)


def _match_classic(scene: Regions, model: Regions, boundary: Boundary, solver: Solver, trace: bool) -> SurfaceMatch:
    energy = classic.energy(scene, model, boundary)
    run = settle(energy, None, solver, trace=trace)
    active, state = run.state[0], classic.assignment(run.state[0])
    source, target = (boundary.take(regions.centroids, "centroids") for regions in (scene, model))
    matrix = fit(source, target[state], (state >= 0).double(), torch.eye(3).to(source))
    best = Candidate(boundary.give(state), classic.similarity(active), Transform(boundary.give(matrix)))
    start = boundary.give(classic.assignment(energy.guess()[0]))
    return _with_details((best,), "not checked", boundary.give(active > 0), start, run)
