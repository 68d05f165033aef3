"""Tables of numbers."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from hopmatch.io.files import replacing


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[float]]) -> None:
    """Write numbers as CSV."""
    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
