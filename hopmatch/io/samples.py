"""What the stored samples of an image mean. Whole images and the windows of a raster both pass through here."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Colours = Literal["plain", "min-is-white", "CMYK", "YCbCr"]

_YCBCR_TO_RGB = np.array([[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]], np.float32)  # ITU-R BT.601.
# By EXIF orientation: whether rows and columns swap, and then the step along each.
_TURNS = {2: (0, 1, -1), 3: (0, -1, -1), 4: (0, -1, 1), 5: (1, 1, 1), 6: (1, 1, -1), 7: (1, -1, -1), 8: (1, -1, 1)}


@dataclass(frozen=True, eq=False)
class Encoding:
    """How a file stores its picture.

    Attributes:
        colours: What the bands other than alpha hold.
        bits: Per sample, if they are fewer than the dtype's.
        palette: (entries, 3) RGB or (entries, 4) RGBA, if the first band indexes one.
        alphas: The bands, from 0, in which a zero hides the pixel.
        nodata: A pixel is hidden where all other bands have this value.
        orientation: As EXIF and TIFF number it.
    """

    colours: Colours = "plain"
    bits: int | None = None
    palette: NDArray[Any] | None = None
    alphas: tuple[int, ...] = ()
    nodata: float | None = None
    orientation: int = 1

    @property
    def is_turned(self) -> bool:
        """Whether the picture is shown rotated or mirrored."""
        return self.orientation in _TURNS

    def upright(self, image: NDArray[Any]) -> NDArray[Any]:
        """(H, W, ...) as a viewer shows it."""
        swapped, down, across = _TURNS.get(self.orientation, (0, 1, 1))
        return (image.swapaxes(0, 1) if swapped else image)[::down, ::across]

    def holes(self, samples: NDArray[Any]) -> NDArray[np.bool_]:
        """(H, W): which pixels of the samples (H, W, S) are hidden."""
        holes = np.zeros(samples.shape[:2], bool)
        for band in self.alphas:
            holes |= samples[..., band] == 0
        if self.nodata is not None:
            values = self._without_alpha(samples)
            holes |= (np.isnan(values) if np.isnan(self.nodata) else values == self.nodata).all(2)
        if self.palette is not None and self.palette.shape[1] == 4:
            holes |= self.palette[:, 3].take(samples[..., 0]) == 0
        return holes

    def pixels(self, samples: NDArray[Any]) -> NDArray[Any]:
        """(H, W, C) without alpha, in which more is brighter: grey, RGB, or the file's own bands."""
        values = self._without_alpha(samples)
        if self.palette is not None:
            return self.palette[:, :3].take(values[..., 0], axis=0)
        if self.colours == "plain":
            return values
        white = 1 if values.dtype.kind in "bf" else 2 ** (self.bits or 8 * values.itemsize) - 1
        if self.colours == "min-is-white":
            return ~values if values.dtype.kind in "bi" else white - values
        if self.colours == "CMYK":
            light = white - values[..., :4].astype(np.float32)
            rgb = light[..., :3] * (light[..., 3:] / white)
        else:
            grey = (white + 1) // 2
            rgb = ((values[..., :3] - np.array([0, grey, grey], np.float32)) @ _YCBCR_TO_RGB.T).clip(0, white)
        return (rgb if values.dtype.kind == "f" else rgb.round()).astype(values.dtype)

    def values(self, samples: NDArray[Any]) -> NDArray[Any]:
        """The same for labels and measurements: a palette or a reversed grey scale is only how they are shown."""
        is_display = self.palette is not None or self.colours == "min-is-white"
        return self._without_alpha(samples) if is_display else self.pixels(samples)

    def _without_alpha(self, samples: NDArray[Any]) -> NDArray[Any]:
        return np.delete(samples, self.alphas, axis=2) if self.alphas else samples
