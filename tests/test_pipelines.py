"""hopmatch among other people's code."""

import os
import pickle
import re
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch

import hopmatch as hm
from benchmarks.problems import points, poses, regions, stereo
from hopmatch_kernels import backends

ROOT, SCENE = Path(__file__).parents[1], stereo.generated(200, 301, 32)
LEFT, RIGHT = (torch.tensor(image).permute(2, 0, 1)[None].float() for image in (SCENE.left, SCENE.right))
COST = torch.rand((200, 30, 20), generator=torch.Generator().manual_seed(0))


def both(*_):
    return hm.match_stereo(LEFT, RIGHT, (0, 31)).disparity, hm.linear_assignment(COST).assignment


def random(*shape):
    return torch.rand(
        shape, generator=torch.Generator().manual_seed(sum(shape)), dtype=torch.float64, requires_grad=True
    )


@pytest.mark.parametrize(
    ("build", "shapes"),
    [
        (hm.GridEnergy, [(3, 3, 4)]),
        (lambda cost, weight: hm.GridEnergy(cost, smoothness=weight / 9), [(2, 2, 3, 3), (2,)]),
        (hm.MatchingEnergy, [(3, 3)]),
        (hm.MatchingEnergy, [(4, 2)]),
        (
            lambda unary, null: hm.MatchingEnergy(
                unary + torch.eye(2, 3).mul(torch.inf).nan_to_num(0, torch.inf), row_null=null
            ),
            [(2, 3), (2,)],
        ),
        (hm.MatchingEnergy.from_qap, [(3, 3), (4, 4)]),
        (hm.BinaryEnergy, [(3, 3), (3,)]),
        (lambda left, right: hm.stereo_energy(left, right, (-1, 1)), [(2, 2, 3), (2, 2, 3)]),
    ],
)
def test_relax_passes_gradcheck(build, shapes):
    inputs = [(random(*shape) + at / 3).detach().requires_grad_() for at, shape in enumerate(shapes)]
    assert torch.autograd.gradcheck(lambda *own: hm.relax(build(*own), 0.3, iterations=4), inputs, fast_mode=True)


@pytest.mark.parametrize(
    "build",
    [
        lambda: hm.MatchingEnergy(random(12, 15).float()),
        lambda: hm.GridEnergy(random(9, 9, 5).float(), smoothness=0.01),
    ],
)
def test_the_soft_answer_approaches_the_hard_one(build):
    energy = build()
    hard = hm.minimize(energy).state
    shares = [
        hm.relax(energy, temperature, iterations=40).gather(-1, hard[..., None]).mean()
        for temperature in (0.3, 0.03, 0.001)
    ]
    assert shares[0] < shares[1] < shares[2]
    assert shares[2] > 0.93
    assert shares[2].requires_grad
    assert shares[2].dtype == torch.float32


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


@pytest.mark.skipif(sys.platform != "linux", reason="fork is the default on Linux only")
@pytest.mark.parametrize("first", ["hopmatch", "torch"])
def test_a_plain_fork_after_threads_have_run(first):
    """Unlike a DataLoader's workers, these keep their thread count."""
    program = f"""
import os, signal, numpy, torch, {first}
torch.set_num_threads(2)
torch.ones(10**6).sum()
if not os.fork():
    signal.alarm(100)
    import hopmatch
    cost = 1 - numpy.eye(99)[None].repeat(99, 0)
    print(hopmatch.linear_assignment(cost, device="cpu").cost.sum(), flush=True)
    {"torch.ones(10**6).sum()" if first == "hopmatch" else ""}
    os._exit(0)
print(os.wait()[1])"""
    assert python(program).split() == ["0.0", "0"]


def test_every_kind_of_result_pickles():
    case, cloud, shot = regions.generated("mosaic", 20, 0), points.clustered(40, 0), poses.generated(15, 0)
    qap = hm.MatchingEnergy.from_qap(COST[0, :9, :9], COST[1, :9, :9])
    for result, read in [
        (hm.match_stereo(LEFT, RIGHT, (0, 31), "accurate"), lambda own: own.network.state),
        (hm.minimize(qap, hm.Annealing(sweeps=50)), lambda own: own.graded),
        (hm.recognize(case.scene, [case.model]), lambda own: own[0].assignment),
        (hm.match_components(case.scene, case.model), lambda own: own.assignment),
        (hm.match_points(cloud.first, cloud.second), lambda own: own.network.state),
        (hm.locate(cloud.first, cloud.second), lambda own: own.assignment),
        (hm.match_pose(shot.model, shot.image, shot.intrinsics), lambda own: own.assignment),
    ]:
        assert np.array_equal(read(pickle.loads(pickle.dumps(result))), read(result))


def python(program, *path, **environment):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path or (ROOT, ROOT / "kernels")))} | environment
    done = subprocess.run([sys.executable, "-P", "-c", program], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_importing_loads_no_library_for_files_plots_commands_or_kernels():
    loaded = set(
        python(
            "import sys, torch; before = set(sys.modules); import hopmatch; print(*set(sys.modules) - before)"
        ).split()
    )
    assert not loaded & {
        "matplotlib",
        "skimage",
        "PIL",
        "imageio",
        "tifffile",
        "typer",
        "rich",
        "rasterio",
        "numba",
        "triton",
        "scipy",
    }


def test_it_runs_where_no_cache_can_be_written(tmp_path):
    for package in ROOT / "hopmatch", ROOT / "kernels/hopmatch_kernels":
        shutil.copytree(package, tmp_path / package.name, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [path.parent for path in tmp_path.rglob("__init__.py")]:
        (folder / "__pycache__").touch()  # A file in the folder's place stops root too.
    program = "import hopmatch as hm; print(hm.__file__, hm.linear_assignment([[2, 1], [1, 2]]).cost)"
    nowhere = {"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull, "NUMBA_CACHE_DIR": ""}
    assert python(program, tmp_path, **nowhere).split() == [str(tmp_path / "hopmatch/__init__.py"), "2.0"]
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.parametrize("failure", [ModuleNotFoundError("No module named 'triton'"), RuntimeError("ptxas refused")])
def test_without_a_working_triton_the_reference_runs_after_one_warning(failure, monkeypatch):
    def implementation(package, backend, name, real=backends.implementation):
        if backend == "cuda":
            raise failure
        return real(package, backend, name)

    monkeypatch.setattr(backends, "_triton_failures", [])
    monkeypatch.setattr(backends, "implementation", implementation)
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    arguments = "hopmatch_kernels.proximity", "nearest", torch.device("cuda"), COST[:1], COST[:1]
    with pytest.warns(UserWarning, match="Triton cannot run") as caught:
        results = [backends.dispatch(*arguments).tolist() for _ in range(2)]
    assert (len(caught), results) == (1, [[list(range(30))]] * 2)
    assert str(failure) in backends.choose_backend(torch.device("cuda"))[1]


LAYERS = [
    {"_arrays", "_memory", "scores"}, {"assignment"}, {"energies"}, {"solvers"}, {"geometry"},
    {"stereo", "surfaces", "points", "pose"}, {"components"},
    {"io"}, {"plot", "rasters"}, {"cli"}, {"__init__", "__main__"},
]  # fmt: skip


def test_imports_point_one_way():
    level = {name: at for at, layer in enumerate(LAYERS) for name in layer}
    for path in (ROOT / "hopmatch").rglob("*.py"):
        own, text = path.relative_to(ROOT / "hopmatch").parts[0].removesuffix(".py"), path.read_text("utf-8")
        assert not re.search(
            r"^\s*(from|import) (numba|triton|hopmatch_kernels\.\w+\.(cpu|cuda))", text, re.MULTILINE
        ), path
        for other in set(re.findall(r"^\s*from hopmatch\.(\w+)", text, re.MULTILINE)) - {own}:
            assert level[other] < level[own] or level[own] == 0, (path, other)
    for path in (ROOT / "kernels").rglob("*.py"):
        assert not re.search(r"^\s*(from|import) hopmatch\b", path.read_text("utf-8"), re.MULTILINE), path
