import pkgutil
from importlib import import_module

import pytest

from benchmarks import suites
from benchmarks.problems import stereo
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
