"""Each tile of a streamed raster has its own range, fits its device, and has the holes that the file declares."""

from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from benchmarks.problems import stereo
from hopmatch.io.images import read_image
from hopmatch.stereo import fast, tiles

rasterio = pytest.importorskip("rasterio")
from rasterio.enums import ColorInterp  # noqa: E402

from hopmatch.rasters import job, windows  # noqa: E402

SCENE = stereo.generated(60, 131, 24)
HOLE = np.zeros((60, 131), bool)
HOLE[10:25, 60:90] = True


def write(name, bands, alpha=None, mask=None, **profile):
    count, height, width = bands.shape
    size = {"count": count, "height": height, "width": width, "dtype": bands.dtype}
    with windows.opened(Path(name), "w", crs="EPSG:32633", photometric="minisblack", **size, **profile) as raster:
        if alpha is not None:
            raster.colorinterp = [ColorInterp.alpha if band == alpha else ColorInterp.gray for band in range(count)]
        raster.write(bands)
        if mask is not None:
            raster.write_mask(mask)


def test_a_raster_that_is_cut_short_is_refused_with_the_cause(tmp_path):
    path = tmp_path / "cut.tif"
    write(path, np.random.default_rng(0).integers(0, 255, (1, 300, 300), np.uint8))
    path.write_bytes(path.read_bytes()[:45_000])
    with pytest.raises(ValueError, match=r"cut\.tif cannot be read as a raster: .*band 1"):
        windows.read_window(path)


@pytest.fixture
def ridge(command, monkeypatch):
    """The truth of a strip with ground, a ridge, water and nodata. Only its two ends are sampled."""
    monkeypatch.setattr(job, "_SAMPLES", 2)
    random = np.random.default_rng(0)
    texture = 128 + 100 * ndimage.gaussian_filter(random.normal(size=(64, 8200)), 1)
    x = np.arange(8000)
    truth = np.interp(x, [2000, 2400, 2800, 3200], [10, 90, 90, 10]).round().astype(int)
    views = np.stack([texture[:, x + 100 - truth], texture[:, x + 100]])
    views[..., 4000:] = random.normal(60, 1, (2, 64, 4000))
    views[..., 6000:] = 0

    def save(columns=slice(0)):
        views[..., columns] = 0
        for name, view in zip(("left.tif", "right.tif"), views, strict=True):
            write(name, view[None].clip(0, 255).astype(np.uint8), nodata=0)
        return truth

    return save


def test_a_ridge_between_the_samples_is_matched_within_the_budget(command, ridge, monkeypatch):
    truth, match_whole, needed = ridge(), tiles.match_whole, []

    def measured(pair, *arguments):
        needed.append(fast.working_memory(pair))
        return match_whole(pair, *arguments)

    monkeypatch.setattr(tiles, "match_whole", measured)
    facts = command("stereo left.tif right.tif -o out.tif --memory-budget 0.005 --device cpu --json")
    disparity = read_image(Path("out.tif"))
    assert (np.abs(disparity - truth)[:, 20:3950] <= 2).mean(0).min() > 0.9  # No column fails, so no seam does.
    assert (
        facts["disparities"][0] <= np.nanmin(disparity) <= 90 <= np.nanmax(disparity) <= facts["disparities"][1] < 120
    )
    assert np.array_equal(np.isnan(disparity).all(0), np.arange(8000) >= 6000)
    assert max(needed) <= 5e6


def test_land_that_no_sample_shows_is_found(command, ridge):
    truth = ridge(slice(0, 1700))
    command("stereo left.tif right.tif -o out.tif --memory-budget 0.02 --device cpu")
    assert (np.abs(read_image(Path("out.tif")) - truth)[:, 1800:3950] <= 2).mean() > 0.99


def test_a_resumed_job_reports_the_ranges_of_its_stored_tiles(command, ridge, monkeypatch):
    ridge()
    line = "stereo left.tif right.tif -o out.tif --memory-budget 0.02 --device cpu --json"
    match = job.Job.match

    def until_the_water(self, tile, device):
        if tile.columns.start > 4000:
            raise KeyboardInterrupt
        return match(self, tile, device)

    monkeypatch.setattr(job.Job, "match", until_the_water)
    command(line, fails=True)
    monkeypatch.setattr(job.Job, "match", match)
    assert command(line)["disparities"][1] >= 90


def test_a_tile_is_cut_to_fit_its_device(command, device, monkeypatch):
    scene, match_whole, needed = stereo.generated(24, 400, 16), tiles.match_whole, []
    write("left.tif", scene.left[None, ..., 1])
    write("right.tif", scene.right[None, ..., 1])

    def measured(pair, *arguments):
        assert pair.boundary.device.type == device
        needed.append(fast.working_memory(pair))
        return match_whole(pair, *arguments)

    monkeypatch.setattr(tiles, "match_whole", measured)
    command(f"stereo left.tif right.tif -o out.tif -d 0 15 --memory-budget 0.0012 --device {device}")
    assert max(needed) <= 1.2e6
    assert (np.abs(read_image(Path("out.tif")) - scene.truth) <= 2).mean() > 0.97


@pytest.mark.parametrize(
    ("dtype", "count", "alpha", "declared"),
    [
        ("float32", 4, 3, "alpha"),
        ("uint16", 6, 5, "alpha"),
        ("uint16", 6, 1, "alpha"),
        ("uint8", 4, None, "nodata"),
        ("float32", 4, 3, "nodata"),
        ("uint8", 3, None, "mask"),
    ],
)
@pytest.mark.parametrize("out", ["streamed.tif", "whole.npy"])
def test_holes_are_those_that_the_file_declares(command, dtype, count, alpha, declared, out):
    for name, image in {"left.tif": SCENE.left, "right.tif": SCENE.right}.items():
        bands = np.stack([image[..., 1].clip(min=1)] * count).astype(dtype)
        if alpha is not None:
            bands[alpha] = ~HOLE if declared == "alpha" else 1
        if declared == "nodata":
            data = [band for band in range(count) if band != alpha]
            bands[data] *= ~HOLE
            bands[data[-1], 40:50] = 0  # One band alone makes no hole.
        write(name, bands, alpha, ~HOLE if declared == "mask" else None, nodata=0 if declared == "nodata" else None)
    command(f"stereo left.tif right.tif -o {out} -d 0 23 --device cpu")
    assert np.array_equal(np.isnan(read_image(Path(out))), HOLE)
