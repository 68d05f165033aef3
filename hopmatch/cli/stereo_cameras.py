"""The cameras of `hopmatch stereo`: which rig its options describe, and whether the views are raw."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import typer

from hopmatch.cameras.calibration import Calibration
from hopmatch.cameras.camera import Size, opencv
from hopmatch.cameras.rig import StereoRig
from hopmatch.cli.inputs import contents
from hopmatch.cli.stereo_work import Images, Options, warn
from hopmatch.io.calibrations.read import naming, read_calibration
from hopmatch.stereo.diagnosis import StereoWarning
from hopmatch.stereo.match import match_stereo

Views = Literal["raw", "rectified"]
FisheyeOption = Annotated[
    bool | None, typer.Option("--fisheye/--pinhole", help="The lens model, for a calibration that does not say.")
]

_CLEAR_LEAD = 1.05  # In mean confidence. Resampling alone changes that of the EuRoC pair by 1.5%.
_SWAPPED_LEAD = 3  # Through the wrong lenses, that pair has a tenth of its confidence.


@dataclass
class Cameras:
    """The options that describe the rig. The first pair of views settles it for all that follow.

    Attributes:
        files: Of the calibration.
        measures: Or else the focal length and the baseline.
        numbers: Of the cameras in the files.
        fisheye: Whether the lenses are fisheyes, if the user said.
        views: Whether the views are raw, if the user said or it has been found.
    """

    files: list[Path]
    measures: tuple[float, float] | None
    numbers: tuple[int, int] | None
    fisheye: bool | None
    views: Views | None
    _rigs: dict[Size, StereoRig] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.files and self.measures:
            raise ValueError("Give either --calibration or --rig, not both.")
        if not self.files and (self.numbers or self.fisheye is not None or self.views == "raw"):
            raise ValueError("--cameras, --fisheye, --pinhole and --views raw need a --calibration.")
        if not self.files:
            self.views = "rectified"
            return
        calibration = read_calibration(self.files, self.numbers, self.fisheye)
        with naming(self.files):
            calibration.rig()  # What is missing is said before any image is read.
            if self.views == "raw" and not calibration.takes_raw:
                raise ValueError("--views raw needs both lenses, R and T, and this is only of rectified views")
            if not (calibration.takes_raw and calibration.takes_rectified):
                self.views = self.views or ("raw" if calibration.takes_raw else "rectified")

    def __bool__(self) -> bool:
        return bool(self.files or self.measures)

    def contents(self) -> list[dict[str, Any]]:
        """The account of the files."""
        return [contents(path, "calibration") for path in self.files]

    def rig(self, size: Size, images: Images | None, options: Options) -> StereoRig | None:
        """The rig for views of that size. The `images` are needed unless they are known to be rectified."""
        if self.measures:
            width, height = size
            return StereoRig.from_focal(*self.measures, centre=((width - 1) / 2, (height - 1) / 2))
        if self.files and size not in self._rigs:
            is_grey = images is not None and np.atleast_3d(images[0]).shape[2] == 1
            with warnings.catch_warnings(action="ignore", category=StereoWarning):  # They were printed.
                calibration = read_calibration(self.files, self.numbers, self.fisheye, is_grey)
            with naming(self.files):
                if self.views is None:
                    assert images
                    self.views = _views_of(images, size, calibration, options)
                is_raw = self.views == "raw"
                calibration.check(size, is_raw)
                self._rigs[size] = calibration.rig() if is_raw else calibration.rectified_rig()
        return self._rigs.get(size)


def check_order(rig: StereoRig, images: Images, options: Options) -> None:
    """Refuse raw views that match far better through one another's lenses."""
    if images[0].shape != images[1].shape:
        return
    as_given = _quality(rig.rectify(*images, nodata=options.nodata), options)
    swapped = _quality(rig.rectify(images[1], images[0], nodata=options.nodata), options)
    if swapped > _SWAPPED_LEAD * as_given:
        raise ValueError("The views are swapped: give them in the order of the calibration's cameras, or of its files.")


def _views_of(images: Images, size: Size, calibration: Calibration, options: Options) -> Views:
    """For a calibration that serves both kinds of view: what their size says, or else the kind that matches better."""
    calibration.check(size)
    if calibration.raw_sizes != calibration.rectified_sizes:
        return "raw" if size in calibration.raw_sizes else "rectified"
    usual: Views = "raw" if calibration.matrix is None else "rectified"
    if usual == "rectified":
        try:
            opencv()
        except ImportError:
            warn(["The views are taken as rectified. If they are raw, install hopmatch's `rigs` extra."])
            return usual
    rectified = calibration.rig().rectify(*images, nodata=options.nodata)
    if all(np.allclose(new, old, 0.01, equal_nan=True) for new, old in zip(rectified, images, strict=True)):
        return "rectified"
    as_raw = _quality(rectified, options)
    as_rectified = _quality(images, options, options.vertical)
    if as_raw > _CLEAR_LEAD * as_rectified:
        return "raw"
    if as_rectified > _CLEAR_LEAD * as_raw:
        return "rectified"
    warn([f"The views match about as well raw as rectified, and are taken as {usual}. Say which with --views."])
    return usual


def _quality(images: Images, options: Options, vertical: bool = False) -> float:
    """The mean confidence of the pixels that have data, with the rows as they are."""
    with warnings.catch_warnings(action="ignore"), suppress(ValueError):  # No range is found if nothing matches.
        match = match_stereo(
            *images,
            nodata=options.nodata,
            memory_budget=options.memory_budget,
            align=False,
            vertical=vertical,
            device=options.device,
        )
        return float(match.confidence[np.isfinite(match.disparity)].mean())
    return 0.0
