"""Finds a scene's heights and its pointing error, from tie points at a few sites."""

import math
from dataclasses import dataclass

import numpy as np

from hopmatch.cameras.heights.grid import Box
from hopmatch.cameras.heights.pair import Heights, SatellitePair
from hopmatch.cameras.heights.ties import Ties, coarse_ties
from hopmatch.cameras.rpc import Points

MOST_POINTING = 128  # Pixels. Vendors state errors of 5 to 50 m.
DRIFT = 12  # Pixels by which the pointing error of a part may differ from the scene's.

_SPREAD = np.array([0.7548776662, 0.5698402910])  # Steps of the R2 sequence, which covers a square evenly.
# The rest are rough choices.
_SITE = 1024  # Pixels a side ...
_LEAST_SITE = 400  # ... and the fewest, to which small bounds are widened if the images allow.
_ENOUGH = 9  # Sites with tie points ...
_MOST_SITES = 64  # ... of at most so many that are tried.
_SLACK = 0.15  # Of a range, on each side, for summits and hollows between the tie points ...
_LEAST_SLACK = 24  # ... and these pixels of parallax more, for trees and houses.


@dataclass(frozen=True)
class Survey:
    """What the sites show.

    Attributes:
        heights: The range of their ground, with some slack.
        usual_height: Its median.
        overlap: Around what both images show at those heights.
        pointing: Metres on the ground by which the second camera misses, across the direction of parallax.
    """

    heights: Heights
    usual_height: float
    overlap: Box
    pointing: float


def survey(pair: SatellitePair, bounds: Box | None) -> Survey:
    """Look within the overlap and any `bounds`, or raise an error if nothing matches there."""
    wanted = {slab: _region(pair, slab, bounds) for slab in pair.slabs()}
    regions = {slab: shared for slab, shared in wanted.items() if shared}
    if not regions:
        raise _outside(pair)
    side = _SITE * pair.pixel
    least = min(_LEAST_SITE, *pair.first.size, *pair.second.size) * pair.pixel
    count = max(math.prod(np.ceil(shared.size / side - 0.25).clip(min=1)) for shared in regions.values())

    found: list[Ties] = []
    successes = 0
    for index in range(min(int(count), _MOST_SITES)):
        share = (0.5 + index * _SPREAD) % 1
        tried = (
            coarse_ties(pair, _site(shared, share, least, side), slab, 0, MOST_POINTING)
            for slab, shared in regions.items()
        )
        here = [ties for ties in tried if ties]
        found += here
        successes += bool(here)
        if successes == _ENOUGH:
            break
    if not found:
        raise ValueError(
            f"Nothing in {pair.first.name} matches {pair.second.name} at heights of {pair.limits[0]:.0f} to "
            f"{pair.limits[1]:.0f} m. They may show only cloud or water, or their RPCs may be off by more than "
            f"{MOST_POINTING} pixels. Give the bounds of some clear land, or other heights."
        )

    def agreeing(one: Ties) -> list[Ties]:
        return [other for other in found if abs(other.pointing - one.pointing) <= DRIFT * pair.pixel]

    ground = max(map(agreeing, found), key=lambda group: sum(len(ties.heights) for ties in group))
    heights = np.concatenate([ties.heights for ties in ground])
    pointing = np.concatenate([np.full(len(ties.heights), ties.pointing) for ties in ground])
    spanned = with_slack(pair, heights)
    overlap = pair.overlap(spanned) or Box.around(np.concatenate([shared.corners for shared in regions.values()]))
    return Survey(spanned, float(np.median(heights)), overlap, float(np.median(pointing)))


def with_slack(pair: SatellitePair, heights: Points) -> Heights:
    """The range to match, for ground whose tie points have these heights."""
    slack = _SLACK * np.ptp(heights) + _LEAST_SLACK * pair.rise
    return pair.limited((heights.min() - slack, heights.max() + slack))


def _region(pair: SatellitePair, heights: Heights, bounds: Box | None) -> Box | None:
    """The part of the overlap that is wanted."""
    shared = pair.overlap(heights)
    return shared.within(bounds) if shared and bounds else shared


def _outside(pair: SatellitePair) -> ValueError:
    shared = pair.overlap(pair.limits)
    within = f", which lies within {' '.join(f'{edge:.0f}' for edge in shared)}" if shared else ""
    return ValueError(
        f"The bounds hold nothing of the images' overlap{within}. Give west, south, east and north in {pair.crs}."
    )


def _site(shared: Box, share: Points, least: float, most: float) -> Box:
    size = shared.size.clip(least, most)
    spare = shared.size - size
    corner = np.array(shared[:2]) + np.where(spare > 0, share, 0.5) * spare
    return Box(*corner, *(corner + size))
