"""Heights of rendered scenes, against the landscape from which they were rendered."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import hopmatch as hm

rasterio = pytest.importorskip("rasterio")
from benchmarks.problems.satellites import (  # noqa: E402
    BACKWARD,
    FORWARD,
    Camera,
    Landscape,
    height_errors,
    write_image,
    write_pair,
)
from hopmatch.cameras.heights.grid import Box, Grid  # noqa: E402
from hopmatch.cameras.rpc import utm_zone  # noqa: E402

LAND = Landscape()
NEAR = (740, 860)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def measure(land, first=FORWARD, second=BACKWARD, **options):
    return hm.measure_heights(*write_pair(Path(), land, first, second), "out.tif", **options)


def errors(model, land, where=lambda x, y: np.hypot(x, y) < 45):
    x, y = land.places(model.path)
    return height_errors(model.read()[0], np.where(where(x, y), land.height(x, y), np.nan))


def assert_right(found, nmad=0.08):
    """A pixel of parallax is 1.4 m, and a map that is off by half a cell has an NMAD of over 0.08 m."""
    assert found["coverage"] > 98
    assert found["NMAD"] < nmad
    assert abs(found["bias"]) < 0.03
    assert found["off by 3 m"] == 0


def test_everything_is_found_and_the_file_says_what_it_holds(device):
    model = measure(LAND, replace(FORWARD, keystone=0.01), replace(BACKWARD, heading=10), device=device)
    assert_right(errors(model, LAND))
    assert (model.crs, model.resolution) == ("EPSG:32632", 0.5)
    assert model.base_to_height == pytest.approx(math.dist(FORWARD.lean, BACKWARD.lean), rel=0.01)
    assert model.pointing_error < 0.1
    height, confidence = model.read()
    assert model.heights == (np.nanmin(height), np.nanmax(height))
    assert model.measured == np.isfinite(height).mean() > 0.7
    assert np.array_equal(np.isnan(height), np.isnan(confidence))
    assert 0 < np.nanmin(confidence) < 0.9 < np.nanmedian(confidence) <= np.nanmax(confidence) <= 1
    with rasterio.open("out.tif") as raster:
        assert (raster.crs, raster.bounds, raster.shape) == (model.crs, model.bounds, model.shape)
        assert "ellipsoid" in raster.descriptions[0]
        assert (raster.descriptions[1], raster.units[0]) == ("confidence", "metre")
        assert math.isnan(raster.nodata)
    assert sorted(path.name for path in Path().iterdir()) == ["first.tif", "out.tif", "second.tif"]


@pytest.mark.parametrize("swapped", [False, True])
def test_a_large_pointing_error_is_corrected_between_unlike_sensors(swapped):
    """Parallax runs north, and the second image is turned so that its columns do: its rows are 40 m off."""
    leans = [(0.1, 0.15), (0.1, -0.2)][:: -1 if swapped else 1]
    second = Camera(leans[1], (180, 190), pixel=0.8, heading=90, error=(0, 50))
    model = measure(LAND, Camera(leans[0], (330, 320), pixel=0.4), second)
    assert model.pointing_error * 0.6 == pytest.approx(40, abs=0.2)
    assert_right(errors(model, LAND), nmad=0.15)


def test_ground_far_from_the_middle_height_of_the_rpcs_is_found():
    for name, camera in {"first.tif": FORWARD, "second.tif": BACKWARD}.items():
        rpc = camera.rpc(LAND)
        rpc.height_off -= rpc.height_scale  # The same camera, for heights that are normalised otherwise.
        for terms in rpc.line_num_coeff, rpc.samp_num_coeff:
            terms[0] -= terms[3]
        write_image(Path(name), camera.render(LAND), rpc)
    assert_right(errors(hm.measure_heights("first.tif", "second.tif", "out.tif"), LAND))


def test_steep_slopes_under_a_wide_baseline_are_covered():
    land = Landscape(hills=25)
    model = measure(land, Camera((0.1, 0.4)), Camera((-0.1, -0.4)), heights=NEAR)
    assert_right(errors(model, land, lambda x, y: np.hypot(x, y) < 35))


def test_a_narrow_tower_is_measured_and_a_lake_is_not():
    land = Landscape(hills=3, buildings=((25, 5, 12, 70),), lake=(-25, -10, 24))
    model = measure(land)
    x, y = land.places(model.path)
    height = model.read()[0]
    assert np.isnan(height[np.hypot(x + 25, y + 10) < 17]).all()  # Windows reach 7 m from the shore.
    assert np.mean(abs(height[np.maximum(abs(x - 25), abs(y - 5)) < 4] - 870) < 0.5) > 0.9


def test_cloud_and_a_filled_border_are_holes():
    first, second = FORWARD.render(LAND), BACKWARD.render(LAND)
    second[:, :100] = 5 + BACKWARD.render(replace(LAND, seed=1))[:, :100]
    first[:, 216:] = -9999
    for name, image, camera in ("first.tif", first, FORWARD), ("second.tif", second, BACKWARD):
        write_image(Path(name), np.stack([image] * 3).astype(np.float32), camera.rpc(LAND))
    model = hm.measure_heights("first.tif", "second.tif", "out.tif", nodata=-9999, heights=NEAR)
    x, _ = LAND.places(model.path)
    assert np.isnan(model.read()[0][(x < -20) | (x > 46)]).all()
    assert_right(errors(model, LAND, lambda x, y: (abs(x - 15) < 22) & (abs(y) < 45)))


def test_tiles_leave_no_seams_on_a_given_grid():
    land = replace(LAND, origin=(3.0, 46.5))
    bounds = 699_945, 6_599_945, 700_055, 6_600_055  # Around the origin of Lambert-93.
    counts = []
    options = {"crs": 2154, "bounds": bounds, "resolution": 0.25, "heights": NEAR, "memory_budget": 2e7}
    model = measure(land, **options, progress=lambda *at: counts.append(at))
    assert counts[-1] == (4, 4)
    assert (model.crs, model.bounds, model.shape) == ("EPSG:2154", bounds, (440, 440))
    found = errors(model, land)
    assert_right(found)
    assert found["coverage"] > 99.9


def test_a_scene_on_the_antimeridian_with_coarse_cells():
    land = replace(LAND, origin=(179.9999, -17.0))
    model = measure(land, resolution=2, heights=NEAR)
    assert model.crs in ("EPSG:32760", "EPSG:32701")
    assert_right(errors(model, land))


@pytest.mark.parametrize(
    ("place", "code"), [((2.3, 48.9), 32631), ((-58.4, -34.6), 32721), ((180, 1), 32601), ((10, -85), 32761)]
)
def test_utm_zones(place, code):
    assert utm_zone(*place) == f"EPSG:{code}"


def test_cells_average_a_plane_at_their_middles():
    grid = Grid.covering(Box(10, -6, 16, -2), 2)
    x, y = np.mgrid[8:18:0.25, -8:0:0.25].reshape(2, -1)
    cells = grid.averaged(np.stack([x, y]), (3 * x - y)[None], 0.25)[0]
    np.testing.assert_allclose(cells, 3 * np.array([11, 13, 15]) - np.array([[-3], [-5]]), rtol=1e-6)
