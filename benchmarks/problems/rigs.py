"""Raw views of a textured, slanted wall, ray-traced through known lenses, and their calibration as tools write it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import imageio.v3 as iio
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.transform import Rotation

Floats = NDArray[np.float64]

SIZE = 320, 240
NORMAL = np.array([0.25, -0.15, 1])  # The wall is NORMAL . X = DISTANCE, in the left camera's frame.
DISTANCE = 2.0
_TEXELS = 60  # Per metre.
_TEXTURE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(512, 512)), 1, mode="wrap")


@dataclass(frozen=True)
class Rig:
    """Two cameras that differ in every parameter. The right one is at `centre`, turned by the vector `turn`."""

    centre: tuple[float, float, float] = (0.2, 0.006, -0.008)
    turn: tuple[float, float, float] = (0.02, -0.015, 0.025)
    fisheye: bool = False

    @property
    def matrices(self) -> list[Floats]:
        focal = 170 if self.fisheye else 240
        return [
            np.array([[focal, 0, 163.0], [0, focal + 2, 117], [0, 0, 1]]),
            np.array([[focal + 4, 0, 155.0], [0, focal + 3, 124], [0, 0, 1]]),
        ]

    @property
    def distortions(self) -> Floats:
        if self.fisheye:
            return np.array([[0.02, -0.03, 0.025, -0.004], [0.01, -0.02, 0.022, -0.003]])
        return np.array([[-0.25, 0.07, 0.002, -0.001, 0.004], [-0.21, 0.05, -0.001, 0.002, 0.002]])

    @property
    def pose(self) -> Floats:
        """(4, 4), from the left camera's frame to the right one's."""
        rotation = Rotation.from_rotvec(self.turn).as_matrix()
        return np.r_[np.c_[rotation, -rotation @ self.centre], [[0, 0, 0, 1]]]

    @property
    def cameras(self) -> tuple[Any, ...]:
        """K1, D1, K2, D2, R, T and the size."""
        (k1, k2) = self.matrices
        (d1, d2) = self.distortions
        return k1, d1, k2, d2, self.pose[:3, :3].copy(), self.pose[:3, 3:].copy(), SIZE

    @cached_property
    def views(self) -> list[NDArray[np.uint8]]:
        views = []
        for side, (rotation, centre) in enumerate([(np.eye(3), np.zeros(3)), (self.pose[:3, :3], self.centre)]):
            rays = self._rays(side) @ rotation
            points = centre + rays * ((DISTANCE - NORMAL @ centre) / (rays @ NORMAL))[..., None]
            views.append(brightness(points).round().astype(np.uint8))
        return views

    def write_views(self, folder: Path, names: tuple[str, str] = ("left.png", "right.png")) -> None:
        for name, view in zip(names, self.views, strict=True):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            iio.imwrite(folder / name, view)

    def euroc(self, side: int) -> str:
        """A sensor.yaml, with a body frame that is neither camera's. It has no k3."""
        left_to_body = np.array([[0, -1, 0, 0.1], [1, 0, 0, -0.2], [0, 0, 1, 0.3], [0, 0, 0, 1]])
        to_body = left_to_body @ np.linalg.inv(self.pose) if side else left_to_body
        lines = ["%YAML:1.0", "T_BS:", "  cols: 4", "  rows: 4", f"  data: {to_body.ravel().tolist()}"]
        return "\n".join([*lines, *self._kalibr_lines(side, "radial-tangential", "distortion_coefficients")])

    def kalibr(self) -> str:
        """A camchain.yaml."""
        lines = []
        for side in 0, 1:
            lines += [f"cam{side}:", *(f"  {line}" for line in self._kalibr_lines(side, "radtan", "distortion_coeffs"))]
        return "\n".join([*lines, "  T_cn_cnm1:", *(f"  - {row}" for row in self.pose.tolist())])

    def _kalibr_lines(self, side: int, pinhole: str, coefficients: str) -> list[str]:
        return [
            "camera_model: pinhole",
            f"intrinsics: {self.matrices[side][[0, 1, 0, 1], [0, 1, 2, 2]].tolist()} # fu, fv, cu, cv",
            f"distortion_model: {'equidistant' if self.fisheye else pinhole}",
            f"{coefficients}: {self.distortions[side][:4].tolist()}",
            f"resolution: {list(SIZE)}",
        ]

    def _rays(self, side: int) -> Floats:
        """(H, W, 3): the lens equations, inverted by fixed-point iteration."""
        (fx, _, cx), (_, fy, cy), _ = self.matrices[side]
        rows, columns = np.indices(SIZE[::-1])
        seen = (columns - cx) / fx + 1j * (rows - cy) / fy
        ideal = seen.copy()
        for _ in range(25):
            square = ideal.real**2 + ideal.imag**2
            if self.fisheye:
                ideal = seen / np.polyval([*self.distortions[side][::-1], 1], square)
            else:
                k1, k2, p1, p2, k3 = self.distortions[side]
                x, y = ideal.real, ideal.imag
                tangential = 2 * p1 * x * y + p2 * (square + 2 * x * x)
                tangential = tangential + 1j * (p1 * (square + 2 * y * y) + 2 * p2 * x * y)
                ideal = (seen - tangential) / np.polyval([k3, k2, k1, 1], square)
        if self.fisheye:  # So far, its length is the angle from the axis.
            ideal *= np.sinc(abs(ideal) / np.pi) / np.cos(abs(ideal))
        return np.dstack([ideal.real, ideal.imag, np.ones(ideal.shape)])


def brightness(points: Floats) -> Floats:
    """Of the wall at points (..., 3), from 0 to 255."""
    places = np.moveaxis(points[..., :2], -1, 0) * _TEXELS
    return (128 + 150 * ndimage.map_coordinates(_TEXTURE, places, order=1, mode="grid-wrap")).clip(0, 255)


def off_the_wall(points: Floats) -> Floats:
    """Each point's error along its ray, as a share of its range."""
    return abs(points @ NORMAL / DISTANCE - 1)
