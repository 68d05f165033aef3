"""Regions of the plane, reduced to their moments."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hopmatch._arrays import Array, Floats, as_tensor
from hopmatch.surfaces.looks import Looks, describe
from hopmatch.surfaces.rings import Rings


@dataclass(frozen=True, eq=False)
class Regions:
    """n regions. Build them with `from_labels` or `from_polygons`. The fields are NumPy arrays in either case."""

    ids: NDArray[np.int64]  # (n,) each one's label, or its polygon's number
    areas: Floats  # (n,)
    centroids: Floats  # (n, 2) as (x, y)
    covariances: Floats  # (n, 2, 2) of the points inside
    home: torch.device | None = field(repr=False)  # Where the tensors they came from are, if any.
    _source: Any = field(repr=False)  # The Rings, or the label image.
    _image: NDArray[Any] | None = field(default=None, repr=False)  # (H, W, C)

    def __len__(self) -> int:
        return len(self.ids)

    @staticmethod
    def from_labels(label_image: Array, image: Array | None = None) -> "Regions":
        """One region per positive value of a label image, in rising order. Pixel centres are whole coordinates.

        Args:
            label_image: (H, W). A boolean one is split into its connected parts.
            image: The picture that was segmented, which gives the regions an appearance: an array (H, W) or
                (H, W, C), or a tensor (C, H, W), of any real dtype and range. Pixels that are NaN are left out.

        Example:
            >>> labels = np.array([[1, 1, 0], [0, 0, 7]])
            >>> hm.Regions.from_labels(labels).centroids.tolist()
            [[0.5, 0.0], [2.0, 1.0]]
        """
        labels = _whole_labels(label_image)
        pixels = None if image is None else _take_image(image, labels.shape)
        starts = np.ones(labels.shape, bool)
        np.not_equal(labels[:, 1:], labels[:, :-1], out=starts[:, 1:])
        at = np.flatnonzero(starts)
        value, length = labels.ravel()[at], np.diff(at, append=labels.size)
        at, value, length = at[value > 0], value[value > 0], length[value > 0]
        if len(value) and value.max() >= 2**63:
            raise ValueError("Labels must be below 2**63. Number them from 1.")
        if not len(value):
            raise ValueError("The label image has no regions: no pixel is above 0, which is the background.")
        # Each run of equal pixels in a row is a rectangle, whose moments are known.
        ids, region = np.unique(value, return_inverse=True)
        centre = np.stack([at % labels.shape[1] + (length - 1) / 2, at // labels.shape[1]], 1)
        own = np.zeros((len(at), 2, 2))
        own[:, 0, 0], own[:, 1, 1] = length**2 / 12, 1 / 12
        moments = _pooled(region, length.astype(np.float64), centre, own)
        return Regions(ids.astype(np.int64), *moments, _home(label_image), labels.copy(), pixels)

    @staticmethod
    def from_polygons(polygons: Iterable[Any], *, ids: Iterable[int] | None = None) -> "Regions":
        """One region per polygon, in their order. Rings may be open or closed, and wound either way.

        Args:
            polygons: Each is a ring of (x, y) vertices (K, 2). As in GeoJSON, it may also be a list of rings, the
                outline and then its holes, or a list of such lists for a region in several parts.
            ids: A number for each. Left out, they count from 0.
        """
        polygons = list(polygons)
        if not polygons:
            raise ValueError("There are no regions: the list of polygons is empty.")
        numbers = np.fromiter(range(len(polygons)) if ids is None else ids, np.int64)
        if len(numbers) != len(polygons):
            raise ValueError(f"There are {len(polygons)} polygons but {len(numbers)} ids.")
        rings = Rings.of(polygons, numbers)
        # Each edge makes a triangle with its ring's mean. Their signed areas stay right where a ring crosses itself.
        ring, apex = rings.ring, rings.means()[rings.ring]
        a, b = rings.vertices - apex, rings.following() - apex
        area = (a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]) / 2
        area *= (np.sign(np.bincount(ring, area)) * rings.signs)[ring]
        region = rings.owners[ring]
        flat = np.bincount(region, area) <= 1e-14 * np.bincount(region, (a * a).sum(1))
        if flat.any():
            raise ValueError(f"Polygon {numbers[flat.argmax()]} has no area. Leave it out or mend its vertices.")
        middle = (a + b) / 3
        own = (_outer(a - middle) + _outer(b - middle) + _outer(middle)) / 12
        moments = _pooled(region, area, apex + middle, own)
        return Regions(numbers, *moments, _home(polygons[0]), rings)

    @property
    def in_image(self) -> bool:
        """Whether they came from a label image, whose y axis points down."""
        return isinstance(self._source, np.ndarray)

    def outer(self, place: int) -> Floats:
        """The outline of a region's largest part."""
        rings = self.outlines[place]
        return rings[0] if len(rings) == 1 else max(rings, key=lambda ring: np.ptp(ring, axis=0).sum())

    @cached_property
    def looks(self) -> Looks:
        """What the matcher compares. It is worked out on first use."""
        source = self._source.astype(np.int64, copy=False) if self.in_image else self._source
        return describe(source, self.ids, self.centroids, self.covariances, self._image)

    @cached_property
    def outlines(self) -> list[list[Floats]]:
        """The rings (K, 2) of each region, holes included, without a repeated last vertex."""
        if not self.in_image:
            return list(self._source)
        from scipy.ndimage import find_objects
        from skimage.measure import find_contours

        numbered = np.where(self._source > 0, np.searchsorted(self.ids, self._source) + 1, 0)
        outlines = []
        for number, (rows, columns) in enumerate(find_objects(numbered), 1):
            contours = find_contours(np.pad(numbered[rows, columns] == number, 1), 0.5)
            outlines.append([contour[:-1, ::-1] + (columns.start - 1, rows.start - 1) for contour in contours])
        return outlines


def _pooled(region: Any, area: Floats, centre: Floats, own: Floats) -> tuple[Floats, Floats, Floats]:
    """The areas, centroids and covariances of regions, from those of their pieces."""
    total = np.bincount(region, area)

    def mean(values: Floats) -> Floats:
        sums = [np.bincount(region, area * column) for column in values.reshape(len(values), -1).T]
        return (np.stack(sums, 1) / total[:, None]).reshape(-1, *values.shape[1:])

    centroids = mean(centre)
    return total.astype(np.float64), centroids, mean(own + _outer(centre - centroids[region]))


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
    return pixels.to("cpu", dtype, copy=True, memory_format=torch.contiguous_format).numpy()


def _whole_labels(image: Array) -> NDArray[Any]:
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
