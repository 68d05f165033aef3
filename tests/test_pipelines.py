"""hopmatch among other people's code."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
import torch

import hopmatch as hm
from benchmarks.problems import points, poses, regions, stereo

SCENE = stereo.generated(200, 301, 32)
LEFT, RIGHT = (torch.tensor(image).permute(2, 0, 1)[None].float() for image in (SCENE.left, SCENE.right))
COST = torch.rand((200, 30, 20), generator=torch.Generator().manual_seed(0))


def both(*_):
    return hm.match_stereo(LEFT, RIGHT, (0, 31)).disparity, hm.linear_assignment(COST).assignment


@pytest.mark.real_gpu
def test_compile_with_a_full_graph(device):
    def step(left, right, cost, columns):
        found = hm.linear_assignment(cost * 2, columns=columns, unmatched_cost=0.7, strict=False)
        return hm.match_stereo(left, right, (0, 31)).disparity + 1, found.assignment, found.cost

    inputs = [tensor.to(device, copy=True) for tensor in (LEFT, RIGHT, COST, torch.arange(200) % 21)]
    results = torch.compile(step, fullgraph=True, backend="aot_eager")(
        *inputs[:2], inputs[2].requires_grad_(), inputs[3]
    )
    torch.testing.assert_close(results, step(*inputs))
    assert torch.autograd.grad(results[2].sum(), inputs[2])[0].sum() == 2 * (results[1] >= 0).sum()


def test_opcheck(device):
    torch.library.opcheck(torch.ops.hopmatch.match_stereo, (LEFT.to(device), RIGHT.to(device), 0, 31, "fast"))
    torch.library.opcheck(torch.ops.hopmatch.linear_assignment, (COST.half().to(device), False, None, None, None, True))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu"), nullcontext])
def test_modes_and_inputs_that_need_gradients(mode):
    case, shot = regions.generated("mosaic", 30, 0), poses.generated(20, 0)

    def others():
        pose = hm.match_pose(shot.model, shot.image, shot.intrinsics)
        return torch.tensor(hm.match_surfaces(case.scene, case.model).transform.matrix), torch.tensor(pose.rotation)

    expected, inputs = (*both(), *others()), [tensor.clone().requires_grad_() for tensor in (LEFT, RIGHT, COST)]
    with mode():
        results = hm.match_stereo(*inputs[:2], (0, 31)).disparity, hm.linear_assignment(inputs[2]).assignment, *others()
    torch.testing.assert_close(results, expected)


def test_strided_and_read_only_arrays():
    wide = [np.repeat(array, 2, 1)[::-1] for array in (SCENE.left, SCENE.right, COST.numpy())]
    for array in wide:
        array.flags.writeable = False
    left, right, cost = (array[::-1, ::2] for array in wide)
    with warnings.catch_warnings(action="error"):
        assert np.array_equal(hm.match_stereo(left, right, (0, 31), device="cpu").disparity, both()[0][0, 0])
        assert np.array_equal(hm.linear_assignment(cost[0]).assignment, both()[1][0])


@pytest.mark.cuda
def test_the_callers_stream_is_used_and_never_waited_for():
    inputs, stream = [tensor.cuda() for tensor in (LEFT, RIGHT, COST)], torch.cuda.Stream()
    hm.match_stereo(*inputs[:2], (0, 31)), hm.linear_assignment(inputs[2], strict=False)
    torch.cuda.synchronize()
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.cuda.stream(stream):
            results = (
                hm.match_stereo(*inputs[:2], (0, 31)).disparity,
                hm.linear_assignment(inputs[2], strict=False).assignment,
            )
    finally:
        torch.cuda.set_sync_debug_mode("default")
    stream.synchronize()
    torch.testing.assert_close(results, both(), check_device=False)


def test_threads_give_identical_results():
    with ThreadPoolExecutor(4) as pool:
        torch.testing.assert_close(list(pool.map(both, range(12))), [both()] * 12, rtol=0, atol=0)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_dataloader_workers_after_the_parent_has_run(start):
    expected = both()
    loader = torch.utils.data.DataLoader(
        [COST] * 2, None, num_workers=1, collate_fn=hm.linear_assignment, multiprocessing_context=start, timeout=120
    )
    assert all(torch.equal(found.assignment, expected[1]) for found in loader)
    if start == "fork":
        loader = torch.utils.data.DataLoader(
            range(2), None, num_workers=2, collate_fn=both, multiprocessing_context=start, timeout=120
        )
        torch.testing.assert_close(list(loader), [expected] * 2, rtol=0, atol=0)


def test_every_kind_of_result_pickles():
    case, cloud, shot = regions.generated("mosaic", 20, 0), points.clustered(40, 0), poses.generated(15, 0)
    qap = hm.MatchingEnergy.from_qap(COST[0, :9, :9], COST[1, :9, :9])
    for result, read in [
        (hm.match_stereo(LEFT, RIGHT, (0, 31), "accurate"), lambda result: result.network.state),
        (hm.minimize(qap, hm.Annealing(sweeps=50)), lambda result: result.graded),
        (hm.recognize(case.scene, [case.model]), lambda result: result[0].assignment),
        (hm.match_components(case.scene, case.model), lambda result: result.assignment),
        (hm.match_points(cloud.first, cloud.second), lambda result: result.network.state),
        (hm.locate(cloud.first, cloud.second), lambda result: result.assignment),
        (hm.match_pose(shot.model, shot.image, shot.intrinsics), lambda result: result.assignment),
    ]:
        assert np.array_equal(read(pickle.loads(pickle.dumps(result))), read(result))
