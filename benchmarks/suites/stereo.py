"""Dense stereo beside OpenCV's SGBM (3WAY, on grey, padded to cover the full width, holes filled from the
background, `compute` alone timed, on the same threads). Errors count every pixel whose truth is known, occluded ones
too. The start and the network alone are whole labels, and the final result is refined from them.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

import hopmatch as hm
from benchmarks.harness.model import Call, Case, Contender, Settings, on_each_device, on_threads, ready
from benchmarks.problems import stereo
from hopmatch.scores import disparity_errors
from hopmatch_kernels.backends import use_backend

_BYTES_PER_NEURON = {"cpu": 0.25, "cuda": 7.0}  # Both views' coarse volumes, as each back end writes and reads them.
_BYTES_PER_PIXEL = 60  # Images, codes, guides, winners and results.


def checks(device: str) -> Iterator[tuple[str, bool]]:
    for scene in stereo.generated(75, 133, 70, low=-5), stereo.generated(40, 64, 16):
        ours = hm.match_stereo(scene.left, scene.right, scene.disparities, device=device)
        with use_backend("reference"):
            plain = hm.match_stereo(scene.left, scene.right, scene.disparities, device="cpu")
        same = np.array_equal(ours.valid, plain.valid) and np.allclose(ours.disparity, plain.disparity, atol=1e-4)
        yield f"stereo equals the torch reference at {scene.name}", same


def cases(settings: Settings) -> Iterator[Case]:
    scene = stereo.motorcycle()
    yield Case(
        "stereo, motorcycle",
        scene.name,
        [*_main(settings, scene, reference=True), *_stages(scene, classic=not settings.quick)],
    )
    for at, scene in enumerate(stereo.public(settings.data) if settings.data else []):
        if not settings.quick or at % 5 == 0:
            yield Case("stereo, public scenes", scene.name, [*_main(settings, scene), *_stages(scene, classic=False)])
    sizes = [(120, 160, 20), (375, 450, 64), (440, 1024, 128), (1080, 1920, 300)]
    for height, width, labels in sizes[: 3 if settings.quick else 4]:
        scene = stereo.generated(height, width, labels)
        yield Case("stereo by neurons", scene.name, _main(settings, scene), size=height * width * labels)
    if torch.get_num_threads() > 1:
        for scene in [
            stereo.motorcycle(),
            *(stereo.public(settings.data) if settings.data and not settings.quick else []),
        ]:
            yield Case("stereo, two threads against one", scene.name, [_on_threads(scene, 2), _on_threads(scene, 1)])
    scene = stereo.generated(*(120, 160, 32) if settings.quick else (440, 1024, 128))
    for batch in 1, 4, 16:
        yield Case("stereo by batch size", f"{batch} of {scene.name}", _main(settings, scene, batch), size=batch)


def _main(settings: Settings, scene: stereo.Scene, batch: int = 1, reference: bool = False) -> list[Contender]:
    def score(disparity: Any, seed: int) -> dict[str, float]:
        return disparity_errors(disparity.reshape(-1, *scene.truth.shape)[-1], scene.truth)

    def images() -> tuple[Any, ...]:
        return tuple(np.stack([image] * batch).transpose(0, 3, 1, 2) for image in (scene.left, scene.right))

    labels = scene.disparities[1] - scene.disparities[0] + 1
    pixels = scene.truth.size * batch
    traffic = {backend: pixels * (_BYTES_PER_PIXEL + labels * size) for backend, size in _BYTES_PER_NEURON.items()}
    ours = on_each_device(
        settings, images, lambda left, right: hm.match_stereo(left, right, scene.disparities),
        lambda match: match.disparity, score, reference=reference, traffic=traffic,
    )  # fmt: skip
    return [
        *ours,
        Contender("OpenCV SGBM", "peer", lambda: opencv(scene, batch), lambda raw, _: score(filled(raw, scene), 0)),
    ]


def _on_threads(scene: stereo.Scene, count: int) -> Contender:
    def call(seed: int) -> None:
        hm.match_stereo(scene.left, scene.right, scene.disparities, device="cpu")

    return Contender(f"hopmatch on {count}", "ours" if count > 1 else "peer", ready(on_threads(count, call)))


def _stages(scene: stereo.Scene, classic: bool) -> Iterator[Contender]:
    def stage(name: str, refined: bool, **options: Any) -> Contender:
        def score(match: hm.StereoMatch, seed: int) -> dict[str, float]:
            disparity = match.disparity if refined else match.network.state + scene.disparities[0]
            return disparity_errors(np.asarray(disparity), scene.truth)

        arguments = scene.left, scene.right, scene.disparities
        return Contender(name, "stage", ready(lambda _: hm.match_stereo(*arguments, device="cpu", **options)), score)

    yield stage("starting point", False, solver=hm.Hopfield(step=1, iterations=0))
    yield stage("network alone", False)
    yield stage("final, from NumPy", True)
    yield stage("final, network settled", True, solver=hm.Hopfield(step=1))
    if classic:
        yield stage("classic: starting point", False, preset="classic", solver=hm.Hopfield(step=1, iterations=0))
        yield stage("classic: network alone", False, preset="classic")
        yield stage("classic: final", True, preset="classic")


def opencv(scene: stereo.Scene, batch: int, block: int = 3) -> Call:
    """On the grey pair, which is as accurate as colour and faster. The penalties are those that OpenCV recommends."""
    import cv2

    cv2.setNumThreads(torch.get_num_threads())
    low, high = scene.disparities
    count = -(-(high - low + 1) // 16) * 16
    step = 8 * block**2
    jump = 32 * block**2
    matcher = cv2.StereoSGBM.create(low, count, block, step, jump, 1, 63, 10, 100, 2, cv2.STEREO_SGBM_MODE_SGBM_3WAY)
    before = max(0, low + count)
    left, right = (
        np.pad(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), [(0, 0), (before, max(0, -low))], "edge")
        for image in (scene.left, scene.right)
    )
    return lambda _: [matcher.compute(left, right) for _ in range(batch)][-1][:, before : before + scene.truth.shape[1]]


def filled(sixteenths: Any, scene: stereo.Scene) -> Any:
    """Give OpenCV's invalid pixels the smaller of the nearest valid values in their row."""
    valid = sixteenths >= 16 * scene.disparities[0]
    x = np.arange(sixteenths.shape[1])
    padded = np.pad(sixteenths / 16, [(0, 0), (0, 1)], constant_values=np.inf)
    before = np.maximum.accumulate(np.where(valid, x, -1), 1)
    after = np.minimum.accumulate(np.where(valid, x, len(x))[:, ::-1], 1)[:, ::-1]
    nearest = np.minimum(np.take_along_axis(padded, before, 1), np.take_along_axis(padded, after, 1))
    return np.where(np.isfinite(nearest), nearest, scene.disparities[0])
