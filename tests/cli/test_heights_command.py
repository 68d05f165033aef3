"""`hopmatch heights`: files as vendors ship them, early errors, resuming and clusters."""

import shutil
from dataclasses import replace
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile

pytest.importorskip("rasterio")
from benchmarks.problems.satellites import BACKWARD, FORWARD, Landscape, write_image, write_pair
from hopmatch.rasters.height_job import Brightness, HeightJob

LAND = Landscape()
LINE = "heights first.tif second.tif -o out.tif"
TILED = "heights first.tif second.tif --heights 770 830 --memory-budget 0.02 --device cpu"


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    return write_pair(tmp_path_factory.mktemp("pair"), LAND)


@pytest.fixture(autouse=True)
def _pair(command, rendered):
    for path in rendered:
        shutil.copy(path, path.name)


def test_eight_bit_images_with_rpcs_beside_them_give_heights_and_a_picture(command):
    for name, camera, sidecar in ("first.tif", FORWARD, "RPB"), ("second.tif", BACKWARD, "RPCTXT"):
        image = (tifffile.imread(name) // 8).astype(np.uint8)
        write_image(Path(name), image, camera.rpc(LAND), **{sidecar: "YES"})
        tifffile.imwrite(name, image)  # Without tags.
    sidecar = Path("second_RPC.TXT")
    lines = [f"{line} pixels" if "_OFF" in line else line for line in sidecar.read_text().splitlines()]
    sidecar.write_bytes("\r\n".join([*lines, ""]).encode())

    facts = command(f"{LINE} --preset accurate --picture relief.png --json")
    height = tifffile.imread("out.tif")[..., 0]
    assert np.nanmedian(abs(height - LAND.height(*LAND.places(Path("out.tif"))))) < 0.1
    sizes = [list(tifffile.imread(name).shape[1::-1]) for name in ("first.tif", "second.tif")]
    assert [read["shape"] for read in facts["read"]] == sizes
    assert facts["measured"] == np.isfinite(height).mean() > 0.8
    assert len(np.unique(iio.imread("relief.png").reshape(-1, 4), axis=0)) > 1000


@pytest.mark.parametrize(
    ("camera", "land", "words"),
    [
        (None, LAND, "second.tif has no RPCs"),
        (BACKWARD, replace(LAND, origin=(7.51, 46.2)), "do not overlap"),
        (BACKWARD, replace(LAND, origin=(-120, -30)), "do not overlap"),
        (replace(FORWARD, lean=(0.05, 0.16)), LAND, "baseline is too small"),
    ],
)
def test_cameras_that_give_no_heights_are_refused_before_any_pixel_is_read(command, monkeypatch, camera, land, words):
    write_image(Path("second.tif"), tifffile.imread("second.tif"), camera and camera.rpc(land))
    monkeypatch.delattr(Brightness, "__call__")
    assert words in command(LINE, fails=True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--crs EPSG:4326", "in metres"),
        ("--crs nowhere", "not a known CRS"),
        ("--crs EPSG:32632+5773", "vertical datum"),
        ("--heights 900 800", "the lesser first"),
        ("--bounds 7 46 8 47", "nothing of the images' overlap"),
        ("--bounds 0 0 1e7 1e7", "Give smaller bounds"),
        ("--resolution 0.001", "resolution must be from"),
        ("--memory-budget 0.001", "Raise the memory budget"),
        ("--picture first.tif", "format"),
        ("-o second.tif", "overwritten"),
    ],
)
def test_bad_options_are_named(command, options, words):
    assert words in command(f"{LINE} {options}", fails=True)
    assert not list(Path().glob("out*"))


def test_unrelated_images_give_no_model(command):
    write_image(Path("second.tif"), BACKWARD.render(replace(LAND, seed=1)), BACKWARD.rpc(LAND))
    assert "Nothing in first.tif matches" in command(LINE, fails=True)
    assert not list(Path().glob("out*"))


def test_an_interrupted_job_resumes_on_a_cluster_to_the_same_file(command, monkeypatch):
    distributed = pytest.importorskip("distributed")
    assert "over the ellipsoid" in command(f"{TILED} -o whole.tif")
    match, done = HeightJob.match, []

    def counted(job, tile, device):
        done.append(tile)
        if len(done) == 3:
            raise KeyboardInterrupt
        return match(job, tile, device)

    monkeypatch.setattr(HeightJob, "match", counted)
    command(f"{TILED} -o out.tif", fails=True)
    assert not Path("out.tif").exists()
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", **options
    ) as local:
        command(f"{TILED} -o out.tif --scheduler {local.scheduler_address}")
    assert len(done) == len(set(done)) + 1 == 5  # Only the interrupted tile ran twice.
    assert Path("out.tif").read_bytes() == Path("whole.tif").read_bytes()
    assert not Path("out.tif.tiles").exists()
