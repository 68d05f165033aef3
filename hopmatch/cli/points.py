"""hopmatch points"""

from pathlib import Path
from typing import Annotated

import typer

from hopmatch.cli.common import PICTURE_SUFFIXES, DeviceOption, JsonOption, PairsOption, PictureOption, working
from hopmatch.cli.matches import (
    AlignedOption,
    ConfidenceOption,
    MatchReport,
    MirrorOption,
    MotionOption,
    PriorOption,
    read_prior,
)
from hopmatch.io.files import check_outputs
from hopmatch.io.points import read_points
from hopmatch.points.match import match_points


def points(
    first: Annotated[Path, typer.Argument(metavar="A", help="A table with the columns x, y and, in space, z.")],
    second: Annotated[Path, typer.Argument(metavar="B", help="Another.")],
    out: PairsOption = None,
    noise: Annotated[
        float | None,
        typer.Option(help="The standard deviation of a pair's offset, in the units of B. Left out, it is measured."),
    ] = None,
    motion: MotionOption = "auto",
    prior: PriorOption = None,
    aligned: AlignedOption = False,
    allow_mirror: MirrorOption = False,
    descriptors: Annotated[bool, typer.Option("--descriptors", help="Use the other columns as descriptors.")] = False,
    confidence: ConfidenceOption = False,
    picture: PictureOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Pair two sets of points under any rotation, with outliers on both sides. Points count from 0."""
    check_outputs([(out, [".csv"]), (picture, PICTURE_SUFFIXES)], [first, second, prior])
    own, own_rest = read_points(first)
    other, other_rest = read_points(second)
    near = read_prior(prior, aligned, own.shape[1])
    with working("Matching"):
        described = (own_rest, other_rest) if descriptors else None
        match = match_points(
            own,
            other,
            noise,
            motion=motion,
            descriptors=described,
            prior=near,
            allow_mirror=allow_mirror,
            device=device,
        )
    if picture:
        from hopmatch.plot.figures import save
        from hopmatch.plot.points import overlay

        save(overlay(match.transform(own), other, match.assignment, ("A", "B"), match.verdict), picture)
    MatchReport.of(match, range(len(own)), range(len(other)), ("a", "b")).give(as_json, out, confidence)
