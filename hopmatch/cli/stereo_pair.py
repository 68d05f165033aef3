"""What `hopmatch stereo` does with one pair of views: rectify, match, and write what was asked for."""

from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hopmatch._checks import positive_number, require_geo_extra
from hopmatch.cameras.camera import Size
from hopmatch.cameras.depth import check_confidence, measured
from hopmatch.cameras.rig import StereoRig
from hopmatch.cli.common import MOST_DRAWN
from hopmatch.cli.inputs import contents
from hopmatch.cli.stereo_cameras import Cameras, check_order
from hopmatch.cli.stereo_outputs import Outputs, write_png
from hopmatch.cli.stereo_work import InMemory, Options, Streamed, read_view, warn
from hopmatch.io.clouds import as_bytes, write_cloud
from hopmatch.io.images import TIFF, check_disparity_fits, is_survey_raster
from hopmatch.stereo.pair import check_range

_MOST_IN_MEMORY = 10**8  # Pixels. Their points alone take 1.2 GB.
_LEAST_IN_FRONT = 0.2  # Of the scene. Swapped views leave only their chance matches there.
_POOR = 0.3  # A share of valid pixels. The EuRoC pair has 0.84, and 0.13 with its views swapped.


class _Opened(NamedTuple):
    """A pair that is ready to match. The `sizes` are those of the files, before any rectification."""

    work: InMemory | Streamed
    rig: StereoRig | None
    sizes: list[Size]


@dataclass(frozen=True)
class Plan:
    """What is the same for every pair.

    Attributes:
        options: Of the matcher.
        cameras: The rig.
        scheduler: A Dask cluster's address.
        min_confidence: That a point of a cloud needs. None keeps every pixel, inferred ones too.
        scale: Multiplies the calibration's lengths.
    """

    options: Options
    cameras: Cameras
    scheduler: str | None
    min_confidence: float | None
    scale: float

    def check(self, outputs: Outputs) -> None:
        """Refuse what no pair of views could satisfy."""
        if not any(outputs):
            raise ValueError("There is nothing to write. Name an output with -o, --depth or --cloud.")
        if (outputs.depth or outputs.cloud) and not self.cameras:
            raise ValueError("--depth and --cloud need the cameras: give either --calibration or --rig.")
        if outputs.out and self.options.disparities:
            check_disparity_fits(outputs.out, *check_range(self.options.disparities))
        if self.scheduler and not _is_tiff(outputs.out):
            raise ValueError("A job on a cluster writes a GeoTIFF. End the output's name in .tif.")
        check_confidence(self.min_confidence or 0, "--min-confidence")
        positive_number(self.scale, "--scale")

    def run(self, left: Path, right: Path, outputs: Outputs, frame: str | None = None) -> dict[str, Any]:
        """Write the `outputs`, and give the facts that the command reports. `frame` names a pair among many."""
        work, rig, sizes = self._open(left, right, outputs)
        try:
            outcome = work.match(outputs.out, rig, frame)
        except ValueError:  # If no range is found, swapped views are the likeliest cause.
            self._check_order(rig, left, right)
            raise
        if outcome.valid < _POOR:
            self._check_order(rig, left, right)
        facts: dict[str, Any] = {"out": outputs.out, "files": [path for _, path in outputs]}
        facts |= {"width": work.width, "height": work.height} | vars(outcome)
        facts["read"] = [contents(left, "pixels", *sizes[0]), contents(right, "pixels", *sizes[1])]
        if rig:
            facts |= {"views": self.cameras.views, "q": rig.matrix, "rotation": rig.rotation}
            facts |= self._write_in_space(work, rig, outputs)
        _write_maps(work, outputs)
        return facts

    def _check_order(self, rig: StereoRig | None, left: Path, right: Path) -> None:
        if rig and self.cameras.views == "raw":
            check_order(rig, (read_view(left), read_view(right)), self.options)

    def _open(self, left: Path, right: Path, outputs: Outputs) -> _Opened:
        """Streamed tiles are of rectified views, and keep only the disparity. Anything more is done in memory."""
        is_filtered = outputs.cloud and self.min_confidence is not None
        needs_memory = is_filtered or outputs.valid or outputs.confidence or self.cameras.views != "rectified"
        needs_whole = needs_memory or outputs.depth or outputs.cloud or outputs.left_view
        if self.scheduler or (_is_tiff(outputs.out) and is_survey_raster(left)):
            require_geo_extra("Georeferenced or huge rasters and clusters", on_cluster=bool(self.scheduler))
            streamed = Streamed(left, right, self.options, self.scheduler)
            size = streamed.width, streamed.height
            if needs_whole:
                _check_fits(size)
            if not needs_memory:
                return _Opened(streamed, self.cameras.rig(size, None, self.options), [size, size])
            if self.scheduler:
                warn(["The cluster is not used: raw views, a measured cloud and its maps are worked on in memory."])

        images = read_view(left), read_view(right)
        sizes = [(image.shape[1], image.shape[0]) for image in images]
        if needs_whole:
            _check_fits(sizes[0])
        rig = self.cameras.rig(sizes[0], images, self.options)
        if rig and self.cameras.views == "raw":
            rectified = rig.rectify(*images, nodata=self.options.nodata)  # Side by side, whatever the rig's layout.
            work = InMemory(rectified, replace(self.options, vertical=False), dtype=images[0].dtype)
            return _Opened(work, rig, sizes)
        is_placed = find_spec("rasterio") and _is_tiff(outputs.out or left) and is_survey_raster(left)
        return _Opened(InMemory(images, self.options, place=left if is_placed else None), rig, sizes)

    def _write_in_space(self, work: InMemory | Streamed, rig: StereoRig, outputs: Outputs) -> dict[str, Any]:
        """The depth and the cloud, unless the calibration puts the scene behind the cameras."""
        if not (outputs.depth or outputs.cloud):
            return {}
        disparity = work.disparity(max(work.width, work.height))
        kept = disparity
        if isinstance(work, InMemory) and self.min_confidence is not None:
            kept = measured(rig.matrix, disparity, work.valid, work.confidence, self.min_confidence)
        depths = rig.depth(kept)
        depths = depths[np.isfinite(depths)] * self.scale
        count = np.count_nonzero(np.isfinite(kept))
        if len(depths) < _LEAST_IN_FRONT * count:
            raise ValueError(
                f"By these cameras, {1 - len(depths) / count:.0%} of the scene lies behind them or at infinity. "
                "The views, or the calibration's files, are probably swapped: give the left one first."
            )
        if outputs.cloud and not count:
            raise ValueError(
                f"No pixel was measured with a confidence of {self.min_confidence or 0:g}, so the cloud would be "
                "empty. Check the views and their calibration, or lower --min-confidence."
            )
        if outputs.depth:
            work.write(outputs.depth, rig.depth(disparity) * self.scale)
        if not outputs.cloud:
            return {}
        write_cloud(outputs.cloud, rig.points(kept) * self.scale, work.left_view())
        return {"points": len(depths), "depths": np.quantile(depths, [0, 0.5, 1])}


def summary(facts: dict[str, Any]) -> str:
    """The facts of `Plan.run` in words."""
    low, high = facts["disparities"]
    parts = [f"{facts['width']} x {facts['height']}", f"disparities {low} to {high}", f"{facts['valid']:.0%} measured"]
    text = f"Wrote {', '.join(map(str, facts['files']))}: {', '.join(parts)}, in {facts['seconds']:.2f} s."
    if "views" in facts:
        text += " The raw views were rectified." if facts["views"] == "raw" else " The views were taken as rectified."
    if "points" in facts:
        nearest, median, farthest = facts["depths"]
        text += f"\nThe cloud has {facts['points']:,} points, at depths of {nearest:.4g} to {farthest:.4g}"
        text += f" (median {median:.4g})."
    return text


def _is_tiff(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in TIFF


def _write_maps(work: InMemory | Streamed, outputs: Outputs) -> None:
    """The outputs that need no cameras, but for the disparity."""
    if outputs.valid:
        assert isinstance(work, InMemory)
        if outputs.valid.suffix.lower() == ".png":
            write_png(outputs.valid, work.valid * np.uint8(255))
        else:
            work.write(outputs.valid, work.valid.astype(np.float32))
    if outputs.confidence:
        assert isinstance(work, InMemory)
        work.write(outputs.confidence, work.confidence)
    if outputs.left_view:
        write_png(outputs.left_view, _for_png(work.left_view()))
    if outputs.picture:
        from hopmatch.plot.figures import save
        from hopmatch.plot.stereo import disparity_picture

        save(disparity_picture(work.disparity(MOST_DRAWN)), outputs.picture)


def _check_fits(size: Size) -> None:
    if size[0] * size[1] > _MOST_IN_MEMORY:
        raise ValueError(
            f"Raw views, --depth, --cloud and the other maps take at most {_MOST_IN_MEMORY:,} pixels. "
            "Use StereoRig on windows."
        )


def _for_png(view: NDArray[Any]) -> NDArray[Any]:
    view = np.atleast_3d(view)
    view = view[..., :3] if view.shape[2] >= 3 else view[..., 0]
    return view if view.dtype == np.uint16 else as_bytes(view)
