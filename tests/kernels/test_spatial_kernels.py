"""The spatial matcher's kernels: Numba against brute force, and Triton against Numba."""

import itertools

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from torch.testing import assert_close

from hopmatch_kernels import links, nearby, proximity, turns
from hopmatch_kernels.backends import map_tensors
from hopmatch_kernels.links import SLOTS
from tests.networks import LINKS, agreement, energy, field, random_networks, random_states

with_triton = pytest.mark.parametrize(
    "elsewhere", ["interpreter", pytest.param("gpu", marks=pytest.mark.cuda)], indirect=True
)
AXES_AND_FRAMES = [(2, True), (3, False), (3, True), (2, False)]


def floats(values):
    return torch.tensor(np.asarray(values), dtype=torch.float32)


def same(ours, theirs, tolerance=1e-4):
    """Integers must be equal."""
    for part, other in zip(ours, theirs, strict=True):
        allowed = tolerance if part.is_floating_point() else 0
        assert_close(part, other.cpu(), rtol=allowed, atol=allowed)


@pytest.mark.parametrize(("axes", "frames"), AXES_AND_FRAMES[:2])
def test_fields_follow_the_formula(axes, frames):
    neurons = random_networks(2, 7, 10, axes, frames)
    states = random_states(neurons, 4)
    found = links.fields(neurons, LINKS, states)
    for item, row, slot in np.ndindex(found.shape):
        assert found[item, row, slot] == pytest.approx(field(neurons, item // 2, states[item], row, slot), abs=1e-5)


@pytest.mark.parametrize(("axes", "frames"), AXES_AND_FRAMES[:2])
def test_sweeps_descend_to_a_local_minimum(axes, frames):
    neurons = random_networks(3, 9, 8, axes, frames)
    states = random_states(neurons, 3)
    energies = [[energy(neurons, item, states[item]) for item in range(3)]]
    for _ in range(20):
        can_move = links.sweep(neurons, LINKS, states, 1)
        energies.append([energy(neurons, item, states[item]) for item in range(3)])
        assert_array_equal(np.sign(np.subtract(*energies[-2:])), can_move)
        if not can_move.any():
            break
    assert len(energies) > 3

    for item, state in enumerate(states):
        for row, slot in itertools.product(range(9), range(-1, SLOTS)):
            column = neurons.column[item, row, slot] if slot >= 0 else -1
            moved = state.masked_fill(state == column, -1)
            moved[row] = column
            if column >= 0 and column in state:  # A holder gives way only to a neuron that beats its own row's winner.
                winner = neurons.column[item, row].tolist().index(state[row]) if state[row] >= 0 else None
                present = 0 if winner is None else field(neurons, item, state, row, winner)
                if field(neurons, item, state, row, slot) >= present:
                    continue
            assert energy(neurons, item, moved) >= energies[-1][item] - links.LEAST_GAIN


def test_seeds_follow_the_formula():
    neurons = random_networks(1, 6, 9, 2, True)
    column = neurons.column[0].numpy()
    output = np.random.default_rng(0).random(column.shape) * (column >= 0)
    cells = list(np.ndindex(column.shape))
    agrees = np.reshape([agreement(neurons, 0, one, other) for one in cells for other in cells], column.shape * 2)
    is_other = (column[:, :, None, None] != column) & ~np.eye(6, dtype=bool)[:, None, :, None]
    support = output * (1 + (agrees * output * is_other).max(3).sum(2))
    expected = []
    for _ in range(5):
        expected.append(support.argmax())
        support *= (1 - agrees[cells[expected[-1]]]) ** 4
    assert links.seeds(neurons, LINKS, floats(output)[None], 5)[0].tolist() == expected


def settled(neurons, start, sweeps, device):
    neurons = map_tensors(neurons, device)
    state = start.to(device, copy=True)
    return state, links.sweep(neurons, LINKS, state, sweeps), links.fields(neurons, LINKS, state)


@with_triton
@pytest.mark.parametrize(("rows", "columns", "axes", "frames"), [(5, 4, 2, True), (3, 11, 3, False), (1, 1, 2, False)])
def test_triton_sweeps_small_networks(elsewhere, rows, columns, axes, frames):
    neurons = random_networks(1, rows, columns, axes, frames)
    start = random_states(neurons, 2)
    start[1, 0] = columns  # Not a candidate.
    ours = settled(neurons, start, 2, "cpu")
    assert not torch.equal(ours[0], start)
    same(ours, elsewhere(lambda device: settled(neurons, start, 2, device)))


@pytest.mark.cuda
@pytest.mark.parametrize(("axes", "frames"), AXES_AND_FRAMES)
@pytest.mark.parametrize("sweeps", [0, 1, 50])
def test_triton_sweeps_crowded_networks(monkeypatch, axes, frames, sweeps):
    """Each program takes several networks, and each kind of part serves runs of another length."""
    monkeypatch.setattr("hopmatch_kernels.links.cuda._MOST_HOLDERS", 200)
    neurons = random_networks(4, 70, 45, axes, frames)
    neurons = neurons._replace(
        neighbour=neurons.neighbour[:1], target=neurons.target[:2], unit=neurons.unit[:2], noise=neurons.noise.repeat(2)
    )
    start = random_states(neurons, 8)
    same(settled(neurons, start, sweeps, "cpu"), settled(neurons, start, sweeps, "cuda"))


def picked(neurons, count, device):
    output = torch.rand(neurons.cost.shape, generator=torch.Generator().manual_seed(0)) * (neurons.column >= 0)
    return [links.seeds(map_tensors(neurons, device), LINKS, output.to(device), count)]


@with_triton
@pytest.mark.parametrize(("batch", "rows", "columns", "count"), [(2, 3, 9, 4), (1, 1, 1, 3)])
def test_triton_picks_seeds(elsewhere, batch, rows, columns, count):
    neurons = random_networks(batch, rows, columns, 2, True)
    same(picked(neurons, count, "cpu"), elsewhere(lambda device: picked(neurons, count, device)))


@pytest.mark.cuda
@pytest.mark.parametrize(("axes", "frames"), AXES_AND_FRAMES[:3])
def test_triton_picks_seeds_among_many(axes, frames):
    neurons = random_networks(2, 70, 45, axes, frames)
    same(picked(neurons, 9, "cpu"), picked(neurons, 9, "cuda"))


def random_points(batch, motions, rows, columns, axes):
    """The arguments of `candidates` without its odds. Of several rows or columns, the last is padding."""
    random = np.random.default_rng(0)
    doubt = random.uniform(1, 2, (batch, rows))
    room = random.uniform(0.2, 0.4, (batch, columns))
    doubt[-1, 1:][-1:] = 0
    room[-1, 1:][-1:] = 0
    probes = floats(random.random((batch, motions, rows, 1, axes)))
    leverage = floats(random.random((batch, motions, rows)))
    noise = floats(random.uniform(0.02, 0.05, (batch, motions)))
    position = floats(random.random((batch, axes, columns)))
    unit = floats(random.uniform(0.5, 2, (batch, columns)))
    no_floats, no_words = torch.empty(batch, 0, 0), torch.empty(batch, 0, 0, dtype=torch.int32)
    alike = random.random((batch, 1, rows, max(columns, 5))).argsort()[..., :5]
    return (
        nearby.Rows(probes, leverage, floats(doubt), noise),
        floats(random.uniform(0.2, 0.4, (batch, motions, rows))),
        nearby.Columns(position, unit, floats(room), no_floats),
        nearby.Shapes(no_words, no_floats, no_words, no_floats),
        torch.tensor(np.where(alike < columns - 1, alike, -1), dtype=torch.int32),
        floats(random.random((batch, 5))),
    )


@pytest.mark.parametrize("axes", [2, 3])
def test_passing_over_far_tiles_loses_no_candidate(axes):
    rows, spacing, columns, *others = random_points(2, 2, 150, 1300, axes)
    rows = rows._replace(probes=2 * rows.probes - 0.5)
    odds = nearby.Odds(tail=4, reach=10, dimensions=axes)
    column, _, remoteness = nearby.candidates(rows, spacing, columns, *others, odds)
    distance = (rows.probes.mT - columns.position[:, None, None]).square().sum(3)
    variance = columns.unit[:, None, None] ** 2 * rows.doubt[:, None, :, None] + rows.leverage[..., None]
    error = distance / (variance * rows.noise[..., None, None] ** 2)
    least, nearest = error.where(columns.room[:, None, None] > 0, torch.inf).topk(SLOTS, largest=False)
    assert_array_equal(column[:, :, :-1], nearest.where(least < 10, -1)[:, :, :-1])
    assert_allclose(remoteness[:, :, :-1], (distance / columns.room[:, None, None] ** 2).amin(3)[:, :, :-1], rtol=1e-5)


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("is_listed", [False, True])
def test_points_list_their_nearest_at_the_odds_of_a_t_distribution(axes, is_listed):
    given = rows, spacing, columns, _, alike, worth = random_points(2, 2, 4, 150, axes)
    odds = nearby.Odds(tail=4, reach=40, dimensions=axes, toll=0.5, is_listed=is_listed)
    column, cost, remoteness = nearby.candidates(*given, odds)
    assert (column[1, :, -1] == -1).all()
    assert (column >= 0).sum() > 8
    for b, h, i in np.argwhere(np.broadcast_to(rows.doubt[:, None] > 0, spacing.shape)):
        offset = (columns.position[b].T - rows.probes[b, h, i]).numpy()
        distance = np.square(offset).sum(1)
        variance = (rows.noise[b, h] ** 2 * (columns.unit[b] ** 2 * rows.doubt[b, i] + rows.leverage[b, h, i])).numpy()
        ranks = alike[b, 0, i].tolist()
        allowed = (distance < 40 * variance) & (columns.room[b] > 0).numpy()
        nearest = [k for k in np.argsort(distance / variance) if allowed[k] and (k in ranks or not is_listed)][:SLOTS]
        assert column[b, h, i].tolist() == nearest + [-1] * (SLOTS - len(nearest))
        assert cost[b, h, i, len(nearest) :].isposinf().all()
        for slot, k in enumerate(nearest):
            density = stats.multivariate_t(np.zeros(axes), df=4).logpdf
            peak = axes * np.log(float(min(columns.room[b, k], spacing[b, h, i])) / (2 * variance[k] ** 0.5))
            gain = peak + density(offset[k] / variance[k] ** 0.5) - density(0 * offset[k])
            gain += float(worth[b, ranks.index(k)]) if k in ranks else 0
            assert cost[b, h, i, slot] == pytest.approx(0.5 - gain, abs=1e-4)
        least = 0 if is_listed else (torch.from_numpy(distance) / columns.room[b] ** 2).min()
        assert remoteness[b, h, i] == pytest.approx(float(least), rel=1e-5)


def square(view=0.0, tint=np.nan):
    """The mask and the record of a square of side 2, with 8 x 4 samples. The image shows |x|, |y| < 1 / `view`."""
    x, y = np.meshgrid(np.arange(-7, 8, 2) / 8, np.arange(-3, 4, 2) / 4)
    record = [*x.ravel(), *y.ravel(), view, 0, 0, 0, view, 0, 1, 0, 0, 1, tint, 0, 0, 0, 0, 0]
    return torch.full((1, 1, nearby.MASK), -1, dtype=torch.int32), floats([[record]])


@pytest.mark.parametrize(
    ("shift", "scale", "row", "column", "slack", "expected"),
    [
        (0, 1, {}, {}, 0, -1),
        (1, 1, {}, {}, 0, -1 / 3),
        (0, 2, {}, {}, 0, -1 / 4),
        (2.5, 1, {}, {}, 0, 0),
        (2, 1, {}, {}, 1, -1 / 3),
        (1, 1, {"view": 1}, {"view": 1}, 0, -2 / 3),  # The halves that stick out count a quarter: shares of 0.8.
        (0, 1, {"tint": 0.5}, {"tint": 0}, 0, -1.5),
        (0, 1, {"tint": 9}, {"tint": 0}, 0, 0),
    ],
)
def test_squares_pay_for_their_overlap_and_colour(shift, scale, row, column, slack, expected):
    probes = floats([[shift, 0], [shift + scale, 0], [shift, scale]]).view(1, 1, 1, 3, 2)
    one = torch.ones(1, 1)
    rows = nearby.Rows(probes, 0 * one[None], one, one)
    columns = nearby.Columns(torch.zeros(1, 2, 1), one, one, floats([[[2], [1]]]))
    shapes = nearby.Shapes(*square(**row), *square(**column))
    odds = nearby.Odds(tail=4, reach=3, dimensions=2, slack=slack, overlap=1, most_place=0, tint=1)
    unranked = torch.empty(1, 1, 1, 0, dtype=torch.int32), torch.empty(1, 0)
    _, cost, _ = nearby.candidates(rows, one[None], columns, shapes, *unranked, odds)
    assert cost[0, 0, 0, 0] == pytest.approx(expected, abs=1e-6)


def random_regions(batch, motions, rows, columns):
    """As `random_points`. The masks are noise, some motions mirror, and some regions have no colour."""
    placed, spacing, other, _, alike, worth = random_points(batch, motions, rows, columns, 2)
    random = np.random.default_rng(1)
    ends = placed.probes + floats(random.normal(0, 0.3, (batch, motions, rows, 2, 2)))
    shapes = []
    for count in rows, columns:
        records = random.uniform(-1, 1, (batch, count, nearby.RECORD))
        records[..., nearby.INVERSE : nearby.TINT] += 3, 0, 0, 3
        records[:, 1::3, nearby.TINT :] = np.nan
        shapes += torch.tensor(random.integers(-(2**31), 2**31, (batch, count, nearby.MASK))).int(), floats(records)
    extent = floats(random.uniform(0.05, 0.2, (batch, 2, columns))) * (other.room[:, None] > 0)
    placed = placed._replace(probes=torch.cat([placed.probes, ends], 3))
    alike = torch.cat([alike, alike.flip(3)], 1)
    return placed, spacing, other._replace(extent=extent), nearby.Shapes(*shapes), alike, worth


@with_triton
@pytest.mark.parametrize(
    ("kind", "sizes", "is_listed"),
    [
        (random_points, (2, 2, 2, 131, 3), False),
        (random_points, (1, 1, 1, 1, 2), False),
        (random_points, (2, 1, 3, 9, 2), True),
        (random_regions, (2, 2, 2, 37), False),
        (random_regions, (2, 1, 2, 9), True),
    ],
)
def test_triton_lists_candidates(elsewhere, kind, sizes, is_listed):
    given = kind(*sizes)
    reach = 3 if kind is random_regions and not is_listed else 300
    odds = nearby.Odds(4, reach, 2, toll=3, slack=1, overlap=8, most_place=1, tint=1.6, is_listed=is_listed)
    ours = nearby.candidates(*given, odds)
    assert (ours[0] >= 0).any()
    same(ours, elsewhere(lambda device: nearby.candidates(*map_tensors(given, device), odds)))


@pytest.mark.parametrize("axes", [2, 3])
def test_weighing_recovers_the_scale_of_a_t_distribution(axes):
    rows, _, columns, *_ = random_points(1, 2, 4000, 4000, axes)
    state = torch.randperm(4000, generator=torch.Generator().manual_seed(0)).int().repeat(1, 2, 1)
    state[:, :, 1::2] = -1
    spread = columns.unit[0, state] ** 2 * rows.doubt
    draws = stats.multivariate_t(np.zeros(axes), df=nearby.WEIGHING_TAIL, seed=0).rvs((2, 4000))
    offset = floats(draws) * ((spread + rows.leverage).sqrt() * floats([[0.01], [1e-4]]))[..., None]
    partner = columns.position[0].T[state]
    rows = rows._replace(probes=(partner + offset)[:, :, :, None])
    target, weight, noise = nearby.weigh(rows, columns, state, floats([0.002]))
    assert_allclose(noise[0], [0.01, 0.002], rtol=0.05)  # The second is the floor.
    assert torch.equal(target[state >= 0], partner[state >= 0])
    assert torch.equal(weight > 0, state >= 0)
    trust = (weight * spread)[0, 0, ::2]
    size = np.linalg.norm(draws[0, ::2], axis=1)
    assert trust[size < 0.5].min() > 0.95
    assert trust[size > 10].max() < 0.05


@with_triton
@pytest.mark.parametrize("sizes", [(2, 2, 9, 5, 2), (1, 1, 259, 300, 3), (1, 2, 1, 1, 2)])
def test_triton_weighs(elsewhere, sizes):
    rows, spacing, columns, *_ = random_points(*sizes)
    state = torch.randint(-1, sizes[3], spacing.shape, generator=torch.Generator().manual_seed(0), dtype=torch.int32)
    state.masked_fill_(rows.doubt[:, None] == 0, -1)
    state[0, 1:] = -1
    rows.probes[:, :, 1:2] = torch.nan
    given = rows, columns, state, floats([0.01, 0.7][: len(state)])
    same(nearby.weigh(*given), elsewhere(lambda device: nearby.weigh(*map_tensors(given, device))))


def random_series(batch, count, rings, seed):
    series = np.random.default_rng(seed).normal(size=(batch, count, turns.HARMONICS, 2, rings))
    series[:, :, 0] *= [[1], [0]]
    return floats(series)


def test_correlation_is_that_of_the_turned_rings():
    rows, columns = random_series(2, 3, 4, 0), random_series(2, 19, 4, 1)
    phase = np.outer(np.arange(turns.HARMONICS), np.arange(turns.TURNS)) * 2 * np.pi / turns.TURNS
    waves = np.stack([np.cos(phase), -np.sin(phase)], 1)
    waves /= np.linalg.norm(waves, axis=2).max(1)[:, None, None]
    sampled, other = (np.einsum("bnhpr,hpt->bnrt", series, waves) for series in (rows, columns))
    sides = np.stack([sampled, sampled[..., -np.arange(turns.TURNS)]], 1)
    turned = np.stack([np.roll(sides, t, -1) for t in range(turns.TURNS)], -1)
    expected = np.einsum("bsnrat,bmra->bsnmt", turned, other)
    score, turn = turns.correlate(rows, columns)
    assert_allclose(score, expected.max(4), atol=1e-4)
    assert_array_equal(turn, expected.argmax(4))


@pytest.mark.parametrize(("batch", "rows", "columns", "rings"), [(1, 9, 33, 3), (2, 1, 1, 1)])
def test_correlation_on_other_back_ends(elsewhere, batch, rows, columns, rings):
    given = random_series(batch, rows, rings, 0), random_series(batch, columns, rings, 1)
    same(turns.correlate(*given), elsewhere(lambda device: turns.correlate(*map_tensors(given, device))))


@pytest.mark.parametrize("count", [1, 70])
def test_the_smallest_of_each_row(elsewhere, count):
    values = floats(np.random.default_rng(0).normal(0, 3, (20, count)))
    index, least = proximity.smallest(values)
    assert_array_equal(index[:, :count], values.numpy().argsort()[:, : proximity.FEW])
    assert_array_equal(least[:, :count], np.sort(values)[:, : proximity.FEW])
    same((index, least), elsewhere(lambda device: proximity.smallest(values.to(device))))


@pytest.mark.parametrize("sites", [1, 70, 1100])
def test_the_nearest_few_are_sorted_by_distance(sites):
    random = np.random.default_rng(0)
    queries, others = floats(random.random((2, 210, 3))), floats(random.random((2, sites, 3)))
    index, distance = proximity.nearest_few(queries, others)
    expected = np.linalg.norm(queries[:, :, None] - others[:, None], axis=3)
    assert_array_equal(index[..., :sites], expected.argsort()[..., : proximity.FEW])
    assert_allclose(distance[..., :sites], np.sort(expected)[..., : proximity.FEW], rtol=1e-6)
    assert distance[..., sites:].isposinf().all()
