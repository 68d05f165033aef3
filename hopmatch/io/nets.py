"""Semantic nets from files."""

import json
import os
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from hopmatch.components.from_regions import describe_regions
from hopmatch.components.net import SemanticNet
from hopmatch.io.files import reading


def read_net(path: str | os.PathLike[str], *, directions: bool = True) -> SemanticNet:
    """Read a net from JSON or TOML, or derive one from a label image or GeoJSON as `describe_regions` does.

    A net with no name takes the file's.
    """
    path, data = Path(path), None
    if (suffix := path.suffix.lower()) in (".json", ".toml"):
        with reading(path, suffix[1:].upper()):
            if suffix == ".toml":
                data = tomllib.loads(path.read_text("utf-8-sig"))
            else:
                data = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    if data is None or (isinstance(data, dict) and "type" in data):
        from hopmatch.io.regions import read_regions

        return describe_regions(read_regions(path), directions=directions, name=path.stem)
    try:
        net = SemanticNet.from_dict(data)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    return replace(net, name=net.name or path.stem)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON would silently keep only the last of two components with one name."""
    data: dict[str, Any] = {}
    for key, value in pairs:
        if key in data and data[key] != value:
            raise ValueError(f"the key {key!r} stands twice in one table")
        data[key] = value
    return data
