"""The cache of compiled kernels, in fresh processes. A tiny package stands in for ours, which would load torch."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CACHING = Path(__file__).parents[2] / "kernels/hopmatch_kernels/numba_tools/caching.py"
KERNEL = """
import numba
from hopmatch_kernels.caching import KernelCache
from hopmatch_kernels.constants import FACTOR

def scaled(value):
    return value * FACTOR

compiled = numba.njit(scaled)
compiled._cache = KernelCache(scaled)
"""


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "hopmatch_kernels"
    folder.mkdir()
    shutil.copy(CACHING, folder)
    (folder / "__init__.py").touch()
    (folder / "constants.py").write_text("FACTOR = 2")
    (folder / "kernel.py").write_text(KERNEL)
    return folder


def run(package, before=""):
    """The kernel's answer, and whether it was compiled."""
    program = f"from hopmatch_kernels.kernel import compiled\n{before}\nprint(compiled(21))"
    environment = os.environ | {"PYTHONPATH": "", "NUMBA_CACHE_DIR": ""}
    command = [sys.executable, "-B", "-c", program]
    done = subprocess.run(command, cwd=package.parent, env=environment, capture_output=True, text=True, check=True)
    return int(done.stdout), "compiling" in done.stderr


def test_damage_and_a_changed_constant_lead_to_compiling_again(package):
    assert run(package) == (42, True)
    (entry,) = package.rglob("*.nbc")
    whole = entry.read_bytes()
    code = whole.find(b"ELF") + 20
    entry.write_bytes(whole[:code] + b"\xff" * 200 + whole[code + 200 :])
    assert run(package) == (42, True)
    assert run(package) == (42, False)
    (package / "constants.py").write_text("FACTOR = 3")
    assert run(package) == (63, True)


@pytest.mark.skipif(sys.platform != "linux", reason="the disk is filled by a limit on the size of files")
def test_a_full_disk_leaves_no_entry(package):
    assert run(package, "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))") == (42, True)
    assert not list((package / "__pycache__").iterdir())
