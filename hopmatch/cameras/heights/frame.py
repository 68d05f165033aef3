"""The rectified views of a piece of ground, and the way from their disparities back to it.

Both images are projected onto a level plane at the middle height, and the plane is turned so that parallax runs along
its rows. That takes out their differences in scale, heading and skew. Disparity is zero on the plane and grows upwards.
Over about a thousand pixels, quadratics stand in for the RPCs to a hundredth of a pixel.
"""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement, product

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample, interpolate

from hopmatch.cameras.heights.grid import Box
from hopmatch.cameras.heights.pair import Heights, SatellitePair
from hopmatch.cameras.rpc import Points, RpcImage

_MARGIN = 32  # Pixels around what the ground covers, so that matching has context at its edges.
_NODES = 5  # Along each axis of the lattices to which quadratics are fitted.
_STEP = 16  # Pixels between the places at which a view's map is evaluated. It is linear between them.
_SUPPORT = 3  # Pixels that the bicubic kernel needs beyond a sample.


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A least-squares map between two sets of points."""

    centre: Points
    scale: Points
    coefficients: Points

    @staticmethod
    def fit(sources: Points, targets: Points) -> "Quadratic":
        centre = sources.mean(0)
        scale = sources.std(0)
        terms = _monomials((sources - centre) / scale)
        return Quadratic(centre, scale, np.linalg.lstsq(terms.T, targets, rcond=None)[0])

    def __call__(self, points: Points) -> Points:
        return (self.coefficients.T @ _monomials((points - self.centre) / self.scale)).T


@dataclass(frozen=True, eq=False)
class Frame:
    """A lattice of pixels on the plane. Pixel (x, y) has its centre at `origin + (x, y) @ axes` on the map.

    Attributes:
        pair: The images.
        heights: Those that the frame was made for.
        origin: (2,) metres.
        axes: (2, 2): a step along a row and one to the next row, in metres.
        shape: Rows and columns.
        pixel: The length of those steps.
        rise: The metres of height in a pixel of disparity.
    """

    pair: SatellitePair
    heights: Heights
    origin: Points
    axes: Points
    shape: tuple[int, int]
    pixel: float
    rise: float

    @staticmethod
    def of(pair: SatellitePair, ground: Box, heights: Heights, factor: int = 1) -> "Frame":
        """The frame in which both views show all that ground, if it lies at such heights, shrunk by `factor`."""
        middle = ground.corners.mean(0)
        leans = [image.lean(np.append(middle, np.mean(heights)), pair.crs) for image in (pair.first, pair.second)]
        parallax = leans[0] - leans[1]
        baseline = float(np.linalg.norm(parallax))
        east, north = parallax / baseline
        pixel = factor * pair.pixel
        axes = pixel * np.array([[east, north], [north, -east]])

        half = (heights[1] - heights[0]) / 2
        seen = np.concatenate([ground.corners + rise * lean for rise in (-half, half) for lean in leans])
        covered = (seen - middle) @ np.linalg.inv(axes)
        first = np.floor(covered.min(0) - _MARGIN / factor)
        width, height = np.ceil(covered.max(0) + _MARGIN / factor - first).astype(int).tolist()
        return Frame(pair, heights, middle + first @ axes, axes, (height, width), pixel, pixel / baseline)

    @property
    def level(self) -> float:
        """The height of the plane."""
        return (self.heights[0] + self.heights[1]) / 2

    @property
    def disparities(self) -> tuple[int, int]:
        reach = math.ceil((self.heights[1] - self.level) / self.rise) + 1
        return -reach, reach

    def left(self) -> Tensor:
        """(H, W) float32, with NaN where the image has no data."""
        return self._resampled(self.pair.first, 0)

    def right(self, pointing: float) -> Tensor:
        """Likewise, for a second camera that shows the ground `pointing` metres too far down the frame."""
        return self._resampled(self.pair.second, pointing / self.pixel)

    def triangulation(self) -> Quadratic:
        """From (x, y, disparity) in the left view to easting, northing and height."""
        nodes = self._nodes()
        ground = np.concatenate([self._on_map(nodes, height) for height in np.linspace(*self.heights, _NODES)])
        views = []
        for image in self.pair.first, self.pair.second:
            rectified = Quadratic.fit(image.project(self._on_map(nodes, self.level), self.pair.crs), nodes)
            views.append(rectified(image.project(ground, self.pair.crs)))
        left, right = views
        return Quadratic.fit(np.column_stack([left, left[:, 0] - right[:, 0]]), ground)

    def _nodes(self) -> Points:
        return np.array(list(product(*(np.linspace(0, size - 1, _NODES) for size in self.shape[::-1]))))

    def _on_map(self, pixels: Points, height: float) -> Points:
        return np.column_stack([self.origin + pixels @ self.axes, np.full(len(pixels), height)])

    def _resampled(self, image: RpcImage, rows_down: float) -> Tensor:
        nodes = self._nodes()
        ground = self._on_map(nodes + np.array([0, rows_down]), self.level)
        sources = image.project(ground, self.pair.crs)
        shrink = max(1, round(self.pixel / image.pixel_size(ground.mean(0), self.pair.crs)))
        start = np.floor(sources.min(0) / shrink - _SUPPORT).astype(int) * shrink
        stop = np.ceil(sources.max(0) / shrink + _SUPPORT).astype(int) * shrink
        start = np.maximum(start, 0)
        stop = np.minimum(stop, image.size)
        if (stop - start).min() < _SUPPORT * shrink:
            return torch.full(self.shape, math.nan)
        window = torch.from_numpy(image.read(range(start[1], stop[1]), range(start[0], stop[0])))[None, None]
        if shrink > 1:
            window = avg_pool2d(window, shrink)

        extent = shrink * np.array([window.shape[3], window.shape[2]])
        grid = self._everywhere(Quadratic.fit(nodes, 2 * (sources - start) / extent - 1))
        view = grid_sample(window, grid.movedim(1, -1), "bicubic", "border", align_corners=False)[0, 0]
        return view.masked_fill_((grid[0].abs() > 1).any(0), math.nan)

    def _everywhere(self, quadratic: Quadratic) -> Tensor:
        """(1, 2, H, W) float32: its value at every pixel."""
        rows, columns = (np.arange(0, size + _STEP, _STEP) for size in self.shape)
        lattice = np.stack(np.meshgrid(columns, rows), -1)
        values = torch.from_numpy(quadratic(lattice.reshape(-1, 2)).T.reshape(1, 2, *lattice.shape[:2])).float()
        dense = interpolate(values, (int(rows[-1]) + 1, int(columns[-1]) + 1), mode="bilinear", align_corners=True)
        return dense[..., : self.shape[0], : self.shape[1]]


def _monomials(points: Points) -> Points:
    """(terms, N): all products of at most two coordinates of (N, D) points."""
    factors = [np.ones(len(points)), *np.ascontiguousarray(points.T)]
    return np.stack([first * second for first, second in combinations_with_replacement(factors, 2)])
