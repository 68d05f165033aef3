"""Images, label images and disparity maps."""

from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import ExifTags, Image

from hopmatch.io import netpbm
from hopmatch.io.files import UnsuitableError, reading, writing
from hopmatch.io.samples import Encoding
from hopmatch.io.tiffs import Picture, is_tiff

DISPARITY_SUFFIXES = ".pfm", ".png", ".tif", ".tiff", ".npy"
TIFF = ".tif", ".tiff"
_MOST_WHOLE = 2**25  # Pixels, past which a TIFF is streamed. A rough choice: about 5,800 a side.
_KITTI_STEPS = 256  # Per pixel of disparity in a 16-bit PNG, where 0 means unknown.
_DEEP_DECODERS = {"PNG": "png_decode", "JPEG2000": "jpeg2k_decode", "AVIF": "avif_decode"}  # Pillow cuts to 8 bits.
_WITH_EXTRAS = "MPO", "PSD"  # Their further frames are a photograph's previews, or the layers of the first.


def read_image(path: Path) -> NDArray[Any]:
    """(H, W) or (H, W, C) at full depth, as a viewer shows it. Pixels that are transparent or nodata are NaN."""
    return _with_nan(*_read(path, as_values=False))


def is_survey_raster(path: Path) -> bool:
    """Whether a file is a TIFF that can be read by window, and is georeferenced or too large to be read whole."""
    with reading(path, "an image"):
        if path.suffix.lower() not in TIFF or not is_tiff(path):
            return False
        with tifffile.TiffFile(path) as tiff:
            picture = Picture(tiff)
    return picture.has_windows and (picture.is_georeferenced or picture.size > _MOST_WHOLE)


def read_labels(path: Path) -> NDArray[Any]:
    """(H, W) labels. Each colour but black is one label, and so is each part of a mask."""
    pixels, holes = _read(path, as_values=True)
    if holes.any():
        pixels = np.where(holes[..., None], 0, pixels)
    if (pixels[..., 1:] == pixels[..., :1]).all():
        pixels = pixels[..., 0]
    elif pixels.shape[2] == 3 and pixels.dtype.kind == "u" and pixels.itemsize <= 2:
        place_values = (256**pixels.itemsize) ** np.array([2, 1, 0])  # A colour is a number of three digits.
        pixels = pixels @ place_values
    else:
        raise ValueError(f"{path} has {pixels.shape[2]} different layers. Save the one with the labels by itself.")
    is_mask = ((pixels == 0) | (pixels == pixels.max())).all()
    return pixels > 0 if is_mask else pixels


def read_disparity(path: Path) -> NDArray[np.float32]:
    """(H, W) with NaN where it is unknown."""
    values = _with_nan(*_read(path, as_values=True))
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


def _with_nan(pixels: NDArray[Any], holes: NDArray[np.bool_]) -> NDArray[Any]:
    pixels = np.where(holes[..., None], np.float32(np.nan), pixels) if holes.any() else pixels
    return np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _read(path: Path, *, as_values: bool) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The upright pixels (H, W, C) and the holes (H, W). `as_values` is for labels and measurements."""
    with reading(path, "an image"):
        masked = None
        encoding = Encoding()
        if is_tiff(path):
            with tifffile.TiffFile(path) as tiff:
                picture = Picture(tiff)
                samples = picture.samples()
                masked = picture.masked()
            encoding = picture.encoding
        elif path.suffix.lower() == ".npy":
            samples = np.load(path)
        elif netpbm.is_netpbm(path):
            samples = netpbm.decode(path.read_bytes())
        else:
            samples, encoding = _decode_common(path, as_values)
        if samples.ndim not in (2, 3) or not samples.size:
            raise ValueError(f"it holds an array of the shape {samples.shape}")
        samples = np.atleast_3d(samples)
        pixels = encoding.values(samples) if as_values else encoding.pixels(samples)
        holes = encoding.holes(samples) if masked is None else encoding.holes(samples) | masked
    return encoding.upright(pixels), encoding.upright(holes)


def _decode_common(path: Path, as_values: bool) -> tuple[NDArray[Any], Encoding]:
    """Any format that Pillow knows."""
    with Image.open(path) as image:
        if getattr(image, "is_animated", False) and image.format not in _WITH_EXTRAS:
            raise UnsuitableError("is an animation of several frames. Save the frame that you mean by itself.")
        # A PNG's own method would decode all pixels, to look for EXIF behind them, where viewers do not.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
        if image.mode == "1" or (as_values and image.mode == "P"):
            samples = np.asarray(image)
        elif image.format in _DEEP_DECODERS and image.mode != "CMYK":
            samples = getattr(imagecodecs, _DEEP_DECODERS[image.format])(path.read_bytes())
        elif image.mode in ("RGB", "RGBA") or Image.getmodebase(image.mode) == "L":
            samples = np.asarray(image)
        else:
            samples = np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
    alphas = (samples.shape[2] - 1,) if samples.shape[2:] in ((2,), (4,)) else ()
    return samples, Encoding(alphas=alphas, orientation=orientation)
