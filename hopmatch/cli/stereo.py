"""hopmatch stereo"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from hopmatch.cameras.depth import LEAST_CONFIDENCE
from hopmatch.cli.common import DeviceOption, JsonOption, NodataOption, PictureOption, SchedulerOption, report
from hopmatch.cli.stereo_cameras import Cameras, FisheyeOption, Views
from hopmatch.cli.stereo_frames import run_frames
from hopmatch.cli.stereo_outputs import Outputs
from hopmatch.cli.stereo_pair import Plan, summary
from hopmatch.cli.stereo_work import Options
from hopmatch.io.frames import is_sequence


def stereo(
    left: Annotated[Path, typer.Argument(help="The left image, or a folder, 'pattern*' or .txt list of them.")],
    right: Annotated[Path, typer.Argument(help="The right image, or likewise.")],
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", help="The disparity map: .pfm, .tif, .npy, or 16-bit .png (times 256)."),
    ] = None,
    disparities: Annotated[
        tuple[int, int] | None, typer.Option("--disparities", "-d", metavar="LOW HIGH", help="Left out, it is found.")
    ] = None,
    preset: Annotated[
        Literal["fast", "accurate", "classic"], typer.Option(help="classic is the published network.")
    ] = "fast",
    nodata: NodataOption = None,
    align: Annotated[bool, typer.Option(help="Correct rows that are up to 8 pixels off.")] = True,
    vertical: Annotated[bool, typer.Option("--vertical", help="LEFT is the upper camera, RIGHT the lower.")] = False,
    picture: PictureOption = None,
    calibration: Annotated[
        list[Path] | None,
        typer.Option(help="From OpenCV, ROS, Kalibr, EuRoC, KITTI or Middlebury. Twice for two files, the left first."),
    ] = None,
    rig: Annotated[
        tuple[float, float] | None, typer.Option(metavar="FOCAL BASELINE", help="Or these, with a central axis.")
    ] = None,
    depth: Annotated[Path | None, typer.Option(help="Write the depth to this .pfm, .tif or .npy file.")] = None,
    cloud: Annotated[Path | None, typer.Option(help="Write the measured points, in colour, to this .ply file.")] = None,
    min_confidence: Annotated[float, typer.Option(help="What a cloud's point needs, from 0 to 1.")] = LEAST_CONFIDENCE,
    dense_cloud: Annotated[bool, typer.Option("--dense-cloud", help="Keep inferred pixels in it too.")] = False,
    scale: Annotated[float, typer.Option(help="Multiplies lengths: 0.001 turns millimetres into metres.")] = 1.0,
    valid: Annotated[Path | None, typer.Option(help="Write where it measured to this .png, .tif or .npy file.")] = None,
    confidence: Annotated[Path | None, typer.Option(help="Write the confidence to this .tif or .npy file.")] = None,
    left_view: Annotated[Path | None, typer.Option(help="Write the rectified left view to this .png file.")] = None,
    views: Annotated[Views | None, typer.Option(help="What the images are. Left out, it is found.")] = None,
    cameras: Annotated[
        tuple[int, int] | None, typer.Option(metavar="LEFT RIGHT", help="Their numbers, in a file of several.")
    ] = None,
    fisheye: FisheyeOption = None,
    memory_budget: Annotated[
        float, typer.Option(metavar="GB", help="Working memory, past which it works in tiles.")
    ] = 0.8,
    scheduler: SchedulerOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the disparity of every pixel of a stereo pair, and with a calibration its depth and cloud.

    The views are rectified ones, or raw ones with their calibration. For many frames, each output is a folder or a
    pattern such as 'clouds/{name}.ply'.

    GeoTIFFs and large TIFFs are streamed by window and keep their georeferencing. If such a job is interrupted, the
    same command resumes it.
    """
    options = Options(disparities, preset, nodata, memory_budget * 1e9, device, align, vertical)
    given = Cameras(calibration or [], rig, cameras, fisheye, views)
    plan = Plan(options, given, scheduler, None if dense_cloud else min_confidence, scale)
    outputs = Outputs(out, picture, depth, cloud, valid, confidence, left_view)
    if is_sequence(left) or is_sequence(right):
        run_frames(left, right, outputs, plan, as_json)
        return
    outputs.check([left, right, *given.files])
    plan.check(outputs)
    facts = plan.run(left, right, outputs)
    report(as_json, facts, summary(facts), facts["read"] + given.contents())
