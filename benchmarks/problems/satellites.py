"""Satellite images of a made-up landscape, rendered by tracing rays through cameras whose RPCs are exact.

Nothing here uses hopmatch's geometry. Places are metres east and north of an origin, on a plain scale of degrees.
"""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio import warp
from rasterio.rpc import RPC
from rasterio.vrt import WarpedVRT
from scipy import fft, ndimage

from hopmatch.rasters.windows import opened

Values = NDArray[np.float64]

_DEGREE = 111_320.0  # Metres.
_TEXEL = 0.5  # Metres.
_REACH = 20_000.0  # Metres, by which the RPCs scale places.
_RELIEF = 500.0  # Metres, by which they scale heights.


@dataclass(frozen=True)
class Landscape:
    """Hills, which repeat with their texture.

    Attributes:
        origin: Longitude and latitude.
        level: The mean height.
        hills: Metres that they rise and fall.
        period: Metres after which all repeats.
        buildings: Each has its middle east and north, its side, and the height of its flat roof over `level`.
        lake: The middle and radius of a disc that has no texture.
        seed: Of the texture.
    """

    origin: tuple[float, float] = (7.5, 46.2)
    level: float = 800.0
    hills: float = 10.0
    period: float = 256.0
    buildings: tuple[tuple[float, float, float, float], ...] = ()
    lake: tuple[float, float, float] | None = None
    seed: int = 0

    def height(self, x: Values, y: Values) -> Values:
        east, north = (2 * math.pi / self.period * axis for axis in (x, y))
        waves = 0.6 * np.sin(east + 1) * np.cos(north) + 0.3 * np.sin(east + 2 * north) + 0.1 * np.sin(3 * east - north)
        height = self.hills * waves
        for middle_x, middle_y, side, roof in self.buildings:
            height[np.maximum(abs(x - middle_x), abs(y - middle_y)) < side / 2] = roof
        return self.level + height

    def brightness(self, x: Values, y: Values) -> Values:
        """Noise with a natural spectrum, of mean 0 and deviation 1."""
        side = round(self.period / _TEXEL)
        frequency = np.hypot(fft.fftfreq(side)[:, None], fft.rfftfreq(side))
        spectrum = fft.rfft2(np.random.default_rng(self.seed).normal(size=(side, side)))
        texture = fft.irfft2(spectrum * np.exp(-8 * frequency**2) / (frequency + 0.02))
        values = ndimage.map_coordinates(texture / texture.std(), [y / _TEXEL, x / _TEXEL], mode="grid-wrap")
        if self.lake:
            values[np.hypot(x - self.lake[0], y - self.lake[1]) < self.lake[2]] = -2
        return values

    @property
    def metres_per_degree(self) -> tuple[float, float]:
        return _DEGREE * math.cos(math.radians(self.origin[1])), _DEGREE

    def places(self, path: Path) -> tuple[Values, Values]:
        """Those of the middle of each cell of a georeferenced raster."""
        with opened(path) as raster:
            rows, columns = np.indices(raster.shape)
            eastings, northings = raster.xy(rows.ravel(), columns.ravel())
            degrees = np.array(warp.transform(raster.crs, "EPSG:4326", eastings, northings)).T
        x, y = (((degrees - self.origin + 180) % 360 - 180) * self.metres_per_degree).T
        return x.reshape(rows.shape), y.reshape(rows.shape)


@dataclass(frozen=True)
class Camera:
    """Parallel rays onto a tilted image plane.

    Attributes:
        lean: Metres east and north that a point seems to move for each metre that it rises.
        size: Width and height. The origin is in the middle, at the landscape's level.
        pixel: Metres.
        heading: Degrees by which the image is turned.
        keystone: The share by which the scale changes over a kilometre northwards.
        error: Columns and rows by which the RPCs that it states are off.
    """

    lean: tuple[float, float]
    size: tuple[int, int] = (256, 256)
    pixel: float = 0.5
    heading: float = 0.0
    keystone: float = 0.0
    error: tuple[float, float] = (0.0, 0.0)

    @property
    def _matrix(self) -> Values:
        cosine = math.cos(math.radians(self.heading))
        sine = math.sin(math.radians(self.heading))
        return np.array([[cosine, sine], [sine, -cosine]]) / self.pixel

    def rpc(self, land: Landscape) -> RPC:
        """Its polynomials begin with the terms 1, longitude, latitude and height."""
        width, height = self.size
        seen = np.column_stack([np.zeros(2), _REACH * np.eye(2), _RELIEF * np.array(self.lean)])
        across, down = np.pad(self._matrix @ seen / np.array([[width], [height]]), [(0, 0), (0, 16)]).tolist()
        denominator = [1.0, *(self.keystone / 1000 * seen[1, 1:]).tolist(), *[0.0] * 16]
        return RPC(
            long_off=land.origin[0],
            lat_off=land.origin[1],
            height_off=land.level,
            long_scale=_REACH / land.metres_per_degree[0],
            lat_scale=_REACH / land.metres_per_degree[1],
            height_scale=_RELIEF,
            samp_off=(width - 1) / 2 + self.error[0],
            line_off=(height - 1) / 2 + self.error[1],
            samp_scale=width,
            line_scale=height,
            samp_num_coeff=across,
            line_num_coeff=down,
            samp_den_coeff=denominator,
            line_den_coeff=denominator,
        )

    def render(self, land: Landscape, noise: float = 0.03) -> Values:
        """(H, W) around 0, with sensor noise of its own. Each ray goes down until it first meets the ground."""
        width, height = self.size
        rows, columns = np.indices((height, width))
        plain = np.tensordot(np.linalg.inv(self._matrix), [columns - (width - 1) / 2, rows - (height - 1) / 2], 1)
        x, y = plain / (1 - self.keystone / 1000 * plain[1])

        def ground(rise: Any) -> tuple[Values, Values]:
            return x - self.lean[0] * rise, y - self.lean[1] * rise

        def is_below(rise: Any) -> NDArray[np.bool_]:
            return land.height(*ground(rise)) >= land.level + rise

        top = max([land.hills, *(building[3] for building in land.buildings)])
        step = 4 * self.pixel / max(math.hypot(*self.lean), 0.1)
        rise = np.full_like(x, -land.hills)
        for tried in np.arange(-land.hills, top, step):
            rise[is_below(tried)] = tried
        for _ in range(10):
            step /= 2
            rise += step * is_below(rise + step)
        random = np.random.default_rng(abs(hash(self)))
        return land.brightness(*ground(rise)) + random.normal(0, noise, x.shape)


FORWARD = Camera((0.05, 0.15))
BACKWARD = Camera((-0.03, -0.2))


def write_image(path: Path, image: NDArray[Any], rpc: RPC, **options: Any) -> Path:
    """(H, W) or (C, H, W) as it is, or as 12 bits if it is float64 from `render`."""
    bands = (_digitized(image) if image.dtype == np.float64 else image).reshape(-1, *image.shape[-2:])
    count, height, width = bands.shape
    with opened(path, "w", count=count, height=height, width=width, dtype=bands.dtype, rpcs=rpc, **options) as raster:
        raster.write(bands)
    return path


def write_pair(folder: Path, land: Landscape, first: Camera = FORWARD, second: Camera = BACKWARD) -> list[Path]:
    """As first.tif and second.tif."""
    cameras = {"first.tif": first, "second.tif": second}
    return [write_image(folder / name, camera.render(land), camera.rpc(land)) for name, camera in cameras.items()]


def write_large_pair(folder: Path, land: Landscape, side: int) -> list[Path]:
    """Images of any size, from one period of the landscape, which has no buildings and no lake."""
    period = round(land.period / FORWARD.pixel)
    paths = [folder / "first.tif", folder / "second.tif"]
    for path, camera in zip(paths, (FORWARD, BACKWARD), strict=True):
        middle = _digitized(replace(camera, size=(period + side % 2,) * 2).render(land))
        source = (np.arange(side) - (side - len(middle)) // 2) % period
        rpc = replace(camera, size=(side, side)).rpc(land)
        with opened(path, "w", count=1, height=side, width=side, dtype="uint16", tiled=True, rpcs=rpc) as raster:
            for top in range(0, side, period):
                strip = middle[source[top : top + period]][:, source]
                raster.write(strip, 1, window=((top, top + len(strip)), (0, side)))
    return paths


def resampled_like(path: Path, reference: Path) -> NDArray[np.float32]:
    """The first band of one georeferenced raster in the cells of another, from the nearest cells."""
    with opened(reference) as target, opened(path) as source:
        place = {"crs": target.crs, "transform": target.transform, "width": target.width, "height": target.height}
        with WarpedVRT(source, **place) as warped:
            return warped.read(1)


def height_errors(heights: NDArray[Any], reference: NDArray[Any]) -> dict[str, float]:
    """The percentage of the reference that has a height, and the NMAD and median of the differences in metres."""
    differences = (heights - reference)[np.isfinite(heights) & np.isfinite(reference)]
    bias = float(np.median(differences))
    return {
        "coverage": 100 * len(differences) / int(np.isfinite(reference).sum()),
        "NMAD": 1.4826 * float(np.median(abs(differences - bias))),
        "bias": bias,
        "off by 3 m": 100 * float(np.mean(abs(differences) > 3)),
    }


def _digitized(image: Values) -> NDArray[np.uint16]:
    return (1000 + 150 * image).round().clip(1, 4095).astype(np.uint16)
