"""Numba, Triton and the torch reference give the same answers, at awkward sizes.

A sequential search has no torch form: its reference is Numba's. So it is compared with Triton, and with a plain loop
or SciPy. Annealing and awkward assignments meet theirs in tests/solvers and tests/assignment.
"""

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from torch.testing import assert_close

import hopmatch as hm
from benchmarks.problems import stereo
from hopmatch.spatial.raster import Raster
from hopmatch_kernels import exchange, features, flips, paths, proximity, resection, sweep, volume
from hopmatch_kernels.backends import use_backend
from hopmatch_kernels.chains import Chains, Segment

triton_only = pytest.mark.parametrize(
    "elsewhere", ["interpreter", pytest.param("gpu", marks=pytest.mark.cuda)], indirect=True
)


def same(first, second, **tolerances):
    for ours, theirs in zip(first, second, strict=True):
        assert_close(ours, theirs, check_device=False, equal_nan=True, **({"rtol": 0, "atol": 0} | tolerances))


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


@pytest.mark.parametrize(
    ("dtype", "shape", "interleaved"),
    [
        (torch.uint8, (2, 3, 5, 37), True),
        (torch.uint8, (1, 3, 35, 3), False),
        (torch.uint16, (1, 1, 1, 1), False),
        (torch.float32, (1, 5, 6, 18), False),
        (torch.float32, (1, 3, 4, 16), True),
    ],
)
def test_features(elsewhere, dtype, shape, interleaved):
    image = (torch.rand(shape, generator=seeded()) * 40).to(dtype)
    if dtype.is_floating_point:
        image[0, 0, 1, 2], image[0, 1, 3, 9] = torch.nan, -torch.inf
    image = image.contiguous(memory_format=torch.channels_last) if interleaved else image
    levels = torch.tensor([[3.0, 1.3]]).expand(len(image), 2)

    def run(device):
        return features.describe(image.to(device), levels.to(device))

    same(run("cpu"), elsewhere(run))


@pytest.mark.parametrize("shape", [(4, 3, 39, 39), (4, 1, 1, 5), (4, 2, 9, 17)])
def test_levels(elsewhere, shape):
    samples = torch.randn(shape, generator=seeded())
    samples[0, 0, 0, :2], samples[1], samples[2] = torch.tensor([torch.inf, torch.nan]), torch.nan, 3
    samples[3, :, :, 1:] = samples[3, :, 1:] = 5

    def run(device):
        return [features.levels(samples.to(device), 200.0)]

    same(run("cpu"), elsewhere(run))


@pytest.mark.parametrize(("sign", "low", "labels", "cell"), [(-1, -3, 70, 2), (1, 2, 5, 2), (-1, 40, 3, 1)])
def test_volume(elsewhere, sign, low, labels, cell):
    codes = torch.randint(0, 126 << 16, (2, 2, 3, 35), generator=seeded(), dtype=torch.int32)
    codes[:, :, 1, 4] = features.HOLE

    def run(device):
        return [volume.volume(volume.Census(*codes.to(device), sign, low, labels, 7, 11), cell)[..., :labels]]

    same(run("cpu"), elsewhere(run))


@pytest.mark.parametrize(("shape", "top"), [((2, 3, 5, 7), 40), ((1, 11, 2, 64), 256), ((1, 1, 6, 130), 30)])
def test_paths(elsewhere, shape, top):
    cost = torch.randint(0, top, shape, generator=seeded(), dtype=torch.uint8)
    guide = torch.randint(0, 60, shape[:3], generator=seeded(1), dtype=torch.uint8)

    def run(device):
        return paths.strongest(cost.to(device), guide.to(device), paths.Penalties(11, 52, 14))

    same(run("cpu"), elsewhere(run))


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("height", "width", "low", "labels", "jump"),
    [(1, 1, 0, 1, 52), (35, 171, -3, 21, 52), (6, 230, 2, 128, 52), (5, 400, -140, 300, 52), (7, 99, 0, 17, 90)],
)
def test_paths_in_both_views(height, width, low, labels, jump):
    codes = torch.randint(0, 126 << 16, (2, 2, height, width), generator=seeded(), dtype=torch.int32)
    codes[:, 1] = codes[:, 1].masked_fill(codes[:, 1] % 200 == 0, features.HOLE)
    codes = codes.masked_fill(codes % 20 == 1, features.FLAT)
    guides = torch.randint(0, 60, (2, 2, 1, height, width), generator=seeded(1), dtype=torch.uint8)

    def run(device):
        census = volume.Census(*codes.to(device), -1, low, labels, 7, 11)
        penalties = paths.Penalties(11, jump, 14)
        peaks, right_labels = paths.strongest_in_both_views(census, tuple(guides.to(device)), 2, penalties)
        return *peaks, right_labels

    with use_backend("reference"):
        expected = run("cpu")
    same(expected, run("cuda"))


@pytest.mark.parametrize(("labels", "truncation"), [(9, 3), (140, 2), (9, 4)])
def test_census_sweeps(elsewhere, labels, truncation):
    codes = torch.randint(0, 126 << 16, (2, 2, 2, 5), generator=seeded(), dtype=torch.int32)
    guide = torch.randint(0, 50, (2, 1, 2, 5), generator=seeded(1), dtype=torch.uint8)
    start = torch.randint(0, labels, (2, 2, 5), generator=seeded(2), dtype=torch.int16)
    start[1] = 0  # No pixel of this item dissents.

    def run(device):
        state = start.to(device, copy=True)
        coupling = sweep.Coupling(((0, -1), (0, 1)), truncation, torch.ones(2).to(device), guide.to(device), 6)
        return sweep.sweep(volume.Census(*codes.to(device), -1, -4, labels, 7, 11), coupling, state, None, 1, 1), state

    ours = run("cpu")
    assert ours[0].tolist() == [True, False]
    same(ours, elsewhere(run))


@pytest.mark.parametrize("step", [1, 0.3])
def test_grid_sweeps(elsewhere, step):
    cost = torch.rand((2, 3, 5, 19), generator=seeded())
    cost[0, 1, 2, :9] = torch.inf
    guide = torch.randint(0, 50, (2, 3, 5), generator=seeded(), dtype=torch.uint8)

    def run(device):
        energy = hm.GridEnergy(cost, smoothness=0.2, guide=guide, device=device)
        solution = hm.minimize(energy, hm.Hopfield(step=step, iterations=2), start=cost.argmin(-1))
        return solution.state, solution.converged, solution.graded

    ours, theirs = run("cpu"), elsewhere(run)
    same(ours[:2], theirs[:2])
    assert_close(ours[2], theirs[2])


@pytest.mark.parametrize(
    ("window", "bands", "dissent"), [(7, 5, 0), ([(dy, dx) for dy in (1, 3) for dx in range(-4, 3)], 1, 3)]
)
def test_grid_sweeps_with_wide_windows(elsewhere, window, bands, dissent):
    cost = torch.rand((2, 3, 3, 5), generator=seeded())
    guide = torch.randint(0, 50, (2, 3, 3, bands), generator=seeded(), dtype=torch.uint8)
    start = cost.argmin(-1)

    def run(device):
        energy = hm.GridEnergy(cost, smoothness=0.2, window=window, guide=guide, device=device)
        solution = hm.minimize(energy, hm.Hopfield(step=1, iterations=1, dissent=dissent), start=start)
        return solution.state, solution.converged

    ours = run("cpu")
    assert (ours[0] != start).any()
    same(ours, elsewhere(run))


@pytest.mark.cuda
def test_the_widest_window():
    cost = torch.rand((19, 35, 6), generator=seeded())
    guide = torch.randint(0, 50, (19, 35, 3), generator=seeded(), dtype=torch.uint8)
    start = cost.argmin(-1)

    def run(device):
        energy = hm.GridEnergy(cost, smoothness=0.002, window=31, guide=guide, device=device)
        return hm.minimize(energy, hm.Hopfield(step=0.6, iterations=2), start=start).state

    ours = run("cpu")
    assert 0.1 < (ours != start).float().mean() < 0.7
    assert torch.equal(run("cuda"), ours)


@pytest.mark.parametrize(
    ("preset", "height", "width", "labels"), [("fast", 9, 29, 9), ("accurate", 4, 13, 4), ("classic", 3, 8, 3)]
)
def test_stereo(elsewhere, preset, height, width, labels):
    scene = stereo.generated(height, width, labels, low=-2)
    left = scene.left.astype(np.float32)
    left[2, 6] = np.nan

    def run(device):
        solver = hm.Hopfield(iterations=1) if preset == "classic" else None
        match = hm.match_stereo(left, scene.right, scene.disparities, preset, solver=solver, device=device)
        return match.network.state, match.valid, match.disparity, match.confidence

    same(run("cpu"), elsewhere(run), atol=1e-5)


def test_a_matching_sweep_makes_each_rows_best_swap(elsewhere):
    size = 7
    flow = torch.rand((size, size), generator=seeded(), dtype=torch.float64)
    distance = torch.rand((size, size), generator=seeded(1), dtype=torch.float64)
    start = torch.arange(size)

    def swapped(state, row, other):
        state = state.clone()
        state[[row, other]] = state[[other, row]]
        return state

    expected = start
    for row in range(size):
        moves = [swapped(expected, row, other) for other in range(size)]
        expected = min(moves, key=lambda state: (flow * distance[state][:, state]).sum())

    def run(device):
        energy = hm.MatchingEnergy.from_qap(flow, distance, device=device)
        return hm.minimize(energy, hm.Hopfield(step=1, iterations=1), start=start).state

    assert (expected != start).sum() > 2
    assert elsewhere(run).tolist() == expected.tolist()


@triton_only
@pytest.mark.parametrize(("rows", "columns", "step"), [(6, 6, 1), (4, 7, 0.5), (7, 4, 1)])
def test_matching_sweeps(elsewhere, rows, columns, step):
    flow = torch.rand((2, rows, rows), generator=seeded())
    distance = torch.rand((columns, columns), generator=seeded(1))

    def run(device):
        energy = hm.MatchingEnergy.from_qap(flow, distance, device=device)
        solution = hm.minimize(energy, hm.Hopfield(step=step, iterations=2))
        return solution.state, solution.graded

    same(run("cpu"), elsewhere(run), atol=1e-9)


@pytest.mark.parametrize("step", [1, 0.4])
def test_a_binary_sweep_is_the_plain_loop(elsewhere, step):
    size = 37
    upper = torch.randn((size, size), generator=seeded(), dtype=torch.float64).triu(1)
    weights = upper + upper.T
    bias, potential = torch.randn((2, size), generator=seeded(1), dtype=torch.float64)
    state = potential.sign()

    expected_state = state.clone()
    expected_potential = potential.clone()
    for neuron in range(size):
        field = weights[neuron] @ expected_state + bias[neuron]
        expected_potential[neuron] += step * (field - expected_potential[neuron])
        if expected_potential[neuron] * field > 0:
            expected_state[neuron] = field.sign()

    def run(device):
        parts = torch.arange(size + 1) * size, torch.empty(0, dtype=torch.int32), weights.view(1, -1), bias[None]
        network = flips.Network(*(part.to(device) for part in parts))
        return flips.descend(network, state[None].int().to(device), potential[None].clone().to(device), step)[:2]

    assert (expected_state != state).any()
    same([expected_state[None].int(), expected_potential[None]], elsewhere(run), atol=1e-9)


@triton_only
@pytest.mark.parametrize(("step", "share"), [(1, 1), (0.4, 1), (1, 0.1), (1, 0)])
def test_binary_sweeps(elsewhere, step, share):
    weights = torch.randn((37, 37), generator=seeded())
    bias = torch.randn((37, 2), generator=seeded(1)).T
    weights *= torch.rand((37, 37), generator=seeded(2)) < share

    def run(device):
        energy = hm.BinaryEnergy(weights, bias, device=device)
        solution = hm.minimize(energy, hm.Hopfield(step=step, iterations=2))
        return solution.state, solution.converged, solution.graded

    same(run("cpu"), elsewhere(run), atol=1e-9)


def test_proximity(elsewhere):
    shapes = (2, 3, 2, 3), (2, 3, 2, 3), (2, 70, 4, 3)
    probes, sharpness, targets = (torch.rand(shape, generator=seeded(seed)) for seed, shape in enumerate(shapes))

    def run(device):
        scores = proximity.overlap(probes.to(device), sharpness.to(device), targets.to(device))
        few, many = probes.view(2, -1, 3).to(device), targets.view(2, -1, 3).repeat(1, 2, 1).to(device)
        return scores, proximity.nearest(many, few), proximity.nearest_few(few, many), proximity.nearest_few(few, few)

    same(run("cpu"), elsewhere(run), atol=1e-5)


@triton_only
@pytest.mark.parametrize("gate", [None, 0.3, 1e20])
@pytest.mark.parametrize("maximize", [False, True])
def test_assignment(elsewhere, gate, maximize):
    cost = torch.rand((6, 7, 5), generator=seeded(), dtype=torch.float64)
    forbidden = -torch.inf if maximize else torch.inf
    cost[1, :, 1:3], cost[2, 0, 0], cost[3, :2, 1:] = forbidden, torch.nan, forbidden
    cost[4] *= 1e308 / 8
    gate = gate and gate * (-1 if maximize else 1)
    options = {"rows": torch.tensor([7, 7, 4, 4, 5, 9]), "columns": torch.tensor([5, 5, 5, 5, 5, 0])}

    def run(device):
        found = hm.linear_assignment(
            cost, maximize=maximize, unmatched_cost=gate, strict=False, device=device, **options
        )
        status = found.status.clone()
        if status[4] == hm.Status.ROUNDED:  # A GPU cannot vouch for a small gate beside costs of 1e307.
            status[4] = hm.Status.OPTIMAL
        return found.assignment, status, found.cost

    same(run("cpu"), elsewhere(run), rtol=1e-12)


def test_assignment_of_integers_with_ties(elsewhere):
    small = torch.randint(0, 3, (3, 9, 9), generator=seeded())
    cost = small.clone()
    cost[2] += 2**60  # The same optimum, in costs that float64 cannot tell apart.

    assignment = elsewhere(lambda device: hm.linear_assignment(cost, device=device).assignment)
    for matrix, columns in zip(small.numpy(), assignment.tolist(), strict=True):
        assert sorted(columns) == list(range(9))
        assert matrix[range(9), columns].sum() == matrix[linear_sum_assignment(matrix)].sum()


@triton_only
@pytest.mark.parametrize(("form", "size"), [("symmetric", 6), ("asymmetric", 35), ("dense", 6), ("sparse", 6)])
def test_annealing_chains(elsewhere, form, size):
    """With the same noise, every back end makes the same moves."""
    first, second = (torch.randint(0, 2, (2, size, size), generator=seeded()) * 2 - 1) * (1 - torch.eye(size))
    held = torch.arange(size).expand(1, 2, size) % 7 >= 4
    noise = torch.rand(9000, generator=seeded()) * 3

    def run(device):
        if form in ("dense", "sparse"):
            search = hm.BinaryEnergy(
                first.to_sparse() if form == "sparse" else first, second[0], device=device
            ).search()
        else:
            distance = second.triu() + second.triu().T if form == "symmetric" else second
            search = hm.MatchingEnergy.from_qap(first, distance, unary=first * 0.37, device=device).search()
        start = search.state if form in ("dense", "sparse") else torch.arange(size, dtype=torch.int32, device=device)
        state = start.repeat(2, 1)[None]
        heat = torch.full((1, 2), 4, dtype=torch.float64, device=device)
        chains = Chains(state, state.clone(), heat * torch.inf, heat)
        return search.advance(chains, Segment(held.to(device), noise.to(device), 24 // size + 1, 0.3, 0.9, 0.1, 7))

    ours = run("cpu")
    assert ours.temperature[0, 0] != ours.temperature[0, 1] or not torch.equal(*ours.state[0])
    same(ours, elsewhere(run), atol=1e-4)


@pytest.mark.parametrize(
    ("form", "rows", "columns", "optional"),
    [("graphs", 4, 3, False), ("sparse", 5, 11, True), ("dense", 4, 3, False), ("qap", 3, 130, True)],
)
def test_annealing_chains_of_exchanges(elsewhere, form, rows, columns, optional):
    """A batch of two, with forbidden pairs, held rows, directed edges and terms that are listed twice."""
    random = seeded()
    unary = torch.rand((2, rows, columns), generator=random, dtype=torch.float64)
    unary[:, 0, 1] = torch.inf
    first, second = (torch.rand((2, size, size), generator=random).sub(0.3).relu() for size in (rows, columns))
    pairs = (torch.rand((100, 4), generator=random) * torch.tensor([rows, columns] * 2)).long().repeat(2, 1)
    costs, noise = torch.randn((2, 200), generator=random), torch.rand(9000, generator=random) * 3
    held = torch.arange(2 * rows).view(2, 1, rows) % 5 == 4

    def run(device):
        options = {"unary": unary, "device": device, "row_null": 0.4 if optional else None}
        if form in ("sparse", "dense"):
            energy = hm.MatchingEnergy.from_pairs(pairs=pairs, costs=costs, **options)
        else:
            build = hm.MatchingEnergy.from_qap if form == "qap" else hm.MatchingEnergy.from_graphs
            energy = build(first, second, **options)
        state = torch.arange(rows, dtype=torch.int32, device=device).repeat(2, 1, 1)
        state[state >= columns] = -1
        heat = torch.full((2, 1), 0.8, dtype=torch.float64, device=device)
        chains = Chains(state, state.clone(), heat * torch.inf, heat)
        segment = Segment(held.to(device), noise.to(device), 2, 0.3, 0.9, 0.1, 7)
        return exchange.anneal(energy._problem, chains, segment)

    ours = run("cpu")
    assert (ours.state[..., :3] != torch.arange(3)).any()
    same(ours, elsewhere(run), atol=1e-9)


def test_resection(elsewhere):
    model = torch.rand((17, 3), generator=seeded(), dtype=torch.float64) + torch.tensor([-0.5, -0.5, 2])
    one, two = model[1:3] - model[0]
    probes = (model[3:] - model[0]) @ torch.stack([one, two, torch.linalg.cross(one, two)]).inverse()
    raster = Raster.of(model[:, :2] / model[:, 2:], torch.full((17,), 0.1), 0.001)
    rays = torch.nn.functional.normalize(model[:4])
    lists = torch.stack([rays.roll(1, 0), rays, rays.where(torch.arange(4)[:, None] < 3, torch.nan)])
    groups = torch.tensor([[1, 1, 2], [1, 1, 1], [0, 0, 1], [1, 2, 0]], dtype=torch.int32)
    sides = torch.stack([torch.pdist(model[4:7]), torch.pdist(model[:3])]).square()
    probes = torch.stack([-probes, probes])

    def run(device):
        tensors = (tensor.to(device) for tensor in (rays, groups, lists, sides, probes, raster.worth))
        return [resection.best_poses(resection.Trial(*tensors, raster.origin, raster.cells, 0.99999, 40))]

    ours = run("cpu")
    assert (ours[0].argmax(), ours[0].max() % 2**16 >> 2) == (1, 2)  # Each anchor lies on its own ray.
    same([ours[0] >> 16], [elsewhere(run)[0] >> 16], atol=2)
