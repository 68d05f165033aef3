import numpy as np
import pytest
import torch
from torch.testing import assert_close

from hopmatch_kernels import fills, patches

NAN = torch.nan


def here(function):
    return function("cpu")


def check_search(run, first, last):
    base, other = np.random.default_rng(0).integers(50, 76, (2, 7, 150))
    base[2, 72] = 255
    places = [(0, 0), (2, 145), (0, 70), (1, 30)]
    expected = []
    for y, x in places:
        patch = base[y : y + 5 : 2, x : x + 5]
        shifts = range(max(first, -x), min(last, 145 - x) + 1)
        costs = [abs(patch - other[y : y + 5 : 2, x + shift : x + shift + 5]).clip(max=17).sum() for shift in shifts]
        shift = shifts[np.argmin(costs)] if costs else shifts.start
        expected.append([shift, min(costs, default=255), abs(patch - 63).clip(max=17).sum() * (patch.max() < 255)])

    def search(device):
        images = (torch.tensor(image, dtype=torch.uint8, device=device) for image in (base, other))
        rows, columns = torch.tensor(places, device=device).T.contiguous()
        return torch.stack(patches.search(*images, rows, columns, first, last), 1)

    assert run(search).tolist() == expected


def check_fills(run, dtype):
    samples = torch.rand((6, 400), generator=torch.Generator().manual_seed(0), dtype=dtype)
    samples[0, :300], samples[0, 300:320], samples[0, 320:330] = -3.4e38, -9999, 65535
    samples[1, :9], samples[1, 9] = NAN, -9999  # One sample is no fill,
    samples[2, :50] = -500  # nor is a small number,
    samples[3] = 5000 * (samples[3] * 9).round()  # nor the end of a scale.
    samples[4] = NAN
    samples[5] = -3.4e38
    expected = torch.tensor([[-9999, 65535]] + [[NAN, NAN]] * 4 + [[-3.4e38, NAN]], dtype=dtype)
    is_fill = torch.zeros((6, 400), dtype=torch.bool)
    is_fill[0, :330] = is_fill[5] = True
    shape = 6, 2, 5, 40

    def blank(device):
        bounds = fills.bounds(samples.to(device))
        return bounds, *fills.blank(samples.view(shape).to(device), bounds)

    blanked = samples.masked_fill(is_fill, NAN).view(shape), is_fill.view(shape).any(1)
    assert_close(run(blank), (expected, *blanked), rtol=0, atol=0, equal_nan=True, check_device=False)


@pytest.mark.parametrize(("first", "last"), [(-200, 200), (-9, -3), (4, 4)])
def test_patches_against_brute_force(elsewhere, first, last):
    check_search(here, first, last)
    check_search(elsewhere, first, last)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_fills_are_told_from_data(elsewhere, dtype):
    check_fills(here, dtype)
    check_fills(elsewhere, dtype)
