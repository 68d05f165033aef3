"""The options and the output that all commands share."""

import json
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from hopmatch.geometry.transform import Transform

T = TypeVar("T")
PICTURE_SUFFIXES = ".png", ".jpg", ".jpeg", ".svg", ".pdf"

DeviceOption = Annotated[
    str | None, typer.Option(help="cpu, cuda or cuda:N. Left out, a GPU is used if there is one and it pays.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
PictureOption = Annotated[Path | None, typer.Option(help="Draw the result into this .png, .jpg, .svg or .pdf file.")]


@contextmanager
def working(description: str) -> Iterator[None]:
    """Show, on a terminal only, that work is going on."""
    console = Console(stderr=True)
    columns = SpinnerColumn(), TextColumn(description), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        progress.add_task(description, total=None)
        yield


def timed(call: Callable[[], T]) -> tuple[T, float]:
    """The result of `call`, and the seconds it took."""
    started = time.perf_counter()
    return call(), time.perf_counter() - started


def report(as_json: bool, facts: dict[str, Any], text: str) -> None:
    """Print one form of the result. The facts may hold paths and NumPy values."""
    plain = json.dumps(facts, default=lambda value: str(value) if isinstance(value, Path) else value.tolist())
    print(plain if as_json else text)


def describe_transform(transform: Transform) -> str:
    """A transform of the plane in words."""
    x, y = transform.translation
    degrees = round(math.degrees(transform.angle), 1) + 0
    return f"scale {transform.scale:.4g}, turned by {degrees} degrees, moved by ({x:.4g}, {y:.4g})"
