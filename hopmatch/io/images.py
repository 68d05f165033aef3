"""Images, label images and disparity maps."""

import re
from pathlib import Path
from typing import Any

import imagecodecs
import imageio.v3 as iio
import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image

from hopmatch.io.files import reading, writing

DISPARITY_SUFFIXES = ".pfm", ".png", ".tif", ".tiff", ".npy"
TIFF = ".tif", ".tiff"
_PLACE_TAGS = 33922, 34264, 34735, 50844  # Tie points, a transform, the keys of a reference system, and RPCs.
_MOST_WHOLE = 2**25  # Pixels.
_KITTI_STEPS = 256  # Per pixel of disparity in a 16-bit PNG, where 0 means unknown.


def read_image(path: Path) -> NDArray[Any]:
    """(H, W) or (H, W, C) at full depth. Palettes are looked up. Pixels that are transparent or nodata are NaN."""
    pixels, has_alpha = _decode(path, indices=False)
    if has_alpha:
        pixels, hidden = pixels[..., :-1], pixels[..., -1:] == 0
        pixels = np.where(hidden, np.float32(np.nan), pixels) if hidden.any() else pixels
    return pixels[..., 0] if pixels.shape[2:] == (1,) else pixels


def is_survey_raster(path: Path) -> bool:
    """Whether a file is a TIFF that is georeferenced, or too large to be read whole."""
    if path.suffix.lower() not in TIFF:
        return False
    with reading(path, "an image"), tifffile.TiffFile(path) as tiff:
        page = tiff.series[0].keyframe
        return any(tag in page.tags for tag in _PLACE_TAGS) or page.imagewidth * page.imagelength > _MOST_WHOLE


def read_labels(path: Path) -> NDArray[Any]:
    """(H, W) labels. Each colour but black is one label, and so is each part of a mask."""
    pixels, has_alpha = _decode(path, indices=True)
    if has_alpha:
        pixels = np.where(pixels[..., -1:] > 0, pixels[..., :-1], 0)
    if pixels.ndim == 3:
        if (pixels == pixels[..., :1]).all():
            pixels = pixels[..., 0]
        elif pixels.shape[2] == 3 and pixels.dtype.kind == "u" and pixels.itemsize <= 2:
            pixels = pixels @ (1 << 8 * pixels.itemsize * np.array([2, 1, 0]))
        else:
            raise ValueError(f"{path} has {pixels.shape[2]} different layers. Save the one with the labels by itself.")
    return pixels > 0 if ((pixels == 0) | (pixels == pixels.max())).all() else pixels


def read_disparity(path: Path) -> NDArray[np.float32]:
    """(H, W) with NaN where it is unknown."""
    values = read_image(path)
    if path.suffix.lower() == ".png" and values.dtype == np.uint16:
        values = np.where(values > 0, values / _KITTI_STEPS, np.nan)
    return np.where(np.isfinite(values), values, np.nan).astype(np.float32)


def check_disparity_fits(path: Path, low: float, high: float) -> None:
    """Refuse a format that cannot hold the range."""
    if path.suffix.lower() == ".png" and (low < 0 or high * _KITTI_STEPS > 2**16 - 1):
        raise ValueError(
            f"A 16-bit PNG holds disparities from 0 to 255, not {low} to {high}. Write a .pfm or .tif file."
        )


def write_disparity(path: Path, disparity: NDArray[np.float32]) -> None:
    """Write the format that the suffix names: PFM as Middlebury does, PNG as KITTI does, or float32 TIFF or NumPy."""
    suffix = path.suffix.lower()
    with writing(path) as file:
        if suffix == ".pfm":
            header = f"Pf\n{disparity.shape[1]} {disparity.shape[0]}\n-1.0\n".encode()
            file.write(header + np.nan_to_num(disparity, nan=np.inf)[::-1].astype("<f4").tobytes())
        elif suffix == ".png":
            steps = np.nan_to_num(np.maximum(np.round(disparity * _KITTI_STEPS), 1), nan=0)
            file.write(imagecodecs.png_encode(steps.astype(np.uint16), level=1))
        elif suffix == ".npy":
            np.save(file, disparity)
        else:
            tifffile.imwrite(file, disparity, photometric="minisblack")


def _decode(path: Path, *, indices: bool) -> tuple[NDArray[Any], bool]:
    """The pixels, channels last, and whether the last is alpha. With `indices`, a palette is not looked up."""
    suffix = path.suffix.lower()
    with reading(path, "an image"):
        if suffix in TIFF:
            pixels, has_alpha = _decode_tiff(path, indices)
        elif suffix in (".npy", ".pfm"):
            pixels, has_alpha = np.load(path) if suffix == ".npy" else _decode_pfm(path.read_bytes()), False
        else:
            with Image.open(path) as image:
                if image.mode == "1" or (indices and image.mode == "P"):
                    pixels = np.asarray(image)
                elif image.format == "PNG":  # Pillow would cut 16-bit colour to 8 bits.
                    pixels = imagecodecs.png_decode(path.read_bytes())
                else:
                    pixels = iio.imread(path, plugin="pillow", index=0, mode="RGB" if image.mode == "CMYK" else None)
            has_alpha = pixels.shape[2:] in ((2,), (4,))
        if pixels.ndim not in (2, 3) or not pixels.size:
            raise ValueError(f"it holds an array of the shape {pixels.shape}")
    return pixels, has_alpha


def _decode_tiff(path: Path, indices: bool) -> tuple[NDArray[Any], bool]:
    with tifffile.TiffFile(path) as tiff:
        series = tiff.series[0]
        pixels, page = series.asarray(), series.keyframe
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE and page.colormap is not None and not indices:
            return page.colormap.T[pixels], False
        has_alpha = any(kind != tifffile.EXTRASAMPLE.UNSPECIFIED for kind in page.extrasamples[-1:])
        pixels = np.moveaxis(pixels, 0, -1) if pixels.ndim == 3 and series.axes.endswith("YX") else pixels
        if "GDAL_NODATA" in page.tags and not has_alpha:  # It becomes an alpha band.
            pixels, nodata = np.atleast_3d(pixels), float(page.tags["GDAL_NODATA"].value)
            return np.dstack([pixels, ((pixels != nodata) & (pixels == pixels)).any(2)]), True
        return pixels, has_alpha


def _decode_pfm(data: bytes) -> NDArray[np.float32]:
    header = re.match(rb"P([fF])\s+(\d+)\s+(\d+)\s+(\S+)\r?\s", data)
    if header is None:
        raise ValueError("it has no PFM header")
    # The scale's sign is the byte order. Its size is not applied: Middlebury's own files carry a meaningless one.
    shape = int(header[3]), int(header[2]), 3 if header[1] == b"F" else 1
    values = np.frombuffer(data, "<f4" if float(header[4]) < 0 else ">f4", np.prod(shape), header.end())
    return values.reshape(shape)[::-1].astype(np.float32)
