"""The options and the output that all commands share."""

import json
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from hopmatch.io.tables import write_table
from hopmatch.spatial.match import Match
from hopmatch.spatial.transform import Transform

T = TypeVar("T")
PICTURE_SUFFIXES = ".png", ".jpg", ".jpeg", ".svg", ".pdf"

DeviceOption = Annotated[
    str | None, typer.Option(help="cpu, cuda or cuda:N. Left out, a GPU is used if there is one and it pays.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
PairsOption = Annotated[Path | None, typer.Option("--out", "-o", help="Write the pairs to this .csv file.")]
PictureOption = Annotated[Path | None, typer.Option(help="Draw the result into this .png, .jpg, .svg or .pdf file.")]


@contextmanager
def working(description: str, counted: bool = False) -> Iterator[Callable[[int, int], None]]:
    """Show on a terminal that work is going on. Steps that are `counted` get a bar there, and lines in a log."""
    console = Console(stderr=True)
    bar = [BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()] if counted else []
    columns = SpinnerColumn(), TextColumn(description), *bar, TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(description, total=None)

        def count(done: int, total: int) -> None:
            progress.update(task, completed=done, total=total)
            if not console.is_terminal and total > 1 and done % -(-total // 20) == 0:
                print(f"{description}: {done} of {total}", file=sys.stderr)

        yield count


def timed(call: Callable[[], T]) -> tuple[T, float]:
    """The result of `call`, and the seconds it took."""
    started = time.perf_counter()
    return call(), time.perf_counter() - started


def report(as_json: bool, facts: dict[str, Any], text: str) -> None:
    """Print one form of the result. The facts may hold paths and NumPy values."""
    if as_json:
        plain = json.dumps(facts, default=lambda value: str(value) if isinstance(value, Path) else value.tolist())
        text = json.dumps(json.loads(plain, parse_constant=lambda _: None))  # JSON has no NaN.
    print(text)


def describe_transform(transform: Transform) -> str:
    """A transform in words."""
    shift = ", ".join(f"{value:.4g}" for value in transform.translation)
    degrees = round(math.degrees(transform.angle), 1)
    return f"scale {transform.scale:.4g}, turned by {degrees + 0} degrees, moved by ({shift})"


def report_match(as_json: bool, match: Match, ids: tuple[Any, Any], out: Path | None, header: list[str]) -> None:
    """Print a match between items with these `ids`, and write its pairs to `out`."""
    pairs = [(int(own), int(ids[1][k])) for own, k in zip(ids[0], match.assignment, strict=True) if k >= 0]
    if out:
        write_table(out, header, pairs)
    lines = [
        f"{len(pairs)} pairs among {len(ids[0])} and {len(ids[1])}, similarity {match.similarity:.3f}: {match.verdict}"
    ]
    if pairs:
        lines.append(f"{header[0].capitalize()} to {header[1]}: {describe_transform(match.transform)}")
        lines += [f"{own} -> {other}" for own, other in pairs if not out]
    lines += ["Pass --allow-mirror to accept it."] * (match.verdict == "mirror image")
    facts = {"found": match.found, "verdict": match.verdict, "similarity": match.similarity}
    report(as_json, facts | {"transform": match.transform.matrix, "pairs": pairs}, "\n".join(lines))
