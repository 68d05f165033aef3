"""Points and putative matches from tables and PLY clouds."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hopmatch.io.files import reading
from hopmatch.io.tables import UNSAID, Layout, Table, read_table

_AXES = (
    ("x", "y", "z"),
    ("u", "v"),
    ("lon", "lat"),
    ("longitude", "latitude"),
    ("ra", "dec"),
    ("easting", "northing"),
    ("centroid0", "centroid1", "centroid2"),  # Of scikit-image.
)
_MOST_QUOTED = 10  # Names in a message.


class Points(NamedTuple):
    """The coordinates (n, 2 or 3) in a file, its descriptors (n, F) in the order of their names, and their table."""

    places: NDArray[Any]
    descriptors: NDArray[Any]
    table: Table


def read_points(path: Path, layout: Layout = UNSAID, columns: Sequence[str] = (), described: bool = False) -> Points:
    """Read a table or the vertices of a PLY file. The other named columns of numbers are read if `described`.

    The coordinates are the named `columns` if the file has them, else x, y and z, else all of two or three columns.
    """
    find = partial(_find_axes, columns=columns)
    if path.suffix.lower() == ".ply":
        table = _read_ply(path)
    else:
        table = read_table(path, layout, lambda names: [] if described else find(names))
    names = _plain(table.columns)
    axes = find(table.columns)
    if not axes:
        _require_only_coordinates(table, names)
        return Points(table.values, table.values[:, :0], table)
    others = sorted(set(range(len(names))) - set(axes), key=lambda at: names[at]) if described else []
    unused = [f"property {name!r}" for at, name in enumerate(table.columns) if at not in axes + others]
    table = table._replace(
        values=table.values[:, axes + others],
        columns=[table.columns[at] for at in axes + others],
        left_out=[*table.left_out, *unused],
    )
    return Points(table.values[:, : len(axes)], table.values[:, len(axes) :], table)


def read_matches(path: Path, layout: Layout = UNSAID) -> Table:
    """Putative matches, as the columns x1, y1, x2, y2 or x1, y1, z1, x2, y2, z2, which need no header."""
    table = read_table(path, layout, _find_ends)
    values = table.values
    if values.ndim != 2 or values.shape[1] not in (4, 6) or not len(values):
        raise ValueError(
            f"{path} has the shape {values.shape} and no header. Give exactly four or six columns, "
            "or name them x1, y1, x2, y2 and, in space, z1 and z2."
        )
    is_finite = np.isfinite(values).all(1)
    if not is_finite.all():
        raise ValueError(f"{path} has NaN or infinity in row {is_finite.argmin()}, counted from 0. Leave it out.")
    return table


def _read_ply(path: Path) -> Table:
    """By plyfile, which refuses a file that is cut short. trimesh and meshio read a text one as fewer points."""
    try:
        from plyfile import PlyData
    except ImportError as error:
        raise ImportError(f"Reading {path} needs plyfile. Run: pip install 'hopmatch[ply]'") from error
    with reading(path, "a PLY point cloud"):
        elements = {element.name: element.data for element in PlyData.read(path)}
        vertices = elements.pop("vertex", None)
        if vertices is None or not {"x", "y"} <= set(vertices.dtype.names):
            raise ValueError("it has no vertices with x and y")
        names = [name for name in vertices.dtype.names if vertices.dtype[name].kind != "O"]
        values = np.stack([vertices[name] for name in names], 1, dtype=np.float64)
    return Table(path, values, names, left_out=[f"element {name!r}" for name in elements])


def _plain(names: Sequence[str]) -> list[str]:
    """Without case, units, spaces and dashes."""
    return [re.sub(r"[(\[].*|_(deg|px|mm|m)$|[\s_/-]", "", name.casefold()) for name in names]


def _places(names: list[str], wanted: Sequence[str]) -> list[int]:
    if repeated := [name for name in wanted if names.count(name) > 1]:
        raise ValueError(f"it has two columns named {repeated[0]}. Rename one.")
    return [names.index(name) for name in wanted if name in names]


def _find_axes(header: Sequence[str], columns: Sequence[str]) -> list[int]:
    names = _plain(header)
    chosen = _plain(columns)
    if chosen and set(chosen) <= set(names):
        return _places(names, chosen)
    return next((_places(names, axes) for axes in _AXES if set(axes[:2]) <= set(names)), [])


def _find_ends(header: Sequence[str]) -> list[int]:
    names = _plain(header)
    if all(name.isdecimal() or not name for name in names):  # No header, or pandas' numbers.
        return []
    axes = "xyz" if {"z1", "z2"} & set(names) else "xy"
    wanted = [axis + side for side in "12" for axis in axes]
    if missing := [name for name in wanted if name not in names]:
        raise ValueError(
            f"it has no column of numbers named {missing[0]}: the line above the numbers has "
            f"{', '.join(header[:_MOST_QUOTED])}. Name the coordinates {', '.join(wanted)} there."
        )
    return _places(names, wanted)


def _require_only_coordinates(table: Table, names: list[str]) -> None:
    found = f"the columns {', '.join(table.columns[:_MOST_QUOTED])}" if names else f"the shape {table.values.shape}"
    is_misnamed = set(names) & set("xyz") or len(set(names)) < len(names)  # Repeats are often a row of units.
    if table.values.ndim != 2 or table.values.shape[1] not in (2, 3) or is_misnamed:
        raise ValueError(
            f"{table.path} has {found}. Name the coordinates x, y and, in space, z in a header, "
            "choose them with --columns, or give only them."
        )
    stems = {re.sub(r"[xyz\d]|^.$", "", name) for name in names}  # One for px, py, pz, for V1, V2, V3 or for a, b, c.
    if len(names) == 3 and len(stems) > 1:
        raise ValueError(
            f"{table.path} has {found}, which may be points in space, or in the plane with one more column. "
            f"Name the two or three coordinates, as in --columns '{','.join(table.columns)}'."
        )
