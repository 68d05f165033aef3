"""Tables of numbers, as programs write them and as spreadsheets save them."""

import csv
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hopmatch.io.files import reading, replacing

_SEPARATORS = "\t;,| "  # In order of preference.
_SAMPLE_LINES, _SAMPLE_CELLS = 60, 40  # Enough to tell how a file is laid out.
_INDEX_NAMES = "", "id", "index", "row", "name", "#", "no", "no."
_TOTAL = r"(?:grand |sub)?totals?|sum"
_NO_DATA = re.compile(rf"""\s*(?:#(?![,;\t]|[A-Z/0]+[!?]|N/A)|sep=|```|"?(?:{_TOTAL})"?[,;|\t ]+"?[-+\d])""", re.I)


def _numbers_with(point: str, group: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d?\d?(?:[{group}']\d\d\d)+"
    return re.compile(rf"[-+]?(?:(?:(?:{whole})(?:[{point}]\d*)?|[{point}]\d+)(?:e[-+]?\d+)?|inf|infinity|nan)", re.I)


_CONVENTIONS = {".": _numbers_with(".", ","), ",": _numbers_with(",", ".")}  # By their decimal mark.


@dataclass(frozen=True, eq=False)
class Table:
    """The columns of a file that hold numbers."""

    values: NDArray[Any]  # (rows, columns)
    names: list[str] | None  # Of the columns, in lower case, if there is a header.


def read_table(path: Path) -> Table:
    """Read `.npy`, or text with any common separator and decimal mark.

    Titles, comments, blank rows and columns, columns of text, row numbers and totals are left out.
    """
    with reading(path, "a table of numbers"):
        if path.suffix.lower() == ".npy":
            return Table(np.load(path), None)
        text = path.read_text("utf-8-sig", "replace")
        if "\0" in text:
            raise ValueError("it is not UTF-8 text, as a spreadsheet's 'CSV UTF-8' is")
        return _parse(text.translate({0x2212: "-", 0x2019: "'", 0x221E: "inf"}))


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[float]]) -> None:
    """Write numbers as CSV."""
    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def _parse(text: str) -> Table:
    lines = {number: line for number, line in enumerate(text.split("\n"), 1) if line.strip(_SEPARATORS + '"\x1a')}
    comments = {number: line.strip("# ") for number, line in lines.items() if line.lstrip().startswith("#")}
    lines = {number: line for number, line in lines.items() if not _NO_DATA.match(line)}
    sample = list(lines.values())[:_SAMPLE_LINES]
    separator = max(_SEPARATORS, key=lambda separator: _fitness(sample[len(sample) // 2 :], separator))
    rows = [_cells(line, separator) for line in sample]
    numeric = {at for row in rows[len(rows) // 2 :] for at, cell in enumerate(row) if _is_number(cell)}
    if not numeric:
        raise ValueError("it holds no numbers")
    start = next(at for at, row in enumerate(rows) if _is_data(row, numeric))
    numeric |= {at for row in rows[start:] for at, cell in enumerate(row) if _is_number(cell)}
    width, header = max(numeric) + 1, rows[start - 1] if start else []
    if not start and len(commented := _cells(comments.get(min(lines) - 1, ""), separator)) == width:
        header = commented  # As NumPy writes it.
    if len(header) == width - 1 and not _is_number(rows[start][0]):  # R leaves out the cell above the row names.
        header = ["", *header]
    names = [cell.casefold() for cell in header] if len(header) >= width else None
    first = min(numeric)
    if names and len(numeric) > 1 and names[first] in _INDEX_NAMES:
        numeric.remove(first)
    if names and len(numeric) > 1 and re.fullmatch(_TOTAL, names[width - 1]):
        numeric.remove(width - 1)
    body = list(lines.items())[start:]
    values = _convert(body, separator, sorted(numeric), max(len(names or []), *map(len, rows[start:])))
    return Table(values, names and [names[at] for at in sorted(numeric)])


def _cells(line: str, separator: str) -> list[str]:
    spaces = "\u00a0\u202f" + " " * (separator not in ", ")  # Those that can only group thousands.
    line = re.sub(rf"(?<=\d)[{spaces}](?=\d\d\d)", "'", line)
    cells = next(csv.reader([line.strip() if separator == " " else line], delimiter=separator, skipinitialspace=True))
    cells = [cell.strip().removeprefix("'") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _CONVENTIONS.values())


def _fitness(lines: list[str], separator: str) -> tuple[bool, bool, int]:
    """A good separator gives numbers, occurs, and leaves no digits among its other cells."""
    cells = [cell for line in lines for cell in _cells(line[: 30 * _SAMPLE_CELLS], separator)[:_SAMPLE_CELLS]]
    spoiled = sum(len(re.findall(r"\d+", cell)) for cell in cells if not _is_number(cell))
    occurs = any(separator in line.strip() for line in lines)
    return any(map(_is_number, cells)), occurs, -spoiled


def _is_data(row: list[str], numeric: set[int]) -> bool:
    cells = [row[at] if at < len(row) else "" for at in sorted(numeric)]
    counted = [[str(count) for count in range(first, first + len(cells) - 1)] for first in (0, 1)]
    if len(cells) > 1 and cells[0].casefold() in _INDEX_NAMES and cells[1:] in counted:
        return False  # A header that numbers the columns.
    return 2 * sum(map(_is_number, cells)) >= len(cells) or (all(cells) and any(map(_is_number, cells)))


def _convert(body: list[tuple[int, str]], separator: str, columns: list[int], width: int) -> NDArray[np.float64]:
    if separator in ", " and len(columns) == width:
        with suppress(ValueError):  # Plain files can be huge, and NumPy reads them ten times faster.
            return np.loadtxt([line for _, line in body], delimiter=separator.strip() or None, comments=None, ndmin=2)
    cells: list[tuple[int, str]] = []
    for number, line in body:
        row = _cells(line, separator)
        if not columns[-1] < len(row) <= width:
            raise ValueError(f"line {number} has {len(row)} cells where the others have {width}")
        cells += [(number, row[at]) for at in columns]
    point = _decimal_mark(cells, separator)
    plain = str.maketrans({point: ".", ",."[point == ","]: None, "'": None})
    return np.array([float(cell.translate(plain)) for _, cell in cells]).reshape(len(body), -1)


def _decimal_mark(cells: list[tuple[int, str]], separator: str) -> str:
    misfits = {
        point: next((at for at, (_, cell) in enumerate(cells) if not pattern.fullmatch(cell)), None)
        for point, pattern in _CONVENTIONS.items()
    }
    fitting = [point for point, misfit in misfits.items() if misfit is None]
    if not fitting:
        number, cell = cells[max(misfit or 0 for misfit in misfits.values())]
        kind = "an empty cell" if not cell else f"{cell[:30]!r}"
        raise ValueError(f"line {number} has {kind} where a number written like the others should be")
    marked = [(number, cell) for number, cell in cells if "," in cell or "." in cell]
    if len(fitting) == 1 or not marked:
        return fitting[0]
    # Every mark has three digits after it. It is a decimal mark if all numbers have one, or in a file of plain style.
    number, cell = marked[0]
    if len(marked) == len(cells) or ("." in cell and separator != ";"):
        return "." if "." in cell else ","
    raise ValueError(
        f"{cell!r} on line {number} may be thousands or a fraction, so save it without thousands separators"
    )
