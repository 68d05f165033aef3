"""The public surface matching call."""

from dataclasses import replace
from typing import Literal

import torch

from hopmatch._arrays import Boundary, Device
from hopmatch._calls import public
from hopmatch._checks import require_one_of
from hopmatch.geometry.match import AS_GOOD, Candidate, Match, read_match, unmatched
from hopmatch.geometry.transform import Transform, fit
from hopmatch.solvers.base import Solver
from hopmatch.solvers.hopfield import Hopfield
from hopmatch.solvers.loop import settle
from hopmatch.surfaces import classic
from hopmatch.surfaces.alignment import align
from hopmatch.surfaces.regions import Regions
from hopmatch_kernels.shortlist import LENGTH

MOST_REGIONS = 5000
SOLVER = Hopfield(step=1)
_MIRRORED_BY = 1.3  # Mirror images of symmetric layouts fit about as well as the layouts, so a mirror must win clearly.
_RIVAL = 1.5, 0.4  # The other side's evidence, as a share, that casts doubt: in general, and if only the layout fits.


@public
def match_surfaces(
    scene: Regions,
    model: Regions,
    preset: Literal["default", "classic"] = "default",
    *,
    allow_mirror: bool = False,
    solver: Solver | None = None,
    trace: bool = False,
    device: Device = None,
) -> Match:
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
    require_one_of(preset, "preset", ("default", "classic"))
    most = classic.MOST_REGIONS if preset == "classic" else MOST_REGIONS
    boundary = boundary_for({"scene": scene, "model": model}, most, device)
    if preset == "classic":
        return _match_classic(scene, model, boundary, solver or SOLVER, trace)
    found = align(scene, [model, model], [False, True], solver or SOLVER, boundary.device, trace)
    proper, mirror = found.support.amax(1).tolist()
    proper_alarms, mirror_alarms = found.false_alarms.amin(1).tolist()
    lead = 1 / AS_GOOD if allow_mirror else _MIRRORED_BY
    side = int(mirror > proper * lead and mirror_alarms < min(0, proper_alarms * lead))
    match = read_match(found, side, len(model), boundary)
    if side and not allow_mirror:
        return unmatched(match, "mirror image", boundary)
    # Two plans on one grid of rooms beat the odds of clutter. But their sizes disagree, and a mirror image fits too.
    share = _RIVAL[found.fits_by_layout_only(side)]
    own, other = (mirror_alarms, proper_alarms) if side else (proper_alarms, mirror_alarms)
    return replace(match, verdict="ambiguous") if match.found and other < own * share else match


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
    return Boundary.of(*tensors, device=device, work=len(scene) * sum(min(len(own), LENGTH) for own in others))


def _match_classic(scene: Regions, model: Regions, boundary: Boundary, solver: Solver, trace: bool) -> Match:
    energy = classic.energy(scene, model, boundary)
    run = settle(energy, None, solver, trace=trace)
    active, state = run.state[0], classic.assignment(run.state[0])
    source, target = (boundary.take(regions.centroids, "centroids") for regions in (scene, model))
    matrix = fit(source, target[state], (state >= 0).double(), torch.eye(3).to(source))
    best = Candidate(boundary.give(state), classic.similarity(active), Transform(boundary.give(matrix)))
    start = boundary.give(classic.assignment(energy.guess()[0]))
    return Match(best.assignment, best.similarity, best.transform, "not checked", (best,), start, len(model), run)
