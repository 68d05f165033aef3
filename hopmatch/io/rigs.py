"""Stereo calibrations and point clouds."""

import math
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hopmatch._arrays import Array
from hopmatch._calls import public
from hopmatch.io.files import reading, replacing
from hopmatch.io.tables import GEOMETRY, read_table
from hopmatch.stereo.depth import StereoRig

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"


def read_rig(path: str | os.PathLike[str], size: tuple[int, int] | None = None) -> StereoRig:
    """Read a Middlebury `calib.txt`, or a Q matrix: as a table, or named Q in a file of OpenCV's FileStorage.

    If the file names another (width, height) than `size`, it is refused.
    """
    path = Path(path)
    with reading(path, "a stereo calibration"):
        text = "" if path.suffix.lower() == ".npy" else path.read_text("utf-8-sig", "replace").lower()
        fields = {key: _numbers(value) for key, value in re.findall(r"^\s*(\w+)\s*=(.*)$", text, re.MULTILINE)}
        if stored := re.search(r"\bq\b.*?\bdata\W+?([-+.\d][^\]<]*)", text, re.DOTALL):
            return StereoRig(np.reshape(_numbers(stored[1]), (4, 4)))
        if fields.keys() & {"cam0", "baseline"}:
            for key, count in {"cam0": 9, "baseline": 1, "doffs": 1}.items():
                if len(fields.get(key, [])) != count:
                    raise ValueError(f"it needs a line {key}=... with {count} number(s) and decimal points")
            named = (*fields.get("width", []), *fields.get("height", []))
            if size and len(named) == 2 and named != size:
                raise ValueError(
                    f"it is for images of {named[0]:g} x {named[1]:g}, and these are {size[0]} x {size[1]}"
                )
            return StereoRig.from_focal(
                fields["cam0"][0], fields["baseline"][0], (fields["cam0"][2], fields["cam0"][5]), fields["doffs"][0]
            )
    return StereoRig(read_table(path, GEOMETRY).values)


def _numbers(text: str) -> list[float]:
    return [float(number) for number in re.findall(_NUMBER, text)]


@public
def write_cloud(path: str | os.PathLike[str], points: Array, image: Array) -> None:
    """Write the finite points of one view as a binary PLY.

    Args:
        path: The file, which is written whole or not at all.
        points: (H, W, 3), after any axes of length 1, as `StereoRig.points` gives them.
        image: Their colours, RGB or grey, of any range: (H, W), an array (H, W, C) or a tensor (C, H, W).
    """
    points = _one_item(points, "points", 3)
    if points.ndim != 3 or points.shape[2] != 3:
        raise ValueError(f"`points` must be (H, W, 3), got the shape {points.shape}.")
    image = _channels_last(image, points.shape[:2])
    places, bands = points.reshape(-1, 3), 3 if image.shape[2] >= 3 else 1
    kept = np.flatnonzero(np.logical_and.reduce([np.isfinite(axis) for axis in places.T]))
    colours = image[..., :bands].reshape(-1, bands).take(kept, 0)
    if colours.dtype != np.uint8 and np.isfinite(colours).any():
        dark, bright = np.nanquantile(colours.astype(np.float32), [0.01, 0.99])
        colours = np.nan_to_num((colours - dark) * (255 / max(bright - dark, 1e-30))).clip(0, 255)
    vertices = np.empty(len(colours), [("place", "<f4", 3), ("colour", "u1", 3)])
    vertices["place"], vertices["colour"] = places.take(kept, 0), colours
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(vertices)}"]
    header += [f"property float {axis}" for axis in "xyz"]
    header += [f"property uchar {band}" for band in ("red", "green", "blue")] + ["end_header", ""]
    with replacing(Path(path)) as partial, partial.open("wb") as file:
        file.write("\n".join(header).encode())
        file.write(vertices.data)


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
