"""The two ways in which `hopmatch stereo` gets from its files to a map: whole in memory, or streamed by window."""

import sys
from contextlib import nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hopmatch.cameras.rig import StereoRig
from hopmatch.cli.common import timed, working
from hopmatch.io.images import TIFF, check_disparity_fits, is_survey_raster, read_image, write_disparity
from hopmatch.stereo.diagnosis import before_matching
from hopmatch.stereo.pair import Pair, take_pair
from hopmatch.stereo.pipeline import Preset, match_pair
from hopmatch.stereo.survey import required, spanning, with_range

Images = tuple[NDArray[Any], NDArray[Any]]


@dataclass(frozen=True)
class Options:
    """The arguments of `match_stereo`, under its names."""

    disparities: tuple[int, int] | None
    preset: Preset
    nodata: float | None
    memory_budget: float  # Bytes.
    device: str | None
    align: bool
    vertical: bool


@dataclass(frozen=True)
class Outcome:
    """What is reported of matching one pair."""

    disparities: tuple[int, int]
    valid: float  # The share of pixels that were measured.
    seconds: float
    warnings: list[str]


class InMemory:
    """TIFFs get the georeferencing of `place`. `dtype` is that of the left view before it was resampled."""

    def __init__(self, images: Images, options: Options, place: Path | None = None, dtype: Any = None) -> None:
        self._left = images[0]
        self.options = options
        self._place = place
        self._dtype = images[0].dtype if dtype is None else dtype
        self.pair = take_pair(
            *images, options.disparities, None, options.nodata, options.device, options.align, options.vertical
        )
        self.height, self.width = images[0].shape[:2]

    def match(self, out: Path | None, rig: StereoRig | None, frame: str | None = None) -> Outcome:
        """A `frame`, which is one of many, shows no progress of its own and is named in its warnings."""
        with nullcontext() if frame else working("Matching"):
            surveyed = with_range(self.pair, range_is_given=self.options.disparities is not None)
            pair = surveyed.pair
            notes = before_matching(surveyed, rig.depth if rig else None)
            warn([f"{frame}: {note}" for note in notes] if frame else notes)
            if out:
                check_disparity_fits(out, *pair.disparities)
            maps, seconds = timed(lambda: self._maps(pair))
        self._disparity, self.valid, self.confidence = maps
        if out:
            self.write(out, self._disparity)
        return Outcome(pair.disparities, self.valid.mean(), seconds, notes)

    def _maps(self, pair: Pair) -> list[NDArray[Any]]:
        """Disparity, validity and confidence. On a GPU, the time is only right once they are back."""
        maps = match_pair(pair, self.options.preset, self.options.memory_budget).maps
        return [pair.layout.export(values) for values in maps]

    def left_view(self) -> NDArray[Any]:
        view = np.ma.getdata(self._left)
        if view.dtype == self._dtype or self._dtype.kind == "f":
            return view
        return np.nan_to_num(view).round().astype(self._dtype)

    def disparity(self, most: int) -> NDArray[Any]:
        """The map that `match` wrote. It may be thinned to `most` pixels a side."""
        return self._disparity

    def write(self, path: Path, values: NDArray[Any]) -> None:
        _write(path, values, self._place)


class Streamed:
    """It needs the `geo` extra, which is therefore imported on use."""

    def __init__(self, left: Path, right: Path, options: Options, scheduler: str | None) -> None:
        from hopmatch.rasters.job import Job

        settings = options.disparities, options.preset, options.nodata, options.memory_budget
        self.job = Job(left.resolve(), right.resolve(), *settings, align=options.align, vertical=options.vertical)
        self.device = options.device
        self.scheduler = scheduler
        _, rows, columns = self.job.shape
        self.height, self.width = (columns, rows) if options.vertical else (rows, columns)

    def match(self, out: Path | None, rig: StereoRig | None, frame: str | None = None) -> Outcome:
        from hopmatch.rasters.stream import stream

        assert out
        with working("Surveying"):
            job, notes = self.job.surveyed(None if self.scheduler else self.device, rig.depth if rig else None)
        warn(notes)
        ranges: list[tuple[int, int]] = []
        with working("Matching", counted=True) as progress:
            valid, seconds = timed(lambda: stream(job, out, self.scheduler, self.device, progress, ranges.append))
        self._out = out
        return Outcome(required(spanning(ranges)), valid, seconds, notes)

    def left_view(self) -> NDArray[Any]:
        return read_image(self.job.left)

    def disparity(self, most: int) -> NDArray[Any]:
        from hopmatch.rasters.stream import read_overview

        return read_overview(self._out, most)

    def write(self, path: Path, values: NDArray[Any]) -> None:
        _write(path, values, self.job.left)


def _write(path: Path, values: NDArray[Any], place: Path | None) -> None:
    """A TIFF gets the georeferencing of `place`."""
    if place and path.suffix.lower() in TIFF:
        from hopmatch.rasters.stream import write_like

        write_like(place, path, values)
    else:
        write_disparity(path, values)


def read_view(path: Path) -> NDArray[Any]:
    """A raster that could be streamed is read by the same code, so that it has the same holes."""
    if not (is_survey_raster(path) and find_spec("rasterio")):
        return read_image(path)
    from hopmatch.rasters.windows import read_window

    return read_window(path)


def warn(notes: list[str]) -> None:
    for note in notes:
        print(f"Warning: {note}", file=sys.stderr)
