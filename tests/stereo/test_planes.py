"""The preset "accurate": its network of planes, and feature maps in place of the census."""

from itertools import product

import numpy as np
import pytest
import torch
from scipy import ndimage
from torch.nn.functional import unfold

import hopmatch as hm
from benchmarks.problems import stereo
from hopmatch.scores import disparity_errors

SCENE = stereo.generated(90, 131, 24)


def texture(shape, seed):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1)


def right_view(left, slope_x, slope_y, level):
    """Of one plane with the disparity `slope_x * x + slope_y * y + level`."""
    y, x = np.indices(left.shape)
    return ndimage.map_coordinates(left, [y, (x + slope_y * y + level) / (1 - slope_x)], mode="reflect")


def accurate(scene=SCENE, **options):
    return hm.match_stereo(scene.left, scene.right, scene.disparities, "accurate", **options)


def test_a_slanted_wall_runs_on_across_a_blank_patch_and_out_of_the_right_view():
    left = texture((120, 200), 0)
    left[30:90, 90:160] = 0
    y, x = np.indices(left.shape)
    truth = -0.08 * x + 0.05 * y + 32
    errors = [
        np.abs(hm.match_stereo(left, right_view(left, -0.08, 0.05, 32), (0, 47), preset).disparity - truth)
        for preset in ("accurate", "fast")
    ]
    assert (errors[0] > 1).mean() < 0.01 < 0.08 < (errors[1] > 1).mean()
    assert errors[0][30:90, 90:160].mean() < 0.2


def test_chance_matches_on_noisy_blank_walls_mislead_planes_less_than_pixels():
    wrong = {"accurate": 0, "fast": 0}
    for seed, deviation, preset in product(range(6), (1, 3), wrong):
        left = 128 + 120 * texture((300, 420), seed)
        left[40:260, 80:360] = 150
        views = np.random.default_rng(seed).normal([left, np.roll(left, -25, 1)], deviation).clip(0, 255).round()
        disparity = hm.match_stereo(*views, (0, 63), preset).disparity
        wrong[preset] += (np.abs(disparity[40:260, 80:360] - 25) > 2).mean()
    assert wrong["accurate"] < wrong["fast"]


@pytest.mark.parametrize(("thin", "wide", "width"), [(20, 5, 5), (20, 5, 8), (5, 9, 10)])
def test_poles_and_openings_narrower_than_a_superpixel_survive_as_they_do_without_planes(thin, wide, width):
    left, strip = texture((80, 160), 0), texture((80, width), 1)
    right = np.roll(left, -wide, 1)
    left[:, 81 : 81 + width] = right[:, 81 - thin : 81 - thin + width] = strip
    with_planes, without = (
        (np.abs(hm.match_stereo(left, right, (0, 31), preset).disparity[:, 81 : 81 + width] - thin) < 1).mean()
        for preset in ("accurate", "fast")
    )
    assert with_planes > 0.9 * without > 0.2


def test_more_settling_lowers_the_energy_and_the_error():
    scene = stereo.motorcycle()
    matches = [accurate(scene, solver=hm.Hopfield(step=1, iterations=sweeps)) for sweeps in (0, 1, 50)]
    energies = [match.network.energy for match in matches]
    errors = [disparity_errors(match.disparity, scene.truth)["bad-2"] for match in matches]
    assert energies[0] > energies[1] > energies[2]
    assert errors[0] > errors[1] > errors[2] - 0.05


@pytest.mark.parametrize("step", [0.5, 1])
def test_both_outputs_are_given_per_pixel_and_label(step):
    network = accurate(solver=hm.Hopfield(step=step), trace=True).network
    assert network.converged
    assert network.graded.shape == (90, 131, 24)
    assert np.allclose(network.graded.sum(-1), 1, atol=1e-5)
    assert np.array_equal(network.graded.argmax(-1), network.state)
    assert (np.diff(network.trace.energy) <= 0).all()
    assert (np.diff(network.trace.seconds) > 0).all()
    assert network.trace.energy[-1] == network.energy < network.trace.energy[0]


@pytest.mark.parametrize("solver", [hm.MeanField(iterations=8), hm.Annealing(sweeps=20)], ids=repr)
def test_every_solver_settles_the_planes(solver):
    unsettled, default, settled = (
        accurate(solver=dynamics).network.energy for dynamics in (hm.Hopfield(iterations=0), None, solver)
    )
    assert settled < default + 0.2 * (unsettled - default)


def test_the_energy_is_the_documented_sum():
    energy = accurate(stereo.generated(20, 30, 8)).network.problem
    state = np.random.default_rng(0).integers(0, 16, energy.sites)
    planes, cost, links = energy.planes[0].double().numpy(), energy.cost[0].numpy(), energy.links
    corners = np.sqrt(links.spread) * np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)])
    expected = 0.0
    for y, x in np.ndindex(energy.sites):
        expected += cost[y, x, state[y, x]]
        for link, (dy, dx) in enumerate([(0, 1), (1, -1), (1, 0), (1, 1)], 4):
            if y + dy < energy.sites[0] and 0 <= x + dx < energy.sites[1]:
                a, b, c = planes[:, y, x, state[y, x]] - planes[:, y + dy, x + dx, state[y + dy, x + dx]]
                middle = (links.centres[0, :2, y, x] + links.centres[0, :2, y + dy, x + dx]).numpy() / 2
                gap = np.sqrt(np.mean(((middle + corners) @ (a, b) + c) ** 2))
                expected += float(links.weight[0, link, y, x]) * min(gap, links.truncation)
    assert energy(state) == pytest.approx(expected, rel=1e-5)


def patches(image):
    """Feature maps whose cosine is the correlation of 3 x 3 patches."""
    grey = torch.tensor(image).float().mean(2)[None, None]
    maps = unfold(grey, 3, padding=1).view(9, *image.shape[:2])
    return (maps - maps.mean(0)).permute(1, 2, 0).numpy()


@pytest.mark.parametrize("preset", ["fast", "accurate", "classic"])
def test_features_replace_the_cost_and_nothing_else(preset):
    scrambled = np.random.default_rng(0).permutation(SCENE.right, axis=1)
    features = patches(SCENE.left), patches(SCENE.right)
    plain = hm.match_stereo(SCENE.left, SCENE.right, SCENE.disparities, preset)
    learned = hm.match_stereo(SCENE.left, scrambled, SCENE.disparities, preset, features=features, align=False)
    errors = [disparity_errors(match.disparity, SCENE.truth)["bad-2"] for match in (plain, learned)]
    assert errors[1] < errors[0] + 1.5
    assert isinstance(learned.network.problem, hm.GridEnergy) == (preset != "accurate")


def test_features_whose_cosines_are_all_high_serve_as_well():
    features = [patches(image) for image in (SCENE.left, SCENE.right)]
    unit = [maps / np.linalg.norm(maps, axis=2, keepdims=True).clip(1e-9) for maps in features]
    crowded = [np.dstack([maps, np.full(maps.shape[:2], 5, np.float32)]) for maps in unit]
    spread, close = (accurate(features=maps).disparity for maps in (features, crowded))
    assert (np.abs(spread - close) > 1).mean() < 0.005
