"""Points from tables."""

import re
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from hopmatch.io.tables import read_table

_AXES = ("x", "y", "z"), ("u", "v"), ("lon", "lat"), ("longitude", "latitude"), ("ra", "dec"), ("easting", "northing")


def read_points(path: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    """The coordinates (n, 2 or 3), and the other columns of numbers (n, F) by their names.

    Columns named x, y and z are the coordinates, in any order. Without such names there must be just two or three.
    """
    table = read_table(path)
    names = [re.sub(r"[\s_]*[(\[].*|_(deg|px|mm|m)$", "", name) for name in table.names or []]
    for axes in _AXES:
        if set(axes[:2]) <= set(names):
            if repeated := [name for name in axes if names.count(name) > 1]:
                raise ValueError(f"{path} has two columns named {repeated[0]}. Rename one.")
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
