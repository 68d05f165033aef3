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
    """How well an object of n components matches a model of m.

    Attributes:
        assignment: (n,) each component's place in the model, or -1.
        belief: From 0 to 1: the mean over the model's components. One that was not found counts as 0.
        disbelief: From 0 to 1. Each component by which the object outnumbers the model counts as 1.
        certainty: `belief - disbelief`, by which models are ranked.
        belief_table: (n, m) the belief in each possible pair, which is 0 where the shape is wrong.
        disbelief_table: (n, m) the disbelief in it.
        certainty_table: (n, m) their difference.
        index: The model's place among those given.
        object: The net of the object, as it was given or derived from regions.
        model: That of the model.
    """

    assignment: NDArray[np.int64]
    belief: float
    disbelief: float
    certainty: float
    belief_table: Floats
    disbelief_table: Floats
    certainty_table: Floats
    index: int
    object: SemanticNet = field(repr=False)
    model: SemanticNet = field(repr=False)
    _evidence: Evidence = field(repr=False)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """The names of the paired components, the object's first."""
        found = self.object.components
        model = self.model.components
        return [(found[row].name, model[column].name) for row, column in enumerate(self.assignment) if column >= 0]

    def explain(self) -> str:
        """Say why each pair matched, and what was left over.

        Returns:
            Text with a paragraph for each pair, and a line for each unpaired component.

        Example:
            >>> import hopmatch as hm
            >>> net = hm.SemanticNet.from_dict({"components": {"wheel": {"shape": "circle"}}})
            >>> print(hm.match_components(net, net).explain())
            wheel -> wheel: belief 1.00, disbelief 0.00
              circle with certainty 1.00
        """
        lines = []
        for row, (part, column) in enumerate(zip(self.object.components, self.assignment, strict=True)):
            if column >= 0:
                lines += self._reasons(row, column)
            else:
                lines.append(f"{part.name} ({part.shape}) has no counterpart")
        for column, part in enumerate(self.model.components):
            if column not in self.assignment:
                lines.append(f"The model's {part.name} ({part.shape}) was not found")
        return "\n".join(lines)

    def _reasons(self, row: int, column: int) -> list[str]:
        part = self.object.components[row]
        partner = self.model.components[column]
        evidence = self._evidence
        values = f"belief {self.belief_table[row, column]:.2f}, disbelief {self.disbelief_table[row, column]:.2f}"
        lines = [
            f"{part.name} -> {partner.name}: {values}",
            f"  {partner.shape} with certainty {evidence.shape[column, row]:.2f}",
        ]
        if wanted := partner.dimensions.get(partner.shape):
            seen = part.dimensions.get(partner.shape)
            shown = f"{seen:.3g}" if seen else "unknown"
            verb = "agrees with" if evidence.dimension[column, row] == 1 else "differs from"
            lines.append(f"  dimension {shown} {verb} {wanted:.3g}")
        for number in np.flatnonzero(evidence.sources == column):
            relation = self.model.relations[number]
            outcome = _outcome(evidence.relation_belief[number, row], evidence.relation_disbelief[number, row])
            lines.append(f"  {relation.name} {relation.target}: {outcome}")
        return lines


def _outcome(belief: float, disbelief: float) -> str:
    if disbelief:
        return f"seen towards another shape, disbelief {disbelief:.2f}"
    return f"confirmed with {belief:.2f}" if belief else "not seen"


@overload
def match_components(found: Net, model: Net, *, tolerance: float = ..., device: Device = ...) -> ComponentMatch: ...
@overload
def match_components(
    found: Net, model: Sequence[Net], *, tolerance: float = ..., device: Device = ...
) -> list[ComponentMatch]: ...
@public
def match_components(
    found: Net, model: Net | Sequence[Net], *, tolerance: float = 0.25, device: Device = None
) -> ComponentMatch | list[ComponentMatch]:
    """Pair the components of an object with those of a model, by the evidence for and against each pair.

    A pair with the wrong shape is never made, and neither is one with more disbelief than belief.

    Args:
        found: The object. Regions are first turned into a net by `describe_regions`.
        model: One model, or a list of them.
        tolerance: Relative dimensions agree within this share of the model's.
        device: Where the pairs are picked.

    Returns:
        The match. A list of models gives a list of matches, the most certain first.

    Raises:
        TypeError: If `found` or a model is neither a net nor regions.
        ValueError: If `tolerance` is negative or not finite, or there are more than 2,000 regions.

    Example:
        >>> import hopmatch as hm
        >>> disc, box = {"shape": "circle"}, {"shape": "rectangle"}
        >>> seen = hm.SemanticNet.from_dict({"components": {"a": disc, "b": box}})
        >>> cart = hm.SemanticNet.from_dict({"components": {"body": box, "wheel": disc}})
        >>> hm.match_components(seen, cart).pairs
        [('a', 'wheel'), ('b', 'body')]
    """
    net = _as_net(found, "found")
    if tolerance:
        tolerance = positive_number(tolerance, "tolerance")
    if not isinstance(model, list | tuple) or is_layer(model):
        return _match(net, _as_net(model, "model"), 0, tolerance, device)
    matches = [
        _match(net, _as_net(candidate, "model"), index, tolerance, device) for index, candidate in enumerate(model)
    ]
    return sorted(matches, key=lambda match: -match.certainty)


def _as_net(net: Any, name: str) -> SemanticNet:
    if not isinstance(net, SemanticNet | Regions) and not is_layer(net):
        raise TypeError(
            f"`{name}` must be a SemanticNet or Regions, got {type(net).__name__}. For a file, use read_net."
        )
    return net if isinstance(net, SemanticNet) else describe_regions(net)


def _match(found: SemanticNet, model: SemanticNet, index: int, tolerance: float, device: Device) -> ComponentMatch:
    evidence = weigh(found, model, tolerance)
    belief_table = evidence.belief()
    disbelief_table = evidence.disbelief()
    certainty_table = belief_table - disbelief_table
    allowed = np.where(belief_table > 0, certainty_table, -np.inf)
    best = linear_assignment(allowed, maximize=True, unmatched_cost=0.0, device=device)
    assignment = np.asarray(best.assignment)

    rows = np.flatnonzero(assignment >= 0)
    pairs = rows, assignment[rows]
    n, m = belief_table.shape
    # A missing part is no evidence, and each extra one counts as a full disbelief.
    belief = float(belief_table[pairs].sum() / m)
    disbelief = float((disbelief_table[pairs].sum() + max(n - m, 0)) / max(n, m))
    return ComponentMatch(
        assignment=assignment,
        belief=belief,
        disbelief=disbelief,
        certainty=belief - disbelief,
        belief_table=belief_table,
        disbelief_table=disbelief_table,
        certainty_table=certainty_table,
        index=index,
        object=found,
        model=model,
        _evidence=evidence,
    )
