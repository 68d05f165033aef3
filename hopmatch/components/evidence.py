"""The belief and disbelief that each component of an object is a given component of a model."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hopmatch.components.net import Relation, SemanticNet

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Evidence:
    """For one component of the model. Every array has an entry per component of the object."""

    shape: Floats  # INST, and 0 where the shape is wrong
    dimension: Floats  # DIM
    relations: list[tuple[Relation, Floats, Floats]]  # Each of the model's relations with its RBV and RDBV.

    @property
    def belief(self) -> Floats:
        total = self.shape + self.dimension + sum(belief for _, belief, _ in self.relations)
        return np.where(self.shape > 0, total / (len(self.relations) + 2), 0)

    @property
    def disbelief(self) -> Floats:
        return sum((disbelief for *_, disbelief in self.relations), 0 * self.shape) / max(len(self.relations), 1)


def weigh(found: SemanticNet, model: SemanticNet, tolerance: float) -> list[Evidence]:
    """The evidence for each component of the model. Dimensions agree within the share `tolerance` of the model's."""
    count, rows, columns = len(found.components), found.places, model.places

    @cache
    def seen_as(shape: str) -> Floats:
        return np.array([(own.shapes.get(shape, 0), own.dimensions.get(shape, np.nan)) for own in found.components]).T

    @cache
    def links(name: str) -> tuple[NDArray[Any], NDArray[Any], Floats]:
        named = [(rows[own.source], rows[own.target], own.certainty) for own in found.relations if own.name == name]
        source, target, certainty = np.array([link for link in named if link[2] > 0]).reshape(-1, 3).T
        return source.astype(int), target.astype(int), certainty

    evidence = []
    for part in model.components:
        (certainty, dimension), wanted = seen_as(part.shape), part.dimensions.get(part.shape)
        agrees = np.ones(count, bool) if wanted is None else abs(dimension - wanted) <= (tolerance + 1e-12) * wanted
        evidence.append(Evidence(certainty, np.where(agrees, 1, 0.5), []))

    for relation in model.relations:
        own, other = evidence[columns[relation.source]], evidence[columns[relation.target]]
        (source, target, certainty), ceiling = links(relation.name), np.minimum(own.shape, own.dimension)
        # A link to a component of another type has other.shape == 0, and so adds nothing.
        strength = np.minimum.reduce([ceiling[source], certainty, other.shape[target], other.dimension[target]])
        present, of_that_type = (
            np.bincount(source, None, count) > 0,
            np.bincount(source, other.shape[target] > 0, count),
        )
        belief = np.bincount(source, strength, count) / np.maximum(of_that_type, 1)
        own.relations.append((relation, belief, ceiling * (present & (of_that_type == 0))))
    return evidence
