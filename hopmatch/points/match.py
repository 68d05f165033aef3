"""The public point matching call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import overload

from hopmatch._arrays import Array, ArrayT, Boundary, Device
from hopmatch._calls import public
from hopmatch._checks import positive_number
from hopmatch.points.descriptors import take_descriptors
from hopmatch.points.pairing import LEAST_FEATURES, MOST_BY_LAYOUT, Pair, pair_up
from hopmatch.solvers.base import Solver
from hopmatch.spatial import neighbourhoods
from hopmatch.spatial.batches import in_batches, paired_lists
from hopmatch.spatial.inputs import is_list_of_sets, refuse_collinear, take_points
from hopmatch.spatial.kinds import Nested
from hopmatch.spatial.match import Match
from hopmatch.spatial.motions import MotionName
from hopmatch.spatial.priors import GivenPrior, GivenPriors, take_prior
from hopmatch.spatial.search import Options

MOST_DESCRIBED = 200_000  # Points a side.
Described = Array | Sequence[Array]  # The descriptors of one set of points, or of each of a list.


@overload
def match_points(
    first: ArrayT | Nested, second: ArrayT | Nested, noise: float | None = ..., *, motion: MotionName = ...,
    descriptors: tuple[Described, Described] | None = ..., prior: GivenPriors = ..., allow_mirror: bool = ...,
    solver: Solver | None = ..., trace: bool = ..., device: Device = ...,
) -> Match[ArrayT]: ...  # fmt: skip


@overload
def match_points(
    first: Sequence[ArrayT], second: ArrayT | Sequence[ArrayT], noise: float | None = ..., *,
    motion: MotionName = ..., descriptors: tuple[Described, Described] | None = ..., prior: GivenPriors = ...,
    allow_mirror: bool = ..., solver: Solver | None = ..., trace: bool = ..., device: Device = ...,
) -> list[Match[ArrayT]]: ...  # fmt: skip


@overload
def match_points(
    first: ArrayT, second: Sequence[ArrayT], noise: float | None = ..., *, motion: MotionName = ...,
    descriptors: tuple[Described, Described] | None = ..., prior: GivenPriors = ..., allow_mirror: bool = ...,
    solver: Solver | None = ..., trace: bool = ..., device: Device = ...,
) -> list[Match[ArrayT]]: ...  # fmt: skip


@public
def match_points(
    first: Array | Nested | Sequence[Array],
    second: Array | Nested | Sequence[Array],
    noise: float | None = None,
    *,
    motion: MotionName = "auto",
    descriptors: tuple[Described, Described] | None = None,
    prior: GivenPriors = None,
    allow_mirror: bool = False,
    solver: Solver | None = None,
    trace: bool = False,
    device: Device = None,
) -> Match | list[Match]:
    """Pair two sets of points in the plane or in space, under any rotation, with outliers on both sides.

    Args:
        first: (n, 2) or (n, 3), or a list of such sets.
        second: (m, 2) or (m, 3), or a list as long as the first. One set serves all of the other side's.
        noise: The standard deviation, along each axis, of a pair's offset, in the units of `second`. Measured if
            left out.
        motion: The family of the transform. "auto" takes the simplest that explains the pairs.
        descriptors: (n, F) and (m, F), each a list where its points are. Partners are near in Euclidean distance.
        prior: A Transform or its matrix, near which the answer lies, or a list with one or None for each pair.
        allow_mirror: Also accept a mirror image.
        solver: Replaces the dynamics of the networks.
        trace: Record each sweep in `.network.trace`.
        device: Where to compute.

    Returns:
        A Match, or for lists a list of them. Where nothing matches, its `found` is false.

    Raises:
        ValueError: For fewer than 3 points, points that are not finite or all in one place, a `first` along one line
            in space, or shapes and lists that do not agree. Also for over 6,000 points a side, or 200,000 with
            descriptors of 8 numbers or more.

    Example:
        >>> import numpy as np
        >>> import hopmatch as hm
        >>> points = np.random.default_rng(0).uniform(0, 1, (40, 2))
        >>> match = hm.match_points(points[:30], points[10:] + 5)
        >>> match.motion, match.assignment[8:13].tolist()
        ('translation', [-1, -1, 0, 1, 2])
    """
    noise = None if noise is None else positive_number(noise, "noise")
    given = paired_lists(first, second, prior, is_list_of_sets)
    are_lists = is_list_of_sets(first), is_list_of_sets(second)
    boundary = Boundary.of(*(points for pair in given for points in pair[:2]), device=device, work=0)
    most = MOST_BY_LAYOUT if descriptors is None else MOST_DESCRIBED
    pairs = [_take_pair(*pair, most) for pair in given]
    if descriptors is not None:
        counts = [(len(pair.first), len(pair.second)) for pair in pairs]
        described = take_descriptors(descriptors, counts, are_lists, boundary)
        pairs = [replace(pair, descriptors=both) for pair, both in zip(pairs, described, strict=True)]
    if any(pair.features < LEAST_FEATURES and not pair.is_small for pair in pairs):
        raise ValueError(
            f"Descriptors of fewer than {LEAST_FEATURES} numbers serve up to {MOST_BY_LAYOUT:,} points. "
            "Keep the strongest."
        )

    def solve(places: list[int]) -> list[Match]:
        options = Options.of(motion, pairs[places[0]].first.shape[1], allow_mirror, solver, trace)
        return pair_up([pairs[at] for at in places], noise, options, boundary)

    sizes = [neighbourhoods.size_of(len(pair.first), *pair.second.shape) for pair in pairs]
    matches = in_batches(sizes, [pair.kind for pair in pairs], boundary.device, solve)
    return matches if any(are_lists) else matches[0]


def _take_pair(first: Array, second: Array, prior: GivenPrior | None, most: int) -> Pair:
    rows = take_points(first, "first", axes=(2, 3), least=3, most=most)
    axes = rows.shape[1]
    columns = take_points(second, "second", axes=(axes,), least=3, most=most)
    if axes == 3:
        refuse_collinear(rows, "first")
    return Pair(rows, columns, None if prior is None else take_prior(prior, axes))
