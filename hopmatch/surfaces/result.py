"""The result of matching regions."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from hopmatch._arrays import Array
from hopmatch._calls import public
from hopmatch.spatial.match import Match
from hopmatch.spatial.outcome import Outcome
from hopmatch.surfaces.parts import Parts, splits_and_merges
from hopmatch.surfaces.regions import Regions


@dataclass(frozen=True, eq=False)
class SurfaceMatch(Match[Array]):
    """A Match of regions, which also knows where one region is several on the other side.

    Under the transform, a region is a part of another if over half of it lies there. Two or more parts make up that
    region if they cover over half of it. `assignment` stays one-to-one, and may pair the whole with one of them.

    Its arrays are tensors if the regions were made from tensors, and else NumPy's.

    Attributes:
        assignment: (n,) int64: each scene region's place among the model's, or -1. One-to-one.
        similarity: From 0 to 1: the share of both sides' regions that are paired, less for pairs that fit badly.
        transform: From the scene to the model.
        motion: The name of its family, or None where nothing is paired.
        verdict: "found", "ambiguous", "mirror image", "not beyond chance", or in the classic preset "not checked".
        evidence: The estimated odds against chance, in powers of ten. `found` needs 3.

    Example:
        >>> import numpy as np
        >>> import hopmatch as hm
        >>> labels = np.array([[1, 1, 2, 3], [4, 1, 2, 3], [4, 5, 5, 3]]).repeat(9, 0).repeat(9, 1)
        >>> finer = labels.copy()
        >>> finer[:3, -9:] = 6
        >>> match = hm.match_surfaces(hm.Regions.from_labels(labels), hm.Regions.from_labels(finer))
        >>> match.splits, match.merges
        ({2: (2, 5)}, {})
    """

    _regions: tuple[Regions, Regions] = field(repr=False)

    @property
    def splits(self) -> Parts:
        """The place of each scene region that is several in the model, with their places. Empty without pairs."""
        return self._parts[0]

    @property
    def merges(self) -> Parts:
        """The place of each model region that is several in the scene, with their places. Empty without pairs."""
        return self._parts[1]

    @cached_property
    @public
    def _parts(self) -> tuple[Parts, Parts]:
        if not (self.assignment >= 0).any():
            return {}, {}
        return splits_and_merges(*self._regions, self.transform)


class Solved(NamedTuple):
    """A match, with its batch and its place there."""

    outcome: Outcome
    at: int
    match: SurfaceMatch
