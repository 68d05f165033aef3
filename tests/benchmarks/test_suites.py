import pkgutil
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
from skimage import data

import hopmatch as hm
from benchmarks import suites
from benchmarks.harness import sift
from benchmarks.harness.hungarian import Hungarian
from benchmarks.problems import photos, regions, stereo
from benchmarks.suites import stereo as stereo_suite
from hopmatch.scores import disparity_errors

# The commands run in a process of their own, which a simulated GPU does not reach.
SUITES = [
    pytest.param(module.name, marks=[pytest.mark.real_gpu] if module.name == "commands" else [])
    for module in pkgutil.iter_modules(suites.__path__)
]


@pytest.mark.parametrize("name", SUITES)
def test_the_checks_pass(name, device):
    assert [check for check, passed in import_module(f"benchmarks.suites.{name}").checks(device) if not passed] == []


def test_the_opencv_baseline_is_right_on_a_negative_range():
    scene = stereo.generated(80, 200, 20, low=-12)
    assert disparity_errors(stereo_suite.filled(stereo_suite.opencv(scene, 1)(0), scene), scene.truth)["bad-2"] < 5


@pytest.mark.parametrize("is_planar", [True, False])
def test_the_sift_baseline_pairs_regions(is_planar):
    views = replace(photos.tilted("chelsea", data.chelsea(), 1), is_planar=is_planar)
    pair = photos.Segmented.of(views, "blobs")
    assert min(pair.score(sift.pair_regions(pair)).values()) > 90


def test_the_hungarian_ablation_is_at_least_as_good_as_the_network_on_the_costs_alone():
    case = regions.generated("mosaic", 40, 0, jitter=0.15)
    network = hm.match_surfaces(case.scene, case.model).network
    energy = network.problem
    energy.links = energy.links._replace(weight=0.0)
    exact = hm.minimize(energy, Hungarian())
    assert np.all(exact.energy <= hm.minimize(energy).energy + 1e-4)
    assert np.allclose(energy(exact.state), exact.energy)  # This also checks that it is one-to-one.
