"""The belief and disbelief that each component of an object is a given component of a model.

INST, DIM, RBV and RDBV are the paper's names.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hopmatch._arrays import Floats
from hopmatch.components.net import SemanticNet

_AT_ONCE = 2**16  # Pairs of relations, whose arrays of half a megabyte stay in the cache.
_ROUNDING = 1e-12  # So that a dimension exactly at the tolerance agrees.


@dataclass(frozen=True, eq=False)
class Evidence:
    """For an object of n components, and a model of m components and R relations.

    Attributes:
        shape: (m, n) INST: the certainty that the object's component has the shape of the model's.
        dimension: (m, n) DIM: 1 where their dimensions agree, and 0.5 where they do not.
        sources: (R,) the model's component at which each relation starts.
        relation_belief: (R, n) RBV: how well the object's component bears the relation out.
        relation_disbelief: (R, n) RDBV: how far it has the relation only towards other shapes.
    """

    shape: Floats
    dimension: Floats
    sources: NDArray[np.int64]
    relation_belief: Floats
    relation_disbelief: Floats

    def belief(self) -> Floats:
        """(n, m): the mean of INST, DIM and every RBV, or 0 where the shape is wrong."""
        total = self.shape + self.dimension + self._sum_by_source(self.relation_belief)
        return np.where(self.shape > 0, total / (self._relation_counts() + 2), 0).T.copy()

    def disbelief(self) -> Floats:
        """(n, m): the mean RDBV."""
        total = self._sum_by_source(self.relation_disbelief)
        return (total / np.maximum(self._relation_counts(), 1)).T.copy()

    def _relation_counts(self) -> NDArray[np.int64]:
        return np.bincount(self.sources, minlength=len(self.shape))[:, None]

    def _sum_by_source(self, values: Floats) -> Floats:
        total = np.zeros(self.shape.shape)
        for source, row in zip(self.sources.tolist(), values, strict=True):
            total[source] += row
        return total


class _Links(NamedTuple):
    """The object's relations of one name, in the order of their sources."""

    sources: NDArray[np.int64]
    targets: NDArray[np.int64]
    certainties: Floats


def weigh(found: SemanticNet, model: SemanticNet, tolerance: float) -> Evidence:
    """The evidence for every pair. Dimensions agree within the share `tolerance` of the model's."""
    shape, dimension = _compare_components(found, model, tolerance)
    ceiling = np.minimum(shape, dimension)
    sources, targets = _ends(model)
    belief, disbelief = np.zeros((2, len(sources), len(found.components)))
    links = _links_by_name(found)
    for name, numbers in _numbers_by_name(model).items():
        if name not in links:
            continue
        step = max(1, _AT_ONCE // max(len(links[name].sources), len(found.components)))
        for start in range(0, len(numbers), step):
            chunk = numbers[start : start + step]
            belief[chunk], disbelief[chunk] = _weigh_relations(
                ceiling[sources[chunk]], ceiling[targets[chunk]], links[name]
            )
    return Evidence(shape, dimension, sources, belief, disbelief)


def _compare_components(found: SemanticNet, model: SemanticNet, tolerance: float) -> tuple[Floats, Floats]:
    """(m, n) each: INST and DIM."""

    @cache
    def certainties(shape: str) -> Floats:
        return np.array([part.shapes.get(shape, 0.0) for part in found.components])

    @cache
    def dimensions(shape: str) -> Floats:
        return np.array([part.dimensions.get(shape, np.nan) for part in found.components])

    shapes = [part.shape for part in model.components]
    seen = np.stack([dimensions(shape) for shape in shapes])
    wanted = np.array([[part.dimensions.get(part.shape, np.nan)] for part in model.components])
    agrees = np.isnan(wanted) | (abs(seen - wanted) <= (tolerance + _ROUNDING) * wanted)
    return np.stack([certainties(shape) for shape in shapes]), np.where(agrees, 1, 0.5)


def _weigh_relations(at_source: Floats, at_target: Floats, links: _Links) -> tuple[Floats, Floats]:
    """(R, n) each: RBV and RDBV of R relations of one name, given min(INST, DIM) at both of their ends."""
    owners, starts = np.unique(links.sources, return_index=True)
    near_end = at_source.take(links.sources, 1)
    far_end = at_target.take(links.targets, 1)  # 0 for a link to another shape, which so adds nothing.
    strength = np.minimum(np.minimum(near_end, links.certainties), far_end)
    fitting_links = np.add.reduceat(np.sign(far_end), starts, 1)

    belief, disbelief = np.zeros((2, *at_source.shape))
    belief[:, owners] = np.add.reduceat(strength, starts, 1) / np.maximum(fitting_links, 1)
    disbelief[:, owners] = at_source.take(owners, 1) * (fitting_links == 0)
    return belief, disbelief


def _links_by_name(net: SemanticNet) -> dict[str, _Links]:
    """Without the relations of certainty 0."""
    sources, targets = _ends(net)
    certainties = np.array([relation.certainty for relation in net.relations])
    links = {}
    for name, numbers in _numbers_by_name(net).items():
        kept = numbers[certainties[numbers] > 0]
        kept = kept[sources[kept].argsort(kind="stable")]
        if len(kept):
            links[name] = _Links(sources[kept], targets[kept], certainties[kept])
    return links


def _numbers_by_name(net: SemanticNet) -> dict[str, NDArray[np.int64]]:
    """The places in `net.relations` of the relations of each name."""
    numbers = defaultdict(list)
    for number, relation in enumerate(net.relations):
        numbers[relation.name].append(number)
    return {name: np.array(group) for name, group in numbers.items()}


def _ends(net: SemanticNet) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """(R,) each: the component at which each relation starts, and the one at which it ends."""
    sources = [net.places[relation.source] for relation in net.relations]
    targets = [net.places[relation.target] for relation in net.relations]
    return np.array(sources, np.int64), np.array(targets, np.int64)
