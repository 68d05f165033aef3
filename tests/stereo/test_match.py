import pickle
import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import hopmatch as hm
from benchmarks.problems import stereo
from hopmatch.scores import disparity_errors
from hopmatch.stereo import classic, costs, fast
from hopmatch_kernels.numba_tools import buffers

SCENE = stereo.generated(90, 131, 24)


def bad2(disparity, scene=SCENE):
    return disparity_errors(np.asarray(disparity).squeeze(), scene.truth)["bad-2"]


@pytest.mark.real_gpu
def test_the_real_pair_and_what_the_network_adds(device):
    scene = stereo.motorcycle()
    arguments = scene.left, scene.right, scene.disparities
    match, start = (
        hm.match_stereo(*arguments, solver=solver, device=device) for solver in (None, hm.Hopfield(iterations=0))
    )
    assert bad2(match.disparity, scene) < 5.6  # OpenCV's SGBM has 7.57.
    assert bad2(match.network.state, scene) < 0.92 * bad2(start.network.state, scene)
    assert match.network.energy < start.network.energy
    assert np.isfinite(match.disparity).all()
    wrong = np.isfinite(scene.truth) & (np.abs(match.disparity - scene.truth) > 2)
    assert wrong[match.valid].mean() < wrong[~match.valid].mean() / 5
    assert wrong[match.confidence > 0.9].mean() < wrong[match.confidence < 0.5].mean() / 10


@pytest.mark.parametrize(("preset", "limit"), [("fast", 0.04), ("accurate", 0.04), ("classic", 0.06)])
@pytest.mark.parametrize("low", [0, -30, -9, 11])
def test_any_range_with_occlusions_filled(preset, limit, low):
    scene = stereo.generated(90, 131, 24, low)
    match = hm.match_stereo(scene.left, scene.right, scene.disparities, preset)
    assert low <= match.disparity.min() <= match.disparity.max() <= low + 23
    outside = np.abs(np.arange(131) - scene.truth - 65) > 67
    assert (np.abs(match.disparity - scene.truth)[~outside] > 2).mean() < limit
    assert match.valid[outside].mean() < limit < 0.7 < match.valid[~outside].mean()


def test_what_only_one_view_shows_is_not_matched_by_chance(device):
    left, other = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(2, 120, 400)), (0, 1, 1))
    right = np.roll(left, -20, 1)
    right[:, 130:280] = other[:, 130:280]
    valid = hm.match_stereo(left, right, (0, 127), device=device).valid
    assert valid[:, 160:290].mean() < 0.015
    assert valid[:, 30:140].mean() > 0.99


@pytest.mark.parametrize("preset", ["fast", "accurate", "classic"])
@pytest.mark.parametrize("shift", [5.0, 5.25, 5.5, 5.75])
def test_fractions_of_a_pixel(preset, shift):
    left = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(40, 90)), 1)
    right = ndimage.shift(left, (0, -shift), mode="grid-wrap")
    assert np.abs(hm.match_stereo(left, right, (0, 15), preset).disparity[:, 10:] - shift).mean() < 0.17


def test_the_fused_sweep_equals_the_public_solver_on_the_public_energy():
    arguments = SCENE.left, SCENE.right, SCENE.disparities
    start, fused = (
        hm.match_stereo(*arguments, solver=hm.Hopfield(iterations=0)).network,
        hm.match_stereo(*arguments).network,
    )
    guide = start.problem._terms.guide[0].permute(1, 2, 0).numpy()
    energy = hm.GridEnergy(
        start.problem.cost, smoothness=6, truncation=fast.TRUNCATION, window=fast.OFFSETS, guide=guide
    )
    composed = hm.minimize(energy, fast.SOLVER, start=start.state)
    assert np.array_equal(composed.state, fused.state)
    assert composed.energy == fused.energy < start.energy
    assert np.array_equal(hm.relax(fused.problem, iterations=1), hm.relax(energy, iterations=1))


@pytest.mark.parametrize("step", [0.5, 1])
def test_the_settled_network_has_both_outputs(step):
    solver = hm.Hopfield(step=step)
    network = hm.match_stereo(SCENE.left, SCENE.right, SCENE.disparities, solver=solver, trace=True).network
    assert network.converged
    assert network.graded.shape == (90, 131, 24)
    assert np.array_equal(network.graded.argmax(-1), network.state)
    assert (np.diff(network.trace.energy) <= 0).all()


def test_classic_costs_are_correlation_coefficients():
    left, right = torch.rand((2, 1, 9, 14), generator=torch.Generator().manual_seed(0))
    expected = np.corrcoef(left[0, 2:7, 6:11].flatten(), right[0, 2:7, 3:8].flatten())[0, 1]
    assert classic.correlation(left, right, [0, -3])[0, 4, 8, 1] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: image.astype(np.uint16) * 257,
        lambda image: (image.astype(np.int16) - 999).astype(">i2"),
        lambda image: image.astype(np.int64) + 2**40,
        lambda image: image * 1e-200,
        lambda image: (image / 255).astype(np.float16),
        lambda image: image[..., 1],
        lambda image: image[..., ::-1],
        lambda image: np.dstack([image, image]),
        lambda image: torch.tensor(image).permute(2, 0, 1).bfloat16().requires_grad_(),
    ],
)
def test_any_real_dtype_and_range_of_values(convert):
    assert bad2(hm.match_stereo(convert(SCENE.left), convert(SCENE.right), SCENE.disparities).disparity) < 3


def test_images_of_one_bit():
    errors = []
    for scene in (stereo.generated(90, 131, 24, seed=seed) for seed in range(3)):
        left, right = (image[..., 1] > ndimage.uniform_filter(image[..., 1], 5) for image in (scene.left, scene.right))
        errors.append(bad2(hm.match_stereo(left, right, scene.disparities).disparity, scene))
    assert np.mean(errors) < 4


@given(
    st.integers(1, 9),
    st.integers(1, 70),
    st.integers(-80, 80),
    st.integers(0, 70),
    st.sampled_from(["fast", "accurate", "classic"]),
)
def test_any_size_gives_a_dense_map_in_range(height, width, low, span, preset):
    left, right = np.random.default_rng(width).integers(0, 255, (2, height, width), np.uint8)
    match = hm.match_stereo(left, right, (low, low + span), preset)
    assert match.disparity.shape == match.valid.shape == (height, width)
    assert ((low <= match.disparity) & (match.disparity <= low + span)).all()
    assert ((match.confidence >= 0) & (match.confidence <= 1)).all()


@pytest.mark.parametrize("preset", ["fast", "accurate", "classic"])
def test_nothing_is_valid_in_a_blank_pair(preset):
    match = hm.match_stereo(np.zeros((20, 50)), np.zeros((20, 50)), (0, 15), preset)
    assert not match.valid.any()
    assert np.isfinite(match.disparity).all()


@pytest.mark.parametrize("preset", ["fast", "accurate", "classic"])
def test_nan_stays_where_it_was(preset):
    left = SCENE.left.astype(np.float32)
    left[30:40, 50:70] = np.nan
    match = hm.match_stereo(left, SCENE.right, SCENE.disparities, preset)
    assert np.array_equal(np.isnan(match.disparity), np.isnan(left[..., 0]))
    assert not match.valid[30:40, 50:70].any()


def test_a_batch_of_tensors_equals_its_pairs(device, monkeypatch):
    monkeypatch.setattr(costs, "_NEURONS_AT_ONCE", {device: 600_000})
    scenes = [stereo.generated(90, 131, 24, seed=seed) for seed in range(3)]
    left, right = (torch.tensor(np.stack([getattr(scene, view) for scene in scenes])) for view in ("left", "right"))
    match = hm.match_stereo(left.permute(0, 3, 1, 2).to(device), right.permute(0, 3, 1, 2).to(device), (0, 23))
    assert (match.disparity.shape, match.disparity.dtype, match.valid.device.type) == (
        (3, 1, 90, 131),
        torch.float32,
        device,
    )
    for scene, disparity in zip(scenes, match.disparity.cpu(), strict=True):
        assert np.allclose(hm.match_stereo(scene.left, scene.right, (0, 23), device="cpu").disparity, disparity[0])


def test_the_thread_count_does_not_matter_and_results_outlive_later_calls():
    scene, threads, results = stereo.generated(200, 301, 70), torch.get_num_threads(), []
    try:
        for count in 1, 5:
            torch.set_num_threads(count)
            results.append(hm.match_stereo(scene.left, scene.right, scene.disparities).disparity[1:])
            hm.match_stereo(scene.right, scene.left, scene.disparities)
    finally:
        torch.set_num_threads(threads)
    assert np.array_equal(*results)


def test_a_result_pickles():
    match = hm.match_stereo(SCENE.left, SCENE.right, SCENE.disparities)
    assert pickle.loads(pickle.dumps(match)).network.energy == match.network.energy


def test_two_bytes_per_neuron_at_the_worst_range():
    scene = stereo.generated(400, 600, 65)
    hm.match_stereo(SCENE.left, SCENE.right, SCENE.disparities, device="cpu")
    buffers.release()
    tracemalloc.start()
    hm.match_stereo(scene.left, scene.right, scene.disparities, device="cpu")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.5 < peak / (400 * 600 * 65) <= 2


IMAGE = np.zeros((40, 50, 3), np.uint8)


@pytest.mark.parametrize(
    ("left", "right", "disparities", "error", "message"),
    [
        (IMAGE, IMAGE[1:], (0, 9), ValueError, "same size"),
        (IMAGE, IMAGE, (9, 0), ValueError, "empty"),
        (IMAGE, IMAGE, None, ValueError, "give the disparities"),
        (IMAGE, IMAGE, 64, ValueError, r"\(low, high\)"),
        (IMAGE, IMAGE, (0, 10**9), ValueError, "too large"),
        (IMAGE[:0], IMAGE[:0], (0, 9), ValueError, "no empty axis"),
        (IMAGE.T, IMAGE.T, (0, 9), ValueError, "channels come first"),
        (torch.tensor(IMAGE[:20]), torch.tensor(IMAGE[:20]), (0, 9), ValueError, "channels come last"),
        (IMAGE, torch.tensor(IMAGE), (0, 9), TypeError, "both be tensors"),
        ("left.png", "right.png", (0, 9), TypeError, "real numbers"),
        (*[np.broadcast_to(np.uint8(0), (10**6, 60_000))] * 2, (0, 999), MemoryError, "GB"),
    ],
)
def test_bad_input_names_its_cause(left, right, disparities, error, message):
    with pytest.raises(error, match=message):
        hm.match_stereo(left, right, disparities)
