"""The belief and disbelief that each component of an object is a given component of a model."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hopmatch._arrays import Floats
from hopmatch.components.net import Relation, SemanticNet

Links = tuple[NDArray[Any], NDArray[Any], Floats]  # Sources in rising order, targets and certainties.
_AT_ONCE = 2**16  # Pairs of relations.


@dataclass(frozen=True, eq=False)
class Evidence:
    """For an object of n components and a model of m."""

    found: SemanticNet
    model: SemanticNet
    shape: Floats  # (m, n) INST, and 0 where the shape is wrong
    dimension: Floats  # (m, n) DIM

    @staticmethod
    def of(found: SemanticNet, model: SemanticNet, tolerance: float) -> "Evidence":
        """Dimensions agree within the share `tolerance` of the model's."""

        @cache
        def seen_as(shape: str) -> Floats:
            return np.array([(own.shapes.get(shape, 0), own.dimensions.get(shape, np.nan)) for own in found.components])

        shape, seen = np.stack([seen_as(part.shape) for part in model.components]).transpose(2, 0, 1).copy()
        wanted = np.array([[part.dimensions.get(part.shape, np.nan)] for part in model.components])
        agrees = np.isnan(wanted) | (abs(seen - wanted) <= (tolerance + 1e-12) * wanted)
        return Evidence(found, model, shape, np.where(agrees, 1, 0.5))

    def tables(self) -> tuple[Floats, Floats]:
        """(n, m) each: the beliefs and the disbeliefs."""
        belief, disbelief, counts = self.shape + self.dimension, np.zeros_like(self.shape), np.zeros(len(self.shape))
        for name, (sources, targets, _) in _links(self.model, self.model.relations).items():
            step = max(1, _AT_ONCE // len(self._links[name][0])) if name in self._links else len(sources)
            for some in (slice(first, first + step) for first in range(0, len(sources), step)):
                owners, starts = np.unique(sources[some], return_index=True)
                for table, values in zip(
                    (belief, disbelief), self.weigh(name, sources[some], targets[some]), strict=True
                ):
                    table[owners] += np.add.reduceat(values, starts)
            counts += np.bincount(sources, minlength=len(counts))
        return np.where(self.shape > 0, belief, 0).T / (counts + 2), disbelief.T / np.maximum(counts, 1)

    def weigh(self, name: str, sources: Any, targets: Any) -> tuple[Floats, Floats]:
        """(R, n) each: RBV and RDBV of R relations of one name, between these components of the model."""
        belief, disbelief = np.zeros((2, len(sources), self.shape.shape[1]))
        if name in self._links:
            source, target, certainty = self._links[name]
            (owners, starts), ceiling = np.unique(source, return_index=True), self._ceiling[sources]
            # A link to a component of another type has a ceiling of 0 there, and so adds nothing.
            other = self._ceiling[targets].take(target, 1)
            strength = np.minimum(np.minimum(ceiling.take(source, 1), certainty), other)
            of_that_type = np.add.reduceat(np.sign(other), starts, 1)
            belief[:, owners] = np.add.reduceat(strength, starts, 1) / np.maximum(of_that_type, 1)
            disbelief[:, owners] = ceiling.take(owners, 1) * (of_that_type == 0)
        return belief, disbelief

    @cached_property
    def _ceiling(self) -> Floats:
        return np.minimum(self.shape, self.dimension)

    @cached_property
    def _links(self) -> dict[str, Links]:
        return _links(self.found, tuple(own for own in self.found.relations if own.certainty > 0))


def _links(net: SemanticNet, relations: tuple[Relation, ...]) -> dict[str, Links]:
    places, named = net.places, defaultdict(list)
    for relation in relations:
        named[relation.name].append((places[relation.source], places[relation.target], relation.certainty))
    tables = {name: np.array(sorted(links)).T for name, links in named.items()}
    return {name: (table[0].astype(int), table[1].astype(int), table[2]) for name, table in tables.items()}
