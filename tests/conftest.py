import os
import signal
from importlib.util import find_spec

import pytest
import torch
from hypothesis import settings

from hopmatch_kernels.backends import choose_backend, use_backend

HAS_GPU = torch.cuda.is_available()
GPU_IS_SIMULATED = HAS_GPU and not torch.backends.cuda.is_built()
if not HAS_GPU:
    os.environ["TRITON_INTERPRET"] = "1"  # Read when the kernels are imported, which is on first use.

# Dask's profiler calls sys._current_frames, which can deadlock the whole process before Python 3.11.9.
os.environ["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if not item.get_closest_marker("cuda"):
            continue
        if not HAS_GPU:
            item.add_marker(pytest.mark.skip(reason="there is no GPU"))
        elif GPU_IS_SIMULATED and item.get_closest_marker("real_gpu"):
            item.add_marker(pytest.mark.skip(reason="the GPU is simulated"))


@pytest.fixture(autouse=True)
def _cuda_tests_run_triton(request):
    """The torch code that stands in for Triton would pass them, and the kernels would go untested."""
    if request.node.get_closest_marker("cuda"):
        backend, reason = choose_backend(torch.device("cuda"))
        assert backend == "cuda", reason


@pytest.fixture
def ctrl_c_raises():
    """A background job starts with Ctrl-C ignored, and a test that waits for it would never end."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    """Each device, with the back end that users get there."""
    return request.param


@pytest.fixture(params=["reference", "interpreter", pytest.param("gpu", marks=pytest.mark.cuda)])
def elsewhere(request):
    """Runs `function(device)` on each back end but Numba's, for a test to compare with Numba's answer."""
    if request.param == "interpreter" and (HAS_GPU or not find_spec("triton")):
        pytest.skip("the interpreter stands in for a GPU, and needs Triton")

    def run(function):
        with use_backend("reference" if request.param == "reference" else "cuda"):
            return function("cuda" if request.param == "gpu" else "cpu")

    return run
