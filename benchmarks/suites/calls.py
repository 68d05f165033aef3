"""Every public function, from NumPy and from tensors, on tiny, usual and large inputs of odd sizes. Where no library
does the same job, the peer is the nearest short program, and it often does less: its name says what. Run only if named.
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from skimage.segmentation import expand_labels

import hopmatch as hm
from benchmarks import baselines
from benchmarks.baselines import Work
from benchmarks.harness.model import Call, Case, Contender, Settings
from benchmarks.problems import energies, points, poses, regions, stereo, views
from benchmarks.suites import annealing, locate, pose, surfaces
from benchmarks.suites.stereo import filled, opencv
from hopmatch.scores import disparity_errors, pair_scores

Score = Callable[[Any], dict[str, float]]


def checks(device: str) -> Iterator[tuple[str, bool]]:
    random = np.random.default_rng(0)
    first, second = random.random((6, 2)), random.random((3, 6, 2))
    ours = hm.distance_ratio_similarity(first, torch.tensor(second, device=device)).tolist()
    theirs = (1 + np.array(baselines.ratio_correlation(first, second)())) / 2
    yield "the distance ratio equals NumPy's correlation", np.allclose(ours, theirs)


def cases(settings: Settings) -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as folder:
        for source in _stereo, _assignment, _regions, _points, _energies, partial(_files, Path(folder)):
            for entry in source(np.random.default_rng(2027)):
                yield entry(settings)


def _entry(
    function: str, name: str, call: Callable[..., Any], arrays: tuple[Any, ...], peer: tuple[str, Callable[[], Any]],
    score: Score | None = None, peer_score: Score | None = None, axes: tuple[int, int] = (0, 0),
) -> Callable[[Settings], Case]:  # fmt: skip
    """`call` takes `arrays`, or tensors of them with the first of `axes` moved to the second."""

    def ours(device: str | None) -> Call:
        given = [torch.tensor(array, device=device).movedim(*axes) if device else array for array in arrays]
        return lambda _: call(*given)

    def theirs() -> Call:
        work = peer[1]()
        return lambda _: work()

    def scored(own: Score | None) -> Any:
        return own and (lambda result, _: own(result))

    def case(settings: Settings) -> Case:
        contenders = [Contender("NumPy" if arrays else "hopmatch", "ours", partial(ours, None), scored(score))]
        for device in settings.devices if arrays else ():
            contenders.append(Contender(f"tensors, {device}", "ours", partial(ours, device), scored(score), device))
        return Case(function, name, [*contenders, Contender(peer[0], "peer", theirs, scored(peer_score))])

    return case


def _unseeded(prepare: Callable[..., Call], *arguments: Any) -> Callable[[], Work]:
    return lambda: partial(prepare(*arguments), 0)


def _host(array: Any) -> Any:
    return torch.as_tensor(array).numpy(force=True)


def _stereo(random: np.random.Generator) -> Iterator[Any]:
    def pair(function: str, call: Any, scene: stereo.Scene, batch: int = 1, dtype: str = "uint8") -> Any:
        def errors(disparity: Any) -> dict[str, float]:
            return {"bad-2": disparity_errors(disparity.reshape(-1, *scene.truth.shape)[0], scene.truth)["bad-2"]}

        images = tuple(np.stack([image] * batch).astype(dtype).squeeze() for image in (scene.left, scene.right))
        return _entry(
            function, f"{batch} of {scene.name}, {dtype}", partial(call, disparities=scene.disparities), images,
            ("OpenCV SGBM", _unseeded(opencv, scene, batch)),
            None if call is hm.check_stereo else lambda match: errors(_host(match.disparity)),
            lambda raw: errors(filled(raw, scene)), (-1, -3),
        )  # fmt: skip

    sizes = (61, 97, 20), (479, 637, 20), (479, 637, 70), (479, 637, 300), (1201, 1999, 150)
    tiny, narrow, usual, wide, large = (stereo.generated(*size, seed=9) for size in sizes)
    yield from (pair("match_stereo", hm.match_stereo, scene) for scene in (tiny, narrow, usual, wide, large))
    yield pair("match_stereo", hm.match_stereo, tiny, 1000)
    yield from (pair("match_stereo", hm.match_stereo, usual, dtype=dtype) for dtype in ("float32", "float64"))
    for scene in tiny, usual, large:
        yield pair("match_stereo, accurate", partial(hm.match_stereo, preset="accurate"), scene)
        yield pair("match_stereo, range found", lambda *images, disparities: hm.match_stereo(*images), scene)
        yield pair("check_stereo", hm.check_stereo, scene)
        disparity, rig = scene.truth.astype(np.float32), hm.StereoRig.from_focal(900, 0.2, (300, 200))
        peer = "OpenCV", partial(baselines.opencv_points, disparity, rig)
        yield _entry("StereoRig.points", scene.name, rig.points, (disparity,), peer)
    for shape, labels in ((13, 21, 8), 7), ((119, 159, 32), 48):
        maps = tuple(random.normal(size=(2, *shape)).astype(np.float32))
        call, peer = (
            partial(hm.stereo_energy, disparities=(0, labels - 1)),
            ("shifted products in torch", partial(baselines.shifted_products, *maps, labels)),
        )
        yield _entry("stereo_energy", f"{shape} x {labels}", call, maps, peer, axes=(-1, 0))


def _assignment(random: np.random.Generator) -> Iterator[Any]:
    shapes = (7, 9), (1, 33, 31), (61, 61), (8, 100, 17), (1000, 17, 23), (333, 301), (2501, 1777)
    costs = {f"uniform {shape}": random.random(shape, np.float32) for shape in shapes}
    costs |= {f"three values {shape}": random.integers(0, 3, shape) for shape in [(1000, 19, 19), (1501, 1501)]}
    costs |= {"Machol-Wien (401, 401)": np.multiply.outer(*[np.arange(401.0)] * 2)}
    for name, cost in costs.items():
        peer = "SciPy", partial(baselines.scipy_assignment, cost)
        yield _entry("linear_assignment", name, hm.linear_assignment, (cost,), peer)
        if cost.ndim == 2 and name.startswith("uniform"):
            yield _entry("linear_sum_assignment", name, hm.linear_sum_assignment, (cost,), peer)


def _regions(random: np.random.Generator) -> Iterator[Any]:
    for count, side in (7, 61), (45, 503), (777, 2011):
        seeds = np.zeros((side, side), np.int32)
        seeds.flat[random.choice(side**2, count, replace=False)] = np.arange(count) + 1
        labels, shapes = expand_labels(seeds, 0.4 * side / count**0.5), regions.mosaic(round(count / 0.7), random)
        name, rings = f"{count} regions", [shape[0][0] for shape in shapes[:count]]
        peer = "scikit-image", partial(baselines.region_properties, labels)
        yield _entry("Regions.from_labels", name, hm.Regions.from_labels, (labels,), peer)
        peer = "OpenCV moments", partial(baselines.opencv_moments, rings)
        yield _entry("Regions.from_polygons", name, lambda *own: hm.Regions.from_polygons(own), tuple(rings), peer)

        case = regions.disturbed(shapes, random, missing=0.3, jitter=0.05)
        scene, model, score = case.scene, case.model, partial(pair_scores, truth=case.truth)
        peer = (
            ("pygmtools RRWM", _unseeded(surfaces.rrwm, case))
            if count < 100
            else ("Hungarian on local features", lambda case=case: partial(surfaces.hungarian, case))
        )
        yield _entry(
            "match_surfaces", name, lambda a=scene, b=model: hm.match_surfaces(a, b).assignment, (), peer, score, score
        )
        match, net = hm.match_surfaces(scene, model), hm.describe_regions(model)
        peer = "Hungarian on places alone", partial(baselines.nearest_corners, scene, model, match)
        yield _entry("match_vertices", name, partial(hm.match_vertices, scene, model, match), (), peer)
        peer = "OpenCV's enclosing shapes alone", partial(baselines.opencv_shapes, model)
        yield _entry("describe_regions", name, partial(hm.describe_regions, model), (), peer)
        peer = (
            "SciPy on the finished table",
            partial(baselines.scipy_assignment, -hm.match_components(net, net).certainty_table),
        )
        yield _entry("match_components", name, partial(hm.match_components, net, net), (), peer)

    library = views.library(100, 10, random)
    stored = [hm.Regions.from_polygons(views.render(*own)) for own in library]
    seen = hm.Regions.from_polygons(views.scene(library[1], random))
    for some in stored[:3], stored[:77], stored:
        peer = (
            "match_surfaces on each view",
            lambda some=some: lambda: [hm.match_surfaces(seen, view) for view in some[:77]],
        )
        if len(some) <= 77:
            yield _entry("recognize", f"{len(some)} views", partial(hm.recognize, seen, some), (), peer)


def _points(random: np.random.Generator) -> Iterator[Any]:
    def pairs(function: str, name: str, call: Any, case: points.Case) -> Any:
        def score(assignment: Any) -> dict[str, float]:
            return pair_scores(np.full_like(case.truth, -1) if assignment is None else _host(assignment), case.truth)

        def solve(first: Any, second: Any) -> Any:
            return call(first, second, case.noise).assignment

        peer = "astroalign, 50 control points", _unseeded(locate.astroalign, [case], 50)
        return _entry(function, name, solve, (case.first, case.second), peer, score, score)

    for count, outliers in (13, 0.0), (151, 0.2), (151, 0.7), (3001, 0.2):
        case = points.clustered(count, 9, outliers=outliers)
        yield pairs("match_points", f"{count} points, {outliers:.0%} outliers", hm.match_points, case)
    for count in 41, 2999, 99_999:
        yield pairs("locate", f"16 among {count}", hm.locate, points.patch(random.random((count, 2)), 9))

    sky, sizes = points.skyline(17, 9), (points.FIELD_OF_VIEW, points.IMAGE, points.PANORAMA)
    peer = "the classic search", lambda: partial(hm.locate_in_panorama, sky.first, sky.second, *sizes, preset="classic")
    yield _entry(
        "locate_in_panorama",
        "25 objects",
        lambda *own: hm.locate_in_panorama(*own, *sizes),
        (sky.first, sky.second),
        peer,
    )
    for count, batch in (7, 1), (7, 1000), (41, 1):
        both = random.random((count, 2)), random.random((batch, count, 2))
        for call, plain in (
            (hm.distance_ratio_similarity, baselines.ratio_correlation),
            (hm.position_relation_similarity, baselines.side_correlation),
        ):
            yield _entry(
                call.__name__, f"{batch} of {count} points", call, both, ("NumPy's corrcoef", partial(plain, *both))
            )

    for count, clutter in (11, 0.1), (45, 0.4), (45, 0.75), (151, 0.4):
        shot = poses.generated(count, 9, clutter=clutter)
        yield _entry(
            "match_pose", f"{count} points, {clutter:.0%} clutter", hm.match_pose, (shot.model, shot.image, shot.intrinsics),
            ("OpenCV RANSAC, 10,000 tries", _unseeded(pose.ransac, [shot], 10_000)),
            lambda match, shot=shot: {"degrees": shot.degrees_off(_host(match.rotation))},
            lambda found, shot=shot: {"degrees": shot.degrees_off(found[1])},
        )  # fmt: skip


def _energies(random: np.random.Generator) -> Iterator[Any]:
    def lowest(solution: hm.Solution) -> dict[str, float]:
        return {"energy": float(solution.energy)}

    for shape in (17, 23, 5), (239, 317, 3), (239, 317, 21):
        truth = np.add.outer(np.arange(shape[0]) // 31, np.arange(shape[1]) // 43) % shape[2]
        cost = ((truth[..., None] != np.arange(shape[2])) + 3 * random.random(shape)).astype(np.float32)
        grid = partial(hm.GridEnergy, smoothness=0.5, window=[(0, 1), (1, 0)])
        yield _entry(
            "minimize, grid", str(shape), lambda cost, grid=grid: hm.minimize(grid(cost)), (cost,),
            ("PyMaxflow", partial(baselines.graph_cuts, cost, 0.5)), lowest,
            lambda state, energy=grid(cost): {"energy": float(energy(state))},
        )  # fmt: skip
    for shape in (7, 9), (64, 49, 51), (501, 501):
        cost = random.random(shape, np.float32)
        peer = "SciPy", partial(baselines.scipy_assignment, cost)
        yield _entry("minimize, linear", str(shape), lambda cost: hm.minimize(hm.MatchingEnergy(cost)), (cost,), peer)
        peer = "pygmtools Sinkhorn", partial(baselines.sinkhorn, cost)
        yield _entry("relax", str(shape), lambda cost: hm.relax(hm.MatchingEnergy(cost)), (cost,), peer)


def _files(folder: Path, random: np.random.Generator) -> Iterator[Any]:
    def from_file(function: str, path: Path, name: str, peer: Any) -> Iterator[Any]:
        energy = hm.read_energy(path)
        yield _entry(
            function, path.name, lambda: hm.minimize(energy).energy, (), (name, _unseeded(peer, path)),
            *[lambda value: {"energy": float(value)}] * 2,
        )  # fmt: skip
        peer = (
            "NumPy, numbers alone",
            lambda: lambda: np.array(path.read_text().translate(dict.fromkeys(b"pae")).split(), float),
        )
        yield _entry("read_energy", path.name, partial(hm.read_energy, path), (), peer)

    for size in 9, 37, 131:
        yield from from_file("minimize, QAP", energies.generated_qap(folder, size), "SciPy FAQ", annealing.faq)
    for size in 31, 901, 9001:
        yield from from_file("minimize, cut", energies.generated_cut(folder, size), "OpenJij", annealing.openjij)
    for size in 9, 37:
        marks = random.uniform(0, 500, (size, 2))
        path = energies.write_landmarks(
            folder / f"landmarks{size}.dd", marks, marks[::-1] + random.normal(0, 8, marks.shape)
        )
        yield from from_file("minimize, graphs", path, "pylibmgm", annealing.fusion)

    scene = stereo.generated(479, 637, 70)
    cloud = hm.StereoRig.from_focal(900, 0.2, (300, 200)).points(scene.truth)
    peer = "np.savez, unfiltered", lambda: partial(np.savez, folder / "cloud.npz", cloud, scene.left)
    yield _entry("write_cloud", scene.name, partial(hm.write_cloud, folder / "cloud.ply", cloud, scene.left), (), peer)
