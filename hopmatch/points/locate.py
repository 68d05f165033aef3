"""Finds a small configuration in a large map."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Literal, overload

import torch

from hopmatch._arrays import Array, ArrayT, Boundary, Device, Floats
from hopmatch._calls import public
from hopmatch._checks import positive_number, require_one_of
from hopmatch.points import quads
from hopmatch.points.attempts import from_neighbourhoods, from_shortlist
from hopmatch.points.location import LEAST_PAIRS, Located, Location, Place, measures
from hopmatch.points.sectors import search_sectors
from hopmatch.solvers.base import Solver
from hopmatch.spatial.batches import paired_lists
from hopmatch.spatial.inputs import is_list_of_sets, take_points
from hopmatch.spatial.items import Items, upload
from hopmatch.spatial.kinds import Nested
from hopmatch.spatial.motions import MOTIONS, MotionName
from hopmatch.spatial.motions.base import homogeneous
from hopmatch.spatial.neighbourhoods import anchor_sets
from hopmatch.spatial.outcome import Outcome
from hopmatch.spatial.priors import GivenPriors, take_prior
from hopmatch.spatial.problem import Problem
from hopmatch.spatial.propose import Hypotheses
from hopmatch.spatial.raster import Raster
from hopmatch.spatial.rotations import turning
from hopmatch.spatial.search import Options, Search
from hopmatch.spatial.transform import Transform

MOST_POINTS = 200_000
MOST_PAIRS = 2**25

# The search of all baselines, whose work grows with the square of the reference's points. Rough choices.
_MOST_FOR_ALL_BASELINES = 400  # Reference points.
_BASELINES = 6  # Of the query.
_PROBES = 16  # Its points that score a hypothesis.
_KEPT = 4  # Hypotheses per baseline.
_ASSUMED_NOISE = 0.02  # In rooms, where none was given.


@overload
def locate(
    query: ArrayT | Nested, reference: ArrayT | Nested, noise: float | None = ..., *,
    preset: Literal["default", "classic"] = ..., motion: MotionName = ..., prior: GivenPriors = ...,
    allow_mirror: bool = ..., solver: Solver | None = ..., trace: bool = ..., device: Device = ...,
) -> Location[ArrayT]: ...  # fmt: skip


@overload
def locate(
    query: Sequence[ArrayT], reference: ArrayT | Nested, noise: float | None = ..., *,
    preset: Literal["default", "classic"] = ..., motion: MotionName = ..., prior: GivenPriors = ...,
    allow_mirror: bool = ..., solver: Solver | None = ..., trace: bool = ..., device: Device = ...,
) -> list[Location[ArrayT]]: ...  # fmt: skip


@public
def locate(
    query: Array | Nested | Sequence[Array],
    reference: Array | Nested,
    noise: float | None = None,
    *,
    preset: Literal["default", "classic"] = "default",
    motion: MotionName = "auto",
    prior: GivenPriors = None,
    allow_mirror: bool = False,
    solver: Solver | None = None,
    trace: bool = False,
    device: Device = None,
) -> Location | list[Location]:
    """Find a patch of points among many, at any rotation and scale.

    Args:
        query: (n, 2). Some may be spurious, and some of the patch's points may be missing. For a list of such, the
            reference is indexed once.
        reference: (m, 2).
        noise: The standard deviation of a pair's offset along each axis, in the units of `reference`. Measured if
            left out.
        preset: "classic" tries every left-to-right combination, as published, with the whole map as one sector.
        motion: The family of the transform. "auto" takes the simplest that explains the pairs.
        prior: A Transform or its matrix, near which the answer lies, or a list with one or None for each query.
        allow_mirror: Also accept a mirror image, as a telescope may give.
        solver: Replaces the dynamics of the networks.
        trace: Record each sweep in `.network.trace`.
        device: Where to compute.

    Returns:
        The Location, or for a list of queries a list of them. Where there is none, its `found` is false.

    Raises:
        ValueError: For points that are not (n, 2), not finite or all in one place, for fewer than 3 or more than
            200,000, or for options that the classic preset cannot honour.

    Example:
        >>> import numpy as np
        >>> import hopmatch as hm
        >>> stars = np.random.default_rng(0).uniform(0, 1000, (300, 2))
        >>> patch = np.argsort(np.hypot(*(stars - 500).T))[:12]
        >>> bool((hm.locate(stars[patch] / 7, stars).assignment == patch).all())
        True
    """
    given = paired_lists(query, None, prior, lambda value: value is not None and is_list_of_sets(value))
    if not given:
        return []
    boundary, _, points = take_both(given[0][0], reference, "reference", preset, device)
    queries = [_take_query(patch, points) for patch, _, _ in given]
    options = Options.of(motion, 2, allow_mirror, solver, trace)
    if preset == "classic":
        if prior is not None or allow_mirror or motion not in ("auto", "similarity"):
            raise ValueError("The classic preset knows only similarities, no mirror and no `prior`. Use the default.")
        places = [search_sectors(boundary, patch, points, None) for patch in queries]
    else:
        noise = None if noise is None else positive_number(noise, "noise")
        priors = [None if near is None else [take_prior(near, 2)] for _, _, near in given]
        with torch.inference_mode():
            places = _locate_all(queries, points, priors, noise, options, boundary)
    return places if is_list_of_sets(query) else places[0]


def _locate_all(
    queries: list[Floats],
    reference: Floats,
    priors: Sequence[list[Transform] | None],
    noise: float | None,
    options: Options,
    boundary: Boundary,
) -> list[Location]:
    """They share the reference's neighbourhoods and its index."""
    second = Items.of([reference], boundary.device)
    index = cache(partial(quads.QuadIndex, second))
    places = []
    for query, prior in zip(queries, priors, strict=True):
        first = Items.of([query], boundary.device)
        search = Search(Problem.of_points(first, second, noise), options, prior)
        outcome = Outcome(search.run(_attempts(search, index)), boundary)
        places.append(Located(outcome, partial(_place, query, reference)).location())
    return places


def take_both(
    query: Array | Nested, reference: Array | Nested, name: str, preset: str, device: Device
) -> tuple[Boundary, Floats, Floats]:
    """Check what both ways to locate share."""
    require_one_of(preset, "preset", ("default", "classic"))
    boundary = Boundary.of(query, reference, device=device, work=0)
    points = take_points(reference, name, (2,), LEAST_PAIRS, MOST_POINTS).copy()
    return boundary, _take_query(query, points), points


def _take_query(query: Array | Nested, reference: Floats) -> Floats:
    points = take_points(query, "query", (2,), LEAST_PAIRS, MOST_POINTS).copy()
    if len(points) * max(len(points), len(reference)) > MOST_PAIRS:
        raise ValueError(
            f"{len(points):,} points by {len(reference):,} pass the limit of {MOST_PAIRS:,} pairs. Keep the strongest."
        )
    return points


def _place(query: Floats, reference: Floats, outcome: Outcome) -> Place:
    state = outcome.state[0]
    motion, transform = outcome.transforms[0]
    published = measures(query, reference[state], state)
    return Place(outcome.give(state.copy()), transform, outcome.evidence(0), *published, math.nan, motion)


def _attempts(search: Search, index: Callable[[], quads.QuadIndex]) -> Iterator[Hypotheses]:
    """From the frames of neighbours. Then, for a query that leaves out most points, from all baselines.

    In a large map, the places that its index suggests come first.
    """
    problem = search.problem
    remoteness = problem.first.position.norm(dim=2)  # A point at the patch's rim has lost half of its neighbours.
    if problem.second.counts[0] >= quads.LEAST_POINTS and problem.first.counts[0] > 3:
        rows = next(anchor_sets(problem, remoteness))
        columns = index().shortlist(problem.first, rows[0].numpy(force=True))
        yield from from_shortlist(search, rows, upload(columns[None], rows.device))
    yield from from_neighbourhoods(search, remoteness, 1)
    if problem.second.counts[0] <= _MOST_FOR_ALL_BASELINES:
        yield _from_baselines(search, remoteness[0].argsort())


def _from_baselines(search: Search, central: torch.Tensor) -> Hypotheses:
    """Long baselines of the query, from the rim to one of the farthest points, laid on every two reference points."""
    problem = search.problem
    options = search.options
    query, reference = (torch.view_as_complex(items.position[0]) for items in (problem.first, problem.second))
    noise = float(problem.least_noise if problem.is_noise_known else _ASSUMED_NOISE * problem.grain)
    raster = Raster.of(problem.second.position[0], problem.second.spacing[0], noise)

    # As complex numbers, a similarity is z -> origin + turn * (z - start).
    origin = reference.repeat_interleave(len(reference))
    matrices = []
    for sign in (1, -1) if options.allow_mirror else (1,):
        points = torch.complex(query.real, sign * query.imag)
        probes = points[central[:: len(query) // _PROBES + 1]]
        for count, start in enumerate(central.flip(0)[:_BASELINES]):
            two_farthest = (points - points[start]).abs().topk(2).indices
            end = two_farthest[count % 2]
            turn = (reference - reference[:, None]) / (points[end] - points[start])
            turn = turn.flatten().nan_to_num(0, 0, 0)
            landed = origin[:, None] + turn[:, None] * (probes - points[start])
            is_resolved = turn.abs() * problem.first.spacing.median() > 3 * raster.blur
            score = raster.at(torch.view_as_real(landed)).sum(1) * is_resolved
            best = score.topk(_KEPT).indices
            linear = turning(turn[best] + 1e-9)
            linear[..., 1] *= sign
            matrices.append(homogeneous(linear, problem.first.position[0, start], torch.view_as_real(origin[best])))
    motion = MOTIONS["similarity"] if len(options.motions) > 1 else options.searched
    spread = 2 * noise / float(problem.grain)
    tries = float(_BASELINES * len(reference) ** 2)
    return Hypotheses(motion, torch.cat(matrices)[None], spread=spread, tries=tries)
