"""What two cameras say before any pixel is read."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.spatial import ConvexHull

from hopmatch.cameras.heights.grid import Box
from hopmatch.cameras.rpc import Points, RpcImage, utm_zone

Heights = tuple[float, float]  # The least and the most, in metres.

_LAND = -600.0, 9000.0  # All of it lies between these heights.
_BEYOND_RPCS = 1.5  # Vendors fit RPCs to about the terrain's heights, so those sought pass theirs by this factor ...
_LEAST_REACH = 500.0  # ... and reach at least this many metres each way.
_LEAST_BASELINE = 0.02  # Base to height. A pixel of parallax is then a height of 50 pixels.
_SLAB = 1024  # Pixels of parallax that are searched at once, which bounds the windows that are read.
_OUTLINE = 129  # Points along each edge of an image ...
_THINNING = 32  # ... of which so few, with the corners, give its shape.
_LEVELS = 3, 400  # The fewest and the most heights at which the footprints are compared, within a range.
_FARTHEST = 5.0  # Degrees of arc between two centres. No scene is that long, and no one map would serve both.


@dataclass(frozen=True)
class SatellitePair:
    """Two images of the same ground.

    Attributes:
        first: Its camera places the result.
        second: Its pointing is corrected.
        crs: The map on which all work is done.
        limits: No height outside them is sought.
        pixel: The mean ground sampling distance, at which the images are matched.
        baseline: The ratio of base to height: metres of parallax for a metre of height.
    """

    first: RpcImage
    second: RpcImage
    crs: str
    limits: Heights
    pixel: float
    baseline: float

    @staticmethod
    def of(first: RpcImage, second: RpcImage, crs: str | None, heights: Heights | None) -> "SatellitePair":
        """The pair, or an error if it cannot give heights."""
        limits = heights or _heights_of_rpcs(first, second)
        level = float(np.clip(first.rpc.height_off, *limits))
        if _degrees_between(first.centre(level), second.centre(level)) > _FARTHEST:
            raise _no_overlap(first, second, limits)
        smaller = min(first, second, key=lambda image: math.prod(image.size))
        crs = crs or utm_zone(*smaller.centre(level))
        centres = [(image, np.append(image.centre(level, crs), level)) for image in (first, second)]
        pixel = np.mean([image.pixel_size(centre, crs) for image, centre in centres])
        pair = SatellitePair(first, second, crs, limits, float(pixel), math.nan)

        shared = pair.overlap(limits)
        if shared is None:
            raise _no_overlap(first, second, limits)
        middle = np.append(shared.corners.mean(0), level)
        baseline = float(np.linalg.norm(first.lean(middle, crs) - second.lean(middle, crs)))
        if baseline < _LEAST_BASELINE:
            raise ValueError(
                f"The baseline is too small: {first.name} and {second.name} look from directions only "
                f"{math.degrees(baseline):.2f} degrees apart, and heights need {math.degrees(_LEAST_BASELINE):.1f}. "
                "Use two images of a stereo acquisition, best 10 to 35 degrees apart."
            )
        return SatellitePair(first, second, crs, limits, pair.pixel, baseline)

    @property
    def rise(self) -> float:
        """The metres of height in a pixel of parallax."""
        return self.pixel / self.baseline

    def slabs(self) -> list[Heights]:
        """The limits, cut into ranges that can each be searched at once. The lowest comes first."""
        count = math.ceil((self.limits[1] - self.limits[0]) / (_SLAB * self.rise))
        return list(pairwise(np.linspace(*self.limits, count + 1).tolist()))

    def slab_around(self, height: float) -> Heights:
        return height - _SLAB * self.rise / 2, height + _SLAB * self.rise / 2

    def limited(self, heights: Heights) -> Heights:
        low, high = np.clip(heights, *self.limits).tolist()
        return low, high

    def overlap(self, heights: Heights) -> Box | None:
        """Around all the ground that both images show, if it lies at such heights."""
        # From one level to the next, the footprints slide by less than half the smaller one.
        step = min(*self.first.size, *self.second.size) * self.pixel / 4
        levels = np.clip(math.ceil((heights[1] - heights[0]) / step) + 1, *_LEVELS)
        shared = []
        for height in np.linspace(*heights, levels):
            share = (height - self.limits[0]) / (self.limits[1] - self.limits[0])
            first, second = (low + share * (high - low) for low, high in self._outlines)  # Lines of sight are straight.
            shared += [_inside(first, second), _inside(second, first)]
        points = np.concatenate(shared)
        return Box.around(points) if len(points) and np.ptp(points, axis=0).min() > 0 else None

    @cached_property
    def _outlines(self) -> list[list[Points]]:
        """Each image's edge on the map, at both limits."""
        along = np.linspace(0, 1, _OUTLINE)
        edges = [np.column_stack([along, np.full(_OUTLINE, side)]) for side in (0, 1)]
        unit = np.concatenate([*edges, *(edge[:, ::-1] for edge in edges)])
        images = self.first, self.second
        return [[image.localize(unit * image.size, height, self.crs) for height in self.limits] for image in images]


def _heights_of_rpcs(*images: RpcImage) -> Heights:
    ends = [
        image.rpc.height_off + sign * max(_BEYOND_RPCS * abs(image.rpc.height_scale), _LEAST_REACH)
        for image in images
        for sign in (-1, 1)
    ]
    low, high = np.clip([min(ends), max(ends)], *_LAND).tolist()
    return (low, high) if low < high else _LAND


def _degrees_between(first: Points, second: Points) -> float:
    """The arc between two (longitude, latitude)."""
    east, north = np.radians([first, second]).T
    cosine = np.sin(north).prod() + np.cos(north).prod() * np.cos(east[0] - east[1])
    return math.degrees(math.acos(np.clip(cosine, -1, 1)))


def _inside(points: Points, outline: Points) -> Points:
    """Those of the points that the outline's hull holds, to a millimetre."""
    origin = outline[0]
    sides = ConvexHull(outline.reshape(4, _OUTLINE, 2)[:, ::_THINNING].reshape(-1, 2) - origin).equations
    return points[((points - origin) @ sides[:, :2].T + sides[:, 2] <= 1e-3).all(1)]


def _no_overlap(first: RpcImage, second: RpcImage, heights: Heights) -> ValueError:
    centres = (image.centre(image.rpc.height_off) for image in (first, second))
    places = " and ".join(f"({longitude:.4f}, {latitude:.4f})" for longitude, latitude in centres)
    return ValueError(
        f"{first.name} and {second.name} do not overlap at heights of {heights[0]:.0f} to {heights[1]:.0f} m: their "
        f"RPCs put their centres at the longitudes and latitudes {places}. Use two images of the same ground. "
        "An image that was cropped needs RPCs that were moved with it, as gdal_translate does."
    )
