"""hopmatch stereo"""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

import typer

from hopmatch.cli.common import PICTURE_SUFFIXES, DeviceOption, JsonOption, PictureOption, report
from hopmatch.cli.stereo_work import InMemory, Options, Streamed
from hopmatch.io.files import check_outputs
from hopmatch.io.images import DISPARITY_SUFFIXES, TIFF, check_disparity_fits, is_survey_raster
from hopmatch.io.rigs import read_rig, write_cloud
from hopmatch.stereo.depth import StereoRig
from hopmatch.stereo.pair import check_range

_MOST_FOR_DEPTH = 10**8  # Pixels. Depth maps and clouds are made in memory.
_MOST_DRAWN = 2000  # Pixels a side.


def stereo(
    left: Annotated[Path, typer.Argument(help="The left image of a rectified pair.")],
    right: Annotated[Path, typer.Argument(help="The right image.")],
    out: Annotated[
        Path, typer.Option("--out", "-o", help="The disparity map: .pfm, .tif, .npy, or 16-bit .png (times 256).")
    ],
    disparities: Annotated[
        tuple[int, int] | None, typer.Option("--disparities", "-d", metavar="LOW HIGH", help="Left out, it is found.")
    ] = None,
    preset: Annotated[
        Literal["fast", "accurate", "classic"], typer.Option(help="classic is the published network.")
    ] = "fast",
    nodata: Annotated[float | None, typer.Option(help="Pixels of this value are holes, as are a file's own.")] = None,
    align: Annotated[bool, typer.Option(help="Correct rows that are up to 8 pixels off.")] = True,
    vertical: Annotated[bool, typer.Option("--vertical", help="LEFT is the upper camera, RIGHT the lower.")] = False,
    picture: PictureOption = None,
    calibration: Annotated[Path | None, typer.Option(help="A Middlebury calib.txt, or OpenCV's Q matrix.")] = None,
    rig: Annotated[
        tuple[float, float] | None, typer.Option(metavar="FOCAL BASELINE", help="Or these, with a central axis.")
    ] = None,
    depth: Annotated[Path | None, typer.Option(help="Write the depth to this .pfm, .tif or .npy file.")] = None,
    cloud: Annotated[Path | None, typer.Option(help="Write coloured points to this .ply file.")] = None,
    memory_budget: Annotated[
        float, typer.Option(metavar="GB", help="Working memory, past which it works in tiles.")
    ] = 0.8,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the tiles on this Dask cluster.")
    ] = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the disparity of every pixel of a stereo pair.

    GeoTIFFs and large TIFFs are streamed by window and keep their georeferencing. If such a job is interrupted, the
    same command resumes it.
    """
    outputs = [
        (out, DISPARITY_SUFFIXES),
        (picture, PICTURE_SUFFIXES),
        (depth, (".pfm", ".npy", *TIFF)),
        (cloud, (".ply",)),
    ]
    check_outputs(outputs, [left, right, calibration])
    if (depth or cloud) and bool(calibration) == bool(rig):
        raise ValueError("--depth and --cloud need the cameras: give either --calibration or --rig.")
    if disparities:
        check_disparity_fits(out, *check_range(disparities))
    streamed = bool(scheduler) or (out.suffix.lower() in TIFF and is_survey_raster(left))
    if streamed and out.suffix.lower() not in TIFF:
        raise ValueError("A job on a cluster writes a GeoTIFF. End the output's name in .tif.")
    for package in ["rasterio"] * streamed + ["distributed"] * bool(scheduler):
        if not find_spec(package):
            raise ImportError(
                f"Georeferenced or huge rasters and clusters need {package}. Install hopmatch's `geo` extra."
            )

    options = Options(disparities, preset, nodata, memory_budget * 1e9, device, align, vertical)
    work = Streamed(left, right, options, scheduler) if streamed else InMemory(left, right, options)
    if (depth or cloud) and work.height * work.width > _MOST_FOR_DEPTH:
        raise ValueError(f"--depth and --cloud take at most {_MOST_FOR_DEPTH:,} pixels. Use StereoRig on windows.")
    cameras = _cameras(rig, calibration, work.width, work.height) if calibration or rig else None
    outcome = work.match(out, cameras)

    if cameras and (depth or cloud):
        disparity = work.disparity(max(work.width, work.height))
        if depth:
            work.write(depth, cameras.depth(disparity))
        if cloud:
            write_cloud(cloud, cameras.points(disparity), work.left_view())
    if picture:
        from hopmatch.plot.figures import save
        from hopmatch.plot.stereo import disparity_picture

        save(disparity_picture(work.disparity(_MOST_DRAWN)), picture)
    (low, high), size = outcome.disparities, {"width": work.width, "height": work.height}
    found = f"disparities {low} to {high}, {outcome.valid:.0%} measured, in {outcome.seconds:.2f} s"
    report(as_json, {"out": out} | size | vars(outcome), f"Wrote {out}: {work.width} x {work.height}, {found}.")


def _cameras(rig: tuple[float, float] | None, calibration: Path | None, width: int, height: int) -> StereoRig:
    if rig:
        return StereoRig.from_focal(*rig, ((width - 1) / 2, (height - 1) / 2))
    return read_rig(calibration or "", (width, height))
