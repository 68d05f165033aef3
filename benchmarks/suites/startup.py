"""Whole processes: importing hopmatch and matching a first small pair, beside a bare `import torch`. A speed-up of 0.5
means twice its time. The first run ever starts with no compiled kernels.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from benchmarks import ROOT
from benchmarks.harness.model import Case, Contender, Role, Settings, ready

_MATCH = "import hopmatch, numpy; image = numpy.ones((60, 80, 3), 'u1'); hopmatch.match_stereo(image, image, (0, 15))"


def checks(device: str) -> Iterator[tuple[str, bool]]:
    yield from ()


def cases(settings: Settings) -> Iterator[Case]:
    if not settings.quick:
        bare = _process("import torch", "peer", "import torch")
        cached, first = _process("kernels cached", "ours", _MATCH), _process("first run ever", "stage", _MATCH, True)
        yield Case("start-up", "80 x 60 x 16", [cached, first, bare])


def _process(name: str, role: Role, program: str, fresh: bool = False) -> Contender:
    def call(seed: int) -> None:
        with tempfile.TemporaryDirectory() as folder:
            environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "kernels")])}
            environment |= {"NUMBA_CACHE_DIR": folder} if fresh else {}
            subprocess.run([sys.executable, "-c", program], env=environment, check=True, capture_output=True)

    return Contender(name, role, ready(call))
