import math

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

import hopmatch as hm


class LargestTensor(TorchFunctionMode):
    size = 0  # Bytes.

    def __torch_function__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options or {}))
        if isinstance(result, torch.Tensor):
            self.size = max(self.size, result.untyped_storage().nbytes())
        return result


def test_a_crowded_panorama_is_searched_in_little_memory():
    random = np.random.default_rng(0)
    turns, heights = random.uniform(0, 2 * np.pi, 1300), random.uniform(-0.5, 0.5, 1300)
    panorama = np.c_[turns, heights] * 7200 / (2 * np.pi) + [0, 600]
    seen = np.flatnonzero(np.cos(turns - 1) > math.cos(math.radians(44)))
    image = 800 * np.c_[np.tan(turns - 1), heights / np.cos(turns - 1)][seen] + [800, 600]
    with LargestTensor() as largest:
        where = hm.locate_in_panorama(image, panorama, 90, (1600, 1200), (7200, 1200))
    assert where.found
    assert np.array_equal(where.assignment, seen)
    assert abs(where.azimuth - math.degrees(1)) < 1e-6
    assert largest.size < 25e6  # All hypotheses at once would be over 100 MB.
