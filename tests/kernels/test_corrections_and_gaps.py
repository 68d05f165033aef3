"""The kernels that align a stereo pair and fill its gaps: against independent answers, and on every back end."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from torch.testing import assert_close

from hopmatch.stereo import correction, fast
from hopmatch.stereo.view import views_of
from hopmatch_kernels import features
from hopmatch_kernels.backends import use_backend
from hopmatch_kernels.calibrate import Lattice, calibrate
from hopmatch_kernels.cross_check import NONE, Checked, Demands, cross_check
from hopmatch_kernels.gaps import fill_gaps
from hopmatch_kernels.paths import Peaks, strongest_in_both_views
from hopmatch_kernels.probes import Probes, Search, probe
from hopmatch_kernels.resample import BLUR_STEPS, NODE_STEPS, SPACING, Field, resample
from hopmatch_kernels.volume import Census


def same(first, second, tolerance=0):
    for ours, theirs in zip(first, second, strict=True):
        assert_close(ours, theirs, check_device=False, equal_nan=True, rtol=tolerance, atol=tolerance)


def integers(low, high, shape, dtype, seed=0):
    return torch.randint(low, high, shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def moved_views(bands, offset):
    left = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(1, bands, 30, 110)), (0, 0, 1.2, 1.2))
    right = 3 * ndimage.shift(left, (0, 0, offset, -6.3), mode="grid-wrap") + 5
    left[..., 9, 55] = np.nan
    return views_of(torch.tensor(left), torch.tensor(right))


@pytest.mark.parametrize("offset", [-3.3, 0, 1.5])
def test_probes_find_a_known_shift(offset):
    left, right = moved_views(1, offset)
    found = probe((left.codes, right.codes), (left.guide, right.guide), Search(1, 3, 0, 16, 8))
    assert found.precision[0, 1] == 0  # It holds the hole.
    assert found.offset[0, ::2].tolist() == pytest.approx([offset] * 2, abs=0.08)


@pytest.mark.parametrize(("bands", "search"), [(3, Search(1, 3, -3, 70, 8)), (1, Search(2, 2, 30, 5, 2))])
def test_probes(elsewhere, bands, search):
    left, right = moved_views(bands, 1.3)

    def run(device):
        codes = left.codes.to(device), right.codes.to(device)
        return probe(codes, (left.guide.to(device), right.guide.to(device)), search)

    same(run("cpu"), elsewhere(run), 1e-9)


def bowed(x, y):
    return 2 + 0.004 * x - 0.002 * y + 6e-6 * (x - 300) ** 2


def scattered_probes():
    """A third of the first item's are false, all of the second's, and the third has none."""
    random = np.random.default_rng(0)
    x, y = random.uniform(0, 600, (2, 3, 150))
    is_false = random.random((3, 150)) < np.array([[0.33], [1], [1]])
    offset = np.where(is_false, random.uniform(-8, 8, x.shape), bowed(x, y) + random.normal(0, 0.1, x.shape))
    fields = x, y, offset, np.full(x.shape, 900), random.integers(1, 20, x.shape), random.uniform(1, 9, x.shape)
    return Probes(*torch.tensor(np.stack(fields) * np.array([[1], [1], [0]])))


def test_calibration(elsewhere):
    def run(device):
        probes = Probes(*(field.to(device) for field in scattered_probes()))
        return calibrate(probes, correction._FIT, correction._BLUR, Lattice(600, 600, 10, -20, 10, 11))

    nodes, found, blur = run("cpu")
    y, x = np.mgrid[:10, :11] * SPACING
    assert np.abs(nodes[0].numpy() / NODE_STEPS - bowed(x - 20, y + 10)).max() < 0.1
    assert found.tolist() == [True, False, False]
    assert not nodes[1:].any()
    assert blur[0] > blur[2] == 0
    same((nodes, found, blur), elsewhere(run))


def test_resampling_against_scipy():
    image = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(40, 70)), 2).astype(np.float32)
    tensor = torch.tensor(image)[None, None]
    field = Field(torch.full((1, 2, 3), int(2.25 * NODE_STEPS), dtype=torch.int32), 0, 0)
    moved = resample(tensor, torch.zeros(1, dtype=torch.int32), field)[0, 0].numpy()
    assert np.abs(moved - ndimage.shift(image, (-2.25, 0)))[4:-8].max() < 0.02 * image.std()
    blurred = resample(tensor, torch.tensor([BLUR_STEPS // 4], dtype=torch.int32), None)[0, 0].numpy()
    assert np.allclose(blurred, ndimage.convolve(image, np.outer([1, 2, 1], [1, 2, 1]) / 16, mode="nearest"), atol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "bands", "interleaved", "moved"),
    [(torch.uint8, 3, True, True), (torch.uint16, 1, False, False), (torch.float32, 2, False, True)],
)
def test_resampling(elsewhere, dtype, bands, interleaved, moved):
    image = integers(0, 256, (2, bands, 4, 37), dtype)
    if dtype.is_floating_point:
        image[:, 0, 1, 2] = torch.nan
        image[:, 1, 3, 20] = torch.inf
    image = image.contiguous(memory_format=torch.channels_last) if interleaved else image
    nodes = integers(-700, 700, (2, 3, 3), torch.int32)

    def run(device):
        field = Field(nodes.to(device), -62, -90) if moved else None
        return [resample(image.to(device), torch.tensor([0, 19], dtype=torch.int32).to(device), field).float()]

    same(run("cpu"), elsewhere(run))


@pytest.mark.parametrize("cell", [1, 2])
def test_the_cross_check(elsewhere, cell):
    cells = 2, 3, 37
    codes = integers(0, 99, (2, 2, 2 * cell + 1, 36 * cell + 1), torch.int32)
    codes = codes.masked_fill(codes < 5, features.HOLE).masked_fill(codes > 90, features.FLAT)
    labels = integers(0, 4, (2, *cells), torch.int16)
    margin = integers(0, 60, cells, torch.uint8)

    def run(device):
        peaks = Peaks(labels[0].to(device), labels[0].to(device), margin.to(device))
        return cross_check(peaks, labels[1].to(device), *codes.to(device), -1, cell, Demands(40, 90, 20))

    ours = run("cpu")
    assert 0 < ours.support.count_nonzero() < (ours.labels != NONE).sum() < margin.numel()
    same(ours, elsewhere(run))


def test_a_gap_takes_the_label_of_its_own_colour():
    labels = torch.full((1, 5, 9), 8, dtype=torch.int16)
    labels[:, :2] = 3
    labels[:, 2:, 3:6] = NONE
    guide = torch.where(labels == 8, 200, 50).byte()[:, None]
    checked = Checked(labels, (labels != NONE).byte())
    filled = fill_gaps(checked, labels * 0, torch.full_like(labels, 8), guide, 0, 1, fast.PRICES)
    assert torch.equal(filled, labels.masked_fill(labels == NONE, 3))


@pytest.mark.parametrize(("cell", "bands", "rows", "columns"), [(2, 3, 3, 19), (1, 1, 2, 5)])
def test_gaps(elsewhere, cell, bands, rows, columns):
    check_gaps(elsewhere, cell, bands, rows, columns)


@pytest.mark.cuda
def test_gaps_in_a_tall_view():
    check_gaps(lambda run: run("cuda"), 2, 3, 70, 9)


def check_gaps(elsewhere, cell, bands, rows, columns):
    guesses, right_labels = integers(0, 12, (2, 2, rows, columns), torch.int16)
    draws = integers(0, 10, guesses.shape, torch.uint8, seed=1)
    draws[1] *= torch.arange(rows)[:, None] == 1
    guide = integers(0, 90, (2, bands, (rows - 1) * cell + 1, (columns - 1) * cell + 1), torch.uint8)

    def run(device):
        checked = Checked(guesses.masked_fill(draws < 7, NONE).to(device), (draws * (draws > 7)).to(device))
        return [
            fill_gaps(checked, guesses.to(device), right_labels.to(device), guide.to(device), -2, cell, fast.PRICES)
        ]

    same(run("cpu"), elsewhere(run))


@pytest.mark.parametrize(("height", "width", "low", "labels"), [(1, 1, 0, 1), (19, 75, -140, 300), (26, 9, 3, 17)])
def test_messages_in_both_views_equal_the_reference(height, width, low, labels):
    codes = integers(0, 126 << 16, (2, 2, height, width), torch.int32)
    codes = codes.masked_fill(codes % 20 == 0, features.HOLE).masked_fill(codes % 20 == 1, features.FLAT)
    guides = tuple(integers(0, 60, (2, 2, 1, height, width), torch.uint8))
    arguments = Census(*codes, -1, low, labels, 7, 11), guides, 2, fast.PENALTIES
    peaks, right_labels = strongest_in_both_views(*arguments)
    with use_backend("reference"):
        plain_peaks, plain_labels = strongest_in_both_views(*arguments)
    same((*peaks, right_labels), (*plain_peaks, plain_labels))
