"""The options that say how to read a table, and every command's account of what it read."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from hopmatch.io.points import Points, read_points
from hopmatch.io.tables import Layout, Table

HeaderOption = Annotated[
    bool | None, typer.Option("--header/--no-header", help="Whether a first row that looks like data is a header.")
]
IndexOption = Annotated[
    bool | None, typer.Option("--index/--no-index", help="Whether a first column that looks like data names the rows.")
]
DecimalOption = Annotated[Literal[".", ","] | None, typer.Option(help="The decimal mark, where 1.234 leaves it open.")]
ColumnsOption = Annotated[
    str | None, typer.Option(metavar="X,Y[,Z]", help="The names of the coordinates, in the files that have them.")
]

_MOST_LISTED = 8  # Names in a line of text. The JSON has all.


def read_point_sets(paths: list[Path], layout: Layout, columns: str | None, described: bool = False) -> list[Points]:
    """The points in several files. These may be laid out differently, so `layout` decides only what is in doubt."""
    names = [name.strip() for name in columns.split(",")] if columns else []
    if names and (len(names) not in (2, 3) or len(set(names)) < len(names)):
        raise ValueError(f"--columns takes two or three different names between commas, got {columns!r}.")
    sets = [read_points(path, layout._replace(only_in_doubt=True), names, described) for path in paths]
    taken = [[name.casefold() for name in points.table.columns[: len(names)]] for points in sets]
    if [name.casefold() for name in names] not in taken:
        raise ValueError(f"No file has the columns {columns}. Give --columns the names as a header has them.")
    return sets


def contents(path: Path, kind: str, *shape: int) -> dict[str, Any]:
    """The account of a file that is not a table."""
    return {"file": path, "kind": kind, "shape": shape}


def table_contents(*tables: Table | None) -> list[dict[str, Any]]:
    """The account of each table that is given."""
    return [
        contents(table.path, "numbers", *table.values.shape) | {"columns": table.columns, "left_out": table.left_out}
        for table in tables
        if table is not None
    ]


def describe_contents(read: dict[str, Any]) -> str:
    """An account as a line of text."""
    shape = " x ".join(map(str, read["shape"]))
    line = f"Read {read['file']}: {shape or 'a'} {read['kind']}"
    if read.get("columns"):
        line += f" in the columns {_listed(read['columns'])}"
    if read.get("left_out"):
        line += f". Left out: {_listed(read['left_out'])}"
    return line + "."


def _listed(items: Sequence[str]) -> str:
    more = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")
