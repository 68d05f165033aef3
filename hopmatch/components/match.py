"""The public component matching call."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from hopmatch._arrays import Device, Floats
from hopmatch._calls import public
from hopmatch._checks import positive_number
from hopmatch.assignment.linear import linear_assignment
from hopmatch.components.evidence import Evidence, weigh
from hopmatch.components.from_regions import describe_regions
from hopmatch.components.net import SemanticNet
from hopmatch.surfaces.geometries import is_layer
from hopmatch.surfaces.regions import Regions

Net = SemanticNet | Regions


@dataclass(frozen=True, eq=False)
class ComponentMatch:
    """How well an object of n components matches a model of m. Tables are NumPy arrays (n, m)."""

    assignment: NDArray[np.int64]  # (n,) each component's place in the model, or -1
    belief: float  # In [0, 1], as is `disbelief`.
    disbelief: float
    certainty: float  # belief - disbelief
    belief_table: Floats
    disbelief_table: Floats
    certainty_table: Floats
    index: int  # The model's place among those given.
    object: SemanticNet = field(repr=False)
    model: SemanticNet = field(repr=False)
    _evidence: list[Evidence] = field(repr=False)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """The names of the paired components, the object's first."""
        own, other = self.object.components, self.model.components
        return [(own[i].name, other[k].name) for i, k in enumerate(self.assignment) if k >= 0]

    def explain(self) -> str:
        """Why each pair matched, and what was left over."""
        lines = []
        for i, (part, k) in enumerate(zip(self.object.components, self.assignment, strict=True)):
            lines += self._reasons(i, k) if k >= 0 else [f"{part.name} ({part.shape}) has no counterpart"]
        missing = (part for k, part in enumerate(self.model.components) if k not in self.assignment)
        return "\n".join([*lines, *(f"The model's {part.name} ({part.shape}) was not found" for part in missing)])

    def _reasons(self, i: int, k: int) -> list[str]:
        own, other, evidence = self.object.components[i], self.model.components[k], self._evidence[k]
        values = f"belief {self.belief_table[i, k]:.2f}, disbelief {self.disbelief_table[i, k]:.2f}"
        lines = [f"{own.name} -> {other.name}: {values}", f"  {other.shape} with certainty {evidence.shape[i]:.2f}"]
        if wanted := other.dimensions.get(other.shape):
            seen = own.dimensions.get(other.shape)
            verb = "agrees with" if evidence.dimension[i] == 1 else "differs from"
            lines.append(f"  dimension {f'{seen:.3g}' if seen else 'unknown'} {verb} {wanted:.3g}")
        for relation, belief, disbelief in evidence.relations:
            outcome = f"confirmed with {belief[i]:.2f}" if belief[i] else "not seen"
            outcome = f"seen towards another shape, disbelief {disbelief[i]:.2f}" if disbelief[i] else outcome
            lines.append(f"  {relation.name} {relation.target}: {outcome}")
        return lines


@overload
@public
def match_components(found: Net, model: Net, *, tolerance: float = ..., device: Device = ...) -> ComponentMatch: ...
@overload
def match_components(
    found: Net, model: Sequence[Net], *, tolerance: float = ..., device: Device = ...
) -> list[ComponentMatch]: ...
def match_components(found: Net, model: Any, *, tolerance: float = 0.25, device: Device = None) -> Any:
    """Pair the components of an object with those of a model, by the evidence for and against each pair.

    A pair with the wrong shape is never made, and neither is one with more disbelief than belief.

    Args:
        found: The object. Regions are first turned into a net by `describe_regions`.
        model: One model, or several. Several give a list of matches, the most certain first.
        tolerance: Relative dimensions agree within this share of the model's.
        device: Where the pairs are picked.
    """
    net, tolerance = _as_net(found, "found"), tolerance and positive_number(tolerance, "tolerance")
    several = isinstance(model, list | tuple) and not is_layer(model)
    matches = [
        _match(net, _as_net(own, "model"), at, tolerance, device)
        for at, own in enumerate(model if several else [model])
    ]
    return sorted(matches, key=lambda match: -match.certainty) if several else matches[0]


def _as_net(net: Any, name: str) -> SemanticNet:
    if not isinstance(net, SemanticNet | Regions) and not is_layer(net):
        raise TypeError(
            f"`{name}` must be a SemanticNet or Regions, got {type(net).__name__}. For a file, use read_net."
        )
    return net if isinstance(net, SemanticNet) else describe_regions(net)


def _match(found: SemanticNet, model: SemanticNet, index: int, tolerance: float, device: Device) -> ComponentMatch:
    evidence = weigh(found, model, tolerance)
    belief, disbelief = (np.stack([getattr(own, name) for own in evidence], 1) for name in ("belief", "disbelief"))
    certainty, (n, m) = belief - disbelief, belief.shape
    allowed = np.where(belief > 0, certainty, -np.inf)
    assignment = linear_assignment(allowed, maximize=True, unmatched_cost=0.0, device=device).assignment
    pairs = np.flatnonzero(assignment >= 0), assignment[assignment >= 0]
    # A missing part is no evidence, and each extra one counts as a full disbelief.
    final = float(belief[pairs].sum() / m), float((disbelief[pairs].sum() + max(n - m, 0)) / max(n, m))
    tables = belief, disbelief, certainty
    return ComponentMatch(assignment, *final, final[0] - final[1], *tables, index, found, model, evidence)
