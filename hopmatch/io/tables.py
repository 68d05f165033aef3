"""Tables of numbers. NumPy parses them; this decides which rows and columns are data, or asks."""

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hopmatch.io.files import reading, replacing

Row = list[str]
Selector = Callable[[Row], list[int]]  # From a header to the columns that are wanted, or to [] for all the numbers.

_SAMPLE = 30  # Lines from the top, and as many from all over, show how a file is laid out.
_GROUPS = "'\u2019\u00a0\u202f "  # Of thousands.
_NUMBER = r"[-+]?(((\d+|[1-9]\d?\d?([{1}]\d\d\d)+)([{0}]\d*)?|[{0}]\d+)(e[-+]?\d+)?|inf|infinity|nan)"
_NUMBERS = {mark: re.compile(_NUMBER.format(mark, other + _GROUPS), re.I) for mark, other in (".,", ",.")}
_AMOUNT = rf"(\W*|(usd|eur|gbp|chf|r\$) ?)\d[\d.,:{_GROUPS}]*(e[-+]?\d+)?\W*([a-z]{{1,3}}\W?)?"  # As $14 or 14 km.
_VALUE = re.compile(rf"{_AMOUNT}|[-+]?(inf|infinity|nan)|#[a-z/0]+[!?]|#?n/?a|null|none|[-?\u2013]", re.I)
_ID = re.compile(r"(.*[ _.-])?(id|index|name|label)|unnamed: \d+|no\.?|#|(?-i:.*[a-z]I[dD])", re.I)
_TOTAL = r"(?i:(grand |sub)?totals?|sum)"
_ASIDE = re.compile(rf"""\s*#(?!\d*[,;\t]|[A-Z/0]+[!?]|N/A)|sep=|```|[|: ]*---|[\s,;|"]*{_TOTAL}[",;|\s]+[-+\d]""")
_load = partial(np.loadtxt, comments=None, quotechar='"', ndmin=1)


class Layout(NamedTuple):
    """What the user says of a table. With `only_in_doubt`, it changes nothing that is clear without it."""

    has_header: bool | None = None
    has_index: bool | None = None
    decimal: str | None = None
    only_in_doubt: bool = False


class Table(NamedTuple):
    """The (rows, columns) numbers of a file, any names that it gives to them, and what was left out."""

    path: Path
    values: NDArray[Any]
    columns: Sequence[str] = ()
    rows: Sequence[str] = ()
    left_out: Sequence[str] = ()


UNSAID = Layout()
GEOMETRY = Layout(True, False, only_in_doubt=True)  # No camera or pose begins 0, 1, 2; a quarter turn has 0 over 1.


def read_table(path: Path, layout: Layout = UNSAID, select: Selector = lambda _: []) -> Table:
    """Read `.npy` or delimited text. What can be read in two ways is refused, unless `layout` decides."""
    with reading(path, "a table of numbers"):
        if path.suffix.lower() == ".npy":
            return Table(path, np.load(path))
        text = path.read_text("utf-8-sig", "replace").replace("\u2212", "-").replace("\u221e", "inf")
        if "\0" in text:
            raise ValueError("it is not UTF-8 text, as a spreadsheet's 'CSV UTF-8' is")
    text = re.sub(r'"(?<![^,;|\t\n]")[^"]*"', lambda cell: cell[0].replace("\n", " "), text)
    lines = {number: line for number, line in enumerate(text.split("\n"), 1) if line.strip('\t;,| "\x1a')}
    try:
        return _parse(path, lines, layout, select)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _parse(path: Path, lines: dict[int, str], layout: Layout, select: Selector) -> Table:
    kept = [number for number, line in lines.items() if not _ASIDE.match(line)]
    sample = [lines[number] for number in kept[:_SAMPLE] + kept[_SAMPLE :: len(kept) // _SAMPLE + 1]]
    separator = max("\t;,| ", key=partial(_fitness, sample[len(sample) // 2 :]))
    rows = [_split(line, separator) for line in sample]
    start, header = _find_header(rows, kept, separator, layout)
    width = max(map(len, [header, *rows[start:]]))
    above = kept[start - 1] if start else kept[0] - 1
    if not start and lines.get(above, "").startswith("#"):  # As NumPy writes a header.
        comment = _split(lines[above].lstrip("# "), separator)
        header = comment if len(comment) == width else []
    titles = _pad(header, width)
    body = {number: lines[number] for number in kept[start:]}
    columns = list(zip(*(_pad(row, width) for row in rows[start:]), strict=True))
    used = select(titles) or _find_data(columns, header and titles, len(body), layout)
    values, others = _convert(body, separator, width, used, layout.decimal)

    skipped = [number for number in lines if number not in body and not (header and number == above)]
    left_out = [f"line {number} ({lines[number].strip(separator)[:30]!r})" for number in skipped]
    others = {at: cells for at, cells in others.items() if titles[at] or any(cells) or min(used) < at < max(used)}
    left_out += [f"column {at + 1} ({(titles[at] or cells[0])[:30]!r})" for at, cells in others.items()]
    names = (cells for at, cells in others.items() if _are_names(cells, titles[at], at < min(used)))
    return Table(path, values, header and [titles[at] for at in used], next(names, ()), left_out)


def _are_names(cells: Row, title: str, is_leading: bool) -> bool:
    """Whether a column that was left out tells more of the rows than their indices do."""
    are_keys = is_leading and len(set(cells)) == len(cells) and all(map(str.isalnum, cells))
    is_text = all(cells) and not _marks(cells[0])
    return bool(are_keys or is_text or _ID.fullmatch(title)) and cells != list(map(str, range(len(cells))))


def _split(line: str, separator: str) -> Row:
    cells = _load([line.rstrip(separator + " ") or '""'], object, delimiter=separator.strip(" ") or None)
    return [cell.strip(' \t"').removeprefix("'") for cell in cells]


def _pad(row: Row, width: int) -> Row:
    return row + [""] * (width - len(row))


def _fitness(lines: list[str], separator: str) -> tuple[bool, bool, int]:
    """A good separator gives values, occurs, and leaves no digits in cells that are neither numbers nor names."""
    cells = [cell for line in lines for cell in _split(line[:300], separator)]
    spaced = [cell.replace(" ", "_") if separator == "," else cell for cell in cells]  # 1,5 100,5 is two numbers.
    spoiled = [cell for cell in spaced if not re.search(r"[^\W\d_e]", cell) and not any(_marks(cell))]
    return any(map(_VALUE.fullmatch, cells)), len(cells) > len(lines), -len(re.findall(r"\d+", " ".join(spoiled)))


def _marks(cell: str) -> list[str]:
    return [mark for mark, number in _NUMBERS.items() if number.fullmatch(cell)]


def _may_be_numbering(cells: Sequence[str], length: int, across: int) -> bool:
    """Whether a row or column counts from 0, or rises as data seldom does, except in square tables."""
    if len(cells) < 2 or not all(map(str.isdecimal, cells)):
        return False
    steps = np.diff(np.array(cells, float))
    counts = all(steps[: _SAMPLE // 2] == 1)  # Further down, the sample skips rows.
    rises = all(steps > 0) and (counts or length > 5)  # Six random numbers rise once in 720 times.
    return (counts and cells[0] == "0") or (rises and length != across and min(length, across) > 2)


def _decide(said: bool | None, is_open: bool, layout: Layout, question: str) -> bool:
    if said is None and is_open:
        raise ValueError(f"{question}. Pass one of the two.")
    return bool(said) and (is_open or not layout.only_in_doubt)


def _find_header(rows: list[Row], numbers: list[int], separator: str, layout: Layout) -> tuple[int, Row]:
    """Where the data starts, and the names above it."""
    numeric = sorted({at for row in rows[len(rows) // 2 :] for at, cell in enumerate(row) if _VALUE.fullmatch(cell)})
    if not numeric:
        raise ValueError("it holds no numbers.")
    last = rows[-1]
    corner = next((at for at, cell in enumerate(last) if cell), 0)  # This column may name the rows.
    values = [sum(map(bool, map(_VALUE.fullmatch, row))) for row in rows]
    is_full = [count >= len(numeric) - (len(numeric) > 2) for count in values]
    for at in reversed(range(is_full.index(max(is_full)))):
        has_names = not _marks(last[0]) or rows[at + 1][0] in ("0", "1")
        header = ["", *rows[at]] if has_names and len(rows[at]) == len(last) - 1 > 1 else rows[at]  # As R writes it.
        is_wide = len(header) == len(last) if separator == " " else 2 * len(header) > len(last) + corner
        if is_wide and not values[at]:
            return at + 1, header
    is_prose = [separator == " " and len(row) != len(last) and not all(map(_marks, row[:2])) for row in rows]
    start = next(at for at, count in enumerate(values) if count and not is_prose[at])
    first = _pad(rows[start], numeric[-1] + 1)
    has_corner = not _VALUE.fullmatch(first[corner]) if corner in numeric else _ID.fullmatch(first[corner] or "id")
    names = [first[at] for at in numeric if not (has_corner and at == corner)]
    counts = _may_be_numbering(names, len(names), len(numbers) - start + bool(has_corner))
    is_open = bool(counts or has_corner) or not all(map(_VALUE.fullmatch, filter(None, names)))
    question = f"line {numbers[start]} ({', '.join(first[:6])}) may be a header (--header) or data (--no-header)"
    if (counts and has_corner and layout.has_header is None) or _decide(layout.has_header, is_open, layout, question):
        return start + 1, rows[start]
    return start, []


def _find_data(columns: list[tuple[str, ...]], header: Row, length: int, layout: Layout) -> list[int]:
    """The columns that hold values, but for ids and totals."""
    keeps_all = layout.has_index is False and not layout.only_in_doubt
    numeric = [at for at, cells in enumerate(columns) if any(map(_VALUE.fullmatch, cells))]
    used = [at for at in numeric if not (header and re.fullmatch(_TOTAL, header[at]))]
    used = [at for at in used if keeps_all or not (header and _ID.fullmatch(header[at]))]
    if not used:
        raise ValueError("it holds no numbers but a header, ids or totals.")
    if used[0] != numeric[0] or len(used) == 1:
        return used
    first = columns[used[0]]
    is_whole = all(map(str.isdecimal, first))
    is_unnamed = bool(header) and not header[used[0]]
    if (is_whole and is_unnamed and not keeps_all) or (layout.has_index and not all(map(_marks, first))):
        return used[1:]
    is_extra = is_whole and bool(header) and len(used) == length + 1 > 3 and [*first] == sorted({*first}, key=int)
    is_open = is_unnamed or is_extra or (len(used) > 2 and _may_be_numbering(first, length, len(used)))
    question = f"column {used[0] + 1} ({', '.join(first[:4])}) may name the rows (--index) or be data (--no-index)"
    return used[1:] if _decide(layout.has_index, is_open, layout, question) else used


def _convert(
    body: dict[int, str], separator: str, width: int, used: list[int], decimal: str | None
) -> tuple[NDArray[np.float64], dict[int, Row]]:
    """The numbers in the `used` columns, and the text in the others."""
    others = sorted(set(range(width)) - set(used))
    if decimal == "." or not (decimal or separator == ";"):
        with suppress(ValueError):  # Plain numbers can be many, and are read ten times faster in one go.
            kinds = [(str(at), object if at in others else float) for at in range(width)]
            table: Any = _load(body.values(), kinds, delimiter=separator.strip(" ") or None)
            texts = {at: [cell.strip(' "') for cell in table[str(at)]] for at in others}
            return np.stack([table[str(at)] for at in used], 1), texts
    rows = {number: _pad(_split(line, separator), width) for number, line in body.items()}
    marks = set(decimal or ".,")
    for number, row in rows.items():
        if len(row) > width:
            raise ValueError(f"line {number} has {len(row)} cells where the others have {width}.")
        for at in used:
            marks = {mark for mark in marks if _NUMBERS[mark].fullmatch(row[at])}
            if not marks:
                found = f"line {number} has {repr(row[at][:30]) if row[at] else 'an empty cell'} in column {at + 1}"
                remedy = "Write one plainly" + ", or pass --index if that column names the rows" * (at == 0)
                raise ValueError(f"{found}, where a number written like the others should be. {remedy}.")
    cells = [row[at] for row in rows.values() for at in used]
    marked = next((cell for cell in cells if "," in cell or "." in cell), "")
    if len(marks) > 1 and marked and (separator == ";" or "," in marked):
        number = next(number for number, row in rows.items() if marked in row)
        raise ValueError(f"{marked!r} on line {number} may be thousands or a fraction. Pass --decimal . or --decimal ,")
    plain = str.maketrans({**dict.fromkeys(".," + _GROUPS), max(marks): "."})
    values = np.array([cell.translate(plain) for cell in cells], float).reshape(len(rows), -1)
    return values, {at: [row[at] for row in rows.values()] for at in others}


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[float | str]]) -> None:
    """Write CSV in which text stays text."""
    cells = [[_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    encoding = "utf-8" if str(cells).isascii() else "utf-8-sig"  # Excel needs the mark.
    with replacing(path) as partial, partial.open("w", newline="", encoding=encoding) as file:
        csv.writer(file).writerows([header, *cells])


def _as_text(cell: str) -> str:
    """With an apostrophe if a spreadsheet would take it for a formula or a date, or change its digits."""
    return "'" + cell if re.fullmatch(r"\s*[-=+@].*|0\d+|\d{16,}|\d+([-/:eE]\d+)+", cell, re.S) else cell
