"""hopmatch heights"""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from hopmatch.cli.common import (
    MOST_DRAWN,
    PICTURE_SUFFIXES,
    DeviceOption,
    JsonOption,
    NodataOption,
    SchedulerOption,
    report,
    timed,
    working,
)
from hopmatch.cli.inputs import contents
from hopmatch.io.files import check_outputs
from hopmatch.io.images import TIFF
from hopmatch.rasters.heights import HeightModel, measure_heights


def heights(
    first: Annotated[Path, typer.Argument(help="An image with RPCs, in its tags or in a .RPB or _RPC.TXT beside it.")],
    second: Annotated[Path, typer.Argument(help="Another of the same ground, from another direction.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The .tif file, with a band of heights and of confidence.")],
    resolution: Annotated[
        float | None, typer.Option(metavar="METRES", help="Of a cell. Left out, it is the images' own.")
    ] = None,
    crs: Annotated[
        str | None, typer.Option(help="A projection in metres, such as EPSG:32631. Left out, it is the UTM zone.")
    ] = None,
    bounds: Annotated[
        tuple[float, float, float, float] | None,
        typer.Option(metavar="WEST SOUTH EAST NORTH", help="In that projection. Left out, they hold the overlap."),
    ] = None,
    heights: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="LOW HIGH", help="Metres over the ellipsoid to search. Left out, they are found."),
    ] = None,
    preset: Annotated[Literal["fast", "accurate", "classic"], typer.Option(help="Of the stereo matcher.")] = "fast",
    nodata: NodataOption = None,
    picture: Annotated[
        Path | None, typer.Option(help="Draw shaded relief into this .png, .jpg, .svg or .pdf file.")
    ] = None,
    memory_budget: Annotated[float, typer.Option(metavar="GB", help="Working memory, which sizes the tiles.")] = 0.8,
    scheduler: SchedulerOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Turn two satellite images with RPCs into a georeferenced surface model.

    Heights are metres over the WGS 84 ellipsoid. If the job is interrupted, the same command resumes it.
    """
    check_outputs([(out, TIFF), (picture, PICTURE_SUFFIXES)], [first, second])
    with working("Measuring", counted=True) as progress:
        model, seconds = timed(
            lambda: measure_heights(
                first,
                second,
                out,
                resolution=resolution,
                crs=crs,
                bounds=bounds,
                heights=heights,
                preset=preset,
                nodata=nodata,
                memory_budget=memory_budget * 1e9,
                scheduler=scheduler,
                progress=progress,
                device=device,
            )
        )
    if picture:
        _draw(model, picture)
    rows, columns = model.shape
    low, high = model.heights
    facts = {"out": out} | {name: value for name, value in vars(model).items() if name != "path"}
    report(
        as_json,
        facts | {"seconds": seconds},
        f"Wrote {out}: {columns} x {rows} cells of {model.resolution:g} m in {model.crs}, "
        f"{model.measured:.0%} measured, {low:.0f} to {high:.0f} m over the ellipsoid, in {seconds:.1f} s. "
        f"Corrected a pointing error of {model.pointing_error:.1f} pixels.",
        [_image_contents(first), _image_contents(second)],
    )


def _image_contents(path: Path) -> dict[str, Any]:
    from hopmatch.rasters.height_job import open_image

    return contents(path, "pixels with RPCs", *open_image(path, None).size)


def _draw(model: HeightModel, picture: Path) -> None:
    from hopmatch.plot.figures import save
    from hopmatch.plot.relief import relief_picture
    from hopmatch.rasters.stream import read_overview

    save(relief_picture(read_overview(model.path, MOST_DRAWN), model.bounds, model.crs), picture)
