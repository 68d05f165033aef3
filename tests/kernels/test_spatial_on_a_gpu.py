"""The spatial matcher gives the CPU's pairs on a GPU, and asks little of the host."""

from functools import partial

import pytest
from numpy.testing import assert_array_equal

import hopmatch as hm
from benchmarks.problems import points, regions

pytestmark = pytest.mark.cuda


def test_lists_of_surfaces():
    cases = [
        regions.generated("mosaic", 30, 0, jitter=0.05),
        regions.generated("floor plan", 45, 1),
        regions.generated("mosaic", 12, 2, mirror=True),
    ]
    match = partial(
        hm.match_surfaces, [case.scene for case in cases], [case.model for case in cases], allow_mirror=True
    )
    for expected, found in zip(match(device="cpu"), match(device="cuda"), strict=True):
        assert expected.found
        assert (found.verdict, found.motion) == (expected.verdict, expected.motion)
        assert_array_equal(found.assignment, expected.assignment)
        assert found.confidence == pytest.approx(expected.confidence, abs=0.01)


@pytest.mark.parametrize(("axes", "is_noise_known"), [(2, False), (3, True)])
def test_points(axes, is_noise_known):
    case = points.clustered(40, 0, axes, outliers=0.2)
    match = partial(hm.match_points, case.first, case.second, case.noise if is_noise_known else None)
    expected, found = match(device="cpu"), match(device="cuda")
    assert expected.found
    assert found.found
    assert_array_equal(found.assignment, expected.assignment)


@pytest.mark.parametrize("length", [1, 6])
def test_a_list_of_any_length_takes_few_launches_and_waits(length):
    simulator = pytest.importorskip("ptxsim")
    cases = [regions.generated("mosaic", 38, seed) for seed in range(length)]  # 30 of them are on each side.
    match = partial(hm.match_surfaces, [case.scene for case in cases], [case.model for case in cases], device="cuda")
    match()  # The first call also uploads constants.
    with simulator.count() as used:
        assert all(result.found for result in match())
    assert used.host_waits <= 3
    assert used.launches + used.torch_ops <= 300
