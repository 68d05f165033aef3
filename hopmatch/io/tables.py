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

_SAMPLE = 30  # Lines from the top, and as many from all over, show how a file is laid out. A rough choice ...
_SAMPLED_WIDTH = 300  # ... as are the characters of each line on which separators are tried.
_SEPARATORS = "\t;,| "  # Of equally fit ones, the first wins.
_GROUPS = "'\u2019\u00a0\u202f "  # Of thousands.
_load = partial(np.loadtxt, comments=None, quotechar='"', ndmin=1)


def _any_of(*patterns: str, flags: int = 0) -> re.Pattern[str]:
    return re.compile("|".join(patterns), flags)


def _number(mark: str, groups: str) -> re.Pattern[str]:
    """Matches a number with that decimal `mark`, and any of `groups` between its thousands."""
    whole = rf"(\d+|[1-9]\d?\d?([{groups}]\d\d\d)+)"
    mantissa = rf"({whole}([{mark}]\d*)?|[{mark}]\d+)"
    return re.compile(rf"[-+]?({mantissa}(e[-+]?\d+)?|inf|infinity|nan)", re.I)


_NUMBERS = {".": _number(".", "," + _GROUPS), ",": _number(",", "." + _GROUPS)}
_CURRENCY = r"(\W*|(usd|eur|gbp|chf|r\$) ?)"
_UNIT = r"\W*([a-z]{1,3}\W?)?"
# A cell that stands where a number would, whether or not it can be read as one.
_VALUE = _any_of(
    rf"{_CURRENCY}\d[\d.,:{_GROUPS}]*(e[-+]?\d+)?{_UNIT}",  # As $14 or 14 km.
    r"[-+]?(inf|infinity|nan)",
    r"#[a-z/0]+[!?]",  # A spreadsheet's error.
    r"#?n/?a|null|none|[-?\u2013]",  # A missing value.
    flags=re.I,
)
# The title of a column that names the rows.
_ID = _any_of(
    r"(.*[ _.-])?(id|index|name|label)",
    r"unnamed: \d+",  # Of pandas.
    r"no\.?|#",
    r"(?-i:.*[a-z]I[dD])",  # As trackId.
    flags=re.I,
)
_TOTAL = r"(?i:(grand |sub)?totals?|sum)"
# A line that is no part of the table.
_ASIDE = _any_of(
    r"\s*#(?!\d*[,;\t]|[A-Z/0]+[!?]|N/A)",  # A comment, and not a cell such as #3 or #DIV/0!.
    r"sep=",  # Excel's hint.
    r"```|[|: ]*---",  # Markdown's fences and rules.
    rf"""[\s,;|"]*{_TOTAL}[",;|\s]+[-+\d]""",  # A row of totals.
)
_QUOTED_CELL = re.compile(r'"(?<![^,;|\t\n]")[^"]*"')  # Its opening quote follows a separator or starts a line.
# What a spreadsheet would take for a formula, strip of zeros, round, or take for a date or an exponent.
_CONVERTED = _any_of(r"\s*[-=+@].*", r"0\d+", r"\d{16,}", r"\d+([-/:eE]\d+)+", flags=re.S)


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
    text = _QUOTED_CELL.sub(lambda cell: cell[0].replace("\n", " "), text)
    lines = {number: line for number, line in enumerate(text.split("\n"), 1) if line.strip('\t;,| "\x1a')}
    try:
        return _parse(path, lines, layout, select)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _parse(path: Path, lines: dict[int, str], layout: Layout, select: Selector) -> Table:
    """Of the lines that are not blank, by their numbers."""
    kept = [number for number, line in lines.items() if not _ASIDE.match(line)]
    stride = len(kept) // _SAMPLE + 1
    sample = [lines[number] for number in kept[:_SAMPLE] + kept[_SAMPLE::stride]]
    lower_half = sample[len(sample) // 2 :]  # Below any title.
    separator = max(_SEPARATORS, key=partial(_fitness, lower_half))
    rows = [_split(line, separator) for line in sample]

    start, header = _find_header(rows, kept, separator, layout)
    width = max(map(len, [header, *rows[start:]]))
    header_line = kept[start - 1] if start else kept[0] - 1
    if not start and lines.get(header_line, "").startswith("#"):  # As NumPy writes a header.
        comment = _split(lines[header_line].lstrip("# "), separator)
        header = comment if len(comment) == width else []
    titles = _pad(header, width)

    body = {number: lines[number] for number in kept[start:]}
    columns = list(zip(*(_pad(row, width) for row in rows[start:]), strict=True))
    used = select(titles) or _find_data(columns, titles if header else [], len(body), layout)
    values, others = _convert(body, separator, width, used, layout.decimal)

    skipped = [number for number in lines if number not in body and not (header and number == header_line)]
    left_out = [f"line {number} ({lines[number].strip(separator)[:30]!r})" for number in skipped]
    row_names: Row = []
    for at, cells in others.items():
        is_margin = not titles[at] and not any(cells) and not min(used) < at < max(used)
        if is_margin:
            continue
        left_out.append(f"column {at + 1} ({(titles[at] or cells[0])[:30]!r})")
        if not row_names and _are_names(cells, titles[at], is_leading=at < min(used)):
            row_names = cells
    return Table(path, values, [titles[at] for at in used] if header else [], row_names or (), left_out)


def _are_names(cells: Row, title: str, is_leading: bool) -> bool:
    """Whether a column that was left out tells more of the rows than their indices do."""
    are_keys = is_leading and len(set(cells)) == len(cells) and all(map(str.isalnum, cells))
    is_text = all(cells) and not _marks(cells[0])
    are_indices = cells == [str(index) for index in range(len(cells))]
    return bool(are_keys or is_text or _ID.fullmatch(title)) and not are_indices


def _split(line: str, separator: str) -> Row:
    cells = _load([line.rstrip(separator + " ") or '""'], object, delimiter=separator.strip(" ") or None)
    return [cell.strip(' \t"').removeprefix("'") for cell in cells]


def _pad(row: Row, width: int) -> Row:
    return row + [""] * (width - len(row))


def _fitness(lines: list[str], separator: str) -> tuple[bool, bool, int]:
    """A good separator gives values, occurs, and leaves no digits in cells that are neither numbers nor names."""
    cells = [cell for line in lines for cell in _split(line[:_SAMPLED_WIDTH], separator)]
    spaced = [cell.replace(" ", "_") if separator == "," else cell for cell in cells]  # 1,5 100,5 is two numbers.
    letter = r"[^\W\d_e]"  # But for an exponent's.
    spoiled = [cell for cell in spaced if not re.search(letter, cell) and not _marks(cell)]
    has_values = any(map(_VALUE.fullmatch, cells))
    occurs = len(cells) > len(lines)
    stray_numbers = len(re.findall(r"\d+", " ".join(spoiled)))
    return has_values, occurs, -stray_numbers


def _marks(cell: str) -> list[str]:
    """The decimal marks under which the cell is a number."""
    return [mark for mark, number in _NUMBERS.items() if number.fullmatch(cell)]


def _may_be_numbering(cells: Sequence[str], length: int, across: int) -> bool:
    """Whether a row or column counts from 0, or rises as data seldom does, except in square tables."""
    if len(cells) < 2 or not all(map(str.isdecimal, cells)):
        return False
    steps = np.diff(np.array(cells, float))
    counts = all(steps[: _SAMPLE // 2] == 1)  # Further down, the sample skips rows.
    rises = all(steps > 0) and (counts or length > 5)  # Six random numbers rise once in 720 times.
    is_oblong = length != across and min(length, across) > 2
    return (counts and cells[0] == "0") or (rises and is_oblong)


def _decide(said: bool | None, is_open: bool, layout: Layout, question: str) -> bool:
    """What the user `said` of a header or an index. If that is nothing and the file leaves it open, ask."""
    if said is None and is_open:
        raise ValueError(f"{question}. Pass one of the two.")
    return bool(said) and (is_open or not layout.only_in_doubt)


def _find_header(rows: list[Row], numbers: list[int], separator: str, layout: Layout) -> tuple[int, Row]:
    """Where the data starts, and the names above it."""
    numeric = sorted({at for row in rows[len(rows) // 2 :] for at, cell in enumerate(row) if _VALUE.fullmatch(cell)})
    if not numeric:
        raise ValueError("it holds no numbers.")
    value_counts = [sum(bool(_VALUE.fullmatch(cell)) for cell in row) for row in rows]
    enough = len(numeric) - 1 if len(numeric) > 2 else len(numeric)  # A wide row may have one gap.
    first_full = next((at for at, count in enumerate(value_counts) if count >= enough), 0)
    last = rows[-1]
    corner = next((at for at, cell in enumerate(last) if cell), 0)  # This column may name the rows.

    # A row of words above the data, and about as wide, is a header beyond doubt.
    for at in reversed(range(first_full)):
        header = rows[at]
        has_row_names = not _marks(last[0]) or rows[at + 1][0] in ("0", "1")
        if has_row_names and len(header) == len(last) - 1 and len(header) > 1:  # R gives them no title.
            header = ["", *header]
        is_wide = len(header) == len(last) if separator == " " else 2 * len(header) > len(last) + corner
        if is_wide and not value_counts[at]:
            return at + 1, header

    def is_prose(row: Row) -> bool:
        return separator == " " and len(row) != len(last) and not all(map(_marks, row[:2]))

    # Otherwise the first row with values is either data, or a header that looks like data.
    start = next(at for at, count in enumerate(value_counts) if count and not is_prose(rows[at]))
    first = _pad(rows[start], numeric[-1] + 1)
    if corner in numeric:
        has_corner = not _VALUE.fullmatch(first[corner])
    else:
        has_corner = not first[corner] or bool(_ID.fullmatch(first[corner]))
    names = [first[at] for at in numeric if not (has_corner and at == corner)]
    is_numbering = _may_be_numbering(names, len(names), len(numbers) - start + has_corner)
    if is_numbering and has_corner and layout.has_header is None:
        return start + 1, rows[start]
    has_words = any(name and not _VALUE.fullmatch(name) for name in names)
    question = f"line {numbers[start]} ({', '.join(first[:6])}) may be a header (--header) or data (--no-header)"
    if _decide(layout.has_header, is_numbering or has_corner or has_words, layout, question):
        return start + 1, rows[start]
    return start, []


def _find_data(columns: list[tuple[str, ...]], header: Row, length: int, layout: Layout) -> list[int]:
    """The columns that hold values, but for ids and totals."""
    keeps_all = layout.has_index is False and not layout.only_in_doubt
    numeric = [at for at, cells in enumerate(columns) if any(map(_VALUE.fullmatch, cells))]
    used = numeric
    if header:
        used = [at for at in used if not re.fullmatch(_TOTAL, header[at])]
    if header and not keeps_all:
        used = [at for at in used if not _ID.fullmatch(header[at])]
    if not used:
        raise ValueError("it holds no numbers but a header, ids or totals.")
    if used[0] != numeric[0] or len(used) == 1:
        return used
    first = columns[used[0]]
    is_whole = all(map(str.isdecimal, first))
    is_unnamed = bool(header) and not header[used[0]]
    if is_whole and is_unnamed and not keeps_all:  # As pandas writes its index.
        return used[1:]
    if layout.has_index and not all(map(_marks, first)):
        return used[1:]
    is_rising = is_whole and list(first) == sorted(set(first), key=int)
    is_square_without = bool(header) and length > 2 and len(used) == length + 1
    is_numbering = len(used) > 2 and _may_be_numbering(first, length, len(used))
    is_open = is_unnamed or (is_rising and is_square_without) or is_numbering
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
    mark = _decimal_mark(rows, separator, width, used, decimal)
    plain = str.maketrans({**dict.fromkeys(".," + _GROUPS), mark: "."})  # The others are dropped.
    values = np.array([[row[at].translate(plain) for at in used] for row in rows.values()], float)
    return values.reshape(len(rows), -1), {at: [row[at] for row in rows.values()] for at in others}


def _decimal_mark(rows: dict[int, Row], separator: str, width: int, used: list[int], decimal: str | None) -> str:
    """The mark under which every used cell is a number, or an error if there is none or it is in doubt."""
    marks = set(decimal or ".,")
    for number, row in rows.items():
        if len(row) > width:
            raise ValueError(f"line {number} has {len(row)} cells where the others have {width}.")
        for at in used:
            marks = {mark for mark in marks if _NUMBERS[mark].fullmatch(row[at])}
            if not marks:
                raise _not_a_number(row[at], number, at)
    if len(marks) == 1:
        return marks.pop()
    cells = (row[at] for row in rows.values() for at in used)
    marked = next((cell for cell in cells if "," in cell or "." in cell), "")
    if marked and (separator == ";" or "," in marked):
        number = next(number for number, row in rows.items() if marked in row)
        raise ValueError(f"{marked!r} on line {number} may be thousands or a fraction. Pass --decimal . or --decimal ,")
    return "."


def _not_a_number(cell: str, line: int, column: int) -> ValueError:
    found = repr(cell[:30]) if cell else "an empty cell"
    remedy = "Write one plainly"
    if column == 0:
        remedy += ", or pass --index if that column names the rows"
    return ValueError(
        f"line {line} has {found} in column {column + 1}, where a number written like the others should be. {remedy}."
    )


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[float | str]]) -> None:
    """Write CSV in which text stays text."""
    cells = [[_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    encoding = "utf-8" if str(cells).isascii() else "utf-8-sig"  # Excel needs the mark.
    with replacing(path) as partial, partial.open("w", newline="", encoding=encoding) as file:
        csv.writer(file).writerows([header, *cells])


def _as_text(cell: str) -> str:
    """With an apostrophe if a spreadsheet would take it for a formula or a date, or change its digits."""
    return "'" + cell if _CONVERTED.fullmatch(cell) else cell
