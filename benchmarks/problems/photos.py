"""Pairs of photographs, each segmented by itself, with the true overlap of their regions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage import color, filters, measure, segmentation, transform

from benchmarks.problems import stereo

Image = NDArray[Any]
TRUE_OVERLAP = 0.5  # The intersection over union above which a pair is true ...
WRONG_OVERLAP = 0.1  # ... and below which it is wrong.
_LONGEST_SIDE = 900  # Larger photographs are shrunk.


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


def overlaps(first: Image, second: Image, target: NDArray[Any]) -> NDArray[Any]:
    """(n, m) the intersection over union of the regions of two label images, over the pixels that `target` carries.

    Regions are in the order of `Regions.from_labels`.
    """
    x, y = np.nan_to_num(target, nan=-1).round().clip(-1, 2**30).astype(int).transpose(2, 0, 1)
    is_seen = (x >= 0) & (x < second.shape[1]) & (y >= 0) & (y < second.shape[0])
    shape = first.max() + 1, second.max() + 1
    pairs = np.ravel_multi_index((first[is_seen], second[y[is_seen], x[is_seen]]), shape)
    both = np.bincount(pairs, minlength=shape[0] * shape[1]).reshape(shape)
    union = both.sum(0) + both.sum(1, keepdims=True) - both
    present = (np.unique(labels[labels > 0]) for labels in (first, second))
    return (both / np.maximum(union, 1))[np.ix_(*present)]


def scores(assignment: NDArray[Any], overlap: NDArray[Any]) -> dict[str, float]:
    """Recall and precision in percent. Precision is NaN where nothing is paired."""
    paired = overlap[np.arange(len(overlap)), assignment][assignment >= 0]
    return {
        "recall": 100 * float((paired > TRUE_OVERLAP).sum() / max((overlap > TRUE_OVERLAP).sum(), 1)),
        "precision": 100 * float((paired >= WRONG_OVERLAP).mean()) if len(paired) else np.nan,
    }
