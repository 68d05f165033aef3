import numpy as np
import torch
from scipy.spatial.distance import cdist

from hopmatch.points import descriptors


def test_large_sets_are_searched_by_pivots_and_lose_few_of_the_nearest(monkeypatch):
    monkeypatch.setattr(descriptors, "_MOST_COMPARED", 0)
    random = np.random.default_rng(0)
    first, second = np.float32(random.normal(size=(2, 3000, 6)) @ random.normal(size=(6, 33)))
    index, distance = descriptors.Descriptors(torch.from_numpy(first), torch.from_numpy(second)).nearest()
    apart = cdist(first, second)
    assert (index[:, 0].numpy() == apart.argmin(1)).mean() > 0.97
    assert np.allclose(distance, np.take_along_axis(apart, index.numpy(), 1), atol=1e-2)
