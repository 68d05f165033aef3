"""Semantic nets: components with shapes, and named relations between them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

MOST_COMPONENTS = 2000  # A table of all pairs then takes 32 MB.


@dataclass(frozen=True)
class Component:
    """A part of an object or a model.

    Attributes:
        name: Unique within its net.
        shapes: The certainty of each shape, from 0 to 1. Their names are free, and letter case does not matter. A
            model's part counts as its most certain shape.
        dimensions: The relative dimension under each shape, if it is known, such as a rectangle's length over width.

    Raises:
        ValueError: If no shape has a certainty above 0, or a number is out of range.

    Example:
        >>> import hopmatch as hm
        >>> hm.Component("wheel", {"circle": 0.9, "ellipse": 0.6}).shape
        'circle'
    """

    name: str
    shapes: Mapping[str, float]
    dimensions: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        where = f"Component {self.name!r}"
        shapes = {_word(shape): _certainty(value, f"{where}, shape {shape!r}") for shape, value in self.shapes.items()}
        if not any(shapes.values()):
            raise ValueError(f"{where} needs a shape with a certainty above 0.")
        for shape, value in self.dimensions.items():
            if _word(shape) not in shapes:
                raise ValueError(f"{where} has a dimension for {shape!r}, which is not among its shapes.")
            if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
                raise ValueError(f"{where}, shape {shape!r}: the dimension must be a number above 0, got {value!r}.")
        object.__setattr__(self, "shapes", shapes)
        object.__setattr__(self, "dimensions", {_word(shape): float(value) for shape, value in self.dimensions.items()})

    @property
    def shape(self) -> str:
        """The most certain shape, or the first of equals."""
        return max(self.shapes, key=self.shapes.__getitem__)


@dataclass(frozen=True)
class Relation:
    """A named link from one component to another. It implies no converse.

    Attributes:
        source: The name of the component that it starts at.
        name: Any words. Letter case, dashes and underscores do not matter.
        target: The name of the component that it ends at.
        certainty: From 0 to 1.

    Raises:
        ValueError: If the certainty is out of range.

    Example:
        >>> import hopmatch as hm
        >>> print(hm.Relation("wheel", "Left_Of", "body"))
        wheel left of body
    """

    source: str
    name: str
    target: str
    certainty: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", _word(self.name))
        object.__setattr__(self, "certainty", _certainty(self.certainty, f"Relation '{self}'"))

    def __str__(self) -> str:
        return f"{self.source} {self.name} {self.target}"


@dataclass(frozen=True)
class SemanticNet:
    """An object that was found, or a model of one.

    Attributes:
        components: From 1 to 2,000 parts.
        relations: The links between them.
        name: Shown in rankings.

    Raises:
        ValueError: If two components share a name, or a relation names one that is not there.

    Example:
        >>> import hopmatch as hm
        >>> parts = hm.Component("body", {"rectangle": 1}), hm.Component("wheel", {"circle": 1})
        >>> hm.SemanticNet(parts, (hm.Relation("wheel", "below", "body"),)).places
        {'body': 0, 'wheel': 1}
    """

    components: tuple[Component, ...]
    relations: tuple[Relation, ...] = ()
    name: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "components", tuple(self.components))
        object.__setattr__(self, "relations", tuple(self.relations))
        if not 1 <= len(self.components) <= MOST_COMPONENTS:
            raise ValueError(f"A net needs from 1 to {MOST_COMPONENTS} components, got {len(self.components)}.")
        places = self.places
        for place, component in enumerate(self.components):
            if places[component.name] != place:
                raise ValueError(f"Two components are named {component.name!r}. Give each its own name.")
        for number, relation in enumerate(self.relations, 1):
            for end in relation.source, relation.target:
                if end not in places:
                    known = ", ".join(list(places)[:12])
                    raise ValueError(
                        f"Relation {number} ('{relation}') names the unknown component {end!r}. Known: {known}."
                    )

    @cached_property
    def places(self) -> dict[str, int]:
        """Each component's row or column, by its name."""
        return {component.name: place for place, component in enumerate(self.components)}

    @staticmethod
    def from_dict(data: Mapping[str, object]) -> "SemanticNet":
        """Build a net from the content of a JSON or TOML file, as `to_dict` gives it.

        Args:
            data: `components` maps each name to a `shape` and an optional `dimension`. The optional `relations` is a
                list of `from`, `name`, `to` and an optional `certainty`. The net may have a `name`.

        Returns:
            The net.

        Raises:
            ValueError: If a key is missing or unknown, or a value is out of range. The message says where.

        Example:
            >>> import hopmatch as hm
            >>> parts = {"top": {"shape": "rectangle", "dimension": 7}, "leg": {"shape": "rectangle"}}
            >>> links = [{"from": "top", "name": "above", "to": "leg"}]
            >>> print(*hm.SemanticNet.from_dict({"components": parts, "relations": links}).relations)
            top above leg
        """
        net = _fields(data, "The net", ["components"], ["relations", "name"])
        parts = net["components"]
        links = net.get("relations", [])
        if not isinstance(parts, Mapping) or not isinstance(links, list | tuple):
            raise ValueError("`components` must be a table with an entry per component, and `relations` a list.")
        relations = tuple(_relation(number, link) for number, link in enumerate(links, 1))
        components = tuple(_component(str(name), part) for name, part in parts.items())
        return SemanticNet(components, relations, str(net.get("name", "")))

    def to_dict(self) -> dict[str, object]:
        """Turn the net into plain data.

        Returns:
            What `from_dict` takes, ready for `json.dump`.

        Example:
            >>> import hopmatch as hm
            >>> hm.SemanticNet((hm.Component("wheel", {"circle": 1}),)).to_dict()["components"]
            {'wheel': {'shape': {'circle': 1.0}, 'dimension': {}}}
        """
        parts = {
            part.name: {"shape": dict(part.shapes), "dimension": dict(part.dimensions)} for part in self.components
        }
        links = [
            {"from": link.source, "name": link.name, "to": link.target, "certainty": link.certainty}
            for link in self.relations
        ]
        return {"name": self.name, "components": parts, "relations": links}


def _component(name: str, data: Any) -> Component:
    part = _fields(data, f"Component {name!r}", ["shape"], ["dimension"])
    shapes = part["shape"]
    if not isinstance(shapes, Mapping | str):
        raise ValueError(f"Component {name!r}: `shape` must be a name, or a table of names and certainties.")
    if isinstance(shapes, str):
        shapes = {shapes: 1.0}
    dimensions = part.get("dimension", {})
    if not isinstance(dimensions, Mapping):
        dimensions = dict.fromkeys(shapes, dimensions)
    return Component(name, shapes, dimensions)


def _relation(number: int, data: Any) -> Relation:
    link = _fields(data, f"Relation {number}", ["from", "name", "to"], ["certainty"])
    return Relation(str(link["from"]), link["name"], str(link["to"]), link.get("certainty", 1.0))


def _fields(data: Any, where: str, needed: list[str], optional: list[str]) -> dict[str, Any]:
    if not isinstance(data, Mapping):
        raise ValueError(f"{where} must be a table with the keys {', '.join(needed)}.")
    fields = {_word(key): value for key, value in data.items() if value is not None}
    keys = [key for key in fields if not key.startswith(("$", "comment"))]  # As in "$schema".
    if unknown := [key for key in keys if key not in needed + optional]:
        raise ValueError(f"{where} has the unknown key {unknown[0]!r}. Its keys are {', '.join(needed + optional)}.")
    if missing := [key for key in needed if key not in fields]:
        raise ValueError(f"{where} lacks the key {missing[0]!r}.")
    return fields


def _word(name: Any) -> str:
    return " ".join(str(name).casefold().replace("_", " ").replace("-", " ").split())


def _certainty(value: Any, where: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{where}: the certainty must be a number from 0 to 1, got {value!r}.")
    return float(value)
