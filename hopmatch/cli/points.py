"""hopmatch points"""

from pathlib import Path
from typing import Annotated

import typer

from hopmatch.cli.common import PICTURE_SUFFIXES, DeviceOption, JsonOption, PairsOption, PictureOption, working
from hopmatch.cli.inputs import (
    ColumnsOption,
    DecimalOption,
    HeaderOption,
    IndexOption,
    read_point_sets,
    table_contents,
)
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
from hopmatch.io.tables import Layout
from hopmatch.points.match import match_points
from hopmatch.points.pairing import MOST_BY_LAYOUT


def points(
    first: Annotated[Path, typer.Argument(metavar="A", help="A table with x, y and, in space, z, or a PLY file.")],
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
    columns: ColumnsOption = None,
    header: HeaderOption = None,
    index: IndexOption = None,
    decimal: DecimalOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Pair two sets of points under any rotation, with outliers on both sides. Points count from 0."""
    check_outputs([(out, [".csv"]), (picture, PICTURE_SUFFIXES)], [first, second, prior])
    a, b = read_point_sets([first, second], Layout(header, index, decimal), columns, descriptors)
    widths = a.descriptors.shape[1], b.descriptors.shape[1]
    if descriptors and (widths[0] != widths[1] or widths[0] == 0):
        raise ValueError(
            "--descriptors needs the same named columns beside the coordinates in both tables, but "
            f"{first} has {widths[0]} and {second} has {widths[1]}."
        )
    count = max(len(a.places), len(b.places))
    if not descriptors and count > MOST_BY_LAYOUT:
        raise ValueError(
            f"By their layout alone, up to {MOST_BY_LAYOUT:,} points a side are paired, and there are {count:,}. "
            "Keep the strongest, or pass --descriptors."
        )
    near, prior_table = read_prior(prior, aligned, a.places.shape[1])
    with working("Matching"):
        match = match_points(
            a.places,
            b.places,
            noise,
            motion=motion,
            descriptors=(a.descriptors, b.descriptors) if descriptors else None,
            prior=near,
            allow_mirror=allow_mirror,
            device=device,
        )
    if picture:
        from hopmatch.plot.figures import save
        from hopmatch.plot.points import overlay

        save(overlay(match.transform(a.places), b.places, match.assignment, ("A", "B"), match.verdict), picture)
    item_names = a.table.rows, b.table.rows
    result = MatchReport.of(match, range(len(a.places)), range(len(b.places)), ("a", "b"), item_names)
    result.give(as_json, out, confidence, table_contents(a.table, b.table, prior_table))
