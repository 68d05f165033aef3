import json

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from hopmatch.io.files import replacing
from hopmatch.io.images import read_disparity, read_image, read_labels, write_disparity
from hopmatch.io.regions import read_regions

COLOUR = np.random.default_rng(0).integers(0, 2**16, (5, 7, 3), np.uint16)
LABELS = np.array([[0, 1, 1], [2, 0, 5]], np.uint8)


@pytest.mark.parametrize("suffix", [".pfm", ".PNG", ".tif", ".npy"])
def test_disparity_survives_a_round_trip(tmp_path, suffix):
    disparity = np.array([[0, 1.5, 255], [np.nan, 7.25, 3]], np.float32)
    write_disparity(tmp_path / f"map{suffix}", disparity)
    assert np.allclose(read_disparity(tmp_path / f"map{suffix}"), disparity, atol=1 / 256, equal_nan=True)
    if suffix != ".npy":
        assert cv2.imread(tmp_path / f"map{suffix}", cv2.IMREAD_UNCHANGED)[1, 1] == (
            7.25 * 256 if suffix == ".PNG" else 7.25
        )


def test_a_pfm_scale_gives_the_byte_order_and_nothing_else(tmp_path):
    (tmp_path / "map.pfm").write_bytes(b"Pf\n1 2\n0.003922\n" + np.array([3, 4], ">f4").tobytes())
    assert read_disparity(tmp_path / "map.pfm").tolist() == [[4], [3]]


def test_sixteen_bits_planes_and_lzw(tmp_path):
    cv2.imwrite(tmp_path / "a.png", COLOUR[..., ::-1])
    tifffile.imwrite(
        tmp_path / "a.tif", COLOUR.transpose(2, 0, 1), photometric="rgb", planarconfig="separate", compression="lzw"
    )
    assert np.array_equal(read_image(tmp_path / "a.png"), COLOUR)
    assert np.array_equal(read_image(tmp_path / "a.tif"), COLOUR)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_transparent_pixels_are_holes(tmp_path, suffix):
    Image.fromarray(np.dstack([LABELS] * 3 + [np.where(LABELS == 5, 0, 255).astype(np.uint8)])).save(
        tmp_path / f"a{suffix}"
    )
    assert np.array_equal(np.isnan(read_image(tmp_path / f"a{suffix}")), np.dstack([LABELS == 5] * 3))


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp"])
def test_a_palette_gives_colours_to_images_and_indices_to_labels(tmp_path, suffix):
    image = Image.fromarray(LABELS)
    image.putpalette([200, 9, 9, 0, 0, 0, 1, 2, 3, 0, 0, 0, 0, 0, 0, 50, 60, 70])
    image.save(tmp_path / f"a{suffix}")
    assert np.array_equal(read_labels(tmp_path / f"a{suffix}"), LABELS)
    assert read_image(tmp_path / f"a{suffix}")[0, 0].argsort().tolist() == [1, 2, 0]


def test_colours_and_masks_become_labels(tmp_path):
    Image.fromarray(np.dstack([LABELS * 50, LABELS * 0, LABELS])).save(tmp_path / "colours.png")
    Image.fromarray((LABELS > 0).astype(np.uint8) * 255).save(tmp_path / "mask.png")
    assert read_regions(tmp_path / "colours.png").areas.tolist() == [2, 1, 1]
    assert read_regions(tmp_path / "mask.png").areas.tolist() == [3, 1]


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".pfm"])
def test_a_truncated_file_is_named(tmp_path, suffix):
    path = tmp_path / f"cut{suffix}"
    cv2.imwrite(
        path, np.random.default_rng(0).integers(0, 255, (90, 90)).astype(np.float32 if suffix == ".pfm" else np.uint8)
    )
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match=f"cut{suffix} cannot be read"):
        read_image(path)


def test_geojson_as_it_occurs(tmp_path):
    ring = [[0, 0, 9], [4, 0, 9], [4, 4, 9], [0, 4, 9], [0, 0, 9]]
    hole = [[1, 1], [2, 1], [2, 2], [1, 2]]
    geometries = [
        {"type": "Polygon", "coordinates": []},
        {"type": "Polygon", "coordinates": [ring, hole]},
        None,
        {"type": "Point", "coordinates": [1, 2]},
        {"type": "MultiPolygon", "coordinates": [[ring], [[]], [hole]]},
        {"type": "GeometryCollection", "geometries": [{"type": "Polygon", "coordinates": [hole]}]},
    ]
    document = {
        "type": "FeatureCollection",
        "features": [{"type": "Feature", "geometry": shape} for shape in geometries],
    }
    (tmp_path / "map.GeoJSON").write_text(json.dumps(document), "utf-8-sig")
    with pytest.warns(UserWarning, match="no area: 0, 2, 3"):
        regions = read_regions(tmp_path / "map.GeoJSON")
    assert (regions.ids.tolist(), regions.areas.tolist()) == ([1, 4, 5], [15, 17, 1])


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def fail():
        with replacing(tmp_path / "a.txt") as partial:
            partial.write_text("half")
            raise OSError("disk full")

    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(OSError, match="disk full"):
        fail()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
