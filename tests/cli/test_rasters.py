from pathlib import Path

import numpy as np
import pytest

import hopmatch as hm
from benchmarks.problems import stereo
from hopmatch.io.images import read_image
from hopmatch.scores import disparity_errors

rasterio = pytest.importorskip("rasterio")
SCENE, PLACE = (
    stereo.generated(420, 700, 24, low=-6),
    {"crs": "EPSG:32633", "transform": rasterio.Affine(2, 0, 5e5, 0, -2, 4e6)},
)
JOB = "stereo left.tif right.tif -d -6 17 --memory-budget 0.012 --device cpu"


@pytest.fixture(autouse=True)
def rasters(command):
    for name, image in {"left": SCENE.left, "right": SCENE.right}.items():
        values = image[..., 1].astype(np.uint16) * 8
        values[100:130, 300:340] = 65535
        with rasterio.open(
            f"{name}.tif", "w", width=700, height=420, count=1, dtype="uint16", nodata=65535, compress="lzw", **PLACE
        ) as raster:
            raster.write(values, 1)


def test_a_geotiff_keeps_its_place_and_its_holes(command):
    facts = command("stereo left.tif right.tif -o out.tif --memory-budget 0.012 --json --picture map.png")
    with rasterio.open("out.tif") as raster:
        assert (raster.crs, raster.transform) == tuple(PLACE.values())
        assert np.isnan(raster.nodata)
        disparity = raster.read(1)
    assert np.array_equal(np.isnan(disparity), np.isnan(read_image(Path("left.tif"))))
    assert disparity_errors(disparity, SCENE.truth)["bad-2"] < 1.5
    assert facts["disparities"][0] <= SCENE.truth.min()
    assert sorted(path.name for path in Path().iterdir()) == ["left.tif", "map.png", "out.tif", "right.tif"]


def test_an_interrupted_job_leaves_no_result_and_resumes(command, monkeypatch):
    from hopmatch.rasters.job import Job

    match, done = Job.match, []

    def counted(job, tile, device):
        done.append(tile)
        if len(done) == 4:
            raise KeyboardInterrupt
        return match(job, tile, device)

    command(f"{JOB} -o whole.tif")
    monkeypatch.setattr(Job, "match", counted)
    command(f"{JOB} -o out.tif", fails=True)
    assert not Path("out.tif").exists()
    next(Path("out.tif.tiles").iterdir()).write_bytes(b"damaged")
    command(f"{JOB} -o out.tif")
    assert len(done) == len(set(done)) + 2 > 8  # Only the interrupted and the damaged tile ran twice.
    assert Path("out.tif").read_bytes() == Path("whole.tif").read_bytes()


def test_a_cluster_that_loses_a_worker_gives_the_same_result(command, monkeypatch):
    distributed = pytest.importorskip("distributed")
    from hopmatch.rasters import cluster

    command(f"{JOB} -o here.tif")
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as local:
        on_cluster, victim = cluster.on_cluster, local.workers[0].process.process

        def losing_a_worker(*arguments):
            for count, result in enumerate(on_cluster(*arguments)):
                if count == 2:
                    victim._process.kill()
                yield result

        monkeypatch.setattr(cluster, "on_cluster", losing_a_worker)
        command(f"{JOB} -o there.tif --scheduler {local.scheduler_address}")
        assert not victim.is_alive()
    assert Path("there.tif").read_bytes() == Path("here.tif").read_bytes()


def test_the_workers_of_a_host_take_its_gpus_in_turn():
    cluster = pytest.importorskip("hopmatch.rasters.cluster")
    workers = ["tcp://a:1", "tcp://b:1", "tcp://a:2", "tcp://a:3"]
    assert [cluster.device_of(worker, workers, 2) for worker in workers] == ["cuda:0", "cuda:0", "cuda:1", "cuda:0"]


@pytest.mark.parametrize("out", ["out.tif", "out.npy"])
def test_depth_and_a_coloured_cloud(command, out):
    assert "need the cameras" in command(f"{JOB} -o {out} --depth depth.tif", fails=True)
    command(f"{JOB} -o {out} --rig 900 0.2 --depth depth.tif --cloud cloud.ply --dense-cloud")
    points = hm.StereoRig.from_focal(900, 0.2, (349.5, 209.5)).points(read_image(Path(out)))
    assert np.array_equal(read_image(Path("depth.tif")), points[..., 2], equal_nan=True)
    header, body = Path("cloud.ply").read_bytes().split(b"end_header\n", 1)
    vertices = np.frombuffer(body, [("place", "<f4", 3), ("colour", "u1", 3)])
    assert f"element vertex {len(vertices)}\n" in header.decode()
    assert np.array_equal(vertices["place"], points[np.isfinite(points[..., 2])])
    assert vertices["colour"].std() > 20


def test_a_measured_cloud_and_its_maps_keep_the_georeferencing(command):
    facts = command(f"{JOB} -o out.tif --rig 900 0.2 --cloud cloud.ply --confidence sure.tif --valid valid.tif --json")
    kept = (read_image(Path("valid.tif")) > 0) & (read_image(Path("sure.tif")) >= 0.5)
    assert facts["points"] == (kept & (read_image(Path("out.tif")) >= 1)).sum()
    with rasterio.open("left.tif") as left, rasterio.open("out.tif") as out, rasterio.open("sure.tif") as sure:
        assert left.transform == out.transform == sure.transform


def test_a_found_range_that_a_png_cannot_hold_is_refused(command):
    assert "holds disparities from 0" in command("stereo left.tif right.tif -o out.png", fails=True)
    assert not Path("out.png").exists()
