import numpy as np
import pytest
import torch

import hopmatch as hm

RIG = hm.StereoRig.from_focal(100, 2, (0, 0))


def scene(height, width):
    random = np.random.default_rng(0)
    disparity = random.uniform(1, 9, (height, width)).astype(np.float32)
    disparity[0, 0] = np.nan
    return disparity, random.integers(0, 256, (height, width, 3), np.uint8)


@pytest.mark.parametrize("size", [(4, 5), (3, 3), (1, 6)])
@pytest.mark.parametrize("leading", [(), (1,), (1, 1)])
def test_tensors_give_the_cloud_of_arrays(tmp_path, size, leading, device):
    disparity, image = scene(*size)
    points = RIG.points(torch.tensor(disparity, device=device, requires_grad=True).view(*leading, *size))
    tensor = torch.tensor(image, device=device).movedim(-1, 0)
    rows, columns = np.indices(size)
    expected = (np.dstack([columns, rows, np.full(size, 100)]) * 2 / disparity[..., None]).reshape(-1, 3)[1:]
    for given in (points, tensor), (points, tensor[None]), (points, image), (points.numpy(force=True), tensor):
        hm.write_cloud(tmp_path / "a.ply", *given)
        body = (tmp_path / "a.ply").read_bytes().split(b"end_header\n", 1)[1]
        vertices = np.frombuffer(body, [("place", "<f4", 3), ("colour", "u1", 3)])
        np.testing.assert_allclose(vertices["place"], expected, rtol=1e-6)
        assert np.array_equal(vertices["colour"], image.reshape(-1, 3)[1:])


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("leading", [(), (1,), (1, 1)])
def test_a_grey_tensor_colours_as_its_array(tmp_path, dtype, leading):
    disparity, image = scene(4, 5)
    grey = image[..., 0] if dtype == torch.uint8 else image[..., 0].astype(np.float32)
    hm.write_cloud(tmp_path / "a.ply", RIG.points(disparity), grey)
    hm.write_cloud(tmp_path / "b.ply", RIG.points(disparity), torch.tensor(grey).to(dtype).view(*leading, 4, 5))
    assert (tmp_path / "a.ply").read_bytes() == (tmp_path / "b.ply").read_bytes()


@pytest.mark.parametrize(
    ("points", "image", "message"),
    [
        ((2, 1, 4, 5, 3), (2, 3, 4, 5), "`points` is a batch"),
        ((4, 5, 3), (2, 3, 4, 5), "`image` is a batch"),
        ((1, 4, 5), (3, 4, 5), "`points` must be"),
        ((4, 5, 3), (3, 5, 4), "`image` must be"),
    ],
)
def test_what_is_not_one_view_is_refused(tmp_path, points, image, message):
    with pytest.raises(ValueError, match=message):
        hm.write_cloud(tmp_path / "a.ply", torch.ones(points), torch.ones(image))
