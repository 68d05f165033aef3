"""hopmatch stereo"""

import sys
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import typer

from hopmatch.cli.common import PICTURE_SUFFIXES, DeviceOption, JsonOption, PictureOption, report, timed, working
from hopmatch.io.files import check_outputs
from hopmatch.io.images import (
    DISPARITY_SUFFIXES,
    TIFF,
    check_disparity_fits,
    is_survey_raster,
    read_image,
    write_disparity,
)
from hopmatch.io.rigs import read_rig, write_cloud
from hopmatch.stereo.depth import StereoRig
from hopmatch.stereo.diagnosis import StereoWarning, surveyed
from hopmatch.stereo.match import match_stereo
from hopmatch.stereo.pair import Pair, check_range

_MOST_FOR_DEPTH = 10**8  # Pixels. Depth maps and clouds are made in memory.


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

    def cameras(height: int, width: int) -> Any:
        if not (depth or cloud):
            return None
        if height * width > _MOST_FOR_DEPTH:
            raise ValueError(f"--depth and --cloud take at most {_MOST_FOR_DEPTH:,} pixels. Use StereoRig on windows.")
        return (
            StereoRig.from_focal(*rig, ((width - 1) / 2, (height - 1) / 2))
            if rig
            else read_rig(calibration or "", (width, height))
        )

    if streamed:
        from hopmatch.rasters.job import Job
        from hopmatch.rasters.stream import read_overview, stream, write_like

        job = Job(left.resolve(), right.resolve(), disparities, preset, nodata, memory_budget * 1e9)
        _, height, width = job.shape
        stereo_rig = cameras(height, width)
        with working("Surveying"):
            job, notes = job.surveyed(None if scheduler else device)
        _warn(notes)
        with working("Matching", counted=True) as progress:
            valid, seconds = timed(lambda: stream(job, out, scheduler, device, progress))
        low, high = job.disparities or (0, 0)
        disparity: Any = (
            read_overview(out, max(height, width) if stereo_rig else 2000) if stereo_rig or picture else None
        )
    else:
        images = read_image(left), read_image(right)
        pair = Pair.of(*images, disparities, device).with_holes(None, nodata)
        height, width = pair.left.shape[2:]
        stereo_rig = cameras(height, width)
        with working("Matching"), warnings.catch_warnings(action="ignore", category=StereoWarning):
            pair, notes = surveyed(pair, disparities is not None)
            _warn(notes)
            low, high = pair.low, pair.low + pair.labels - 1
            check_disparity_fits(out, low, high)
            options: Any = {"nodata": nodata, "memory_budget": memory_budget * 1e9, "device": device}
            match, seconds = timed(lambda: match_stereo(*images, (low, high), preset, **options))
        disparity, valid = match.disparity, match.valid.mean()
        write_disparity(out, disparity)

    if depth and streamed and depth.suffix.lower() in TIFF:
        write_like(left, depth, stereo_rig.depth(disparity))
    elif depth:
        write_disparity(depth, stereo_rig.depth(disparity))
    if cloud:
        write_cloud(cloud, stereo_rig.points(disparity), np.asarray(read_image(left)))
    if picture:
        from hopmatch.plot.figures import save
        from hopmatch.plot.stereo import disparity_picture

        save(disparity_picture(disparity), picture)
    facts = {
        "out": out,
        "width": width,
        "height": height,
        "disparities": (low, high),
        "valid": valid,
        "seconds": seconds,
    }
    text = f"Wrote {out}: {width} x {height}, disparities {low} to {high}, {valid:.0%} measured, in {seconds:.2f} s."
    report(as_json, facts | {"warnings": notes}, text)


def _warn(notes: list[str]) -> None:
    for note in notes:
        print(f"Warning: {note}", file=sys.stderr)
