"""Calls that never wait for the host can be captured in a CUDA graph, and replayed on other data."""

import pytest
import torch

import hopmatch as hm
from benchmarks.problems import stereo

pytestmark = [pytest.mark.cuda, pytest.mark.real_gpu]


def assert_replays(call, captured, fresh):
    """Capture `call` on one list of tensors. Replays on it and on another must each equal an ordinary call."""
    inputs = [tensor.cuda() for tensor in captured]
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        call(*inputs)  # Kernels are compiled and loaded before the capture.
    torch.cuda.current_stream().wait_stream(side)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = call(*inputs)

    replayed = []
    for values in fresh, captured:
        for tensor, value in zip(inputs, values, strict=True):
            tensor.copy_(value)
        graph.replay()
        replayed.append([output.clone() for output in outputs])
        expected = call(*(value.cuda() for value in values))
        torch.testing.assert_close(replayed[-1], expected, rtol=0, atol=0, equal_nan=True)
    assert not torch.equal(replayed[0][0], replayed[1][0])


def views(batch, height, width, labels, dtype):
    """Two different batches of pairs."""
    scene = stereo.generated(height, width, labels)
    pair = [
        torch.tensor(image).permute(2, 0, 1).to(dtype).repeat(batch, 1, 1, 1) for image in (scene.left, scene.right)
    ]
    return pair, [view.flip(2) for view in pair]


def maps(left, right, labels, preset, **options):
    match = hm.match_stereo(left, right, (0, labels - 1), preset, **options)
    return match.disparity, match.valid, match.confidence


@pytest.mark.parametrize("preset", ["fast", "accurate"])
@pytest.mark.parametrize(
    ("batch", "height", "width", "labels", "dtype"),
    [
        (1, 90, 131, 24, torch.uint8),
        (2, 90, 131, 24, torch.float32),
        (1, 90, 131, 24, torch.float64),
        (4, 440, 1024, 128, torch.uint8),  # So large that the call asks the driver how much memory is free.
    ],
)
def test_stereo_with_a_given_range(preset, batch, height, width, labels, dtype):
    assert_replays(lambda left, right: maps(left, right, labels, preset), *views(batch, height, width, labels, dtype))


def test_stereo_with_holes():
    def call(left, right):
        return maps(left, right, 24, "fast", masks=(left[:, 0] > 20, None), nodata=0)

    assert_replays(call, *views(1, 90, 131, 24, torch.uint8))


def problems(shape, seed):
    """Costs, a gate for each row, and a count of columns for each item."""
    random = torch.Generator().manual_seed(seed)
    cost = torch.rand(shape, generator=random)
    gates = torch.rand(shape[:2], generator=random) / 10
    return cost, gates, torch.randint(shape[2] + 1, shape[:1], generator=random)


@pytest.mark.parametrize("shape", [(1, 300, 300), (20, 30, 12)])
@pytest.mark.parametrize(
    "options",
    [
        pytest.param(lambda gates, counts: {}, id="plain"),
        pytest.param(lambda gates, counts: {"unmatched_cost": 0.9, "rows": 9, "maximize": True}, id="numbers"),
        pytest.param(lambda gates, counts: {"unmatched_cost": gates, "columns": counts}, id="tensors"),
    ],
)
def test_assignment_without_strict(shape, options):
    def call(cost, gates, counts):
        found = hm.linear_assignment(cost, strict=False, **options(gates, counts))
        return found.assignment, found.cost, found.status

    assert_replays(call, problems(shape, 0), problems(shape, 1))


def test_a_training_step_with_its_gradient():
    def call(cost, _, counts):
        cost = cost.half().requires_grad_()
        found = hm.linear_assignment(cost, columns=counts, strict=False)
        return torch.autograd.grad(found.cost.sum(), cost)

    assert_replays(call, problems((4, 20, 6), 0), problems((4, 20, 6), 1))
