"""hopmatch surfaces"""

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
from hopmatch.io.regions import read_regions
from hopmatch.surfaces.match import match_surfaces


def surfaces(
    scene: Annotated[Path, typer.Argument(help="A label image or a GeoJSON file.")],
    model: Annotated[Path, typer.Argument(help="Another.")],
    out: PairsOption = None,
    preset: Annotated[
        Literal["default", "classic"], typer.Option(help="classic is the published network.")
    ] = "default",
    allow_mirror: Annotated[
        bool, typer.Option("--allow-mirror", help="Accept a mirror image, as between a map and an image.")
    ] = False,
    picture: PictureOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Pair the regions of a scene with those of a model, at any scale and rotation.

    Regions are named by their labels, or by the places of their GeoJSON features, counted from 0.
    """
    check_outputs([(out, [".csv"]), (picture, PICTURE_SUFFIXES)], [scene, model])
    first, second = read_regions(scene), read_regions(model)
    with working("Matching"):
        match = match_surfaces(first, second, preset, allow_mirror=allow_mirror, device=device)
    if picture:
        from hopmatch.plot.figures import save
        from hopmatch.plot.surfaces import pairs_picture

        save(pairs_picture(first, second, match), picture)
    report_match(as_json, match, (first.ids, second.ids), out, ["scene", "model"])
