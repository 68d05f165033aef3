"""Finds a small configuration in a large map."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

import torch

from hopmatch._arrays import Array, Boundary, Device, Floats
from hopmatch._calls import public
from hopmatch._checks import positive_number, require_one_of
from hopmatch.points.attempts import from_neighbourhoods
from hopmatch.points.location import LEAST_PAIRS, Located, Location, Place, measures
from hopmatch.points.sectors import search_sectors
from hopmatch.solvers.base import Solver
from hopmatch.spatial.inputs import take_points
from hopmatch.spatial.items import Items
from hopmatch.spatial.motions import MOTIONS, MotionName
from hopmatch.spatial.motions.base import homogeneous
from hopmatch.spatial.outcome import Outcome
from hopmatch.spatial.priors import take_prior
from hopmatch.spatial.problem import Problem
from hopmatch.spatial.propose import Hypotheses
from hopmatch.spatial.raster import Raster
from hopmatch.spatial.rotations import turning
from hopmatch.spatial.search import Options, Search

MOST_POINTS, MOST_PAIRS = 200_000, 2**25
_MOST_FOR_ALL_BASELINES = 400  # Reference points.
_BASELINES, _PROBES = 6, 16  # Of the query.
_KEPT = 4  # Hypotheses per baseline.
_ASSUMED_NOISE = 0.02  # In rooms, where none was given.


@public
def locate(
    query: Array,
    reference: Array,
    noise: float | None = None,
    *,
    preset: Literal["default", "classic"] = "default",
    motion: MotionName = "auto",
    prior: Any = None,
    allow_mirror: bool = False,
    solver: Solver | None = None,
    trace: bool = False,
    device: Device = None,
) -> Location:
    """Find a patch of points among many, at any rotation and scale.

    Args:
        query: (n, 2). Some may be spurious, and some of the patch's points may be missing.
        reference: (m, 2).
        noise: The standard deviation of a pair's offset along each axis, in the units of `reference`. Measured if
            left out.
        preset: "classic" tries every left-to-right combination, as published, with the whole map as one sector.
        motion: The family of the transform. "auto" takes the simplest that explains the pairs.
        prior: A Transform or its matrix, near which the answer lies.
        allow_mirror: Also accept a mirror image, as a telescope may give.
        solver: Replaces the dynamics of the networks.
        trace: Record each sweep in `.network.trace`.
        device: Where to compute.

    Returns:
        The best place. Where there is none, its `found` is false.

    Example:
        >>> stars = np.random.default_rng(0).uniform(0, 1000, (300, 2))
        >>> patch = np.argsort(np.hypot(*(stars - 500).T))[:12]
        >>> bool((hm.locate(stars[patch] / 7, stars).assignment == patch).all())
        True
    """
    boundary, own, other = take_both(query, reference, "reference", preset, device)
    options = Options.of(motion, 2, allow_mirror, solver, trace)
    if preset == "classic":
        if prior is not None or allow_mirror or motion not in ("auto", "similarity"):
            raise ValueError("The classic preset knows only similarities, no mirror and no `prior`. Use the default.")
        return search_sectors(boundary, own, other, None)
    noise = None if noise is None else positive_number(noise, "noise")
    with torch.inference_mode():
        problem = Problem.of_points(Items.of([own], boundary.device), Items.of([other], boundary.device), noise)
        search = Search(problem, options, None if prior is None else [take_prior(prior, 2)])
        outcome = Outcome(search.run(_attempts(search)), boundary)
        return Located(outcome, partial(_place, own, other)).location()


def take_both(
    query: Array, reference: Array, name: str, preset: str, device: Device
) -> tuple[Boundary, Floats, Floats]:
    """Check what both ways to locate share."""
    require_one_of(preset, "preset", ("default", "classic"))
    boundary = Boundary.of(query, reference, device=device, work=0)
    own = take_points(query, "query", (2,), LEAST_PAIRS, MOST_POINTS).copy()
    other = take_points(reference, name, (2,), LEAST_PAIRS, MOST_POINTS).copy()
    if len(own) * max(len(own), len(other)) > MOST_PAIRS:
        raise ValueError(
            f"{len(own):,} points by {len(other):,} pass the limit of {MOST_PAIRS:,} pairs. Keep the strongest."
        )
    return boundary, own, other


def _place(query: Floats, reference: Floats, outcome: Outcome) -> Place:
    state = outcome.state[0]
    motion, transform = outcome.transforms[0]
    published = measures(query, reference[state], state)
    return Place(outcome.give(state.copy()), transform, outcome.evidence(0), *published, math.nan, motion)


def _attempts(search: Search) -> Iterator[Hypotheses]:
    """From the frames of neighbours. Then, for a query that leaves out most points, from all baselines."""
    problem = search.problem
    remoteness = problem.first.position.norm(dim=2)  # A point at the patch's rim has lost half of its neighbours.
    yield from from_neighbourhoods(search, remoteness, 1)
    if problem.second.counts[0] <= _MOST_FOR_ALL_BASELINES:
        yield _from_baselines(search, remoteness[0].argsort())


def _from_baselines(search: Search, central: torch.Tensor) -> Hypotheses:
    """Long baselines of the query, from the rim to one of the farthest points, laid on every two reference points."""
    problem, options = search.problem, search.options
    own, other = (torch.view_as_complex(items.position[0]) for items in (problem.first, problem.second))
    noise = float(problem.least_noise if problem.is_noise_known else _ASSUMED_NOISE * problem.grain)
    raster = Raster.of(problem.second.position[0], problem.second.spacing[0], noise)
    origin = other.repeat_interleave(len(other))
    matrices = []
    for sign in (1, -1)[: 1 + options.allow_mirror]:
        points = torch.complex(own.real, sign * own.imag)
        probes = points[central[:: len(own) // _PROBES + 1]]
        for count, start in enumerate(central.flip(0)[:_BASELINES]):
            end = (points - points[start]).abs().topk(2).indices[count % 2]
            turn = ((other - other[:, None]) / (points[end] - points[start])).flatten().nan_to_num(0, 0, 0)
            landed = origin[:, None] + turn[:, None] * (probes - points[start])
            is_resolved = turn.abs() * problem.first.spacing.median() > 3 * raster.blur
            best = (raster.at(torch.view_as_real(landed)).sum(1) * is_resolved).topk(_KEPT).indices
            linear = turning(turn[best] + 1e-9)
            linear[..., 1] *= sign
            matrices.append(homogeneous(linear, problem.first.position[0, start], torch.view_as_real(origin[best])))
    motion = MOTIONS["similarity"] if len(options.motions) > 1 else options.searched
    spread = 2 * noise / float(problem.grain)
    return Hypotheses(motion, torch.cat(matrices)[None], spread=spread, tries=float(_BASELINES * len(other) ** 2))
