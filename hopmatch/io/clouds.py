"""Point clouds."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hopmatch._arrays import Array
from hopmatch._calls import public
from hopmatch.io.files import replacing


@public
def write_cloud(path: str | os.PathLike[str], points: Array, image: Array) -> None:
    """Write the finite points of one view as a binary PLY.

    Args:
        path: The file, which is written whole or not at all.
        points: (H, W, 3), after any axes of length 1, as `StereoRig.points` gives them.
        image: Their colours, RGB or grey, of any range: (H, W), an array (H, W, C) or a tensor (C, H, W).

    Raises:
        ValueError: If the shapes do not fit, or are of a batch of several views.
        OSError: If the file cannot be written.

    Example:
        >>> import hopmatch as hm, numpy as np, pathlib, tempfile
        >>> points = hm.StereoRig.from_focal(500, 0.1, (1, 1)).points(np.full((2, 3), 25.0))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "cloud.ply")
        ...     hm.write_cloud(path, points, np.zeros((2, 3), np.uint8))
        ...     b"element vertex 6" in path.read_bytes()
        True
    """
    points = _one_item(points, "points", 3)
    if points.ndim != 3 or points.shape[2] != 3:
        raise ValueError(f"`points` must be (H, W, 3), got the shape {points.shape}.")
    image = _channels_last(image, points.shape[:2])
    places = points.reshape(-1, 3)
    bands = 3 if image.shape[2] >= 3 else 1
    kept = np.flatnonzero(np.logical_and.reduce([np.isfinite(axis) for axis in places.T]))
    vertices = np.empty(len(kept), [("place", "<f4", 3), ("colour", "u1", 3)])
    vertices["place"] = places.take(kept, 0)
    vertices["colour"] = as_bytes(image[..., :bands].reshape(-1, bands).take(kept, 0))
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"element vertex {len(vertices)}",
        *(f"property float {axis}" for axis in "xyz"),
        *(f"property uchar {band}" for band in ("red", "green", "blue")),
        "end_header\n",
    ]
    with replacing(Path(path)) as partial, partial.open("wb") as file:
        file.write("\n".join(header).encode())
        file.write(vertices.data)


def as_bytes(colours: NDArray[Any]) -> NDArray[np.uint8]:
    """Bytes as they are, and any other values stretched between their 1st and 99th percentile. NaN is black."""
    if colours.dtype != np.uint8 and np.isfinite(colours).any():
        dark, bright = np.nanquantile(colours.astype(np.float32), [0.01, 0.99])
        colours = (colours - dark) * (255 / max(bright - dark, 1e-30))
    return colours if colours.dtype == np.uint8 else np.nan_to_num(colours).clip(0, 255).astype(np.uint8)


def _one_item(value: Array, name: str, axes: int) -> NDArray[Any]:
    """`value` in NumPy, without what comes before its last `axes` axes."""
    if isinstance(value, Tensor):
        value = value.float() if value.is_floating_point() else value  # NumPy has no bfloat16.
        value = value.numpy(force=True)
    array = np.asanyarray(value)
    if math.prod(array.shape[:-axes]) != 1:
        raise ValueError(
            f"A cloud is of one view, but `{name}` is a batch of the shape {array.shape}. "
            "Write `points[i]` and `image[i]` to a file each."
        )
    return array.reshape(array.shape[-axes:])


def _channels_last(image: Array, size: tuple[int, ...]) -> NDArray[Any]:
    """(H, W, C) for the points' (H, W)."""
    pixels = _one_item(image, "image", 3)
    if isinstance(image, Tensor) and pixels.ndim == 3 and pixels.shape[1:] == size:
        pixels = np.moveaxis(pixels, 0, -1)
    if pixels.shape[:2] != size:
        raise ValueError(
            f"`image` must be an array (H, W, C) or a tensor (C, H, W) with the (H, W) of `points`, {size}, "
            f"got the shape {tuple(np.shape(image))}."
        )
    return np.atleast_3d(pixels)
