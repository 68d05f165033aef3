import itertools

import numpy as np
import pytest
import torch
from scipy.stats import rice

import hopmatch as hm
from benchmarks.problems import poses
from hopmatch.pose import classic


def test_the_energy_is_the_posterior():
    projected = np.array([[0, 0], [3, 1], [40, 0], [0, 25.0]])
    image = np.array([[0.5, 0.5], [2, 0], [41, -1], [1, 27.0], [90, 90]])

    def posterior(labels):
        total = sum(
            classic.NULL_POINT if k < 0 else np.square(projected[i] - image[k]).sum() / 2 for i, k in enumerate(labels)
        )
        for (i, k), (j, q) in itertools.combinations(enumerate(labels), 2):
            distance, expected = np.hypot(*(image[k] - image[q])), np.hypot(*(projected[i] - projected[j]))
            total += classic.NULL_PAIR if min(k, q) < 0 else -rice.logpdf(distance, expected / 2**0.5, scale=2**0.5)
        return total

    energy = classic.energy(torch.tensor(projected), torch.tensor(image))
    for labels in [0, 1, 2, 3], [1, 0, 2, -1], [-1, 1, -1, 3], [-1, -1, 2, -1]:
        value = energy.evaluate(torch.tensor([labels], dtype=torch.int32))
        assert float(value) == pytest.approx(posterior(labels) - posterior([-1] * 4))


@pytest.mark.parametrize("solver", [None, hm.Hopfield()])
def test_it_finds_the_pose_and_checks_nothing(solver):
    case = poses.generated(15, 0)
    match = hm.match_pose(case.model, case.image, case.intrinsics, preset="classic", solver=solver, trace=True)
    assert match.verdict == "not checked"
    assert np.isnan(match.evidence)
    assert case.degrees_off(match.rotation) < 0.5
    assert np.array_equal(match.assignment, case.truth)
    assert np.array_equal(match.network.state, case.truth)
    assert match.network.trace is not None


def test_it_needs_a_noise():
    case = poses.generated(15, 0)
    with pytest.raises(ValueError, match="needs a `noise`"):
        hm.match_pose(case.model, case.image, case.intrinsics, None, preset="classic")
