"""Full disks, damaged tiles and failing clusters lose nothing, and end a command with one line."""

import socket
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import tifffile
from matplotlib.figure import Figure

import hopmatch as hm
from benchmarks.problems import stereo
from hopmatch.io.images import write_disparity
from hopmatch.io.tables import write_table
from hopmatch.plot.figures import save

pytest.importorskip("rasterio")
from hopmatch.rasters import geotiff, stream
from hopmatch.rasters.job import Job
from hopmatch.rasters.windows import opened

SCENE = stereo.generated(260, 520, 8)
JOB = "stereo left.tif right.tif -d 0 7 --memory-budget 0.004 --device cpu -o out.tif"
VALUES = np.random.default_rng(0).uniform(1, 9, (260, 520)).astype(np.float32)
WRITERS = {
    **dict.fromkeys(["a.pfm", "a.png", "a.npy", "a.tif"], lambda path: write_disparity(path, VALUES)),
    **dict.fromkeys(["b.png", "b.jpg", "b.svg", "b.pdf"], lambda path: save(Figure((1, 1)), path)),
    "c.csv": lambda path: write_table(path, ["x"], [[1.5]] * 99),
    "c.ply": lambda path: hm.write_cloud(path, np.ones((9, 9, 3)), np.ones((9, 9))),
    "c.tif": lambda path: stream.write_like(Path("left.tif"), path, VALUES),
}


@pytest.fixture(autouse=True)
def rasters(command):
    for name, image in {"left.tif": SCENE.left, "right.tif": SCENE.right}.items():
        tifffile.imwrite(name, image[..., 1], extratags=[(33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0))])


@pytest.fixture
def matched(monkeypatch):
    """The tiles that are matched in this process."""
    match, tiles = Job.match, []

    def counted(job, tile, device):
        tiles.append(tile)
        return match(job, tile, device)

    monkeypatch.setattr(Job, "match", counted)
    return tiles


@contextmanager
def files_of_at_most(size):
    """The system cuts longer files short, as a full disk does."""
    resource = pytest.importorskip("resource")
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("share", [0.5, 1])
def test_a_write_that_is_cut_short_fails_and_keeps_the_earlier_file(name, share):
    path = Path(name)
    WRITERS[name](path)
    size = path.stat().st_size
    path.write_text("earlier")
    with pytest.raises(OSError, match=f"{name} could not be written"), files_of_at_most(int(share * size) - 1):
        WRITERS[name](path)
    assert path.read_text() == "earlier"
    assert not list(Path().glob(".partial*"))


@pytest.mark.parametrize("fills_up_meanwhile", [False, True])
def test_a_full_disk_keeps_the_earlier_map_and_the_tiles(command, matched, monkeypatch, fills_up_meanwhile):
    command(JOB)
    earlier, tiles = Path("out.tif").read_bytes(), len(matched)
    if fills_up_meanwhile:
        monkeypatch.setattr(geotiff, "_require_room", lambda *_: None)
    with files_of_at_most(len(earlier) // 2):
        assert "out.tif could not be written" in command(JOB, fails=True)
    assert Path("out.tif").read_bytes() == earlier
    assert len(list(Path("out.tif.tiles").iterdir())) == tiles
    command(JOB)
    assert len(matched) == 2 * tiles
    assert Path("out.tif").read_bytes() == earlier


def test_a_map_of_holes_is_no_failed_write():
    stream.write_like(Path("left.tif"), Path("holes.tif"), np.full_like(VALUES, -np.nan))
    with opened(Path("holes.tif")) as raster:
        assert np.isnan(raster.read()).all()


def flip_a_bit(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 2
    path.write_bytes(data)


DAMAGE = {
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "a value": lambda path: flip_a_bit(path, 5000),
    "byte order": lambda path: flip_a_bit(path, path.read_bytes().index(b"<f4")),
    "shape": lambda path: np.savez(path, disparity=VALUES[:3, :3], valid=9),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_tile_is_matched_again(command, matched, damage):
    command(JOB)
    whole = Path("out.tif").read_bytes()
    with files_of_at_most(len(whole) // 2):
        command(JOB, fails=True)
    DAMAGE[damage](next(Path("out.tif.tiles").iterdir()))
    matched.clear()
    command(JOB)
    assert len(matched) == 1
    assert Path("out.tif").read_bytes() == whole


def test_a_tile_that_is_damaged_during_the_job_is_matched_again():
    def damage(done, total):
        if done == total:
            flip_a_bit(next(Path("out.tif.tiles").iterdir()), 5000)

    job = Job(Path("left.tif"), Path("right.tif"), (0, 7), "fast", None, 4e6)
    valid = stream.stream(job, Path("whole.tif"), None, "cpu", lambda *_: None)
    assert stream.stream(job, Path("out.tif"), None, "cpu", damage) == valid
    assert Path("out.tif").read_bytes() == Path("whole.tif").read_bytes()


@pytest.fixture
def local():
    """A cluster of one worker in this process."""
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", **options
    ) as cluster:
        yield cluster


def after_the_first_tile(monkeypatch, action):
    from hopmatch.rasters import cluster

    on_cluster = cluster.on_cluster

    def disturbed(*arguments):
        results = on_cluster(*arguments)
        yield next(results)
        action()
        yield from results

    monkeypatch.setattr(cluster, "on_cluster", disturbed)


def test_an_absent_scheduler_is_named(command, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("hopmatch.rasters.cluster"), "_TIMEOUT", 0.1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert f"No Dask scheduler answers at {address}" in command(f"{JOB} --scheduler {address}", fails=True)


def test_a_lost_scheduler_is_named_and_the_tiles_stay(command, local, monkeypatch):
    after_the_first_tile(monkeypatch, local.close)
    assert "was lost" in command(f"{JOB} --scheduler {local.scheduler_address}", fails=True)
    assert list(Path("out.tif.tiles").iterdir())


def test_what_a_worker_raises_is_named(command, local, monkeypatch):
    monkeypatch.setattr(Job, "match", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in command(f"{JOB} --scheduler {local.scheduler_address}", fails=True)


@pytest.mark.parametrize("at_first", [True, False])
def test_a_cluster_without_workers_says_so_and_waits(local, monkeypatch, capsys, at_first):
    from hopmatch.rasters import cluster

    def lose_the_worker():
        local.scale(0)
        local.sync(local._correct_state)

    def join_after_the_warning(*arguments, **options):
        print(*arguments, **options)
        local.scale(1)

    monkeypatch.setattr(cluster, "_POLL", 0.02)
    monkeypatch.setattr(cluster, "print", join_after_the_warning, raising=False)
    if at_first:
        lose_the_worker()
    else:
        after_the_first_tile(monkeypatch, lose_the_worker)
    job = Job(Path("left.tif"), Path("right.tif"), (0, 7), "fast", None, 4e6)
    assert stream.stream(job, Path("out.tif"), local.scheduler_address, "cpu", lambda *_: None) > 0.5
    assert capsys.readouterr().err.count("has no workers") == 1
