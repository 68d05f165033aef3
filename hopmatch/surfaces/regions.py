"""Regions of the plane, reduced to their moments."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hopmatch._arrays import Array, Floats, as_tensor
from hopmatch.spatial.kinds import Nested
from hopmatch.surfaces.geometries import is_geometry, is_layer, members
from hopmatch.surfaces.keypoints import Keypoints, detect
from hopmatch.surfaces.looks import Looks, describe
from hopmatch.surfaces.rings import Rings
from hopmatch_kernels import fills

_MOST_NAMED = 10  # Features in a message.
_EXTREME_COPIES = 2 * fills.MOST_SAMPLES // fills.COMMON  # Twice what makes a value common among the samples.


class HasGeoInterface(Protocol):
    """Such as a GeoDataFrame, or one of shapely's geometries."""

    @property
    def __geo_interface__(self) -> Mapping[str, object]: ...


@dataclass(frozen=True, eq=False)
class Regions:
    """n regions of the plane. Build them with `from_labels` or `from_polygons`.

    Attributes:
        ids: (n,) int64: each one's label, or its polygon's number. Like the next three, always a NumPy array.
        areas: (n,) in pixels, or in the polygons' squared units.
        centroids: (n, 2) as (x, y).
        covariances: (n, 2, 2) of the points inside each.
        home: The device of the tensors that they came from, where matches put their results. None for NumPy.
    """

    ids: NDArray[np.int64]
    areas: Floats
    centroids: Floats
    covariances: Floats
    home: torch.device | None = field(repr=False)
    _source: Any = field(repr=False)  # The Rings, or the label image.
    _image: NDArray[Any] | None = field(default=None, repr=False)  # (H, W, C)

    def __len__(self) -> int:
        return len(self.ids)

    @staticmethod
    def from_labels(label_image: Array | Nested, image: Array | None = None) -> "Regions":
        """One region per positive value of a label image, in rising order. Pixel centres are whole coordinates.

        Args:
            label_image: (H, W). A boolean one is split into its connected parts.
            image: The picture that was segmented, which gives the regions an appearance: an array (H, W) or
                (H, W, C), or a tensor (C, H, W), of any real dtype and range. Pixels that are NaN, or hold a fill
                such as -9999, are left out.

        Returns:
            The regions, whose `ids` are the labels. 0 and below are background.

        Raises:
            ValueError: If the labels are not (H, W) whole numbers, none is positive, or `image` has another size.

        Example:
            >>> import numpy as np
            >>> import hopmatch as hm
            >>> labels = np.array([[1, 1, 0], [0, 0, 7]])
            >>> hm.Regions.from_labels(labels).centroids.tolist()
            [[0.5, 0.0], [2.0, 1.0]]
        """
        labels = _whole_labels(label_image)
        pixels = None if image is None else _take_image(image, labels.shape)
        at, value, length = _runs(labels)
        if len(value) and int(value.max()) >= 2**63:
            raise ValueError("Labels must be below 2**63. Number them from 1.")
        if not len(value):
            raise ValueError("The label image has no regions: no pixel is above 0, which is the background.")
        # Each run of equal pixels in a row is a rectangle, whose moments are known.
        ids, region = np.unique(value, return_inverse=True)
        centre = np.stack([at % labels.shape[1] + (length - 1) / 2, at // labels.shape[1]], 1)
        covariance = np.zeros((len(at), 2, 2))
        covariance[:, 0, 0] = length**2 / 12
        covariance[:, 1, 1] = 1 / 12
        moments = _pooled(region, length.astype(np.float64), centre, covariance)
        return Regions(ids.astype(np.int64), *moments, _home(label_image), labels.copy(), pixels)

    @staticmethod
    def from_polygons(
        polygons: HasGeoInterface | Mapping[str, object] | Iterable[object], *, ids: Iterable[int] | None = None
    ) -> "Regions":
        """One region per polygon, in their order. Rings may be open or closed, and wound either way. A z is ignored.

        Args:
            polygons: A GeoDataFrame, a GeoJSON collection, anything else with a `__geo_interface__`, or a list. An
                entry is a geometry, such as shapely's, a feature, or a ring of vertices (K, 2). As in GeoJSON, it may
                also be a list of rings, the outline and then its holes, or a list of such lists for several parts.
            ids: A number for each. Left out, they count from 0.

        Returns:
            The regions. Geometries and features with no area are skipped with a warning, and the others keep their ids.

        Raises:
            ValueError: If no region is left, a vertex is not finite, or bare coordinates enclose no area.

        Example:
            >>> import hopmatch as hm
            >>> triangle = {"type": "Polygon", "coordinates": [[(0, 0), (4, 0), (0, 3)]]}
            >>> hm.Regions.from_polygons([triangle, [(0, 0), (2, 0), (2, 2), (0, 2)]]).areas.tolist()
            [6.0, 4.0]
        """
        regions, skipped = of_polygons(members(polygons), ids)
        warn_of_skipped(skipped)
        return regions

    @property
    def in_image(self) -> bool:
        """Whether they came from a label image, whose y axis points down."""
        return isinstance(self._source, np.ndarray)

    def outer(self, place: int) -> Floats:
        """The outline of a region's largest part.

        Args:
            place: The region's, from 0 to n - 1. It is not its id.

        Returns:
            (K, 2) vertices, without a repeated last one.

        Raises:
            IndexError: If there is no such region.

        Example:
            >>> import hopmatch as hm
            >>> hm.Regions.from_polygons([[(0, 0), (4, 0), (0, 3)]]).outer(0).tolist()
            [[0.0, 0.0], [4.0, 0.0], [0.0, 3.0]]
        """
        rings = self.outlines[place]
        return rings[0] if len(rings) == 1 else max(rings, key=lambda ring: np.ptp(ring, axis=0).sum())

    @cached_property
    def looks(self) -> Looks:
        """What the matcher compares. It is worked out on first use."""
        source = self._source.astype(np.int64, copy=False) if self.in_image else self._source
        return describe(source, self.ids, self.centroids, self.covariances, self._image)

    @cached_property
    def keypoints(self) -> Keypoints:
        """Those of the picture, which are sought only if the regions leave a match in doubt."""
        return detect(picture_of(self))

    @cached_property
    def outlines(self) -> list[list[Floats]]:
        """The rings (K, 2) of each region, holes included, without a repeated last vertex."""
        if not self.in_image:
            return self._source.by_region()
        from scipy.ndimage import find_objects
        from skimage.measure import find_contours

        numbered = np.where(self._source > 0, np.searchsorted(self.ids, self._source) + 1, 0)
        outlines = []
        for number, (rows, columns) in enumerate(find_objects(numbered), 1):
            contours = find_contours(np.pad(numbered[rows, columns] == number, 1), 0.5)
            outlines.append([contour[:-1, ::-1] + (columns.start - 1, rows.start - 1) for contour in contours])
        return outlines


def labels_of(regions: Regions) -> NDArray[Any]:
    """(H, W) the label image of regions that came from one."""
    return regions._source


def picture_of(regions: Regions) -> NDArray[Any]:
    """(H, W, C) the picture that was segmented, or one blank pixel."""
    return np.zeros((1, 1, 1), np.uint8) if regions._image is None else regions._image


def without(regions: Regions, pixels: NDArray[np.bool_]) -> Regions:
    """The regions of a label image, with these pixels (H, W) as background."""
    return replace(Regions.from_labels(regions._source * ~pixels), _image=regions._image)


def as_regions(value: Any, name: str) -> Any:
    """Regions for a layer of geometries, and a list for a list. Results count rows, so none may be skipped."""
    if not is_layer(value):
        return [as_regions(member, name) for member in value] if isinstance(value, list | tuple) else value
    regions, skipped = of_polygons(members(value))
    if skipped:
        raise ValueError(
            f"`{name}` has geometries with no area: {_listed(skipped)}. Pass Regions.from_polygons({name}), which "
            "skips them, and whose `ids` give the row of each region in the result."
        )
    return regions


def of_polygons(polygons: list[Any], ids: Iterable[int] | None = None) -> tuple[Regions, list[int]]:
    """The regions, and the ids of the geometries that were skipped for having no area."""
    if not polygons:
        raise ValueError("There are no regions: the list of polygons is empty.")
    numbers = np.arange(len(polygons), dtype=np.int64) if ids is None else np.fromiter(ids, np.int64)
    if len(numbers) != len(polygons):
        raise ValueError(f"There are {len(polygons)} polygons but {len(numbers)} ids.")
    rings = Rings.of(polygons, numbers)
    areas, centroids, covariances = rings.moments(len(polygons))
    home = _home(polygons[0])
    if areas.all():
        return Regions(numbers, areas, centroids, covariances, home, rings), []
    kept = areas > 0
    for place in np.flatnonzero(~kept):
        if polygons[place] is not None and not is_geometry(polygons[place]):
            raise ValueError(f"Polygon {numbers[place]} has no area. Leave it out or mend its vertices.")
    if not kept.any():
        raise ValueError("There are no regions: no geometry has an area. Give polygons, not points or lines.")
    regions = Regions(numbers[kept], areas[kept], centroids[kept], covariances[kept], home, rings.only(kept))
    return regions, numbers[~kept].tolist()


def warn_of_skipped(skipped: list[int], source: str = "") -> None:
    """Name the geometries that were left out, if any were."""
    if skipped:
        what = "feature that has" if len(skipped) == 1 else "features that have"
        message = f"{source}Skipped {len(skipped)} {what} no area: {_listed(skipped)}. The others keep their numbers."
        warnings.warn(message, stacklevel=3)


def _listed(numbers: list[int]) -> str:
    return ", ".join(map(str, numbers[:_MOST_NAMED])) + ", ..." * (len(numbers) > _MOST_NAMED)


def _runs(labels: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[Any], NDArray[np.intp]]:
    """The flat place of the first pixel, the label and the length of each run of one positive label along a row."""
    starts = np.ones(labels.shape, bool)
    np.not_equal(labels[:, 1:], labels[:, :-1], out=starts[:, 1:])
    at = np.flatnonzero(starts)
    value = labels.ravel()[at]
    length = np.diff(at, append=labels.size)
    is_region = value > 0
    return at[is_region], value[is_region], length[is_region]


def _pooled(region: Any, area: Floats, centre: Floats, covariance: Floats) -> tuple[Floats, Floats, Floats]:
    """The areas, centroids and covariances of regions, from those of their pieces."""
    total = np.bincount(region, area)

    def mean(values: Floats) -> Floats:
        sums = [np.bincount(region, area * column) for column in values.reshape(len(values), -1).T]
        return (np.stack(sums, 1) / total[:, None]).reshape(-1, *values.shape[1:])

    centroids = mean(centre)
    return total.astype(np.float64), centroids, mean(covariance + _outer(centre - centroids[region]))


def _outer(vectors: Floats) -> Floats:
    return vectors[:, :, None] * vectors[:, None]


def _home(value: Any) -> torch.device | None:
    return value.device if isinstance(value, Tensor) else None


def _take_image(image: Array, size: tuple[int, ...]) -> NDArray[Any]:
    """A copy (H, W, C), in uint8 or float32."""
    given = as_tensor(image, "image").detach()
    pixels = given[..., None] if given.ndim == 2 else given
    if isinstance(image, Tensor) and given.ndim == 3 and given.shape[1:] == size:
        pixels = given.movedim(0, -1)
    if pixels.ndim != 3 or pixels.shape[:2] != size or not pixels.shape[2]:
        raise ValueError(
            f"`image` must have the label image's size {size}, as an array (H, W, C) or a tensor (C, H, W), "
            f"got the shape {tuple(given.shape)}."
        )
    dtype = torch.uint8 if pixels.dtype == torch.uint8 else torch.float32
    copy = pixels.to("cpu", dtype, copy=True, memory_format=torch.contiguous_format).numpy()
    return copy if dtype == torch.uint8 else _only_data(copy)


def _only_data(pixels: NDArray[np.float32]) -> NDArray[np.float32]:
    """With NaN for a fill that nothing marks, and without the bands that hold nothing else, if others do."""
    values = pixels.reshape(-1)
    drawn = np.random.default_rng(0).integers(0, len(values), fills.MOST_SAMPLES)
    # The search looks for fills that are common, so the extremes are made common, however rare they are.
    extremes = [np.fmin.reduce(values), np.fmax.reduce(values)]
    samples = values[drawn]
    samples[: 2 * _EXTREME_COPIES] = np.repeat(extremes, _EXTREME_COPIES)
    below, above = fills.bounds(torch.from_numpy(samples)[None])[0].tolist()
    pixels[(pixels <= below) | (pixels >= above)] = np.nan
    has_data = np.isfinite(pixels).any(0).any(0)
    return pixels if has_data.all() or not has_data.any() else np.ascontiguousarray(pixels[..., has_data])


def _whole_labels(image: Array | Nested) -> NDArray[Any]:
    tensor = as_tensor(image, "label_image")
    labels = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
    if labels.ndim == 3 and isinstance(image, Tensor) and len(labels) == 1:
        labels = labels[0]
    if labels.ndim != 2:
        raise ValueError(f"A label image must be (H, W) with one number per pixel, got the shape {labels.shape}.")
    if labels.dtype == bool:
        from scipy.ndimage import label

        return label(labels)[0]
    if labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == labels.round())).all():
        raise ValueError("A label image must hold whole numbers, but this one has fractions or NaN. Segment it first.")
    return labels
