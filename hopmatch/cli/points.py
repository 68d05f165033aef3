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
from hopmatch.points.pairing import MOST_BY_LAYOUT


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
    if descriptors and not own_rest.shape[1] == other_rest.shape[1] > 0:
        raise ValueError(
            "--descriptors needs the same named columns beside the coordinates in both tables, but "
            f"{first} has {own_rest.shape[1]} and {second} has {other_rest.shape[1]}."
        )
    if not descriptors and (count := max(len(own), len(other))) > MOST_BY_LAYOUT:
        raise ValueError(
            f"By their layout alone, up to {MOST_BY_LAYOUT:,} points a side are paired, and there are {count:,}. "
            "Keep the strongest, or pass --descriptors."
        )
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
