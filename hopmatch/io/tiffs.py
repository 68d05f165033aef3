"""The one picture of a TIFF file, and what its tags say about it."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile

from hopmatch.io.files import UnsuitableError
from hopmatch.io.samples import Colours, Encoding

_SIGNATURES = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"  # Classic TIFF and BigTIFF, in both byte orders.
_PLACE_TAGS = 33922, 34264, 34735, 50844  # Tie points, a transform, the keys of a reference system, and RPCs.
_GDAL_ALPHA = re.compile(r'sample="(\d+)" role="colorinterp">Alpha<')  # For where TIFF's own tag cannot say it.
_COLOURS: dict[int, Colours] = {
    PHOTOMETRIC.MINISBLACK: "plain",
    PHOTOMETRIC.RGB: "plain",
    PHOTOMETRIC.PALETTE: "plain",
    PHOTOMETRIC.CFA: "plain",
    PHOTOMETRIC.LINEAR_RAW: "plain",
    PHOTOMETRIC.MINISWHITE: "min-is-white",
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.YCBCR: "YCbCr",
}


def is_tiff(path: Path) -> bool:
    """By its content, whatever its name."""
    with path.open("rb") as file:
        return file.read(4) in _SIGNATURES


class Picture:
    """The picture in an open file. Overviews and previews are passed over, and a stack is refused.

    Attributes:
        size: Its number of pixels.
        is_georeferenced: Then it is not turned, because its place on the map is that of the stored grid.
        encoding: What its samples mean.
        has_windows: Whether a part of the stored grid on one page is that part of the picture.
    """

    def __init__(self, tiff: TiffFile) -> None:
        self._tiff = tiff
        self._series = tiff.series[0]
        page = self._series.keyframe
        self.size = page.imagewidth * page.imagelength
        self.is_georeferenced = any(tag in page.tags for tag in _PLACE_TAGS)
        lengths = dict(zip(self._series.axes, self._series.shape, strict=True))
        channels = lengths.get("C", 1)  # ImageJ and OME say so where pages are channels.
        pages = self._series.size // (self.size * page.samplesperpixel * channels)
        pages += sum(len(other) for other in tiff.series[1:] if self._is_rival(other.keyframe))
        if pages > 1:
            raise UnsuitableError(
                f"is a stack of {pages} pages, which may be slices, frames or channels. Save the page that you mean "
                "by itself, or the channels as the bands of one page."
            )
        self.encoding = Encoding(
            colours=_colours(page),
            bits=page.bitspersample if isinstance(page.bitspersample, int) else None,
            palette=_palette(page),
            alphas=_alphas(page),
            nodata=float(page.tags["GDAL_NODATA"].value) if "GDAL_NODATA" in page.tags else None,
            orientation=1 if self.is_georeferenced else int(page.tags.valueof("Orientation", 1)),
        )
        self.has_windows = not self.encoding.is_turned and self._series.size == page.size

    def samples(self) -> NDArray[Any]:
        """(H, W, S) as they are stored."""
        height, width, interleaved = self._series.keyframe.shaped[2:]
        stored = self._series.asarray().reshape(-1, height, width, interleaved)
        return stored[0] if len(stored) == 1 else np.concatenate(stored, axis=2)

    def masked(self) -> NDArray[np.bool_] | None:
        """(H, W): what the file's mask hides, if it has one."""
        masks = (page.aspage() for page in self._tiff.pages)
        return next((page.asarray() == 0 for page in masks if page.is_mask and not page.is_reduced), None)

    def _is_rival(self, page: Any) -> bool:
        return not page.is_mask and not page.is_reduced and page.imagewidth * page.imagelength >= self.size


def _colours(page: Any) -> Colours:
    if "PhotometricInterpretation" not in page.tags:
        return "plain"
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG):
        return "plain"  # The decoder gives RGB.
    if page.photometric not in _COLOURS or (page.photometric == PHOTOMETRIC.SEPARATED and page.samplesperpixel < 4):
        name = getattr(page.photometric, "name", page.photometric)
        raise UnsuitableError(f"has the colour space {name}. Save it as grey, RGB or CMYK.")
    return _COLOURS[page.photometric]


def _palette(page: Any) -> NDArray[Any] | None:
    """TIFF stores 16 bits, into which writers put 8-bit colours in one of three ways."""
    if page.photometric != PHOTOMETRIC.PALETTE or page.colormap is None:
        return None
    colours = page.colormap.T
    for factor in 1, 256, 257:
        if not (colours % factor).any() and colours.max() <= 255 * factor:
            return (colours // factor).astype(np.uint8)
    return colours


def _alphas(page: Any) -> tuple[int, ...]:
    if page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4 and not page.extrasamples:
        return (3,)  # As OpenCV writes it.
    extras = enumerate(page.extrasamples, page.samplesperpixel - len(page.extrasamples))
    tagged = {band for band, kind in extras if kind != EXTRASAMPLE.UNSPECIFIED}
    noted = map(int, _GDAL_ALPHA.findall(page.tags.valueof("GDAL_METADATA", "")))
    return tuple(sorted(tagged.union(noted)))
