"""The belief and disbelief that each component of an object is a given component of a model."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hopmatch._arrays import Floats
from hopmatch.components.net import Relation, SemanticNet

_AT_ONCE = 2**16  # Pairs of relations.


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

    @cache
    def seen_as(shape: str) -> Floats:
        return np.array([(own.shapes.get(shape, 0), own.dimensions.get(shape, np.nan)) for own in found.components]).T

    shape, seen = np.stack([seen_as(part.shape) for part in model.components], 1)
    wanted = np.array([[part.dimensions.get(part.shape, np.nan)] for part in model.components])
    dimension = np.where(np.isnan(wanted) | (abs(seen - wanted) <= (tolerance + 1e-12) * wanted), 1, 0.5)
    ceiling, links = np.minimum(shape, dimension), _by_name(found)
    weighed: dict[int, tuple[Floats, Floats]] = {}
    for name, relations in _by_name(model).items():
        seen_links = _table(found, [link for link in links[name] if link.certainty > 0])
        step = max(1, _AT_ONCE // max(len(seen_links[0]), len(found.components)))
        for some in (relations[first : first + step] for first in range(0, len(relations), step)):
            sources, targets, _ = _table(model, some)
            values = zip(*_weigh_relations(ceiling[sources], ceiling[targets], *seen_links), strict=True)
            weighed.update(zip(map(id, some), values, strict=True))

    evidence = [Evidence(*own, []) for own in zip(shape, dimension, strict=True)]
    for relation in model.relations:
        evidence[model.places[relation.source]].relations.append((relation, *weighed[id(relation)]))
    return evidence


def _by_name(net: SemanticNet) -> dict[str, list[Relation]]:
    """In the order of their sources."""
    named = defaultdict(list)
    for relation in sorted(net.relations, key=lambda relation: net.places[relation.source]):
        named[relation.name].append(relation)
    return named


def _table(net: SemanticNet, relations: list[Relation]) -> tuple[NDArray[Any], NDArray[Any], Floats]:
    """Their sources, targets and certainties."""
    ends = np.array([(net.places[own.source], net.places[own.target]) for own in relations], int).reshape(-1, 2)
    return ends[:, 0], ends[:, 1], np.array([own.certainty for own in relations])


def _weigh_relations(own: Floats, other: Floats, source: Any, target: Any, certainty: Floats) -> tuple[Floats, Floats]:
    """(R, n) each: RBV and RDBV of R relations, given min(INST, DIM) at both ends and the object's links."""
    belief, disbelief = np.zeros((2, *own.shape))
    if len(source):
        # A link to a component of another type has 0 at its other end, and so adds nothing.
        (owners, starts), other = np.unique(source, return_index=True), other.take(target, 1)
        strength = np.add.reduceat(np.minimum(np.minimum(own.take(source, 1), certainty), other), starts, 1)
        of_that_type = np.add.reduceat(np.sign(other), starts, 1)
        belief[:, owners] = strength / np.maximum(of_that_type, 1)
        disbelief[:, owners] = own.take(owners, 1) * (of_that_type == 0)
    return belief, disbelief
