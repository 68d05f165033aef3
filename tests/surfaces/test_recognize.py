import numpy as np
import pytest
from skimage import draw

import hopmatch as hm
from benchmarks.problems import views

POSES = views.library(5, 8, np.random.default_rng(0))
VIEWS = [hm.Regions.from_polygons(views.render(*pose)) for pose in POSES]


@pytest.mark.real_gpu
def test_the_right_view_is_first_and_an_unknown_object_is_rejected(device):
    random = np.random.default_rng(1)
    for index in range(0, len(POSES), 7):
        ranked = hm.recognize(hm.Regions.from_polygons(views.scene(POSES[index], random)), VIEWS, device=device)
        assert (ranked.found, ranked[0].index) == (True, index)
        assert sorted(view.index for view in ranked) == list(range(len(VIEWS)))
    for pose in views.library(6, 1, random):
        assert not hm.recognize(hm.Regions.from_polygons(views.scene(pose, random)), VIEWS, device=device).found


def test_a_label_image_is_recognised_and_reduced_to_its_corners():
    image = np.zeros((500, 500), int)
    for label, ring in enumerate(views.render(*POSES[9]), 1):
        image[draw.polygon(*(ring * 150 + 250).T[::-1], image.shape)] = label
    ranked = hm.recognize(hm.Regions.from_labels(image), [hm.Regions.from_polygons([np.eye(3, 2)]), *VIEWS])
    pairs = np.concatenate([region.pairs for region in ranked[0].vertices])
    assert (ranked.found, ranked[0].index) == (True, 10)
    assert len(pairs) > 0.8 * sum(map(len, views.render(*POSES[9])))
    assert np.quantile(np.hypot(*(pairs[:, 0] - pairs[:, 1] * 150 - 250).T), 0.85) < 6
