import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from skimage.segmentation import expand_labels

import hopmatch as hm
from benchmarks.problems import regions, views
from benchmarks.suites import surfaces
from benchmarks.suites.calls import baselines
from benchmarks.suites.calls.entry import Entry, Peer
from hopmatch.scores import pair_scores


def entries(random: np.random.Generator) -> Iterator[Entry]:
    for count, side in (7, 61), (45, 503), (777, 2011):
        name = f"{count} regions"
        seeds = np.zeros((side, side), np.int32)
        seeds.flat[random.choice(side**2, count, replace=False)] = np.arange(count) + 1
        labels = expand_labels(seeds, 0.4 * side / count**0.5)
        shapes = regions.mosaic(round(count / 0.7), random)
        peer = Peer("scikit-image", baselines.region_properties, (labels,))
        yield Entry("Regions.from_labels", name, hm.Regions.from_labels, (labels,), peer)
        rings = tuple(shape[0][0] for shape in shapes[:count])
        peer = Peer("OpenCV moments", baselines.opencv_moments, (rings,))
        yield Entry("Regions.from_polygons", name, lambda *polygons: hm.Regions.from_polygons(polygons), rings, peer)
        yield from _matches(name, regions.disturbed(shapes, random, missing=0.3, jitter=0.05))

    library = views.library(8, 10, random)
    stored = [hm.Regions.from_polygons(views.render(*view)) for view in library]
    seen = hm.Regions.from_polygons(views.scene(library[1], random))
    for some in stored[:3], stored[:77]:
        peer = Peer("match_surfaces on each view", baselines.one_view_at_a_time, (seen, some))
        yield Entry("recognize", f"{len(some)} views", partial(hm.recognize, seen, some), (), peer)


def _matches(name: str, case: regions.Case) -> Iterator[Entry]:
    scene = case.scene
    model = case.model
    score = partial(pair_scores, truth=case.truth)
    peer = Peer("pygmtools RRWM", surfaces.rrwm, (case,), score, seeded=True)
    if len(scene) > 100:  # RRWM would need terabytes.
        peer = Peer("Hungarian on local features", partial, (surfaces.hungarian, case), score)
    yield Entry("match_surfaces", name, lambda: hm.match_surfaces(scene, model).assignment, (), peer, score)
    match = hm.match_surfaces(scene, model)
    net = hm.describe_regions(model)
    peer = Peer("Hungarian on places alone", baselines.nearest_corners, (scene, model, match))
    yield Entry("match_vertices", name, partial(hm.match_vertices, scene, model, match), (), peer)
    peer = Peer("OpenCV's enclosing shapes alone", baselines.opencv_shapes, (model,))
    yield Entry("describe_regions", name, partial(hm.describe_regions, model), (), peer)
    table = -hm.match_components(net, net).certainty_table
    peer = Peer("SciPy on the finished table", baselines.scipy_assignment, (table,))
    yield Entry("match_components", name, partial(hm.match_components, net, net), (), peer)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "net.json")).write_text(json.dumps(net.to_dict()))
        peer = Peer("JSON alone", partial, (lambda: json.loads(path.read_text()),))
        yield Entry("read_net", name, partial(hm.read_net, path), (), peer)
