"""Every public function, from NumPy and from tensors, on tiny, usual and large inputs of odd sizes. Where no library
does the same job, the peer is the nearest short program. It often does less, and then its name says so.
"""

from collections.abc import Iterator

import numpy as np
import torch

import hopmatch as hm
from benchmarks.harness.model import Case, Settings
from benchmarks.suites.calls import baselines, energies, points, regions, stereo


def checks(device: str) -> Iterator[tuple[str, bool]]:
    random = np.random.default_rng(0)
    first, second = random.random((6, 2)), random.random((3, 6, 2))
    ours = hm.distance_ratio_similarity(first, torch.tensor(second, device=device)).tolist()
    theirs = (1 + np.array(baselines.ratio_correlation(first, second)())) / 2
    yield "the distance ratio equals NumPy's correlation", np.allclose(ours, theirs)


def cases(settings: Settings) -> Iterator[Case]:
    for source in stereo, regions, points, energies:
        yield from (entry.case(settings) for entry in source.entries(np.random.default_rng(2027)))
