"""Satellite images and their rational polynomial cameras. GDAL evaluates them, through rasterio."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio import Env, warp
from rasterio.crs import CRS
from rasterio.errors import CRSError, TransformWarning
from rasterio.rpc import RPC
from rasterio.transform import RPCTransformer

Points = NDArray[Any]  # Of float64.

_WGS84 = "EPSG:4326"
_UTM_LATITUDES = -80, 84  # Beyond them the polar stereographic maps take over.


@dataclass(frozen=True)
class RpcImage:
    """An image with its camera. Pixels are (x, y) from the outer corner of the first one, as in GDAL.

    Attributes:
        name: For messages.
        rpc: From longitude, latitude and height over the WGS 84 ellipsoid to pixels.
        size: Width and height.
        read: Gives the brightness of some rows and columns as float32, with NaN for holes.
    """

    name: str
    rpc: RPC
    size: tuple[int, int]
    read: Callable[[range, range], NDArray[np.float32]]

    def project(self, ground: Points, crs: str) -> Points:
        """(N, 2) pixels of (N, 3) eastings, northings and heights."""
        longitudes, latitudes = warp.transform(crs, _WGS84, ground[:, 0], ground[:, 1])
        with RPCTransformer(self.rpc) as camera:
            rows, columns = camera.rowcol(longitudes, latitudes, ground[:, 2], op=np.positive)
        return np.column_stack([columns, rows])

    def localize(self, pixels: Points, height: float, crs: str = _WGS84) -> Points:
        """(N, 2) map coordinates that (N, 2) pixels show at a height."""
        quiet = warnings.catch_warnings(action="ignore", category=TransformWarning)
        with quiet, RPCTransformer(self.rpc, RPC_PIXEL_ERROR_THRESHOLD=0.001, RPC_MAX_ITERATIONS=50) as camera:
            degrees = np.array(camera.xy(pixels[:, 1], pixels[:, 0], np.full(len(pixels), height), offset="ul"))
        if not (np.isfinite(degrees).all() and (abs(degrees[1]) <= 90).all()):
            raise ValueError(
                f"The RPCs of {self.name} do not put it on the ground at a height of {height:.0f} m. "
                "Check that they belong to this image, and any heights that you gave."
            )
        return np.column_stack(warp.transform(_WGS84, crs, *degrees))

    def centre(self, height: float, crs: str = _WGS84) -> Points:
        """(2,) map coordinates of the middle of the image."""
        return self.localize(np.array([self.size]) / 2, height, crs)[0]

    def slopes(self, ground: Points, crs: str) -> Points:
        """(2, 3): how the pixel of a (3,) point changes with each metre east, north and up."""
        pixels = self.project(ground + np.concatenate([np.eye(3), -np.eye(3)]), crs)
        return (pixels[:3] - pixels[3:]).T / 2

    def lean(self, ground: Points, crs: str) -> Points:
        """(2,): how far over level ground a point seems to move when it rises by a metre."""
        slopes = self.slopes(ground, crs)
        return np.linalg.solve(slopes[:, :2], slopes[:, 2])

    def pixel_size(self, ground: Points, crs: str) -> float:
        """The ground sampling distance at a point, in metres."""
        return float(abs(np.linalg.det(self.slopes(ground, crs)[:, :2])) ** -0.5)


def utm_zone(longitude: float, latitude: float) -> str:
    """The CRS of the zone that holds a place."""
    hemisphere = 32600 if latitude >= 0 else 32700
    is_polar = not _UTM_LATITUDES[0] <= latitude <= _UTM_LATITUDES[1]
    zone = 61 if is_polar else int((longitude + 180) % 360 // 6) + 1
    return f"EPSG:{hemisphere + zone}"


def metric_crs(given: Any) -> str:
    """The caller's CRS as text, or an error unless it is a flat map in metres."""
    remedy = "Give one such as EPSG:32631, or leave it out for the UTM zone."
    try:
        with Env():  # Outside one, GDAL prints its errors too.
            crs = CRS.from_user_input(given)
    except (CRSError, ValueError):
        raise ValueError(f"{given!r} is not a known CRS. {remedy}") from None
    if not crs.is_projected or crs.linear_units_factor[1] != 1:
        raise ValueError(f"The CRS must be a projection in metres, and {given} is not. {remedy}")
    if crs.to_wkt().startswith(("COMPD_CS", "COMPOUNDCRS")):
        raise ValueError(f"Heights are over the ellipsoid, but {given} has a vertical datum of its own. {remedy}")
    return crs.to_string()
