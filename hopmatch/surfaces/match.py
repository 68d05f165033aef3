"""The public surface matching call."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, overload

import torch

from hopmatch._arrays import Boundary, Device
from hopmatch._calls import public
from hopmatch._checks import require_one_of
from hopmatch.solvers.base import Solver
from hopmatch.spatial.batches import in_batches, paired_lists
from hopmatch.spatial.match import read_match
from hopmatch.spatial.motions import MotionName
from hopmatch.spatial.outcome import Outcome
from hopmatch.spatial.priors import GivenPriors, take_prior
from hopmatch.spatial.propose import Hypotheses
from hopmatch.spatial.search import Options, Search
from hopmatch.surfaces import candidates, classic
from hopmatch.surfaces.pictures import reconsidered
from hopmatch.surfaces.regions import Regions, as_regions
from hopmatch.surfaces.result import Solved, SurfaceMatch

MOST_REGIONS = 5000
_SEEDS = 4  # On each side. On real photographs, 8 find no more.
Preset = Literal["default", "classic"]


@overload
def match_surfaces(
    scene: Regions, model: Regions, preset: Preset = ..., *, motion: MotionName = ..., prior: GivenPriors = ...,
    allow_mirror: bool = ..., solver: Solver | None = ..., trace: bool = ..., device: Device = ...,
) -> SurfaceMatch: ...  # fmt: skip


@overload
def match_surfaces(
    scene: Sequence[Regions], model: Regions | Sequence[Regions], preset: Preset = ..., *, motion: MotionName = ...,
    prior: GivenPriors = ..., allow_mirror: bool = ..., solver: Solver | None = ..., trace: bool = ...,
    device: Device = ...,
) -> list[SurfaceMatch]: ...  # fmt: skip


@overload
def match_surfaces(
    scene: Regions, model: Sequence[Regions], preset: Preset = ..., *, motion: MotionName = ...,
    prior: GivenPriors = ..., allow_mirror: bool = ..., solver: Solver | None = ..., trace: bool = ...,
    device: Device = ...,
) -> list[SurfaceMatch]: ...  # fmt: skip


@public
def match_surfaces(
    scene: Regions | Sequence[Regions],
    model: Regions | Sequence[Regions],
    preset: Preset = "default",
    *,
    motion: MotionName = "auto",
    prior: GivenPriors = None,
    allow_mirror: bool = False,
    solver: Solver | None = None,
    trace: bool = False,
    device: Device = None,
) -> SurfaceMatch | list[SurfaceMatch]:
    """Pair the regions of a scene with those of a model, whatever their scale, rotation and slant.

    Args:
        scene: The regions that were observed, or a list of such. Each region may stay unmatched. A GeoDataFrame or
            other geometries stand for their `Regions.from_polygons`.
        model: Those of a stored view, or a list as long as the scenes'. One model serves all scenes, and the reverse.
        preset: "classic" runs the published network and similarity, which can exceed 1, and checks nothing.
        motion: The family of the transform. "auto" takes the simplest that explains the pairs.
        prior: A Transform or its matrix, near which the answer lies, or a list with one or None for each pair.
        allow_mirror: Also accept the model's mirror image, as when a map with y up meets an image with y down.
        solver: Replaces the dynamics of the networks.
        trace: Record each sweep in `.network.trace`.
        device: Where to compute.

    Returns:
        A match, or for lists a list of them. Where nothing matches, its `found` is false.

    Raises:
        TypeError: If `scene` or `model` is neither Regions nor geometries.
        ValueError: For more than 5,000 regions a side (300 in the classic preset), lists of different lengths, or
            options that the classic preset cannot honour.

    Example:
        >>> import numpy as np
        >>> import hopmatch as hm
        >>> labels = np.array([[1, 1, 2, 3], [4, 1, 2, 3], [4, 5, 5, 3]]).repeat(9, 0).repeat(9, 1)
        >>> match = hm.match_surfaces(hm.Regions.from_labels(np.rot90(labels)), hm.Regions.from_labels(labels))
        >>> match.assignment.tolist(), match.motion
        ([0, 1, 2, 3, 4], 'rigid')
    """
    require_one_of(preset, "preset", ("default", "classic"))
    options = Options.of(motion, 2, allow_mirror, solver, trace)
    scene, model = as_regions(scene, "scene"), as_regions(model, "model")
    pairs = paired_lists(scene, model, prior, _is_list)
    most = classic.MOST_REGIONS if preset == "classic" else MOST_REGIONS
    boundary = boundary_for([pair[:2] for pair in pairs], ("scene", "model"), most, device)
    if preset == "classic":
        if prior is not None or motion not in ("auto", "similarity"):
            raise ValueError("The classic preset knows only similarities, and no `prior`. Use the default preset.")
        matches = [classic.match(*pair[:2], boundary, solver, trace) for pair in pairs]
    else:
        solved = match_pairs(pairs, options, boundary)
        matches = [reconsidered(one, near, options).match for one, (_, _, near) in zip(solved, pairs, strict=True)]
    return matches if _is_list(scene) or _is_list(model) else matches[0]


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def boundary_for(pairs: Sequence[tuple[Any, ...]], names: tuple[str, str], most: int, device: Device) -> Boundary:
    """Check the regions of a call."""
    for pair in pairs:
        for name, regions in zip(names, pair, strict=True):
            if not isinstance(regions, Regions):
                raise TypeError(
                    f"`{name}` must be Regions, got {type(regions).__name__}. "
                    "Use Regions.from_labels(label_image) or Regions.from_polygons(polygons)."
                )
            if len(regions) > most:
                raise ValueError(
                    f"`{name}` has {len(regions)} regions, and the limit is {most}. Leave out the smallest."
                )
    homes = dict.fromkeys(regions.home for pair in pairs for regions in pair if regions.home is not None)
    work = sum(candidates.size_of(len(scene), len(model)) for scene, model in pairs) // 8
    return Boundary.of(*(torch.empty(0, device=home) for home in homes), device=device, work=work)


def match_pairs(pairs: Sequence[tuple[Regions, Regions, Any]], options: Options, boundary: Boundary) -> list[Solved]:
    """Match each scene with its model, near its prior if it has one."""
    priors = [None if prior is None else take_prior(prior, 2) for _, _, prior in pairs]

    def solve(places: list[int]) -> list[Solved]:
        scenes, models = ([pairs[at][side] for at in places] for side in range(2))
        problem, look_alikes = candidates.prepare(scenes, models, boundary.device)
        near = [priors[at] for at in places]
        search = Search(problem, options, [prior for prior in near if prior] or None)

        def attempts() -> Iterator[Hypotheses]:
            yield search.propose(look_alikes, _SEEDS)

        outcome = Outcome(search.run(attempts()), boundary)
        return [
            Solved(outcome, at, read_match(SurfaceMatch, outcome, at, _regions=regions))
            for at, regions in enumerate(zip(scenes, models, strict=True))
        ]

    sizes = [candidates.size_of(len(scene), len(model)) for scene, model, _ in pairs]
    return in_batches(sizes, [prior is not None for prior in priors], boundary.device, solve)
