"""Points and putative matches from tables."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hopmatch.io.tables import Table, read_table

_AXES = ("x", "y", "z"), ("u", "v"), ("lon", "lat"), ("longitude", "latitude"), ("ra", "dec"), ("easting", "northing")
_MOST_QUOTED = 10  # Names in a message.


def read_points(path: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    """The coordinates (n, 2 or 3), and the other columns of numbers (n, F) by their names.

    Columns named x, y and z are the coordinates, in any order. Without such names there must be just two or three.
    """
    table = read_table(path)
    names = _without_units(table)
    for axes in _AXES:
        if set(axes[:2]) <= set(names):
            _refuse_repeats(path, names, axes)
            others = sorted((name, at) for at, name in enumerate(names) if name not in (*axes, "id", "index"))
            return table.values[:, [names.index(name) for name in axes if name in names]], table.values[
                :, [at for _, at in others]
            ]
    if table.values.ndim != 2 or table.values.shape[1] not in (2, 3) or set(names) & set("xyz"):
        found = f"the columns {', '.join(names)}" if names else f"the shape {table.values.shape}"
        raise ValueError(
            f"{path} has {found}. Name the coordinates x, y and, in space, z in a header, or give only them."
        )
    return table.values, table.values[:, :0]


def read_matches(path: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    """The two ends of putative matches, (N, 2 or 3) each.

    They are the columns x1, y1, x2, y2 and, in space, z1 and z2. Without a header there must be just four or six.
    """
    table = read_table(path)
    values = table.values
    if table.names:
        names = [re.sub(r"[\s_]", "", name) for name in _without_units(table)]
        axes = "xyz" if {"z1", "z2"} & set(names) else "xy"
        wanted = [axis + side for side in "12" for axis in axes]
        if missing := [name for name in wanted if name not in names]:
            raise ValueError(
                f"{path} has no column of numbers named {missing[0]}: the line above the numbers has "
                f"{', '.join(table.names[:_MOST_QUOTED])}. Name the coordinates {', '.join(wanted)} there."
            )
        _refuse_repeats(path, names, wanted)
        values = values[:, [names.index(name) for name in wanted]]
    elif values.ndim != 2 or values.shape[1] not in (4, 6) or not len(values):
        raise ValueError(
            f"{path} has the shape {values.shape} and no header. Give exactly four or six columns, "
            "or name them x1, y1, x2, y2 and, in space, z1 and z2."
        )
    is_finite = np.isfinite(values).all(1)
    if not is_finite.all():
        raise ValueError(f"{path} has NaN or infinity in row {is_finite.argmin()}, counted from 0. Leave it out.")
    first, second = np.hsplit(values, 2)
    return first, second


def _without_units(table: Table) -> list[str]:
    return [re.sub(r"[\s_]*[(\[].*|_(deg|px|mm|m)$", "", name) for name in table.names or []]


def _refuse_repeats(path: Path, names: list[str], wanted: Iterable[str]) -> None:
    if repeated := [name for name in wanted if names.count(name) > 1]:
        raise ValueError(f"{path} has two columns named {repeated[0]}. Rename one.")
