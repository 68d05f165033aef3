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

    Args:
        path: The file. A net with no name takes the file's.
        directions: For regions, include above, below, left of and right of.

    Returns:
        The net.

    Raises:
        FileNotFoundError: If there is no such file.
        ValueError: If it is malformed. The message names the file and the entry.

    Example:
        >>> import hopmatch as hm, pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "cart.toml")
        ...     _ = path.write_text('components.wheel.shape = "circle"')
        ...     net = hm.read_net(path)
        >>> net.name, net.components[0].shape
        ('cart', 'circle')
    """
    path = Path(path)
    data = _document(path)
    is_geojson = isinstance(data, dict) and "type" in data
    if data is None or is_geojson:
        from hopmatch.io.regions import read_regions

        return describe_regions(read_regions(path), directions=directions, name=path.stem)
    try:
        net = SemanticNet.from_dict(data)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    return replace(net, name=net.name or path.stem)


def _document(path: Path) -> Any:
    """The content of a JSON or TOML file, or None for any other."""
    suffix = path.suffix.lower()
    if suffix == ".toml":
        with reading(path, "TOML"):
            return tomllib.loads(path.read_text("utf-8-sig"))
    if suffix == ".json":
        with reading(path, "JSON"):
            return json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    return None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON would silently keep only the last of two components with one name."""
    data: dict[str, Any] = {}
    for key, value in pairs:
        if key in data and data[key] != value:
            raise ValueError(f"the key {key!r} stands twice in one table")
        data[key] = value
    return data
