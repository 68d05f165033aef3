"""Stereo pairs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage


@dataclass(frozen=True, eq=False)
class Scene:
    name: str
    left: NDArray[Any]  # (H, W, 3) uint8
    right: NDArray[Any]
    truth: NDArray[Any]  # (H, W), not finite where it is unknown
    disparities: tuple[int, int]


def motorcycle() -> Scene:
    """The Middlebury 2014 pair that ships with scikit-image."""
    from skimage.data import stereo_motorcycle

    left, right, truth = stereo_motorcycle()
    return Scene("motorcycle", left, right, truth, (0, 63))


def generated(height: int, width: int, labels: int, low: int = 0, seed: int = 0) -> Scene:
    """Textured discs in front of a wall that leans back, with true occlusions and a little noise."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width]
    left = np.zeros((height, width, 3))
    right = np.zeros((height, width, 3))
    truth = np.zeros((height, width))
    for layer, depth in enumerate([0.1, 0.5, 0.7, 0.9]):
        disparity = np.round(low + (labels - 1) * (depth + (layer == 0) * 0.25 * y / height)).astype(int)
        grain = ndimage.gaussian_filter(random.normal(size=(height, width + labels, 1)), (1, 1, 0))
        texture = 90 * grain + random.uniform(80, 170, 3)
        centre = random.uniform(0.2, 0.8, 2) * (height, width)
        radius = 0.2 * min(height, width) if layer else np.inf
        for image, seen in (left, x), (right, x + disparity):
            inside = np.hypot(y - centre[0], seen - centre[1]) < radius
            image[inside] = texture[y, seen % texture.shape[1]][inside]
            if image is left:
                truth[inside] = disparity[inside]
    views = (np.clip(image + random.normal(0, 2, image.shape), 0, 255).astype(np.uint8) for image in (left, right))
    return Scene(f"{width} x {height} x {labels}", next(views), next(views), truth, (low, low + labels - 1))


def misaligned(scene: Scene, offset: float, roll: float = 0.0) -> Scene:
    """The right camera turned by `roll` degrees about its axis, and its image moved down by `offset` pixels.

    A turn also moves pixels along their rows, and the truth follows that.
    """
    height, width = scene.truth.shape
    cosine = np.cos(np.radians(roll))
    sine = np.sin(np.radians(roll))
    y, x = np.mgrid[:height, :width] - np.array([height - 1, width - 1])[:, None, None] / 2
    source = cosine * (y - offset) - sine * x + (height - 1) / 2, sine * (y - offset) + cosine * x + (width - 1) / 2
    bands = [ndimage.map_coordinates(band, source, float, mode="nearest") for band in np.moveaxis(scene.right, -1, 0)]
    known = np.where(np.isfinite(scene.truth), scene.truth, np.nan)
    return replace(scene, right=_bytes(np.dstack(bands)), truth=x - (cosine * (x - known) - sine * y))


def noisy(scene: Scene, deviation: float, seed: int = 0) -> Scene:
    """With independent Gaussian noise in each band of both views."""
    random = np.random.default_rng(seed)
    left, right = (_bytes(image + random.normal(0, deviation, image.shape)) for image in (scene.left, scene.right))
    return replace(scene, left=left, right=right)


def _bytes(image: NDArray[Any]) -> NDArray[np.uint8]:
    return image.round().clip(0, 255).astype(np.uint8)


def satellites(folder: Path) -> Iterator[Scene]:
    """The two US3D tiles with truth, at any depth below `folder`. The second one's rows are 2.5 pixels off."""
    from hopmatch.io.images import read_disparity, read_image

    for name, suffix, disparities in ("satellite", "tif", (-16, 15)), ("offset", "png", (-8, 23)):
        for truth in folder.rglob(f"{name}-truth.tif"):
            left, right = (read_image(truth.with_name(f"{name}-{side}.{suffix}")) for side in ("left", "right"))
            yield Scene(name, left, right, read_disparity(truth), disparities)


def public(folder: Path) -> Iterator[Scene]:
    """The scenes in Middlebury's evaluation layout, at any depth below `folder`."""
    from hopmatch.io.images import read_disparity, read_image

    for truth in sorted(folder.rglob("disp0GT.pfm")):
        count = re.search(r"ndisp\s*=\s*(\d+)", truth.with_name("calib.txt").read_text())
        if count is None:
            raise ValueError(f"{truth.with_name('calib.txt')} has no line ndisp=...")
        left, right = (read_image(truth.with_name(name)) for name in ("im0.png", "im1.png"))
        if left.ndim == 2:  # OpenCV's baseline is set up for three channels.
            left, right = np.dstack([left] * 3), np.dstack([right] * 3)
        yield Scene(truth.parent.name, left, right, read_disparity(truth), (0, int(count[1]) - 1))
