"""hopmatch demo"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer
from numpy.typing import NDArray

from hopmatch._arrays import find_device
from hopmatch.cli.common import DeviceOption, JsonOption, T, report, timed, working
from hopmatch.scores import TRUE_OVERLAP, disparity_errors, overlap_scores, region_overlaps
from hopmatch.stereo.match import match_stereo
from hopmatch.surfaces.match import match_surfaces
from hopmatch.surfaces.regions import Regions
from hopmatch.surfaces.result import SurfaceMatch
from hopmatch_kernels.backends import gpu_is_usable

Photograph = tuple[NDArray[Any], NDArray[Any]]  # A label image, and the picture that it was made from.
_SEGMENTER = 200, 0.8, 120  # Felzenszwalb's scale, blur and least area.
_REPEATS = 5
_TIMES_TEXT = "  {ms:.1f} ms (first call {first call ms:.0f} ms)\n"
_STEREO_TEXT = (
    "Stereo: the motorcycle pair, 741 x 500 pixels, 64 disparities\n"
    + _TIMES_TEXT
    + "  off by more than 2 pixels: {bad-2:.2f}%, by more than 1: {bad-1:.2f}%, mean error {mean error:.2f} pixels"
)
_SURFACES_TEXT = (
    "Surfaces: the same two views, one turned by 90 degrees, each segmented by itself: "
    "{regions[0]} and {regions[1]} regions, of which {true pairs} recur\n"
    + _TIMES_TEXT
    + "  recall {recall:.0f}%, precision {precision:.0f}%, {verdict}: {motion} motion, turned by {degrees:.1f} degrees"
)


def demo(
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder for the pictures.")] = Path("hopmatch-demo"),
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Match a real stereo pair and the regions of two real photographs, and compare the results with the truth."""
    where = find_device(device or ("cuda" if gpu_is_usable() else "cpu"))
    name = torch.cuda.get_device_name(where) if where.type == "cuda" else f"{where}, {torch.get_num_threads()} threads"
    out.mkdir(parents=True, exist_ok=True)
    with working("Running the demo"):
        stereo = _stereo(where, out / "stereo.png")
        surfaces = _surfaces(where, out / "surfaces.png")
    lines = [
        f"Device: {name}",
        _STEREO_TEXT.format_map(stereo),
        _SURFACES_TEXT.format_map(surfaces),
        f"Pictures: {out / 'stereo.png'}, {out / 'surfaces.png'}",
    ]
    report(as_json, {"device": name, "stereo": stereo, "surfaces": surfaces, "out": out}, "\n".join(lines))


def _warm(call: Callable[[], T]) -> tuple[T, dict[str, float]]:
    """The result, with the time of the first call and the median of later ones."""
    result, first = timed(call)
    later = [timed(call)[1] for _ in range(_REPEATS)]
    return result, {"first call ms": 1e3 * first, "ms": 1e3 * float(np.median(later))}


def _stereo(device: torch.device, picture: Path) -> dict[str, float]:
    from skimage.data import stereo_motorcycle

    from hopmatch.plot.figures import save
    from hopmatch.plot.stereo import overview

    left, right, truth = stereo_motorcycle()
    match, times = _warm(lambda: match_stereo(left, right, (0, 63), device=device))
    save(overview(left, match, truth), picture)
    return times | disparity_errors(match.disparity, truth)


def _surfaces(device: torch.device, picture: Path) -> dict[str, Any]:
    from hopmatch.plot.figures import save
    from hopmatch.plot.surfaces import pairs_picture

    first, second, overlap = segmented_views()

    def call() -> tuple[Regions, Regions, SurfaceMatch]:
        scene = Regions.from_labels(*first)
        model = Regions.from_labels(*second)
        return scene, model, match_surfaces(scene, model, device=device)

    (scene, model, match), times = _warm(call)
    save(pairs_picture(scene, model, match), picture)
    facts = {
        "regions": overlap.shape,
        "true pairs": int((overlap > TRUE_OVERLAP).sum()),
        "verdict": match.verdict,
        "motion": match.motion,
        "degrees": math.degrees(match.transform.angle),
        "scale": 1 / match.transform.scale,
    }
    return times | overlap_scores(np.asarray(match.assignment), overlap) | facts


def segmented_views(step: int = 1) -> tuple[Photograph, Photograph, NDArray[Any]]:
    """The motorcycle's left view and its turned right view, each segmented by itself, at every `step`-th pixel.

    Returns:
        Both, and (n, m) the intersection over union of their regions under the true disparity.
    """
    from skimage.data import stereo_motorcycle
    from skimage.segmentation import felzenszwalb

    left, right, disparity = (array[::step, ::step] for array in stereo_motorcycle())
    turned = np.rot90(right, -1)  # So that a region's place tells nothing.
    first = felzenszwalb(left, *_SEGMENTER) + 1
    second = felzenszwalb(turned, *_SEGMENTER) + 1
    y, x = np.indices(disparity.shape)
    target = np.stack([x - disparity / step, y], 2)
    return (first, left), (second, turned), region_overlaps(first, np.rot90(second), target)
