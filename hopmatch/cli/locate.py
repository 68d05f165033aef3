"""hopmatch locate"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from hopmatch._arrays import Floats
from hopmatch.cli.common import (
    PICTURE_SUFFIXES,
    DeviceOption,
    JsonOption,
    PairsOption,
    PictureOption,
    describe_transform,
    report,
    working,
)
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
    MirrorOption,
    MotionOption,
    PriorOption,
    advice,
    motion_facts,
    read_prior,
)
from hopmatch.cli.names import PairNames, pairs_of
from hopmatch.io.files import check_outputs
from hopmatch.io.tables import Layout, write_table
from hopmatch.points.locate import locate as locate_in_map
from hopmatch.points.location import Location, Place
from hopmatch.points.panorama import locate_in_panorama


def locate(
    query: Annotated[Path, typer.Argument(help="A table with the columns x and y, or a PLY file.")],
    reference: Annotated[Path, typer.Argument(help="Another: a map, or with --panorama a panorama's objects.")],
    out: PairsOption = None,
    noise: Annotated[
        float | None, typer.Option(help="The standard deviation, in the reference's units. Left out, it is measured.")
    ] = None,
    motion: MotionOption = "auto",
    prior: PriorOption = None,
    aligned: AlignedOption = False,
    allow_mirror: MirrorOption = False,
    panorama: Annotated[
        tuple[int, int] | None, typer.Option(metavar="WIDTH HEIGHT", help="The size of a 360 degree panorama.")
    ] = None,
    camera: Annotated[
        tuple[int, int, float] | None,
        typer.Option(metavar="WIDTH HEIGHT DEGREES", help="With --panorama: the image's size and field of view."),
    ] = None,
    projection: Annotated[
        Literal["cylindrical", "equirectangular"], typer.Option(help="Of the panorama.")
    ] = "cylindrical",
    preset: Annotated[Literal["default", "classic"], typer.Option(help="classic is the published search.")] = "default",
    picture: PictureOption = None,
    columns: ColumnsOption = None,
    header: HeaderOption = None,
    index: IndexOption = None,
    decimal: DecimalOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find a configuration of points in a map or a panorama. Points count from 0."""
    check_outputs([(out, [".csv"]), (picture, PICTURE_SUFFIXES)], [query, reference, prior])
    if (panorama is None) != (camera is None):
        raise ValueError("--panorama and --camera go together. Give both, or neither for a map.")
    if panorama and (motion != "auto" or prior or aligned or allow_mirror):
        raise ValueError(
            "--motion, --prior, --aligned and --allow-mirror are for maps. In a panorama the camera only turns."
        )
    sought, mapped = read_point_sets([query, reference], Layout(header, index, decimal), columns)
    for points in sought, mapped:
        if points.places.shape[1] != 2:
            raise ValueError(
                f"{points.table.path} has points in space. To locate them in the plane, pass --columns x,y."
            )
    near, prior_table = read_prior(prior, aligned, 2)
    with working("Searching"):
        if panorama and camera:
            width, height, degrees = camera
            found = locate_in_panorama(
                sought.places,
                mapped.places,
                degrees,
                (width, height),
                panorama,
                noise,
                projection=projection,
                preset=preset,
                device=device,
            )
        else:
            found = locate_in_map(
                sought.places,
                mapped.places,
                noise,
                preset=preset,
                motion=motion,
                prior=near,
                allow_mirror=allow_mirror,
                device=device,
            )

    pairs = pairs_of(found.assignment.tolist())
    names = PairNames(pairs, {"query": sought.table.rows, "reference": mapped.table.rows})
    if out:
        rows: list[list[int | str]] = [[*pair, *names.cells(at)] for at, pair in enumerate(pairs)]
        write_table(out, ["query", "reference", *names.header], rows)
    if picture:
        _draw(found, sought.places, mapped.places, panorama, picture)

    lines = [f"{len(pairs)} of {len(sought.places)} points paired: {found.verdict}"]
    lines += [_describe(place, in_panorama=bool(panorama)) for place in found.candidates]
    if not panorama:
        lines += advice(found.verdict)
    if not out:
        lines += [names.text(at) for at in range(len(pairs))]
    facts = {
        "found": found.found,
        "verdict": found.verdict,
        "azimuth": found.azimuth,
        "pairs": pairs,
        **motion_facts(found.transform, found.motion),
        **names.facts(),
        "candidates": [vars(place) | motion_facts(place.transform, place.motion) for place in found.candidates],
    }
    report(as_json, facts, "\n".join(lines), table_contents(sought.table, mapped.table, prior_table))


def _describe(place: Place, in_panorama: bool) -> str:
    where = f"azimuth {place.azimuth:.2f} degrees" if in_panorama else describe_transform(place.transform, place.motion)
    measures = f"distance ratio {place.distance_ratio:.3f}, position relation {place.position_relation:.3f}"
    return f"  evidence {place.evidence:.1f}, {measures}: {where}"


def _draw(found: Location, query: Floats, reference: Floats, panorama: tuple[int, int] | None, picture: Path) -> None:
    from hopmatch.plot.figures import save
    from hopmatch.plot.points import overlay

    moved = found.transform(query)
    if panorama:
        moved[:, 0] %= panorama[0]
    figure = overlay(moved, reference, found.assignment, ("query", "reference"), found.verdict, zoom=not panorama)
    figure.axes[0].yaxis.set_inverted(bool(panorama))
    save(figure, picture)
