"""Every task gives its usual answer in deterministic mode, under autocast, and on a busy machine."""

import sys
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import hopmatch as hm
from benchmarks.problems import points, poses, regions, stereo
from hopmatch._statistics import median
from hopmatch_kernels import load
from hopmatch_kernels.numba_tools import drawing, threads

RANDOM = np.random.default_rng(0)
PAIR = stereo.generated(24, 61, 8)
MOSAIC = regions.generated("mosaic", 12, 0)
CLOUD = points.clustered(30, 0)
SHOT = poses.generated(10, 0)
SKYLINE = points.skyline(40, 0)
VOLUME = RANDOM.random((5, 6, 4))
FLOW, DISTANCE = RANDOM.random((2, 6, 6))

ENERGIES = {
    "grid": lambda **where: hm.GridEnergy(VOLUME, **where),
    "QAP": lambda **where: hm.MatchingEnergy.from_qap(FLOW, DISTANCE, **where),
    "graphs": lambda **where: hm.MatchingEnergy.from_graphs(FLOW, DISTANCE, **where),
    "pairs": lambda **where: hm.MatchingEnergy.from_pairs(FLOW, [[0, 1, 2, 3]], [-2.0], **where),
    "spins": lambda **where: hm.BinaryEnergy(FLOW - DISTANCE, **where),
}
TASKS = {
    "stereo": lambda **where: hm.match_stereo(PAIR.left, PAIR.right, **where).disparity,
    "accurate": lambda **where: hm.match_stereo(PAIR.left, PAIR.right, (0, 7), "accurate", **where).disparity,
    "classic": lambda **where: hm.match_stereo(PAIR.left, PAIR.right, (0, 7), "classic", **where).disparity,
    "assignment": lambda **where: hm.linear_assignment(VOLUME, unmatched_cost=0.3, **where).assignment,
    "surfaces": lambda **where: hm.match_surfaces(MOSAIC.scene, MOSAIC.model, **where).assignment,
    "recognize": lambda **where: hm.recognize(MOSAIC.scene, [MOSAIC.model], **where)[0].assignment,
    "components": lambda **where: hm.match_components(MOSAIC.scene, MOSAIC.model, **where).assignment,
    "points": lambda **where: hm.match_points(CLOUD.first, CLOUD.second, **where).assignment,
    "locate": lambda **where: hm.locate(CLOUD.first, CLOUD.second, **where).assignment,
    "panorama": lambda **where: (
        hm.locate_in_panorama(
            SKYLINE.first, SKYLINE.second, points.FIELD_OF_VIEW, points.IMAGE, points.PANORAMA, **where
        ).assignment
    ),
    "pose": lambda **where: hm.match_pose(SHOT.model, SHOT.image, SHOT.intrinsics, pair_term=True, **where).assignment,
}


class RefusesLikeCuda(TorchDispatchMode):
    """Raises on the forward operations that torch's manual lists as having no deterministic form on CUDA."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.overloadpacket.__name__.rstrip("_")
        refused = (
            name in ("histc", "put")
            or (name in ("median", "nanmedian") and len(args) > 1)
            or (name == "cumsum" and args[0].is_floating_point())
            or (name == "bincount" and len(args) > 1 and args[1] is not None)
            or (name == "scatter_reduce" and args[4] == "prod")
        )
        if refused:
            raise RuntimeError(f"{function} does not have a deterministic implementation on CUDA.")
        return function(*args, **kwargs or {})


@contextmanager
def deterministic():
    """This mode also fills new tensors with NaN, so it shows reads of what was never written."""
    torch.use_deterministic_algorithms(True)
    try:
        with RefusesLikeCuda():
            yield
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("task", TASKS)
def test_tasks(task, device):
    expected = TASKS[task](device="cpu")
    with deterministic():
        np.testing.assert_allclose(TASKS[task](device=device), expected, atol=1e-5)


@pytest.mark.parametrize("task", TASKS)
def test_tasks_under_autocast(task, device):
    expected = TASKS[task](device="cpu")
    with torch.autocast("cpu"), torch.autocast(device):
        np.testing.assert_allclose(TASKS[task](device=device), expected, atol=1e-5)


class CountsThreads(TorchDispatchMode):
    """Notes the threads that each of torch's operations may use."""

    def __init__(self):
        super().__init__()
        self.counts = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.counts.add(torch.get_num_threads())
        return function(*args, **kwargs or {})


def without_a_team(items, count, runtime):
    assert count == 1 or runtime is None
    return drawing.new_queue(items, count, runtime)


@pytest.mark.skipif(sys.platform != "linux" or torch.get_num_threads() == 1, reason="there is no team to avoid")
@pytest.mark.parametrize("task", [*TASKS, *ENERGIES])
def test_a_busy_machine_gets_no_openmp_team(task, monkeypatch):
    def run():
        return TASKS[task](device="cpu") if task in TASKS else hm.minimize(ENERGIES[task](), hm.Hopfield()).graded

    expected, count = run(), torch.get_num_threads()
    monkeypatch.setattr(load._last, "busy", True)
    monkeypatch.setattr(load._last, "expires", np.inf)
    monkeypatch.setattr(threads, "new_queue", without_a_team)
    with CountsThreads() as seen:
        np.testing.assert_allclose(run(), expected, atol=1e-5)
    assert seen.counts == {1}
    assert torch.get_num_threads() == count


@pytest.mark.parametrize("solver", [hm.Hopfield(), hm.MeanField(iterations=5), hm.Annealing(sweeps=4)])
@pytest.mark.parametrize("energy", ENERGIES)
def test_solvers(energy, solver, device):
    expected = hm.minimize(ENERGIES[energy](device=device), solver)
    with deterministic():
        found = hm.minimize(ENERGIES[energy](device=device), solver)
        np.testing.assert_array_equal(found.state, expected.state)
        np.testing.assert_allclose(found.graded, expected.graded, atol=1e-6)


@pytest.mark.parametrize("axis", [0, 1])
def test_the_median_is_torchs_own(axis):
    values = torch.randn((7, 8), generator=torch.Generator().manual_seed(0))
    values[values > 0.8] = torch.nan
    values[2] = torch.nan
    values[3, :5] = torch.inf
    with deterministic():
        found = median(values, axis)
    torch.testing.assert_close(found, values.nanmedian(axis).values, rtol=0, atol=0, equal_nan=True)
