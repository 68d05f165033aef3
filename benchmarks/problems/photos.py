"""Pairs of photographs, each segmented by itself, with the true overlap of their regions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage import color, data, filters, measure, segmentation, transform

from benchmarks.problems import stereo
from hopmatch.scores import TRUE_OVERLAP
from hopmatch.scores import overlap_scores as scores
from hopmatch.scores import region_overlaps as overlaps

Image = NDArray[Any]
_LONGEST_SIDE = 900  # Larger photographs are shrunk.
TILTED = "astronaut", "coffee", "chelsea", "rocket"  # They ship with scikit-image.


@dataclass(frozen=True, eq=False)
class Views:
    """Two photographs.

    Attributes:
        name: Of the scene.
        first: (H, W, 3) uint8.
        second: The same, of any size.
        target: (H, W, 2) the (x, y) of each pixel of the first in the second, or NaN.
        is_planar: Whether a homography relates them.
    """

    name: str
    first: Image
    second: Image
    target: NDArray[Any]
    is_planar: bool


def planar(folder: Path) -> Iterator[Views]:
    """The photographs NAME-1.jpg and NAME-K.jpg below `folder` that have a homography in NAME-1-to-K.txt."""
    from hopmatch.io.images import read_image

    for path in sorted(folder.rglob("*-1-to-*.txt")):
        scene, number = path.stem.split("-1-to-")
        first, to_first = _shrunk(read_image(path.with_name(f"{scene}-1.jpg")))
        second, to_second = _shrunk(read_image(path.with_name(f"{scene}-{number}.jpg")))
        homography = to_second @ np.loadtxt(path) @ np.linalg.inv(to_first)
        yield Views(f"{scene}-{number}", first, second, _through(homography, first.shape), True)


def tilted(name: str, image: Image, seed: int) -> Views:
    """A photograph, and the same seen from another side in other light."""
    random = np.random.default_rng(seed)
    image = _shrunk(image)[0]
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * image.shape[1::-1]
    shown = 0.8 * corners + (0.1 + random.uniform(-0.1, 0.1, (4, 2))) * image.shape[1::-1]
    warp = transform.estimate_transform("projective", corners, np.roll(shown, 2 * (seed % 2), 0))
    seen = transform.warp(image, warp) ** random.uniform(0.7, 1.4) + random.normal(0, 0.01, image.shape)
    second = (255 * seen.clip(0, 1)).astype(np.uint8)
    return Views(name, image, second, _through(np.linalg.inv(warp.params), image.shape), True)


def turned(scene: stereo.Scene, quarters: int) -> Views:
    """A stereo pair whose right view is turned by so many quarters, so that place tells nothing."""
    height, width = scene.truth.shape
    y, x = np.mgrid[:height, :width].astype(float)
    x = np.where(np.isfinite(scene.truth), x - scene.truth, np.nan)
    for _ in range(quarters):
        x, y = y, width - 1 - x
        height, width = width, height
    second = np.ascontiguousarray(np.rot90(scene.right, quarters))
    return Views(scene.name, scene.left, second, np.stack([x, y], 2), False)


def public(folder: Path) -> Iterator[Views]:
    """All planar and stereo pairs below `folder`."""
    yield from planar(folder)
    for number, scene in enumerate(stereo.public(folder)):
        yield turned(scene, 1 + number % 3)


def pairs(folder: Path | None) -> list[Views]:
    """The planar pairs below `folder`, four tilted pictures, and the stereo pairs there or else the motorcycle."""
    found = list(public(folder)) if folder else []
    flat = [views for views in found if views.is_planar]
    deep = [views for views in found if not views.is_planar] or [turned(stereo.motorcycle(), 1)]
    made = [tilted(name, getattr(data, name)(), seed) for seed, name in enumerate(TILTED)]
    return flat + made + deep


def _shrunk(image: Image) -> tuple[Image, NDArray[Any]]:
    """In colour and not too large, with the matrix that takes the old pixels to the new."""
    image = np.dstack([image] * 3) if image.ndim == 2 else image[..., :3]
    factor = _LONGEST_SIDE / max(image.shape)
    if factor >= 1:
        return image, np.eye(3)
    small = transform.rescale(image, factor, channel_axis=2, anti_aliasing=True, preserve_range=True)
    return small.astype(np.uint8), np.diag([factor, factor, 1])


def _through(homography: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    y, x = np.mgrid[: shape[0], : shape[1]]
    mapped = np.stack([x, y, np.ones_like(x)], 2) @ homography.T
    return mapped[..., :2] / mapped[..., 2:]


def _watershed(image: Image) -> Image:
    """Basins of the colour gradient that are deep enough."""
    lab = ndimage.gaussian_filter(color.rgb2lab(image), (2, 2, 0))
    slope = np.sqrt(sum(filters.sobel(lab[..., band]) ** 2 for band in range(3)))
    markers = _without_small(measure.label(slope < np.quantile(slope, 0.55), connectivity=1), 40)
    return segmentation.watershed(slope, markers)


def _blobs(image: Image) -> Image:
    """Patches that are brighter or darker than their surroundings, with background between them."""
    grey = color.rgb2gray(image)
    contrast = ndimage.gaussian_filter(grey, 2) - ndimage.gaussian_filter(grey, 20)
    return _without_small(measure.label(np.sign(contrast) * (np.abs(contrast) > 0.5 * contrast.std())), 100)


def _without_small(labels: Image, least: int) -> Image:
    return np.where(np.bincount(labels.ravel())[labels] >= least, labels, 0)


SEGMENTERS: dict[str, Callable[[Image], Image]] = {
    "Felzenszwalb 300": lambda image: segmentation.felzenszwalb(image, 300, 1, 300) + 1,
    "Felzenszwalb 200": lambda image: segmentation.felzenszwalb(image, 200, 0.8, 120) + 1,
    "watershed": _watershed,
    "blobs": _blobs,
    "SLIC": lambda image: segmentation.slic(image, 150, compactness=10, sigma=1),
}


@dataclass(frozen=True, eq=False)
class Segmented:
    """Two photographs with their label images, and (n, m) the true intersection over union of their regions."""

    views: Views
    first: Image
    second: Image
    overlap: NDArray[Any]

    @staticmethod
    def of(views: Views, segmenter: str) -> "Segmented":
        first, second = map(SEGMENTERS[segmenter], (views.first, views.second))
        return Segmented(views, first, second, overlaps(first, second, views.target))

    @property
    def true_pairs(self) -> int:
        return int((self.overlap > TRUE_OVERLAP).sum())

    def score(self, assignment: NDArray[Any]) -> dict[str, float]:
        return scores(assignment, self.overlap)
