"""hopmatch demo"""

import math
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer
from numpy.typing import NDArray

from hopmatch._arrays import find_device
from hopmatch.cli.common import DeviceOption, JsonOption, report, timed, working
from hopmatch.scores import disparity_errors, pair_scores, partners
from hopmatch.stereo.match import match_stereo
from hopmatch.surfaces.match import match_surfaces
from hopmatch.surfaces.regions import Regions
from hopmatch_kernels.backends import gpu_is_usable

_DEGREES, _SCALE = 50, 1.3


def demo(
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder for the pictures.")] = Path("hopmatch-demo"),
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Match a real stereo pair and the regions of a real image, and compare the results with the truth."""
    where = find_device(device or ("cuda" if gpu_is_usable() else "cpu"))
    name = torch.cuda.get_device_name(where) if where.type == "cuda" else f"{where}, {torch.get_num_threads()} threads"
    out.mkdir(parents=True, exist_ok=True)
    with working("Running the demo"):
        stereo, surfaces = _stereo(where, out / "stereo.png"), _surfaces(where, out / "surfaces.png")
    text = f"""Device: {name}
Stereo: the motorcycle pair, 741 x 500 pixels, 64 disparities
  {stereo["ms"]:.1f} ms (first call {stereo["first call ms"]:.0f} ms)
  off by more than 2 pixels: {stereo["bad-2"]:.2f}%, by more than 1: {stereo["bad-1"]:.2f}%, mean error {stereo["mean error"]:.2f} pixels
Surfaces: coins against a copy that is turned by {_DEGREES} degrees, scaled by {_SCALE} and partly hidden
  {surfaces["ms"]:.1f} ms (first call {surfaces["first call ms"]:.0f} ms)
  recall {surfaces["recall"]:.0f}%, precision {surfaces["precision"]:.0f}%, found {surfaces["degrees"]:.2f} degrees and scale {surfaces["scale"]:.3f}
Pictures: {out / "stereo.png"}, {out / "surfaces.png"}"""  # noqa: E501
    report(as_json, {"device": name, "stereo": stereo, "surfaces": surfaces, "out": out}, text)


def _warm(call: Any) -> tuple[Any, dict[str, float]]:
    result, first = timed(call)
    return result, {"first call ms": 1e3 * first, "ms": 1e3 * float(np.median([timed(call)[1] for _ in range(5)]))}


def _stereo(device: torch.device, picture: Path) -> dict[str, float]:
    from skimage.data import stereo_motorcycle

    from hopmatch.plot.figures import save
    from hopmatch.plot.stereo import overview

    left, right, truth = stereo_motorcycle()
    match, times = _warm(lambda: match_stereo(left, right, (0, 63), device=device))
    save(overview(left, match, truth), picture)
    return times | disparity_errors(match.disparity, truth)


def _surfaces(device: torch.device, picture: Path) -> dict[str, float]:
    from hopmatch.plot.figures import save
    from hopmatch.plot.surfaces import pairs_picture

    scene, model, truth = coin_regions()
    match, times = _warm(lambda: match_surfaces(scene, model, device=device))
    save(pairs_picture(scene, model, match), picture)
    found = {"degrees": math.degrees(match.transform.angle), "scale": 1 / match.transform.scale}
    return times | pair_scores(match.assignment, truth) | found


def coin_regions() -> tuple[Regions, Regions, NDArray[Any]]:
    """The regions of a moved copy of an image, those of the image, and each of the former's true partner."""
    from skimage.data import coins
    from skimage.transform import rescale, rotate

    def copy_of(image: NDArray[Any], order: int) -> NDArray[Any]:
        larger = rescale(image, _SCALE, order=order, preserve_range=True)
        turned = rotate(larger, _DEGREES, resize=True, order=order, preserve_range=True)
        turned[330:, 350:] = 0
        return turned

    # The copy is segmented afresh, so its regions differ as a second photograph's would.
    labels = _segment(coins())
    copy_labels = _segment(copy_of(coins(), 1))
    scene, model = Regions.from_labels(copy_labels), Regions.from_labels(labels)
    columns, rows = scene.centroids.round().astype(int).T
    return scene, model, partners(copy_of(labels, 0)[rows, columns], model.ids)


def _segment(image: NDArray[Any]) -> NDArray[Any]:
    """Flood the image's gradient from its dark and its bright pixels, and number the bright parts."""
    from scipy import ndimage
    from skimage.filters import sobel
    from skimage.segmentation import watershed

    flooded = watershed(sobel(image / 255), (image < 35) + 2 * (image > 155))
    return ndimage.label(ndimage.binary_opening(ndimage.binary_fill_holes(flooded == 2), iterations=4))[0]
