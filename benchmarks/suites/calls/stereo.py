import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import hopmatch as hm
from benchmarks.problems.stereo import Scene, generated
from benchmarks.suites.calls import baselines
from benchmarks.suites.calls.entry import Entry, Peer, on_host
from benchmarks.suites.stereo import filled, opencv
from hopmatch.scores import disparity_errors

_SIZES = (61, 97, 20), (479, 637, 20), (479, 637, 70), (479, 637, 300), (1201, 1999, 150)


def entries(random: np.random.Generator) -> Iterator[Entry]:
    tiny, _, usual, _, large = scenes = [generated(*size, seed=9) for size in _SIZES]
    yield from (_pair("match_stereo", hm.match_stereo, scene) for scene in scenes)
    yield _pair("match_stereo", hm.match_stereo, tiny, batch=1000)
    yield from (_pair("match_stereo", hm.match_stereo, usual, dtype=dtype) for dtype in ("float32", "float64"))
    rig = hm.StereoRig.from_focal(900, 0.2, (300, 200))
    for scene in tiny, usual, large:
        yield _pair("match_stereo, accurate", partial(hm.match_stereo, preset="accurate"), scene)
        yield _pair("match_stereo, range found", lambda *images, disparities: hm.match_stereo(*images), scene)
        yield _pair("check_stereo", hm.check_stereo, scene)
        disparity = scene.truth.astype(np.float32)
        peer = Peer("OpenCV", baselines.opencv_points, (disparity, rig))
        yield Entry("StereoRig.points", scene.name, rig.points, (disparity,), peer)
        peer = Peer("NumPy's division alone", partial, (np.divide, np.float32(180), disparity))
        yield Entry("StereoRig.depth", scene.name, rig.depth, (disparity,), peer)
        with tempfile.TemporaryDirectory() as folder:
            cloud = Path(folder, "cloud"), rig.points(disparity), scene.left
            peer = Peer("np.savez, unfiltered", partial, (np.savez, *cloud))
            yield Entry("write_cloud", scene.name, partial(hm.write_cloud, *cloud), (), peer)
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(path := Path(folder, "rig.txt"), rig.matrix)
        peer = Peer("NumPy, the numbers alone", partial, (np.loadtxt, path))
        yield Entry("read_rig", "a Q matrix", partial(hm.read_rig, path), (), peer)
    for shape, labels in ((13, 21, 8), 7), ((119, 159, 32), 48):
        maps = tuple(random.normal(size=(2, *shape)).astype(np.float32))
        peer = Peer("shifted products in torch", baselines.shifted_products, (*maps, labels))
        call = partial(hm.stereo_energy, disparities=(0, labels - 1))
        yield Entry("stereo_energy", f"{shape} x {labels}", call, maps, peer, channels_first=True)


def _pair(function: str, call: Callable[..., Any], scene: Scene, batch: int = 1, dtype: str = "uint8") -> Entry:
    def errors(disparity: Any) -> dict[str, float]:
        return {"bad-2": disparity_errors(disparity.reshape(-1, *scene.truth.shape)[0], scene.truth)["bad-2"]}

    images = tuple(np.stack([image] * batch).astype(dtype).squeeze() for image in (scene.left, scene.right))
    peer = Peer("OpenCV SGBM", opencv, (scene, batch), lambda raw: errors(filled(raw, scene)), seeded=True)
    score = None if call is hm.check_stereo else lambda match: errors(on_host(match.disparity))
    name = f"{batch} of {scene.name}, {dtype}"
    return Entry(function, name, partial(call, disparities=scene.disparities), images, peer, score, channels_first=True)
