"""The heights of one part of the map."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hopmatch.cameras.heights import dense
from hopmatch.cameras.heights.frame import Frame
from hopmatch.cameras.heights.grid import Box, Grid
from hopmatch.cameras.heights.pair import Heights, SatellitePair
from hopmatch.cameras.heights.survey import DRIFT, Survey, with_slack
from hopmatch.cameras.heights.ties import Ties, coarse_ties, find_ties
from hopmatch.stereo import survey as ranges
from hopmatch.stereo.pair import take_pair
from hopmatch.stereo.pipeline import Preset

_MOST_SIDE = 1024  # Pixels, over which parallax keeps its direction well enough.
_LEAST_SIDE = 128
_BYTES_PER_PIXEL = 150  # Of a frame, at the peak of refining.
_FRAME_PER_TILE = 3  # A frame is turned against the map, and has margins.
_ROWS = 3  # Each way, in which the pointing error is sought at full size ...
_STRIDE = 32  # ... with patches so far apart.
_BAND = 128  # Rows that are triangulated at once.


@dataclass(frozen=True)
class TileMatcher:
    """All that the heights of a tile depend on.

    Attributes:
        pair: The images.
        scene: Where each tile starts to look for its own heights and pointing error.
        preset: Of the stereo matcher.
        memory_budget: Bytes.
    """

    pair: SatellitePair
    scene: Survey
    preset: Preset
    memory_budget: float

    def tiles(self, grid: Grid) -> list[Grid]:
        side = np.clip(math.sqrt(self.memory_budget / _BYTES_PER_PIXEL / _FRAME_PER_TILE), _LEAST_SIDE, _MOST_SIDE)
        return grid.split(max(1, round(side * self.pair.pixel / grid.resolution)))

    def bands(self, tile: Grid, device: str | None) -> NDArray[np.float32]:
        """(2, H, W): height and confidence, NaN where nothing was measured."""
        west, south, east, north = tile.box
        rim = tile.resolution / 2  # A cell also averages points from beyond its edges.
        ground = Box(west - rim, south - rim, east + rim, north + rim)
        frame, pointing = self._first_frame(ground)
        if self._must_split(tile, frame):
            return self._in_parts(tile, device)

        left, right = frame.left(), frame.right(pointing)
        if left.isnan().all() or right.isnan().all():
            return np.full((2, *tile.shape), np.nan, np.float32)
        if ties := find_ties(frame, left, right, pointing, _ROWS, _STRIDE):
            pointing = ties.pointing
            right = frame.right(pointing)
        heights = self._with_outliers(frame, left, right, device)
        if heights != frame.heights:
            frame = Frame.of(self.pair, ground, heights)
            if self._must_split(tile, frame):
                return self._in_parts(tile, device)
            left, right = frame.left(), frame.right(pointing)

        match = partial(dense.matched, preset=self.preset, memory_budget=self.memory_budget, device=device)
        points = _points(frame, dense.measure(left, right, frame.disparities, match))
        points = points[:, (points[2] >= self.pair.limits[0]) & (points[2] <= self.pair.limits[1])]
        return tile.averaged(points[:2], points[2:], frame.pixel)

    def _must_split(self, tile: Grid, frame: Frame) -> bool:
        """Great relief widens a frame. A smaller tile has less of both."""
        can_split = max(tile.shape) > 1 and tile.box.size.max() > 2 * _LEAST_SIDE * self.pair.pixel
        return can_split and math.prod(frame.shape) * _BYTES_PER_PIXEL > self.memory_budget

    def _in_parts(self, tile: Grid, device: str | None) -> NDArray[np.float32]:
        bands = np.empty((2, *tile.shape), np.float32)
        for part in tile.split(math.ceil(max(tile.shape) / 2)):
            bands[:, *tile.place_of(part)] = self.bands(part, device)
        return bands

    def _first_frame(self, ground: Box) -> tuple[Frame, float]:
        """That of the ground's tie points, with their pointing error. Without any, the scene's stand in."""
        found = self._ties(ground)
        if found:
            heights = with_slack(self.pair, np.concatenate([ties.heights for ties in found]))
            return Frame.of(self.pair, ground, heights), max(found, key=lambda ties: len(ties.heights)).pointing
        low, high = np.clip(self.scene.heights, *self.pair.slab_around(self.scene.usual_height)).tolist()
        return Frame.of(self.pair, ground, (low, high)), self.scene.pointing

    def _ties(self, ground: Box) -> list[Ties]:
        """Those of the slab nearest the scene's usual height that has any, and of the next while they do too."""
        slabs = self.pair.slabs()
        seen: dict[int, Ties | None] = {}

        def look(index: int) -> Ties | None:
            if index not in seen:
                seen[index] = coarse_ties(self.pair, ground, slabs[index], self.scene.pointing, DRIFT)
            return seen[index]

        order = np.argsort(abs(np.mean(slabs, 1) - self.scene.usual_height)).tolist()
        start = next(filter(look, order), None)
        if start is None:
            return []
        for onward in range(start - 1, -1, -1), range(start + 1, len(slabs)):
            for index in onward:
                if not look(index):
                    break
        return [ties for ties in seen.values() if ties]

    def _with_outliers(self, frame: Frame, left: Tensor, right: Tensor, device: str | None) -> Heights:
        """The frame's heights, widened for towers and ravines that are too narrow to have tie points."""
        views = take_pair(left.numpy(), right.numpy(), None, None, None, device)
        low, high = ranges.required(ranges.survey(views, otherwise=frame.disparities).disparities)
        lowest, highest = frame.disparities
        return self.pair.limited(
            (
                frame.level + low * frame.rise if low < lowest else frame.heights[0],
                frame.level + high * frame.rise if high > highest else frame.heights[1],
            )
        )


def _points(frame: Frame, surface: dense.Surface) -> NDArray[np.float64]:
    """(4, N): the easting, northing, height and confidence of each measured pixel."""
    triangulate = frame.triangulation()
    disparity, valid, confidence = (own.numpy() for own in surface)
    parts = []
    for top in range(0, len(disparity), _BAND):
        y, x = np.nonzero(valid[top : top + _BAND])
        y += top
        parts.append(np.vstack([triangulate(np.stack([x, y, disparity[y, x]]).T).T, confidence[y, x].clip(max=1)]))
    return np.concatenate(parts, 1)
