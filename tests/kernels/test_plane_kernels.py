"""The kernels behind the network of planes, against independent answers and on every back end."""

import numpy as np
import pytest
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from hopmatch_kernels import plane_links, planes
from hopmatch_kernels.plane_links import UNREACHED, Links, reference
from hopmatch_kernels.planes import Measured, Pooling, Prices
from hopmatch_kernels.superpixels import AROUND, NOBODY, superpixels
from hopmatch_kernels.superpixels.reference import cells_of

WEIGHTS = 3.0, 3.0, 9.0, 1.0, 1.0, 1.0
PRICES = Prices(30, 15, 5, 1.5, 0.08, 3)
SHAPES = pytest.mark.parametrize("shape", [(2, 6, 9), (1, 1, 1), (1, 9, 270)])


def whole_numbers(low, high, shape, dtype=torch.float32):
    return torch.randint(low, high, shape, generator=torch.Generator().manual_seed(high)).to(dtype)


def scene(shape):
    """Features, their superpixels, and measurements over 20 labels from -3 on."""
    features = whole_numbers(0, 12, (shape[0], 6, *shape[1:]))
    features[:, 1], features[:, 0] = torch.tensor(np.indices(shape[1:]))
    cost, weight = whole_numbers(0, 47, (*shape, 32), torch.uint8), whole_numbers(0, 61, shape, torch.uint8)
    measured = Measured(cost, whole_numbers(0, 400, shape) / 32, weight, whole_numbers(-1, 20, shape), -3, 20)
    return features, superpixels(features, WEIGHTS, 2), measured


def network(shape):
    _, sites, _ = scene(shape)
    grid = sites.members.shape[:3]
    proposed = whole_numbers(-50, 50, (grid[0], 3, *grid[1:], 16)) / torch.tensor([90, 70, 2.1]).view(3, 1, 1, 1)
    colour = torch.nn.functional.pad(whole_numbers(1, 9, grid), (1, 1, 1, 1))
    around = [colour[:, 1 + dy : 1 + dy + grid[1], 1 + dx : 1 + dx + grid[2]] for dy, dx in AROUND]
    weight = torch.stack(around, 1) * colour[:, None, 1:-1, 1:-1]
    return proposed, whole_numbers(0, 99, (*grid, 16)), Links(weight, sites.centres, 6.0, 30.0)


def on(device, values):
    if isinstance(values, tuple):
        return getattr(values, "_make", tuple)(on(device, value) for value in values)
    return values.to(device) if isinstance(values, torch.Tensor) else values


def assert_same(run, elsewhere):
    for ours, theirs in zip(run("cpu"), elsewhere(run), strict=True):
        assert torch.equal(ours, theirs.cpu())


@SHAPES
def test_every_back_end_gives_the_same_bits(elsewhere, shape, request):
    if shape[2] > 100 and "interpreter" in request.node.name:
        pytest.skip("the interpreter takes a minute over it")
    features, sites, measured = scene(shape)
    proposed, cost, links = network(shape)
    start = whole_numbers(0, 50, cost.shape[:3], torch.int32).where(cost[..., 0] < 20, UNREACHED)
    length = links.weight.int().where(links.weight > 0, UNREACHED)

    def run(device):
        moments = planes.moments(*on(device, (sites, measured)), 4.0)
        present, centres = on(device, (proposed[..., 0].contiguous(), sites.centres))
        state = torch.zeros(cost.shape[:3], dtype=torch.int32, device=device)
        return [
            *superpixels(features.to(device), WEIGHTS, 1),
            moments,
            planes.refit(present, moments, centres, Pooling(1, 2, 0.7, 0.3, 8, 60)),
            planes.costs(*on(device, (proposed, sites.members, measured)), PRICES),
            plane_links.sweep(*on(device, (proposed, cost, links)), state),
            state,
            plane_links.nearest_source(*on(device, (start, length)), 3),
        ]

    assert_same(run, elsewhere)


@SHAPES
def test_superpixels_list_their_cells_and_lie_at_their_means(shape):
    features, (owner, members, centres), _ = scene(shape)
    rows, columns = cells_of(members)
    for b, y, x in np.ndindex(members.shape[:3]):
        cells = owner[b] == y * members.shape[2] + x
        listed = torch.stack([rows[b, y, x], columns[b, y, x]], 1)[members[b, y, x] != NOBODY]
        assert torch.equal(listed, cells.nonzero())
        assert not cells.any() or torch.allclose(centres[b, :, y, x], features[b][:, cells].mean(1))


def test_a_refit_in_which_all_sites_count_is_weighted_least_squares():
    _, sites, measured = scene((1, 9, 14))
    moments = planes.moments(sites, measured, 99.0)
    fitted = planes.refit(torch.zeros(1, 3, 3, 4), moments, sites.centres, Pooling(3, 1, 1e5, 0, 1e5, 0))
    y, x = np.indices((9, 14)).reshape(2, -1)
    root = measured.weight.flatten().double().sqrt().numpy()
    expected = np.linalg.lstsq(np.c_[x, y, np.ones(126)] * root[:, None], measured.position.flatten().numpy() * root)[0]
    assert np.allclose(fitted[0].flatten(1).T, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("label", "right", "expected"),
    [
        (4.25, -1, 10.5),  # Between the costs of labels 4 and 5.
        (4.25, 4, 10.5),
        (4.25, 7, 15),  # Hidden.
        (4.25, 1, 15.5),  # In front of what the right view sees.
        (17.0, -1, 15),  # Outside the right view.
        (-2.0, -1, 2 + 2),  # Outside the range.
    ],
)
def test_what_a_plane_pays_for_a_cell(label, right, expected):
    cost = (2 * torch.arange(20, dtype=torch.uint8) + 2).repeat(1, 1, 4, 1)
    measured = Measured(
        cost, torch.zeros(1, 1, 4), torch.zeros(1, 1, 4, dtype=torch.uint8), torch.full((1, 1, 4), float(right)), 0, 20
    )
    members = torch.full((1, 1, 1, 64), NOBODY, dtype=torch.uint8)
    members[..., 0] = 4 << 4 | 7  # The cell in row 0 and column 3.
    level = torch.tensor([0, 0, label]).view(1, 3, 1, 1, 1).repeat(1, 1, 1, 1, 16)
    assert (planes.costs(level, members, measured, PRICES) == expected).all()


def test_sweeps_end_where_no_single_move_lowers_a_field():
    proposed, cost, links = network((2, 19, 23))
    state = torch.zeros(cost.shape[:3], dtype=torch.int32)
    assert not all(plane_links.sweep(proposed, cost, links, state).any() for _ in range(50))
    field = reference.fields(proposed, cost, links, reference.winners(proposed, state))
    assert torch.equal(field.amin(3), field.gather(3, state.long()[..., None])[..., 0])


def test_the_nearest_source_is_dijkstras():
    weight = network((1, 30, 41))[2].weight
    rows, columns = weight.shape[2:]
    is_source = whole_numbers(0, 12, (1, rows, columns)) == 0
    length = weight.int().where(weight > 0, UNREACHED)
    found = plane_links.nearest_source(torch.where(is_source, 0, UNREACHED).int(), length, 99).flatten()
    link, y, x = weight[0].nonzero().T.numpy()
    site, offset = y * columns + x, np.array(AROUND)[link] @ (columns, 1)
    distance = dijkstra(coo_array((weight[0, link, y, x].numpy(), (site, site + offset))).tocsr())
    assert is_source.flatten()[found].all()
    assert np.array_equal(distance[found, np.arange(len(found))], distance[is_source.flatten()].min(0))
