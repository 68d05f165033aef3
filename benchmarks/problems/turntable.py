"""Photographs of objects on a turntable, each segmented by itself."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from skimage.segmentation import felzenszwalb

import hopmatch as hm
from hopmatch.io.images import read_image

_CELL = 128  # Pixels.
DEGREES_OFF = 0, 5, 15  # Of the rows of a sheet. Its columns are 30 degrees apart.


@dataclass(frozen=True, eq=False)
class View:
    """A photograph of the object with the number `subject`, and its label image."""

    subject: int
    image: NDArray[Any]
    labels: NDArray[Any]

    @staticmethod
    def of(subject: int, image: NDArray[Any]) -> "View":
        return View(subject, np.ascontiguousarray(image), felzenszwalb(image, 100, 0.8, 30) + 1)

    def regions(self, with_image: bool) -> hm.Regions:
        return hm.Regions.from_labels(self.labels, image=self.image if with_image else None)


def views(folder: Path, degrees_off: int, step: int = 1) -> list[View]:
    """Every `step`-th view in one row of the sheets object-*.png. Those between the stored ones get quarter turns."""
    top = _CELL * DEGREES_OFF.index(degrees_off)
    found = []
    for subject, path in enumerate(sorted(folder.rglob("object-*.png"))):
        row = read_image(path)[top : top + _CELL]
        cells = np.hsplit(row, row.shape[1] // _CELL)[::step]
        found += [View.of(subject, np.rot90(cell, at if degrees_off else 0)) for at, cell in enumerate(cells)]
    return found
