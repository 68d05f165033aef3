"""A pair of raster files, and the work on one tile of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hopmatch._arrays import Device
from hopmatch._calls import public
from hopmatch.rasters.windows import Reader, raster_shape, reader
from hopmatch.stereo import survey
from hopmatch.stereo.blocks import Read, field_over
from hopmatch.stereo.diagnosis import Depth, diagnose
from hopmatch.stereo.outliers import REACH
from hopmatch.stereo.pair import MOST_WIDTH, Pair
from hopmatch.stereo.pipeline import PRESETS
from hopmatch.stereo.shrinking import WINDOW, windows
from hopmatch.stereo.tiles import Tile, match_tile, plan
from hopmatch_kernels.resample import Field

_SAMPLES = 5  # Windows along each side of a large raster. A rough choice, as is the next.
_BESIDE = 512  # Columns by which a tile's disparities may pass the sampled ones even at its very edge.
_BYTES_PER_VALUE = 24  # Of the windows themselves: both views as they are read, and as float64 with holes.


class Matched(NamedTuple):
    """A tile's result."""

    disparity: NDArray[np.float32]
    valid: int  # How many of its pixels were measured.
    disparities: tuple[int, int]  # The range that was searched.


@dataclass(frozen=True)
class Job:
    """All that a worker needs, and all that the result depends on."""

    left: Path
    right: Path
    disparities: tuple[int, int] | None  # If None, each tile finds its own.
    preset: str
    nodata: float | None
    memory_budget: float
    sampled: tuple[int, int] | None = None  # Then this range sizes the tiles, and serves those with nothing to match.
    align: bool = True
    vertical: bool = False  # Then the rows of tiles and windows are the files' columns.

    @property
    def shape(self) -> tuple[int, int, int]:
        """Bands, rows and columns, as they are matched."""
        shapes = [raster_shape(path) for path in (self.left, self.right)]
        if shapes[0] != shapes[1]:
            raise ValueError(f"The views must have the same bands and size, got {shapes[0]} and {shapes[1]}.")
        bands, height, width = shapes[0]
        return (bands, width, height) if self.vertical else (bands, height, width)

    @property
    def inputs(self) -> tuple[Path, Path]:
        return self.left, self.right

    def restored(self, tile: Tile, fields: dict[str, NDArray[Any]]) -> Matched | None:
        """The result whose fields were stored, or None if they are not the tile's."""
        disparity = fields["disparity"]
        if disparity.shape != (len(tile.rows), len(tile.columns)) or disparity.dtype != np.float32:
            return None
        low, high = fields["disparities"].tolist()
        return Matched(disparity, int(fields["valid"]), (low, high))

    def tiles(self) -> list[Tile]:
        """They are the same for every device, so a job can be shared by several, or resumed on another."""
        return self._plan(survey.required(self.disparities or self.sampled), "cpu")

    @public
    def match(self, tile: Tile, device: Device) -> Matched:
        """A tile is cut up further if its own range, or this device, needs more memory than was planned."""
        disparities = self.disparities or self._range_around(tile, device)
        disparity = np.empty((len(tile.rows), len(tile.columns)), np.float32)
        measured = 0
        pieces = self._plan(disparities, device, tile)
        field = self._field(pieces, device) if self.align else None
        for piece in pieces:
            pair = self._pair(piece.window_rows, piece.left_columns, piece.right_columns, disparities, device)
            values, valid, _ = match_tile(replace(pair, field=field), piece, PRESETS[self.preset])
            top = piece.rows.start - tile.rows.start
            side = piece.columns.start - tile.columns.start
            disparity[top : top + len(piece.rows), side : side + len(piece.columns)] = values[0].numpy(force=True)
            measured += int(valid.sum())
        return Matched(disparity, measured, disparities)

    @public
    def surveyed(self, device: Device, depth: Depth | None = None) -> tuple["Job", list[str]]:
        """The job with its `sampled` range if it has no other, and what looks wrong."""
        width = self.shape[2]
        window_width = min(width, WINDOW[1])
        sure = self._sure_in_samples(device)
        job = self
        if self.disparities is None:
            ranges = (survey.range_of(found, window_width) for found in sure.values() if len(found))
            job = replace(self, sampled=survey.spanning(ranges))
        disparities = survey.required(job.disparities or job.sampled)
        # A window sees only so far, and a range beyond that says that the caller knows better.
        if max(map(abs, disparities)) > REACH * window_width and width > window_width:
            return job, []
        rows, columns = max(sure, key=lambda window: len(sure[window]))
        richest = self._pair(rows, columns, columns, disparities, device)
        every_sure = torch.cat(list(sure.values()))
        return job, diagnose(richest, every_sure, range_is_given=self.disparities is not None, depth=depth)

    def _sure_in_samples(self, device: Device) -> dict[tuple[range, range], Tensor]:
        """By rows and columns. If a range is needed and no sample gives one, other windows are tried until one does."""

        def look(rows: range, columns: range) -> Tensor:
            return survey.sure_disparities(self._pair(rows, columns, columns, None, device))

        _, height, width = self.shape
        sure = {window: look(*window) for window in windows(height, width, most=_SAMPLES)}
        if self.disparities is None and not any(map(len, sure.values())):
            for window in windows(height, width):
                if window not in sure:
                    sure[window] = look(*window)
                if len(sure[window]):
                    break
        return sure

    def _field(self, pieces: list[Tile], device: Device) -> Field:
        """The row offsets in their windows. All tiles measure them over one range, so that they agree at the seams."""
        disparities = survey.required(self.disparities or self.sampled)
        rows = _hull([piece.window_rows for piece in pieces])
        columns = _hull([piece.right_columns for piece in pieces])
        with self._reading(disparities, device) as read:
            return field_over(read, self.shape[1:], disparities, rows, columns)

    def _range_around(self, tile: Tile, device: Device) -> tuple[int, int]:
        """That of a tile and its surroundings. So on both sides of a seam, what crosses it is within the range."""
        beside = _BESIDE + max(map(abs, survey.required(self.sampled)))
        columns = range(max(0, tile.columns.start - beside), min(tile.columns.stop + beside, self.shape[2]))
        columns = columns[:MOST_WIDTH]
        pair = self._pair(tile.window_rows, columns, columns, None, device)
        return survey.required(survey.survey(pair, otherwise=self.sampled).disparities)

    def _plan(self, disparities: tuple[int, int], device: Device, part: Tile | None = None) -> list[Tile]:
        """Every preset's memory depends only on shapes, so an image that is never allocated serves to plan."""
        bands, height, width = self.shape
        low, high = disparities

        def fits(rows: int, columns: int) -> bool:
            blank = np.broadcast_to(np.uint8(0), (1, max(rows, 5), min(columns, MOST_WIDTH), bands))
            needed = PRESETS[self.preset].working_memory(Pair.of(blank, blank, disparities, device))
            return columns < MOST_WIDTH and needed + _BYTES_PER_VALUE * blank.size <= self.memory_budget

        return plan(height, width, low, high - low + 1, fits, part)

    def _pair(
        self, rows: range, left: range, right: range, disparities: tuple[int, int] | None, device: Device
    ) -> Pair:
        with self._reading(disparities, device) as read:
            return read(rows, left, right)

    @contextmanager
    def _reading(self, disparities: tuple[int, int] | None, device: Device) -> Iterator[Read]:
        """Both files stay open, for as many pairs of windows as are wanted."""

        def window(source: Reader, rows: range, columns: range) -> NDArray[Any]:
            return source.window(columns, rows) if self.vertical else source.window(rows, columns)

        def read(rows: range, left_columns: range, right_columns: range) -> Pair:
            views = window(left, rows, left_columns), window(right, rows, right_columns)
            return Pair.of(*views, disparities, device, self.align, self.vertical).with_holes(None, self.nodata)

        with reader(self.left) as left, reader(self.right) as right:
            yield read


def _hull(spans: list[range]) -> range:
    return range(min(span.start for span in spans), max(span.stop for span in spans))
