"""A pair of raster files, and the work on one tile of it."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import torch
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from hopmatch._arrays import Device
from hopmatch.io.files import reading
from hopmatch.stereo import survey
from hopmatch.stereo.diagnosis import diagnose
from hopmatch.stereo.pair import MOST_WIDTH, Pair
from hopmatch.stereo.pipeline import PRESETS
from hopmatch.stereo.tiles import Tile, match_tile, plan

_CACHE_MB = 128  # GDAL would otherwise keep a twentieth of the machine's memory.
_SAMPLE = 512, 1600  # The rows and columns of each window in which a large raster is surveyed.


@contextmanager
def opened(path: Path, mode: str = "r", **profile: Any) -> Iterator[Any]:
    """A raster, which need not be georeferenced."""
    quiet = warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning)
    with quiet, rasterio.Env(GDAL_CACHEMAX=_CACHE_MB * 2**20), rasterio.open(path, mode, **profile) as raster:
        yield raster


@dataclass(frozen=True)
class Job:
    """All that a worker needs, and all that the result depends on."""

    left: Path
    right: Path
    disparities: tuple[int, int] | None
    preset: str
    nodata: float | None
    memory_budget: float

    @property
    def shape(self) -> tuple[int, int, int]:
        """Bands, rows and columns."""
        shapes = []
        for path in self.left, self.right:
            with reading(path, "a raster"), opened(path) as raster:
                shapes.append((len(_bands(raster)), raster.height, raster.width))
        if shapes[0] != shapes[1]:
            raise ValueError(f"The views must have the same bands and size, got {shapes[0]} and {shapes[1]}.")
        return shapes[0]

    def tiles(self) -> list[Tile]:
        """Every preset's memory depends only on shapes, so an image that is never allocated serves to plan."""
        bands, height, width = self.shape

        def fits(rows: int, columns: int) -> bool:
            ghost = np.broadcast_to(np.uint8(0), (1, max(rows, 5), min(columns, MOST_WIDTH), bands))
            pair = Pair.of(ghost, ghost, self.disparities, "cpu")
            return (
                columns < MOST_WIDTH
                and PRESETS[self.preset].working_memory(pair) + 24 * ghost.size <= self.memory_budget
            )

        assert self.disparities is not None
        return plan(height, width, self.disparities[0], self.disparities[1] - self.disparities[0] + 1, fits)

    def match(self, tile: Tile, device: Device) -> tuple[NDArray[np.float32], int]:
        """A tile's disparity, and how many of its pixels are valid."""
        disparity, valid, _ = match_tile(
            self._pair(tile.window_rows, tile.left_columns, tile.right_columns, device), tile, PRESETS[self.preset]
        )
        return disparity[0].numpy(force=True), int(valid.sum())

    def surveyed(self, device: Device) -> tuple["Job", list[str]]:
        """The job with its range found if it had none, and what looks wrong, from at most 25 windows."""
        _, height, width = self.shape
        spans = [_samples(size, most) for size, most in zip((height, width), _SAMPLE, strict=True)]
        windows = [(rows, columns, columns, device) for rows, columns in product(*spans)]
        sure = [survey.sure_disparities(self._pair(*window)) for window in windows]
        everywhere, job = torch.cat(sure), self
        if self.disparities is None:
            ends = [survey.range_of(own, len(spans[1][0])) for own in [own for own in sure if len(own)] or sure]
            job = replace(self, disparities=(min(low for low, _ in ends), max(high for _, high in ends)))
        richest = job._pair(*windows[max(range(len(sure)), key=lambda at: len(sure[at]))])
        # A window sees only so far, and a range beyond that says that the caller knows better.
        too_far = (
            job.disparities is not None
            and max(map(abs, job.disparities)) > 0.6 * len(spans[1][0])
            and width > _SAMPLE[1]
        )
        return job, [] if too_far else diagnose(richest, everywhere, self.disparities is not None)

    def _pair(self, rows: range, left: range, right: range, device: Device) -> Pair:
        images = _read(self.left, rows, left), _read(self.right, rows, right)
        return Pair.of(*images, self.disparities, device).with_holes(None, self.nodata)


def _samples(size: int, most: int) -> list[range]:
    length = min(size, most)
    return [
        range(start, start + length)
        for start in np.linspace(0, size - length, min(5, math.ceil(size / most))).astype(int)
    ]


def _bands(raster: Any) -> list[int]:
    return [band for band, kind in zip(raster.indexes, raster.colorinterp, strict=True) if kind != ColorInterp.alpha]


def _read(path: Path, rows: range, columns: range) -> NDArray[Any]:
    """(H, W, C), masked where the file's nodata, mask or alpha says so."""
    window = Window(columns.start, rows.start, len(columns), len(rows))
    with reading(path, "a raster"), opened(path) as raster:
        pixels = np.moveaxis(raster.read(_bands(raster), window=window), 0, -1)
        if raster.colorinterp[0] == ColorInterp.palette:
            colours = raster.colormap(1)
            pixels = np.array([colours[index][:3] for index in range(len(colours))], np.uint8)[pixels[..., 0]]
        if all(flags == [MaskFlags.all_valid] for flags in raster.mask_flag_enums):
            return pixels
        return np.ma.array(
            pixels, mask=np.broadcast_to(raster.dataset_mask(window=window)[..., None] == 0, pixels.shape)
        )
