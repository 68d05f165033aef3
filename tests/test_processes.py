"""What only a fresh process can show."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def python(program, *path, **environment):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path or (ROOT, ROOT / "kernels")))} | environment
    done = subprocess.run([sys.executable, "-P", "-c", program], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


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
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_new_size_or_range_compiles_nothing():
    program = """
import hopmatch as hm, numpy as np
from hopmatch_kernels.numba_tools.caching import KernelCache
def match(height, width, low, high):
    image = np.random.default_rng(0).integers(0, 255, (height, width, 3), "u1")
    hm.match_stereo(image, np.roll(image, (1, -2), (0, 1)), (low, high), device="cpu")
match(90, 120, 0, 7)
KernelCache.load_overload = lambda *_: print('another kernel')
for size in (1, 1, 0, 0), (201, 333, -5, 14), (40, 999, 0, 299):
    match(*size)"""
    assert python(program) == ""
