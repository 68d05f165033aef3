"""Semantic nets: components with shapes, and named relations between them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

MOST_COMPONENTS = 2000


@dataclass(frozen=True)
class Component:
    """A part. Names of shapes are free, and their letter case does not matter."""

    name: str
    shapes: Mapping[str, float]  # The certainty of each shape, in [0, 1]. A model's part has its most certain one.
    dimensions: Mapping[str, float] = field(default_factory=dict)  # The relative dimension under each shape, if known.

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
    """`source` stands in the relation `name` to `target`, as in wheel, below, body. It implies no converse."""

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
    """An object that was found, or a model of one."""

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
    def from_dict(data: Mapping[str, Any]) -> "SemanticNet":
        """From the content of a JSON or TOML file, as `to_dict` gives it."""
        net = _fields(data, "The net", ["components"], ["relations", "name"])
        parts, links = net["components"], net.get("relations", [])
        if not isinstance(parts, Mapping) or not isinstance(links, list | tuple):
            raise ValueError("`components` must be a table with an entry per component, and `relations` a list.")
        relations = []
        for number, link in enumerate(links, 1):
            own = _fields(link, f"Relation {number}", ["from", "name", "to"], ["certainty"])
            relations.append(Relation(str(own["from"]), own["name"], str(own["to"]), own.get("certainty", 1.0)))
        components = tuple(_component(str(name), part) for name, part in parts.items())
        return SemanticNet(components, tuple(relations), str(net.get("name", "")))

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for `json.dump`."""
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
    shapes, dimension = part["shape"], part.get("dimension", {})
    if not isinstance(shapes, Mapping | str):
        raise ValueError(f"Component {name!r}: `shape` must be a name, or a table of names and certainties.")
    shapes = shapes if isinstance(shapes, Mapping) else {shapes: 1.0}
    return Component(name, shapes, dimension if isinstance(dimension, Mapping) else dict.fromkeys(shapes, dimension))


def _fields(data: Any, where: str, needed: list[str], optional: list[str]) -> dict[str, Any]:
    if not isinstance(data, Mapping):
        raise ValueError(f"{where} must be a table with the keys {', '.join(needed)}.")
    fields = {_word(key): value for key, value in data.items() if value is not None}
    if unknown := [key for key in fields if key not in needed + optional and not key.startswith(("$", "comment"))]:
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
