"""The work in a batch, and not its length, decides between the CPU and a GPU."""

import numpy as np
import pytest
import torch

import hopmatch as hm
from hopmatch import _arrays
from hopmatch.assignment.placement import suits_a_gpu
from hopmatch_kernels import assignment as kernels


@pytest.mark.parametrize(
    ("shape", "gated", "expected"),
    [
        ((208, 300, 300), False, True),
        ((8, 1000, 1000), False, True),
        ((2, 900, 20), False, True),
        ((2, 900, 20), True, False),
        ((16, 100, 100), False, False),
        ((1, 5000, 5000), False, False),
        ((100, 10, 9000), False, False),
    ],
)
def test_a_gpu_takes_wide_steps_or_few_of_them(shape, gated, expected):
    assert suits_a_gpu(*shape, gated=gated) == expected


@pytest.mark.parametrize(("shape", "asks"), [((4, 500, 1024), True), ((1, 1500, 1500), False), ((16, 15, 9000), False)])
def test_arrays_seek_a_gpu_only_if_it_would_solve_them(shape, asks, monkeypatch):
    asked = []
    monkeypatch.setattr(_arrays, "gpu_is_usable", lambda: asked.append(True))
    hm.linear_assignment(np.zeros(shape, np.float32))
    assert bool(asked) == asks


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("shape", "strict", "place"),
    [((2, 100, 8), True, "cuda"), ((16, 70, 70), True, "cpu"), ((1, 70, 70), False, "cuda")],
)
def test_where_cuda_tensors_are_solved(shape, strict, place, monkeypatch):
    places, solve = [], kernels.solve
    monkeypatch.setattr(kernels, "solve", lambda task: places.append(task.cost.device.type) or solve(task))
    cost = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    found = hm.linear_assignment(cost.cuda(), strict=strict)
    assert places == [place]
    assert found.assignment.is_cuda
    assert torch.equal(found.assignment.cpu(), hm.linear_assignment(cost).assignment)
