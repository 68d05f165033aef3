"""Keeps the putative matches that one motion explains."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Generic, cast, overload

import numpy as np
import torch
from numpy.typing import NDArray

from hopmatch._arrays import Array, ArrayT, Boundary, Device, Floats
from hopmatch._calls import public
from hopmatch._checks import positive_number
from hopmatch.solvers.base import Solver
from hopmatch.solvers.solution import Solution
from hopmatch.spatial import putative
from hopmatch.spatial.batches import in_batches, paired_lists
from hopmatch.spatial.inputs import finite_points, is_list_of_sets
from hopmatch.spatial.items import Items, padded, upload
from hopmatch.spatial.kinds import ArrayKind, Nested
from hopmatch.spatial.listed import listed, options_for_lists
from hopmatch.spatial.match import Match, read_match
from hopmatch.spatial.motions import MotionName
from hopmatch.spatial.priors import GivenPrior, GivenPriors, take_prior
from hopmatch.spatial.search import Options, Search
from hopmatch.spatial.transform import Transform
from hopmatch.spatial.trimming import trimmed
from hopmatch.spatial.verdict import Verdict

MOST_MATCHES = 200_000
_LEAST_MATCHES = 4  # That differ. Fewer fit some motion whatever they are.
_NO_CONFLICT = 4.0  # A room, in radii, so large that two groups of right matches do not count as rivals.
# Odd multipliers for a hash: one for each coordinate of a match, and a last for all.
_MIXERS = np.random.default_rng(0).integers(2**63, size=7, dtype=np.uint64) * np.uint64(2) + np.uint64(1)


@dataclass(frozen=True, eq=False)
class VerifiedMatches(Generic[ArrayKind]):
    """What `verify_matches` found. Where it is nothing, no match is an inlier and the transform is the identity.

    Attributes:
        inliers: (N,) bool: the matches that the transform explains.
        transform: From `first` to `second`.
        motion: The name of its family, or None without inliers.
        verdict: "found", "ambiguous", "mirror image" or "not beyond chance".
        evidence: The estimated odds against chance, in powers of ten. `found` needs 3.
    """

    inliers: ArrayKind
    transform: Transform[ArrayKind]
    motion: str | None
    verdict: Verdict
    evidence: float
    _match: Match | None = field(repr=False)  # Of the different matches ...
    _copy_of: Array = field(repr=False)  # ... and which of them each of the caller's is.

    @property
    def found(self) -> bool:
        """Whether one motion explains more of the matches than chance does."""
        return self.verdict == "found"

    @cached_property
    def confidence(self) -> ArrayKind:
        """(N,) float32 from 0 to 1: the graded output of each inlier, and 0 for the others."""
        if self._match is None:
            inliers = self.inliers
            zeros = inliers.float() if isinstance(inliers, torch.Tensor) else inliers.astype(np.float32)
            return cast(ArrayKind, zeros)  # Either branch keeps the kind.
        return self._match.confidence[self._copy_of]

    @property
    def network(self) -> Solution | None:
        """The neurons of the different matches, with both outputs. None if there were too few to run it."""
        return None if self._match is None else self._match.network


@dataclass(frozen=True, eq=False)
class _Putative:
    """Matches without repeats, in a fixed random order, and which of them each of the caller's is."""

    first: Floats
    second: Floats
    copy_of: NDArray[np.intp]
    prior: Transform | None

    @staticmethod
    def of(first: Array, second: Array, prior: GivenPrior | None) -> "_Putative":
        source = finite_points(first, "first", (2, 3), MOST_MATCHES)
        target = finite_points(second, "second", (2, 3), MOST_MATCHES)
        if source.shape != target.shape:
            raise ValueError(
                f"Row i of `first` must be matched with row i of `second`, but their shapes are {source.shape} and "
                f"{target.shape}. For points that are not matched yet, use `match_points`."
            )
        keys = _hashes(np.concatenate([source, target], 1))
        _, kept, copy_of = np.unique(keys, return_index=True, return_inverse=True)
        near = None if prior is None else take_prior(prior, source.shape[1])
        return _Putative(source[kept], target[kept], copy_of, near)

    @property
    def is_enough(self) -> bool:
        if len(self.first) < _LEAST_MATCHES:
            return False
        return all(np.ptp(points, axis=0).any() for points in (self.first, self.second))


def _hashes(rows: Floats) -> NDArray[np.uint64]:
    """(N,) of the bits of each row. Sorting by them both shuffles the rows and brings repeats together."""
    mixed = rows.view(np.uint64) * _MIXERS[: rows.shape[1]]
    folded = mixed ^ (mixed >> np.uint64(29))
    return (folded * _MIXERS[-1]).sum(1)


@overload
def verify_matches(
    first: ArrayT | Nested, second: ArrayT | Nested, noise: float | None = ..., motion: MotionName = ..., *,
    prior: GivenPriors = ..., allow_mirror: bool = ..., solver: Solver | None = ..., trace: bool = ...,
    device: Device = ...,
) -> VerifiedMatches[ArrayT]: ...  # fmt: skip


@overload
def verify_matches(
    first: Sequence[ArrayT], second: ArrayT | Sequence[ArrayT], noise: float | None = ..., motion: MotionName = ...,
    *, prior: GivenPriors = ..., allow_mirror: bool = ..., solver: Solver | None = ..., trace: bool = ...,
    device: Device = ...,
) -> list[VerifiedMatches[ArrayT]]: ...  # fmt: skip


@overload
def verify_matches(
    first: ArrayT, second: Sequence[ArrayT], noise: float | None = ..., motion: MotionName = ..., *,
    prior: GivenPriors = ..., allow_mirror: bool = ..., solver: Solver | None = ..., trace: bool = ...,
    device: Device = ...,
) -> list[VerifiedMatches[ArrayT]]: ...  # fmt: skip


@public
def verify_matches(
    first: Array | Nested | Sequence[Array],
    second: Array | Nested | Sequence[Array],
    noise: float | None = None,
    motion: MotionName = "auto",
    *,
    prior: GivenPriors = None,
    allow_mirror: bool = False,
    solver: Solver | None = None,
    trace: bool = False,
    device: Device = None,
) -> VerifiedMatches | list[VerifiedMatches]:
    """Keep the putative matches that one motion explains, even where only a few in a hundred are right.

    Args:
        first: (N, 2) or (N, 3) points, or (N, 1, 2) as OpenCV gives them. A list of such sets, or a batch (B, N, 2),
            is solved together.
        second: The same shape. Row i is said to match row i of `first`.
        noise: The standard deviation of a right match along each axis, in the units of `second`. No inlier is off by
            more than four times that. Measured if left out.
        motion: The family of the transform. "auto" takes the simplest that explains the inliers, and in space at
            least a rigid one.
        prior: A Transform or its matrix, near which the answer lies, or a list with one or None for each set.
        allow_mirror: Also accept a mirror image, in the plane.
        solver: Replaces the dynamics of the networks.
        trace: Record each sweep in `.network.trace`.
        device: Where to compute.

    Returns:
        VerifiedMatches, or for a list or a batch a list of them. With too few matches, or where chance explains them
        as well, `found` is false.

    Raises:
        ValueError: For shapes that differ, NaN or infinity, or more than 200,000 matches.

    Example:
        >>> import numpy as np
        >>> import hopmatch as hm
        >>> first, second = np.random.default_rng(0).uniform(0, 500, (2, 200, 2))
        >>> second[:40] = first[:40] + 20
        >>> verified = hm.verify_matches(first, second)
        >>> verified.motion, int(verified.inliers.sum())
        ('translation', 40)
    """
    noise = None if noise is None else positive_number(noise, "noise")
    first, second = _unstacked(first), _unstacked(second)
    given = paired_lists(first, second, prior, is_list_of_sets)
    boundary = Boundary.of(*(points for pair in given for points in pair[:2]), device=device, work=0)
    sets = [_Putative.of(*pair) for pair in given]

    def solve(places: list[int]) -> Sequence[Match | None]:
        batch = [sets[at] for at in places]
        options = Options.of(motion, batch[0].first.shape[1], allow_mirror, solver, trace)
        return _solve(batch, noise, options, boundary) if batch[0].is_enough else [None] * len(batch)

    sizes = [putative.size_of(*matches.first.shape) for matches in sets]
    kinds = [(matches.first.shape[1], matches.is_enough, matches.prior is not None) for matches in sets]
    solved = in_batches(sizes, kinds, boundary.device, solve)
    results = [_verified(match, matches, boundary) for match, matches in zip(solved, sets, strict=True)]
    return results if is_list_of_sets(first) or is_list_of_sets(second) else results[0]


def _unstacked(points: Array | Nested | Sequence[Array]) -> Array | Nested | Sequence[Array]:
    """A batch (B, N, D) as a list. OpenCV's (N, 1, 2) is one set."""
    if isinstance(points, np.ndarray | torch.Tensor) and points.ndim == 3 and points.shape[1] != 1:
        return list(points)
    return points


def _solve(sets: Sequence[_Putative], noise: float | None, options: Options, boundary: Boundary) -> list[Match]:
    first = Items.of([matches.first for matches in sets], boundary.device)
    second = Items.of([matches.second for matches in sets], boundary.device)
    # Row i has only column i on its list.
    column = upload(padded([np.arange(count, dtype=np.int32) for count in first.counts], -1), boundary.device)
    worth = first.position.new_zeros((len(sets), 1))
    problem = listed(first, second, noise, column[..., None], worth)
    problem = replace(problem, room=_NO_CONFLICT * problem.doubt)
    options = options_for_lists(options, first.points.shape[2])
    search = Search(problem, options, [matches.prior for matches in sets if matches.prior] or None)
    rows = torch.arange(min(column.shape[1], putative.MOST_MATCHES), device=boundary.device).expand(len(sets), -1)
    outcome = trimmed(search.run(putative.hypotheses(search, rows)), boundary, noise)
    return [read_match(Match, outcome, at) for at in range(len(sets))]


def _verified(match: Match | None, given: _Putative, boundary: Boundary) -> VerifiedMatches:
    copy_of = boundary.give(torch.from_numpy(given.copy_of))
    if match is None:
        identity = Transform(boundary.give(torch.eye(given.first.shape[1] + 1, dtype=torch.float64)))
        return VerifiedMatches(copy_of < 0, identity, None, "not beyond chance", 0.0, None, copy_of)
    inliers = match.assignment[copy_of] >= 0
    return VerifiedMatches(inliers, match.transform, match.motion, match.verdict, match.evidence, match, copy_of)
