"""Surface matching as Zhang (1996) published it."""

import torch
from torch import Tensor

from hopmatch._arrays import Boundary
from hopmatch.energies.compatibility import CompatibilityEnergy
from hopmatch.surfaces.regions import Regions

MOST_REGIONS = 300
_AREA_THRESHOLD = 0.1  # A share of the model's median area.
_DISTANCE_THRESHOLD = 0.02  # A share of the model's longest distance.


def energy(scene: Regions, model: Regions, boundary: Boundary) -> CompatibilityEnergy:
    """The scale is taken from the two longest distances, so it is wrong if an extreme region is missing."""
    centroids = (boundary.take(regions.centroids, "centroids") for regions in (scene, model))
    rows, columns = ((points[:, None] - points).norm(dim=-1) for points in centroids)
    areas, model_areas = (boundary.take(regions.areas, "areas") for regions in (scene, model))
    scale = columns.max() / rows.max() if rows.any() and columns.any() else (model_areas.max() / areas.max()).sqrt()
    alike = (areas[:, None] * scale**2 - model_areas).abs() < _AREA_THRESHOLD * model_areas.median()
    threshold = _DISTANCE_THRESHOLD * float(columns.max())
    return CompatibilityEnergy(2 * alike.double() - 1, rows * scale, columns, threshold, boundary)


def similarity(active: Tensor) -> float:
    """A row or column with c active neurons scores 1 / c. The larger total is divided by the number of rows."""
    scores = (counts[counts > 0].double().reciprocal().sum() for counts in (active.sum(0), active.sum(1)))
    return float(max(scores)) / len(active)


def assignment(active: Tensor) -> Tensor:
    """The active neurons that are alone in their row and in their column."""
    alone = active * (active.sum(1, keepdim=True) == 1) * (active.sum(0) == 1)
    return torch.where(alone.any(1) > 0, alone.argmax(1), -1)
