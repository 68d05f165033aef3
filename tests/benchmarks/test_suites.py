import pkgutil
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
from PIL import Image
from skimage import data

import hopmatch as hm
from benchmarks import suites
from benchmarks.harness import magsac, sift
from benchmarks.harness.hungarian import Hungarian
from benchmarks.harness.model import Settings
from benchmarks.problems import fpfh, photos, putative, regions, scans, stereo, turntable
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


@pytest.mark.parametrize("kind", ["plane", "scene"])
def test_the_magsac_baseline_keeps_the_right_matches(kind):
    case = putative.generated(kind, 300, 0.5, 0)
    assert case.f1(magsac.inliers(case.first, case.second, kind == "plane")) > 0.95


def test_a_registration_is_right_wrong_or_absent():
    motion = putative.Motion(np.eye(4), 0.3, 0.6)
    answers = [np.eye(4), np.eye(4) + 0.7 * np.eye(4, k=3), np.diag([-1.0, -1, 1, 1]), None]
    scores = [(score["right %"], score["wrong %"]) for score in map(motion.score, answers)]
    assert scores == [(100, 0), (0, 100), (0, 100), (0, 0)]


def test_fpfh_does_not_change_when_the_sensor_turns():
    case = scans.terrain(400, 0)
    turned = hm.Transform(putative.rigid(np.random.default_rng(0), 0))(case.first)
    assert np.abs(fpfh.describe(turned, case.voxel) - case.descriptors[0]).mean() < 0.01


def test_an_object_that_is_left_out_is_never_first(tmp_path):
    for subject, picture in enumerate([data.camera(), data.coins()]):
        sheet = np.tile(picture[100:228, 128:256], (len(turntable.DEGREES_OFF), 1))
        Image.fromarray(sheet).save(tmp_path / f"object-{subject}.png")
    near, _, left_out = import_module("benchmarks.suites.objects").cases(Settings(False, ("cpu",), tmp_path, 60, 1e9))
    for case, first in (near, 100), (left_out, 0):
        for contender in case.contenders[0], case.contenders[-1]:
            assert contender.score(contender.prepare()(1), 1)["first %"] == first


def test_the_hungarian_ablation_is_at_least_as_good_as_the_network_on_the_costs_alone():
    case = regions.generated("mosaic", 40, 0, jitter=0.15)
    network = hm.match_surfaces(case.scene, case.model).network
    energy = network.problem
    energy.links = energy.links._replace(weight=0.0)
    exact = hm.minimize(energy, Hungarian())
    assert np.all(exact.energy <= hm.minimize(energy).energy + 1e-4)
    assert np.allclose(energy(exact.state), exact.energy)  # This also checks that it is one-to-one.
