"""Makes the manual's pictures: `python -m docs.pictures [NAME...]` in a clone, with the extra `dev`.

Every call runs with its default settings. docs/pictures/README.md credits the photographs.
"""

import io
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image
from scipy.spatial.distance import cdist
from skimage import color, data, draw, feature, filters, measure, segmentation, transform

import hopmatch as hm
from benchmarks.problems import satellites
from hopmatch.plot.matches import side_by_side
from hopmatch.plot.points import overlay
from hopmatch.plot.relief import relief_picture
from hopmatch.plot.stereo import disparity_picture, overview
from hopmatch.plot.surfaces import pairs_picture

FOLDER = Path(__file__).parent / "pictures"
MOST_BYTES = 100_000

# The motorcycle pair, and its calibration as scikit-image states it, in pixels and metres.
LEFT, RIGHT, TRUTH = data.stereo_motorcycle()
FOCAL, BASELINE, CENTRE, OFFSET = 994.978, 0.193001, (311.193, 254.877), 31.086
RIG = hm.StereoRig.from_focal(FOCAL, BASELINE, CENTRE, OFFSET)


def readme() -> list[Figure]:
    figures = [gallery([(LEFT, "")]), disparity_picture(hm.match_stereo(LEFT, RIGHT).disparity), *surfaces()]
    for figure in figures:
        figure.suptitle("")
        for axes in figure.axes:
            axes.set(title="", visible=bool(axes.images))  # Without the colour bar.
            axes.set_axis_off()
    return figures


def stereo() -> list[Figure]:
    return [overview(LEFT, hm.match_stereo(LEFT, RIGHT, (0, 63)), TRUTH)]


def rigs() -> list[Figure]:
    cloud = RIG.points(hm.match_stereo(LEFT, RIGHT))
    is_measured = np.isfinite(cloud[..., 2])
    x, y, z = cloud[is_measured].T
    figure = Figure((11, 4.6), layout="compressed")
    oblique, above = figure.subplots(1, 2, width_ratios=(5, 3))
    turn = np.radians(10)
    across = x * np.cos(turn) + z * np.sin(turn)
    away = z * np.cos(turn) - x * np.sin(turn)
    for axes, places, distance in (oblique, np.c_[across, -y], away), (above, np.c_[x, z], y):
        order = np.argsort(-distance)
        axes.scatter(*places[order].T, c=LEFT[is_measured][order] / 255, s=0.6, linewidths=0)
    oblique.set(aspect="equal", title="Turned by 10 degrees", xlabel="metres")
    above.set(aspect="equal", title="From above", xlabel="x (m)", ylabel="z (m)")
    return [figure]


def heights() -> list[Figure]:
    houses = (-30, 20, 18, 14), (5, -25, 24, 10), (30, 30, 14, 18)
    land = satellites.Landscape(buildings=houses, lake=(-30, -30, 14))
    with tempfile.TemporaryDirectory() as folder:
        first, second = satellites.write_pair(Path(folder), land)
        model = hm.measure_heights(first, second, Path(folder, "heights.tif"))
        return [relief_picture(model.read()[0], model.bounds, model.crs)]


def surfaces() -> list[Figure]:
    scene = segmented(LEFT)
    model = segmented(np.rot90(RIGHT, -1))
    return [pairs_picture(scene, model, hm.match_surfaces(scene, model))]


def recognition() -> list[Figure]:
    scene = np.rot90(RIGHT[60:460, 150:600])
    views = [data.astronaut(), data.coffee(), LEFT, data.chelsea()]
    ranked = hm.recognize(segmented(scene), map(segmented, views))
    titled = [(scene, f"Scene: {'found' if ranked.found else 'not found'}")]
    titled += [(views[view.index], f"Evidence {view.evidence:.0f}") for view in ranked]
    return [gallery(titled)]


def points() -> list[Figure]:
    sky = data.hubble_deep_field()
    red = galaxies(sky[:, :700, 0], 200)
    blue = galaxies(transform.rotate(sky[:, 300:, 2], 35, resize=True), 200)
    match = hm.match_points(blue, red)
    return [on_image(overlay(match.transform(blue), red, match.assignment, ("blue", "red"), summary(match)), sky)]


def verify() -> list[Figure]:
    turned = np.ascontiguousarray(np.rot90(RIGHT, -1))
    sift = cv2.SIFT.create(1000)
    left_keys, left_descriptors = sift.detectAndCompute(LEFT, None)
    right_keys, right_descriptors = sift.detectAndCompute(turned, None)
    nearest = cdist(left_descriptors, right_descriptors).argmin(1)
    first = cv2.KeyPoint.convert(left_keys)
    second = cv2.KeyPoint.convert(right_keys)[nearest]
    verified = hm.verify_matches(first, second)
    title = f"{verified.inliers.sum()} inliers of {len(first)}, {verified.motion} motion: {verified.verdict}"
    figure = side_by_side(first, second, verified.inliers, title)
    for axes, image in zip(figure.axes, (LEFT, turned), strict=True):
        underlay(axes, image)
    return [figure]


def locate() -> list[Figure]:
    sky = data.hubble_deep_field()
    reference = galaxies(sky[..., 0], 600)
    patch = transform.rotate(sky[450:750, 550:850, 1], 120)[45:-45, 45:-45]
    query = galaxies(patch, 25)
    where = hm.locate(query, reference)
    figure = overlay(where.transform(query), reference, where.assignment, ("query", "map"), summary(where))
    return [gallery([(patch**0.5, "Query")]), on_image(figure, sky)]


def pose() -> list[Figure]:
    x, y = corners(LEFT, 120).T.astype(int)
    model = RIG.points(TRUTH)[y, x]
    model = model[np.isfinite(model).all(1)]
    detections = corners(RIGHT, 120)
    intrinsics = np.array([[FOCAL, 0, CENTRE[0] + OFFSET], [0, FOCAL, CENTRE[1]], [0, 0, 1]])
    match = hm.match_pose(model, detections, intrinsics)
    seen = (model @ match.rotation.T + match.translation) @ intrinsics.T
    error = np.linalg.norm(-match.rotation.T @ match.translation - (BASELINE, 0, 0))
    title = f"{summary(match)}, {1000 * error:.0f} mm from the calibrated place"
    figure = overlay(seen[:, :2] / seen[:, 2:], detections, match.assignment, ("model", "detections"), title)
    return [on_image(figure, RIGHT)]


def assignment() -> list[Figure]:
    source = data.coffee()[:, 100:500]
    target = data.astronaut()[:400, 50:450]
    tiles, places = (image.reshape(50, 8, 50, 8, 3).swapaxes(1, 2).reshape(2500, -1) for image in (source, target))
    chosen = hm.linear_assignment(cdist(places, tiles, "sqeuclidean")).assignment
    mosaic = tiles[chosen].reshape(50, 50, 8, 8, 3).swapaxes(1, 2).reshape(source.shape)
    return [gallery([(source, "Tiles"), (target, "Places"), (mosaic, "The cheapest assignment")])]


def components() -> list[Figure]:
    labels = np.zeros((200, 300), int)
    labels[90:140, 30:270] = 1
    labels[draw.polygon([90, 45, 45, 90], [80, 110, 190, 220])] = 2
    labels[draw.disk((163, 80), 24)] = 3
    labels[draw.disk((163, 220), 24)] = 4
    shapes = {"body": "rectangle", "cabin": "trapezoid", "wheel A": "circle", "wheel B": "circle"}
    facts = [("cabin", "above", "body"), ("wheel A", "below", "body"), ("wheel B", "below", "body")]
    parts = tuple(hm.Component(name, {shape: 1.0}) for name, shape in shapes.items())
    car = hm.SemanticNet(parts, tuple(hm.Relation(*fact) for fact in facts))
    regions = hm.Regions.from_labels(labels)
    match = hm.match_components(regions, car)
    painted = color.label2rgb(labels, colors=["lightsteelblue", "wheat", "silver", "silver"], bg_color="white")
    figure = gallery([(painted, f"Certainty {match.certainty:.2f}")])
    for label, name in match.pairs:
        figure.axes[0].text(*regions.centroids[int(label) - 1], name.replace(" ", "\n"), ha="center", va="center")
    return [figure]


def energies() -> list[Figure]:
    noisy = data.camera() / 255 + np.random.default_rng(0).normal(0, 0.2, (512, 512))
    levels = np.array([0.1, 0.6, 0.8])
    cost = (noisy[..., None] - levels) ** 2
    state = hm.minimize(hm.GridEnergy(cost, truncation=1)).state
    titled = [(noisy.clip(0, 1), "With noise"), (levels[cost.argmin(-1)], "Each pixel's cheapest label")]
    return [gallery([*titled, (levels[state], "minimize")])]


def segmented(image: np.ndarray) -> hm.Regions:
    """Felzenszwalb's segments, with the settings of `hopmatch demo`."""
    return hm.Regions.from_labels(segmentation.felzenszwalb(image, 200, 0.8, 120) + 1, image)


def galaxies(band: np.ndarray, count: int) -> np.ndarray:
    """(count, 2) the centres of the largest bright spots."""
    spots = measure.regionprops(measure.label(filters.gaussian(band, 1) > 0.2))
    return np.array([spot.centroid[::-1] for spot in sorted(spots, key=lambda spot: -spot.area)[:count]])


def corners(image: np.ndarray, count: int) -> np.ndarray:
    """(count, 2) the strongest of Shi and Tomasi's corners."""
    response = feature.corner_shi_tomasi(color.rgb2gray(image))
    return feature.peak_local_max(response, 10, num_peaks=count)[:, ::-1].astype(float)


def summary(match: hm.Match | hm.Location | hm.PoseMatch) -> str:
    return f"{(match.assignment >= 0).sum()} of {len(match.assignment)} paired, {match.motion} motion: {match.verdict}"


def gallery(titled: list[tuple[np.ndarray, str]]) -> Figure:
    """Images in a row, at one height."""
    widths = [image.shape[1] / image.shape[0] for image, _ in titled]
    figure = Figure((min(11, 4 * sum(widths)), 4), layout="compressed")
    panels = figure.subplots(1, len(titled), width_ratios=widths, squeeze=False)[0]
    for axes, (image, title) in zip(panels, titled, strict=True):
        axes.imshow(image, cmap="gray", vmin=0, vmax=1)
        axes.set(title=title, xticks=[], yticks=[])
    return figure


def underlay(axes: Axes, image: np.ndarray) -> None:
    """A pale copy of the image behind the points, whose limits stay. A night sky is drawn as a negative."""
    grey = color.rgb2gray(image)
    limits = {"xlim": axes.get_xlim(), "ylim": sorted(axes.get_ylim(), reverse=True)}
    axes.imshow(grey if grey.mean() > 0.2 else 1 - grey, cmap="gray", vmin=-0.8, vmax=1)
    axes.set(**limits)


def on_image(figure: Figure, image: np.ndarray) -> Figure:
    underlay(figure.axes[0], image)
    return figure


def save(figures: list[Figure], path: Path) -> None:
    """The figures in a row and at one height, as the best JPEG that is small enough."""
    parts = []
    for figure in figures:
        file = io.BytesIO()
        figure.savefig(file, format="png", dpi=130, bbox_inches="tight")
        parts.append(Image.open(file).convert("RGB"))
    height = min(part.height for part in parts)
    strips = [part.resize((part.width * height // part.height, height), Image.Resampling.LANCZOS) for part in parts]
    picture = Image.fromarray(np.hstack(strips))
    picture.thumbnail((1200, 560), Image.Resampling.LANCZOS)
    for quality in range(85, 30, -5):
        picture.save(path, quality=quality, optimize=True)
        if path.stat().st_size <= MOST_BYTES:
            break


PICTURES = [readme, stereo, rigs, heights, surfaces, recognition, points, verify, locate, pose]
PICTURES += [assignment, components, energies]

if __name__ == "__main__":
    for make in PICTURES:
        if make.__name__ in sys.argv[1:] or not sys.argv[1:]:
            save(make(), FOLDER / f"{make.__name__}.jpg")
