"""hopmatch stereo"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from hopmatch.cli.common import PICTURE_SUFFIXES, DeviceOption, JsonOption, PictureOption, report, timed, working
from hopmatch.io.files import check_outputs
from hopmatch.io.images import DISPARITY_SUFFIXES, check_disparity_fits, read_image, write_disparity
from hopmatch.stereo.match import match_stereo


def stereo(
    left: Annotated[Path, typer.Argument(help="The left image of a rectified pair.")],
    right: Annotated[Path, typer.Argument(help="The right image.")],
    out: Annotated[
        Path, typer.Option("--out", "-o", help="The disparity map: .pfm, .tif, .npy, or 16-bit .png (times 256).")
    ],
    disparities: Annotated[
        tuple[int, int], typer.Option("--disparities", "-d", metavar="LOW HIGH", help="The range to search.")
    ],
    preset: Annotated[Literal["fast", "classic"], typer.Option(help="classic is the published network.")] = "fast",
    picture: PictureOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the disparity of every pixel of a stereo pair."""
    check_outputs([(out, DISPARITY_SUFFIXES), (picture, PICTURE_SUFFIXES)], [left, right])
    check_disparity_fits(out, *disparities)
    images = read_image(left), read_image(right)
    with working("Matching"):
        match, seconds = timed(lambda: match_stereo(*images, disparities, preset, device=device))
    write_disparity(out, match.disparity)
    if picture:
        from hopmatch.plot.figures import save
        from hopmatch.plot.stereo import disparity_picture

        save(disparity_picture(match), picture)
    (height, width), (low, high), valid = match.disparity.shape, match.disparities, match.valid.mean()
    report(
        as_json,
        {"out": out, "width": width, "height": height, "disparities": (low, high), "valid": valid, "seconds": seconds},
        f"Wrote {out}: {width} x {height}, disparities {low} to {high}, {valid:.0%} measured, in {seconds:.2f} s.",
    )
