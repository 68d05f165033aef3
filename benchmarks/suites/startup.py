"""Whole processes: importing hopmatch and matching a first small pair, beside a bare `import torch`. A speed-up of 0.5
means twice its time. The first run ever starts with no compiled kernels.
"""

import tempfile
from collections.abc import Iterator

from benchmarks.harness.model import Case, Contender, Settings, ready
from benchmarks.harness.processes import process, python

_MATCH = "import hopmatch, numpy; image = numpy.ones((60, 80, 3), 'u1'); hopmatch.match_stereo(image, image, (0, 15))"


def checks(device: str) -> Iterator[tuple[str, bool]]:
    yield from ()


def cases(settings: Settings) -> Iterator[Case]:
    if not settings.quick:
        cached = process("kernels cached", "ours", "-c", _MATCH)
        first = Contender("first run ever", "stage", ready(_first))
        yield Case("start-up", "80 x 60 x 16", [cached, first, process("import torch", "peer", "-c", "import torch")])


def _first(seed: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        python("-c", _MATCH, NUMBA_CACHE_DIR=folder)
