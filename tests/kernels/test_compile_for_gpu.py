import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_every_triton_kernel_compiles_for_sm80_and_sm90():
    pytest.importorskip("triton")
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    environment["PYTHONPATH"] = os.pathsep.join([str(ROOT), str(ROOT / "kernels")])
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.gpu_audit"], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    sources = "".join(path.read_text() for path in ROOT.glob("kernels/hopmatch_kernels/*/cuda*.py"))
    assert set(re.findall(r"@kernel\ndef (\w+)", sources)) == set(re.findall(r"\| (_\w+)", done.stdout))
