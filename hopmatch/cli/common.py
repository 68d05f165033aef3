"""The options and the output that all commands share."""

import json
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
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

from hopmatch.cli.inputs import describe_contents
from hopmatch.spatial.transform import Transform

T = TypeVar("T")
PICTURE_SUFFIXES = ".png", ".jpg", ".jpeg", ".svg", ".pdf"
MOST_DRAWN = 2000  # Pixels a side of a raster that is read for a picture, which is itself about half as wide.
_LOG_LINES = 20  # The most lines of progress in a log.

DeviceOption = Annotated[
    str | None, typer.Option(help="cpu, cuda or cuda:N. Left out, a GPU is used if there is one and it pays.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
PairsOption = Annotated[Path | None, typer.Option("--out", "-o", help="Write the pairs to this .csv file.")]
PictureOption = Annotated[Path | None, typer.Option(help="Draw the result into this .png, .jpg, .svg or .pdf file.")]
NodataOption = Annotated[float | None, typer.Option(help="Pixels of this value are holes, as are a file's own.")]
SchedulerOption = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run the tiles on this Dask cluster.")]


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
            if not console.is_terminal and total > 1 and done % math.ceil(total / _LOG_LINES) == 0:
                print(f"{description}: {done} of {total}", file=sys.stderr)

        yield count


def timed(call: Callable[[], T]) -> tuple[T, float]:
    """The result of `call`, and the seconds it took."""
    started = time.perf_counter()
    result = call()
    return result, time.perf_counter() - started


def report(as_json: bool, facts: dict[str, Any], text: str, read: Sequence[dict[str, Any]] = ()) -> None:
    """Print one form of the result, and what was `read`. The facts may hold paths and NumPy values."""
    if as_json:
        facts = facts | {"read": read} if read else facts
        plain = json.dumps(facts, default=lambda value: str(value) if isinstance(value, Path) else value.tolist())
        text = json.dumps(json.loads(plain, parse_constant=lambda _: None))  # JSON has no NaN.
    else:
        for file in read:
            print(describe_contents(file), file=sys.stderr)
    print(text)


def describe_transform(transform: Transform, motion: str | None = None) -> str:
    """A transform in words, after its motion's name. If it is not affine, the words are those of the nearest."""
    linear = np.asarray(transform._linear_part)[:-1, :-1]
    proper = np.eye(len(linear) + 1)
    proper[:-1, :-1] = linear
    steps = []
    if np.linalg.det(linear) < 0:
        proper[:, -2] *= -1
        steps.append(f"{'xyz'[len(linear) - 1]} reversed")
    if motion not in ("translation", "rigid"):
        most, *_, least = (f"{stretch:.4g}" for stretch in np.linalg.svdvals(linear))
        steps.append(f"scale {most}" if most == least else f"scale {least} to {most} by direction")
    if motion != "translation":
        degrees = round(math.degrees(Transform(proper).angle), 1)
        steps.append(f"turned by {degrees + 0} degrees")  # Adding 0 turns -0.0 into 0.0.
    shift = ", ".join(f"{round(value, 10) + 0:.6g}" for value in transform.translation.tolist())
    steps.append(f"moved by ({shift})")
    name = f"{motion}, " if motion else ""
    return name + ("" if transform._affine is None else "on average ") + ", ".join(steps)
