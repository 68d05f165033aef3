"""What each region looks like: its shape, the outlines around it and, if there is an image, the colours around it.

All three are sampled on rings in a frame of the region's own, and kept as Fourier series around the rings. Two regions
can then be compared at every turn, and mirrored, by one product.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hopmatch._arrays import Floats
from hopmatch.surfaces.rings import Rings
from hopmatch_kernels import nearby
from hopmatch_kernels.outlines import for_numpy
from hopmatch_kernels.turns import HARMONICS

# Chosen on half of the photographs.
_BLUR = 0.25  # The half width of a sample, as a share of its ring's radius.
_NEIGHBOURS = 5.0  # In a full mosaic, the second nearest centroid lies within so many standard deviations of a region.
_ABSOLUTE_COLOUR = 1.2  # The weight of a region's colour ...
_RELATIVE_COLOUR = 0.7  # ... and that of how it differs from those around.
_COLOUR_SHARE = 0.75  # Of the correlation.
_LEAST_DIFFERENCE = 0.1  # In contrasts of the image. Below it, the direction of that difference fades out.

# How regions are sampled. Rough choices.
_TURNS = 16
_MASK_REACH = 3.2  # Half the side of a mask, in standard deviations of its region.
_SHAPE_RINGS = np.array([0.6, 0.85, 1.1, 1.35, 1.6, 1.85, 2.1, 2.4, 2.8])  # Averaged in threes. An ellipse ends at 2.
_CONTEXT_RINGS = np.array([1.3, 2.5, 4.0, 6.2])
_MOST_CELLS = 2**21  # Of the picture from which the rings are sampled. It bounds the memory.
_MARGIN = 20  # Cells of that picture around polygons.

_ANGLES = np.arange(_TURNS) * 2 * np.pi / _TURNS
_CIRCLE = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], 1)
_PHASES = _ANGLES[:, None] * np.arange(HARMONICS)
_BOTH_SIGNS = np.where(np.arange(HARMONICS) > 0, 2**0.5, 1)  # Each harmonic stands for its negative too.
_FOURIER = np.stack([np.cos(_PHASES), -np.sin(_PHASES)], 2) * _BOTH_SIGNS[:, None] / _TURNS
_CENTRES = (np.arange(nearby.MASK) + 0.5) * 2 / nearby.MASK - 1
_ELLIPSE = (np.hypot(_CENTRES[:, None], _CENTRES) < 2 / _MASK_REACH) @ (1 << np.arange(nearby.MASK))  # As a mask.


@dataclass(frozen=True, eq=False)
class Looks:
    """Of n regions.

    Attributes:
        axes: (n, 2, 2) symmetric: from the coordinates of a region's mask to offsets from its centroid.
        frames: (n, 2, 2) symmetric: the same from those of its rings.
        masks: (n, MASK) int32, and ...
        records: ... (n, RECORD) float32, as `hopmatch_kernels.nearby` takes them, in the regions' own units.
        is_cut: (n,) whether it touches the border of its image.
        outline: (n, HARMONICS, 2, rings) float32 cosine and sine terms, with a norm of at most 1.
        series: The same with further rings for the colours, or `outline` itself without an image.
    """

    axes: Floats
    frames: Floats
    masks: NDArray[np.int32]
    records: NDArray[np.float32]
    is_cut: NDArray[np.bool_]
    outline: NDArray[np.float32]
    series: NDArray[np.float32]

    @property
    def has_image(self) -> bool:
        return self.series.shape != self.outline.shape


def describe(
    source: Rings | NDArray[Any], ids: NDArray[Any], centroids: Floats, covariances: Floats, image: NDArray[Any] | None
) -> Looks:
    """`source` is the regions' rings or label image, and `image` (H, W, C) goes with the latter."""
    spreads, directions = np.linalg.eigh(covariances)
    spreads = np.maximum(spreads, spreads[:, 1:] * 1e-8 + 1e-300) ** 0.5
    size = spreads.prod(1, keepdims=True) ** 0.5

    def along_axes(lengths: Floats) -> Floats:
        return (directions * lengths[:, None]) @ directions.mT

    axes = along_axes(spreads * _MASK_REACH)
    inverses = along_axes(1 / (spreads * _MASK_REACH))
    # Halfway between a circle and the region's ellipse. Whole ellipses follow every fault of a segmentation, and
    # circles fail under a slanted view: on real pairs either puts fewer true partners among the best eight.
    frames = along_axes((spreads * size) ** 0.5)
    reach = _context_reach(centroids, size[:, 0])
    cell = reach * np.median(size) / 3

    records = np.zeros((len(ids), nearby.RECORD), np.float32)
    if isinstance(source, Rings):
        starts, ends = source.vertices, source.following()
        masks = for_numpy("polygon_masks")(starts, ends, source.owners[source.ring], centroids, inverses)
        is_cut = np.zeros(len(ids), bool)
        edges, origin, cell = _edges_of_polygons(starts, ends, cell)
    else:
        masks = for_numpy("label_masks")(source, ids, centroids, axes)
        is_cut = np.isin(ids, np.concatenate([source[0], source[-1], source[:, 0], source[:, -1]]))
        records[:, nearby.VIEW : nearby.INVERSE] = _views(source.shape, centroids, axes)
        edges, origin, cell = _edges_of_labels(source, cell)
    records[:, : nearby.VIEW] = for_numpy("samples")(masks, _ELLIPSE)
    around = partial(_sample_rings, centroids=(centroids - origin) / cell, frames=frames * (reach / cell))

    # The region's shape and the density of the outlines around it count alike.
    filled = for_numpy("fill")(masks, inverses @ frames, _SHAPE_RINGS[:, None, None] * _CIRCLE)
    shape = _series(filled.reshape(len(ids), -1, 3, _TURNS).mean(2), floor=0.05, rings_differ=False)
    density, seen = around(np.stack([np.ones_like(edges), np.minimum(edges, 1)], 2))  # Shared borders count once.
    borders = _series(_centred(np.sqrt(density.clip(min=0)), seen, 3), floor=0.01, rings_differ=False)
    series = outline = np.concatenate([shape, borders], 3) * 0.5**0.5

    records[:, nearby.TINT :] = np.nan
    if image is not None:
        sums = for_numpy("block_sums")(image, cell)
        palette = _Palette.of(sums)
        bands, seen = around(sums)
        colours = palette.colours(bands)
        appearance = _series(_centred(colours, seen, (2, 3)), floor=0.02, rings_differ=True)
        series = np.concatenate([outline * (1 - _COLOUR_SHARE) ** 0.5, appearance * _COLOUR_SHARE**0.5], 3)
        inside = palette.of_sums(_sums_inside(image, records, centroids, axes)) / nearby.SAMPLES
        records[:, nearby.TINT :] = _tints(inside, colours, seen)
    return Looks(axes, frames, masks.astype(np.int32), records, is_cut, outline, series)


def _edges_of_polygons(starts: Floats, ends: Floats, cell: float) -> tuple[Floats, Floats, float]:
    """A picture of the length of the outlines, its origin, and the side of its cells, which is at least `cell`."""
    origin = starts.min(0) - _MARGIN * cell
    extent = starts.max(0) + _MARGIN * cell - origin
    cell = max(cell, (extent.prod() / _MOST_CELLS) ** 0.5, extent.max() / _MOST_CELLS)
    width, height = (extent / cell).astype(int) + 1
    return for_numpy("polygon_edges")((starts - origin) / cell, (ends - origin) / cell, height, width), origin, cell


def _edges_of_labels(labels: NDArray[Any], cell: float) -> tuple[Floats, Floats, int]:
    """The same for a label image, whose cells are whole pixels."""
    step = int(max(cell, np.ceil((labels.size / _MOST_CELLS) ** 0.5)))
    return for_numpy("label_edges")(labels, step), np.array([-0.5, -0.5]), step


def _views(size: tuple[int, ...], centroids: Floats, axes: Floats) -> Floats:
    """(n, 6) the affine maps from the masks' coordinates to ones that run from -1 to 1 over an image (H, W)."""
    half = np.array(size[::-1]) / 2
    shift = centroids + 0.5 - half
    return (np.concatenate([axes, shift[..., None]], 2) / half[:, None]).reshape(-1, 6)


def _tints(inside: Floats, colours: Floats, seen: Floats) -> Floats:
    """(n, TINTS) the colours `inside` (n, 3), and the directions in which they differ from the second ring's."""
    outside = (colours * seen)[:, :, 1].sum(2) / np.maximum(seen[:, :, 1].sum(2), 1)
    relative = inside - outside
    relative /= np.sqrt(np.square(relative).sum(1, keepdims=True) + _LEAST_DIFFERENCE**2)
    return np.concatenate([inside * _ABSOLUTE_COLOUR, relative * _RELATIVE_COLOUR], 1)


def _context_reach(centroids: Floats, sizes: Floats) -> float:
    """By how much the rings must widen to reach the neighbours of regions that lie far apart."""
    if len(sizes) < 3:
        return 1.0
    probes = centroids[:: len(centroids) // 64 + 1]
    apart = np.hypot(probes[:, None, 0] - centroids[:, 0], probes[:, None, 1] - centroids[:, 1])
    second_nearest = np.median(np.partition(apart, 2, 1)[:, 2])
    return max(1.0, float(second_nearest / (_NEIGHBOURS * np.median(sizes))))


@dataclass(frozen=True, eq=False)
class _Palette:
    """Turns an image's bands into brightness and two opponent colours, whatever its exposure and white balance."""

    mean: Floats  # (C,)
    matrix: Floats  # (C, 3)

    @staticmethod
    def of(sums: Floats) -> "_Palette":
        """From the image's `block_sums`."""
        cells = sums.reshape(-1, sums.shape[2])
        bands = cells.shape[1] - 1
        totals = sums.sum(0).sum(0)  # Faster than over both axes at once.
        mean = totals[1:] / max(totals[0], 1)
        grey = np.full(bands, 1 / bands)
        thirds = np.arange(bands) % 3 == np.arange(3)[:, None]
        red, green, blue = thirds / thirds.sum(1, keepdims=True) if bands > 2 else (grey,) * 3
        to_brightness = np.r_[-mean @ grey, grey]  # From a count and its sums, with the mean taken off.
        brightness = cells @ to_brightness / np.maximum(cells[:, 0], 1)
        contrast = np.square(brightness).mean() ** 0.5 or 1.0
        return _Palette(mean, np.stack([grey, red - blue, 2 * (green - grey)], 1) / contrast)

    def colours(self, bands: Floats) -> Floats:
        """(n, 3, R, T) from samples (n, C, R, T)."""
        centred = np.moveaxis(bands, 1, 3) - self.mean
        return np.moveaxis(centred @ self.matrix, 3, 1)

    def of_sums(self, sums: Floats) -> Floats:
        """(..., 3) from a count of pixels and the sums of their bands, (..., 1 + C)."""
        return (sums[..., 1:] - self.mean * sums[..., :1]) @ self.matrix


def _sums_inside(image: NDArray[Any], records: NDArray[np.float32], centroids: Floats, axes: Floats) -> Floats:
    """(n, 1 + C) the count of each region's samples whose pixels are finite, and the sums of their bands."""
    samples = axes @ records[:, : nearby.VIEW].reshape(len(axes), 2, -1) + centroids[..., None]
    x, y = (samples[:, axis].round().astype(int).clip(0, image.shape[1 - axis] - 1) for axis in range(2))
    pixels = np.concatenate([np.ones((*x.shape, 1)), image[y, x]], 2)
    return pixels.sum(1, where=np.isfinite(pixels).all(2, keepdims=True))


def _sample_rings(picture: Floats, centroids: Floats, frames: Floats) -> tuple[Floats, Floats]:
    """The blurred values (n, C, R, T) of a picture (h, w, 1 + C) of counts and sums, and where it has any."""
    integral = for_numpy("summed_area")(picture)
    offsets = _CONTEXT_RINGS[:, None, None] * _CIRCLE
    sums = for_numpy("rings")(integral, centroids, frames, offsets, _BLUR * (_CONTEXT_RINGS + 0.5))
    return sums[:, 1:] / np.maximum(sums[:, :1], 0.5), sums[:, :1] > 0.5


def _centred(values: Floats, seen: Floats, axes: int | tuple[int, ...]) -> Floats:
    """Values (n, C, R, T) less their mean over `axes`, as (n, C * R, T). What is not seen counts as the mean."""
    mean = (values * seen).sum(axes, keepdims=True) / np.maximum(seen.sum(axes, keepdims=True), 1)
    return ((values - mean) * seen).reshape(len(values), -1, _TURNS)


def _series(rings: Floats, floor: float, rings_differ: bool) -> NDArray[np.float32]:
    """(n, HARMONICS, 2, R) from samples (n, R, T), normalised unless they vary by less than `floor`."""
    series = (rings @ _FOURIER.reshape(_TURNS, -1)).mT.reshape(len(rings), HARMONICS, 2, -1)
    series[:, 0] *= rings_differ
    power = np.square(series).sum((1, 2, 3), keepdims=True)
    return (series / np.sqrt(power + floor**2 * rings.shape[1])).astype(np.float32)
