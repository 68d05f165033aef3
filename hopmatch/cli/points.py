"""hopmatch points"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from hopmatch.cli.common import (
    PICTURE_SUFFIXES,
    DeviceOption,
    JsonOption,
    PairsOption,
    PictureOption,
    report_match,
    working,
)
from hopmatch.io.files import check_outputs
from hopmatch.io.points import read_points
from hopmatch.points.match import match_points


def points(
    first: Annotated[Path, typer.Argument(metavar="A", help="A table with the columns x, y and, in space, z.")],
    second: Annotated[Path, typer.Argument(metavar="B", help="Another.")],
    out: PairsOption = None,
    noise: Annotated[float, typer.Option(help="The standard deviation of a pair's offset, in the units of B.")] = 2.0,
    motion: Annotated[Literal["similarity", "rigid"], typer.Option(help="rigid keeps the scale at 1.")] = "similarity",
    descriptors: Annotated[bool, typer.Option("--descriptors", help="Use the other columns as descriptors.")] = False,
    picture: PictureOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Pair two sets of points under any rotation, with outliers on both sides. Points count from 0."""
    check_outputs([(out, [".csv"]), (picture, PICTURE_SUFFIXES)], [first, second])
    (own, own_rest), (other, other_rest) = read_points(first), read_points(second)
    with working("Matching"):
        described = (own_rest, other_rest) if descriptors else None
        match = match_points(own, other, noise, motion=motion, descriptors=described, device=device)
    if picture:
        from hopmatch.plot.figures import save
        from hopmatch.plot.points import overlay

        save(overlay(match.transform(own), other, match.assignment, ("A", "B"), match.verdict), picture)
    report_match(as_json, match, (range(len(own)), range(len(other))), out, ["a", "b"])
