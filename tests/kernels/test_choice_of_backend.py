"""Triton is tried once per device. Where it works its errors are ours, and where it does not, calls still succeed."""

import json
import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from hopmatch._arrays import Boundary
from hopmatch.cli.info import info
from hopmatch_kernels import backends

GPU = torch.device("cuda", 0)
POINTS = torch.rand((1, 30, 2), generator=torch.Generator().manual_seed(0))


@pytest.fixture
def probe(monkeypatch):
    """A pretended GPU, and the mock that decides whether Triton works on it."""
    tools = SimpleNamespace(probe=Mock())
    monkeypatch.setitem(sys.modules, "hopmatch_kernels.triton_tools", tools)
    monkeypatch.setattr(backends, "_has_triton", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "init", lambda: None)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    backends._obstacle_to_triton.cache_clear()
    backends._warn_once.cache_clear()
    yield tools.probe
    backends._obstacle_to_triton.cache_clear()


def nearest():
    return backends.dispatch("hopmatch_kernels.proximity", "nearest", GPU, POINTS, POINTS)[0].tolist()


def device_for_a_large_array():
    return Boundary.of(np.zeros(1), device=None, work=1e12).device.type


def test_without_a_working_triton_the_reference_runs_after_one_warning(probe):
    probe.side_effect = RuntimeError("Failed to find C compiler")
    with pytest.warns(UserWarning, match="Triton cannot run here.*C compiler") as caught:
        assert nearest() == nearest() == list(range(30))
    assert len(caught) == probe.call_count == 1


def test_one_old_card_does_not_turn_off_the_others(probe):
    probe.side_effect = [RuntimeError("ptxas refused"), None]
    assert [backends.choose_backend(torch.device("cuda", index))[0] for index in (0, 1)] == ["reference", "cuda"]


def test_a_full_card_is_tried_again(probe):
    probe.side_effect = [torch.OutOfMemoryError(), None]
    with pytest.raises(torch.OutOfMemoryError):
        backends.choose_backend(GPU)
    assert backends.choose_backend(GPU)[0] == "cuda"


@pytest.mark.usefixtures("probe")
def test_an_error_in_a_kernel_reaches_the_caller_and_nothing_runs_in_its_place(monkeypatch):
    broken = Mock(side_effect=ZeroDivisionError)
    monkeypatch.setattr(backends, "implementation", lambda *_: broken)
    with pytest.raises(ZeroDivisionError):
        nearest()
    assert broken.call_count == 1
    assert backends.choose_backend(GPU)[0] == "cuda"


def test_numpy_stays_on_the_cpu_where_triton_fails(probe):
    probe.side_effect = RuntimeError("libcuda.so cannot be found")
    assert device_for_a_large_array() == "cpu"


@pytest.mark.usefixtures("probe")
def test_numpy_stays_on_the_cpu_without_triton(monkeypatch):
    monkeypatch.setattr(backends, "_has_triton", lambda: False)
    assert device_for_a_large_array() == "cpu"


@pytest.mark.usefixtures("probe")
def test_numpy_stays_on_the_cpu_once_cuda_cannot_be_initialised(monkeypatch):
    assert backends.gpu_is_usable()
    monkeypatch.setattr(torch.cuda, "init", Mock(side_effect=RuntimeError("Cannot re-initialize CUDA")))
    assert device_for_a_large_array() == "cpu"


@pytest.mark.cuda
@pytest.mark.real_gpu
def test_numpy_stays_on_the_cpu_in_a_forked_worker():
    assert device_for_a_large_array() == "cuda"
    loader = torch.utils.data.DataLoader(
        [0], None, num_workers=1, collate_fn=lambda _: device_for_a_large_array(), multiprocessing_context="fork"
    )
    assert list(loader) == ["cpu"]


@pytest.mark.cuda
def test_numpy_goes_to_a_working_gpu_and_info_says_so(capsys):
    assert device_for_a_large_array() == "cuda"
    info(as_json=True)
    assert json.loads(capsys.readouterr().out)["devices"]["cuda:0"]["backend"] == "Triton"


@pytest.fixture
def cache_in(monkeypatch):
    pytest.importorskip("triton")
    from hopmatch_kernels.triton_cache import CheckedCache

    def make(folder):
        monkeypatch.setenv("TRITON_CACHE_DIR", str(folder))
        return CheckedCache("key")

    return make


@pytest.mark.parametrize("name", ["code.cubin", "code.cubin.sha256", "code.json.group"])
def test_a_group_with_a_damaged_file_is_not_served(name, cache_in, tmp_path):
    cache = cache_in(tmp_path)
    group = {"code.cubin": cache.put(b"\x7fELF", "code.cubin"), "code.json": cache.put("{}", "code.json")}
    cache.put_group("code.json", group)
    assert cache.get_group("code.json") == group
    os.truncate(tmp_path / "key" / name, 2)
    assert cache.get_group("code.json") is None


def test_files_that_the_cache_cannot_take_go_elsewhere(cache_in, tmp_path):
    (tmp_path / "file").touch()
    assert Path(cache_in(tmp_path / "file").put(b"\x7fELF", "code.cubin")).read_bytes() == b"\x7fELF"


@pytest.mark.cuda
def test_kernels_run_with_a_damaged_or_unwritable_cache(tmp_path):
    script = (
        "import torch, hopmatch_kernels.proximity as proximity\n"
        "points = torch.eye(3, device='cuda')[None]\n"
        "print(proximity.nearest(points, points).tolist())"
    )

    def run(cache):
        environment = os.environ | {"TRITON_CACHE_DIR": str(cache), "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-W", "error:hopmatch runs slower", "-c", script]
        return json.loads(subprocess.check_output(command, env=environment))

    assert run(tmp_path) == [[0, 1, 2]]
    for path in tmp_path.glob("*/*"):
        if path.suffix in (".so", ".cubin", ".json"):
            os.truncate(path, path.stat().st_size // 2)
    assert run(tmp_path) == [[0, 1, 2]]
    (tmp_path / "file").touch()
    assert run(tmp_path / "file") == [[0, 1, 2]]
