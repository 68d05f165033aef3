"""The result of matching regions."""

from dataclasses import dataclass, field

from hopmatch.spatial.match import Match
from hopmatch.surfaces.regions import Regions


@dataclass(frozen=True, eq=False)
class SurfaceMatch(Match):
    """A Match of regions, which also knows where one region is several on the other side."""

    _regions: tuple[Regions, Regions] = field(repr=False)
