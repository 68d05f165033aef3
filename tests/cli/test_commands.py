import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import hopmatch as hm
from benchmarks.problems import points, poses, stereo, views
from hopmatch.cli import app
from hopmatch.cli.common import describe_transform
from hopmatch.io.images import read_disparity


@pytest.fixture
def scene(command):
    scene = stereo.generated(60, 90, 16)
    Image.fromarray(scene.left).save("left.png")
    Image.fromarray(scene.right).save("right.png")
    return scene


@pytest.fixture
def labels(command):
    seeds = np.random.default_rng(0).uniform(0, 120, (20, 2))
    labels = np.linalg.norm(np.indices((120, 120)).T[:, :, None] - seeds, axis=-1).argmin(-1).astype(np.uint16) + 1
    tifffile.imwrite("scene.tif", labels)
    return labels


def test_demo(command):
    facts = command("demo --json")
    assert facts["stereo"]["bad-2"] < 6
    assert facts["surfaces"]["verdict"] == "found"
    assert min(facts["surfaces"]["recall"], facts["surfaces"]["precision"]) > 85
    assert facts["surfaces"]["degrees"] == pytest.approx(90, abs=4)  # The parallax of the floor is a shear.
    assert sorted(path.name for path in Path("hopmatch-demo").iterdir()) == ["stereo.png", "surfaces.png"]


def test_stereo_writes_what_the_library_gives(command, scene):
    assert "90 x 60" in command("stereo left.png right.png -o map.pfm -d -4 15 --picture map.png")
    assert np.array_equal(read_disparity(Path("map.pfm")), hm.match_stereo(scene.left, scene.right, (-4, 15)).disparity)
    assert np.asarray(Image.open("map.png")).std() > 20


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("left.png missing.png -o map.pfm -d 0 9", "missing.png is missing"),
        ("left.png right.png -o left.png -d 0 9", "overwritten"),
        ("left.png right.png -o map.png -d -3 9", "holds disparities from 0"),
        ("left.png right.png -o map.doc -d 0 9", ".pfm"),
        ("left.png right.png -o no/map.pfm -d 0 9", "folder"),
        ("left.png right.png -o map.pfm -d 9 0", "empty"),
        ("left.png right.png -o map.pfm -d 0 9 --device gpu", "not a device"),
    ],
)
def test_stereo_refuses_and_writes_nothing(command, scene, arguments, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in command(f"stereo {arguments}", fails=True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_surfaces_names_regions_by_their_labels(command, labels):
    tifffile.imwrite("model.tif", np.rot90(labels) + 100)
    tifffile.imwrite("mirror.tif", labels.T)
    facts = command("surfaces scene.tif model.tif --json -o pairs.csv --picture pairs.svg")
    assert facts["pairs"] == [[label, label + 100] for label in range(1, 21)]
    assert Path("pairs.csv").read_text().splitlines()[:2] == ["scene,model", "1,101"]
    assert "<svg" in Path("pairs.svg").read_text()
    assert "--allow-mirror" in command("surfaces scene.tif mirror.tif")


def test_surfaces_reports_confidence_splits_and_merges(command, labels):
    is_cut_off = (labels == 7) & (np.arange(120) < np.quantile(np.nonzero(labels == 7)[1], 0.3))
    tifffile.imwrite("model.tif", np.where(is_cut_off, 200, labels + 100))
    facts = command("surfaces scene.tif model.tif --aligned --motion rigid -o pairs.csv --confidence --json")
    assert (facts["motion"], facts["splits"], facts["merges"]) == ("rigid", [{"scene": 7, "model": [107, 200]}], [])
    assert facts["evidence"] > 3
    assert np.array_equal(
        np.loadtxt("pairs.csv", delimiter=",", skiprows=1), np.c_[facts["pairs"], facts["confidence"]]
    )
    assert "Merged: 107, 200 into 7" in command("surfaces model.tif scene.tif")


def test_surfaces_tells_equal_tiles_apart_by_their_pictures(command):
    tiles = np.arange(1, 37, dtype=np.uint8).reshape(6, 6).repeat(20, 0).repeat(20, 1)
    picture = np.random.default_rng(0).integers(0, 256, (37, 3), np.uint8)[tiles]
    for name, image in {"tiles": tiles, "first": picture, "second": np.rot90(picture)}.items():
        Image.fromarray(image).save(f"{name}.png")
    assert not command("surfaces tiles.png tiles.png --json")["found"]
    facts = command("surfaces tiles.png tiles.png --images first.png second.png --picture pairs.png --json")
    assert facts["pairs"] == sorted(np.c_[np.rot90(tiles)[::20, ::20].ravel(), np.arange(1, 37)].tolist())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--images left.png right.png", "left.png has 90 x 60 pixels"),
        ("--images left.png right.png --picture left.png", "overwritten"),
        ("--prior flat.csv", "invertible"),
        ("--prior small.csv", "3 x 3"),
        ("--prior flat.csv --aligned", "either"),
    ],
)
def test_surfaces_refuses(command, scene, labels, arguments, message):
    np.savetxt("flat.csv", np.ones((3, 3)))
    np.savetxt("small.csv", np.eye(2))
    assert message in command(f"surfaces scene.tif scene.tif {arguments}", fails=True)


def test_points_takes_a_prior_and_a_mirror_image(command):
    places = np.random.default_rng(0).uniform(0, 500, (30, 2))
    np.savetxt("a.csv", places)
    np.savetxt("b.csv", places * (1, -2) + 3)
    np.savetxt("prior.csv", [[1, 0, 0], [0, -2, 0]])
    assert "--allow-mirror" in command("points a.csv b.csv")
    assert "affine, y reversed, scale 1 to 2 by direction" in command("points a.csv b.csv --allow-mirror")
    assert command("points a.csv b.csv --prior prior.csv --json")["pairs"] == [[row, row] for row in range(30)]


def test_an_epipolar_match_keeps_a_transform_that_maps_points(command):
    random = np.random.default_rng(0)
    places = random.uniform(0, 500, (60, 2))
    moved = places + np.c_[40 + random.uniform(0, 6, 60), np.zeros(60)]
    np.savetxt("a.csv", places)
    np.savetxt("b.csv", moved)
    facts = command("points a.csv b.csv --motion epipolar --json")
    first, second = np.c_[places, np.ones(60)], np.c_[moved, np.ones(60)]
    assert np.abs(first @ np.transpose(facts["transform"]) - second).max() < 6
    assert np.abs((second @ facts["fundamental"] * first).sum(1)).max() < 1e-2
    assert "epipolar, on average" in command("points a.csv b.csv --motion epipolar")


def test_a_mirror_image_in_space_is_described_by_its_steps():
    matrix = np.array([[0, -2, 0, 1], [2, 0, 0, 2], [0, 0, -2, 3], [0, 0, 0, 1.0]])
    assert describe_transform(hm.Transform(matrix)) == "z reversed, scale 2, turned by 90.0 degrees, moved by (1, 2, 3)"


def test_assign(command):
    Path("costs.csv").write_text("Costs\n;a;b;c\nx;4;1,5;3\ny;2;0;inf\n")
    facts = command("assign costs.csv --json")
    assert (facts["assignment"], facts["cost"], facts["status"]) == ([2, 1], 3, "optimal")
    assert command("assign costs.csv --unmatched-cost 1 --json")["assignment"] == [-1, 1]
    np.save("batch.npy", [np.eye(2), [[np.inf, 1], [np.inf, 2]]])
    assert "batch item 1 is infeasible" in command("assign batch.npy", fails=True)
    command("assign batch.npy --partial -o pairs.csv")
    assert Path("pairs.csv").read_text().splitlines() == [
        "axis0,row,column,cost",
        "0,0,1,0.0",
        "0,1,0,0.0",
        "1,0,1,1.0",
    ]


def test_components_explains_its_pairs(command):
    image = np.zeros((60, 90), np.uint8)
    image[10:20, 10:80], image[20:55, 40:50] = 1, 2
    Image.fromarray(image).save("object.png")
    Path("ball.json").write_text('{"components": {"ball": {"shape": "circle"}}}')
    Path("tee.toml").write_text(
        'relations = [{from = "stem", name = "Below", to = "bar"}]\n'
        'components = {stem = {shape = "rectangle", dimension = 3.5}, bar = {shape = "rectangle", dimension = 7}}'
    )
    text = command("components object.png ball.json tee.toml")
    assert text.startswith("tee: certainty")
    assert "2 -> stem" in text
    assert "below bar: confirmed" in text
    assert command("components object.png ball.json --json")["ranking"][0]["pairs"] == []


def test_minimize(command):
    Path("ring").write_text("4 4\n1 2 1\n2 3 1\n3 4 1\n4 1 1\n")
    facts = command("minimize ring --time-limit 0.05 --picture course.png -o state.csv --json")
    assert len(facts["state"]) == 4
    facts = command("minimize ring --json")
    assert (facts["energy"], facts["converged"], sum(facts["state"])) == (-4, True, 0)
    assert len(Path("state.csv").read_text().splitlines()) == 5
    assert Path("course.png").stat().st_size > 5000


def test_points_finds_its_columns_by_name(command):
    places = np.random.default_rng(0).uniform(0, 500, (30, 2))
    np.savetxt("a.csv", places, delimiter=",")
    np.savetxt(
        "b.csv",
        np.c_[places[::-1, 1] * 2, np.ones(30), places[::-1, 0] * 2],
        "%.2f",
        ";",
        header="Y (px);Score;X (px)",
        comments="",
    )
    assert command("points a.csv b.csv --json --picture pairs.png")["pairs"] == [[row, 29 - row] for row in range(30)]
    np.savetxt("wide.csv", np.eye(5), delimiter=",")
    assert "Name the coordinates" in command("points a.csv wide.csv", fails=True)


def test_recognize(command):
    for name, pose in zip("abc", views.library(3, 1, np.random.default_rng(0)), strict=True):
        shapes = [{"type": "Polygon", "coordinates": [ring.tolist()]} for ring in views.render(*pose)]
        Path(f"{name}.geojson").write_text(json.dumps({"type": "GeometryCollection", "geometries": shapes}))
    facts = command("recognize b.geojson a.geojson b.geojson --json --picture best.png")
    assert (facts["found"], facts["ranking"][0]["view"]) == (True, "b.geojson")
    assert all(vertex == other for pair in facts["pairs"] for vertex, other in pair["vertices"])
    assert command("recognize c.geojson a.geojson b.geojson").startswith("No view matches")


def test_pose(command):
    case = poses.generated(20, 0)
    for name, table in {"model.csv": case.model, "seen.csv": case.image, "K.txt": case.intrinsics}.items():
        np.savetxt(name, table, delimiter=" " if name == "K.txt" else ",")
    np.savetxt("prior.csv", np.c_[case.rotation, case.translation], delimiter=",")
    facts = command("pose model.csv seen.csv --intrinsics K.txt --prior prior.csv 5 1 --json --picture overlay.png")
    assert case.degrees_off(np.array(facts["models"][0]["candidates"][0]["rotation"])) < 1
    assert "must be a finite (3, 3)" in command("pose model.csv seen.csv --intrinsics model.csv", fails=True)


def test_locate(command):
    case = points.skyline(359, 0)
    np.savetxt("image.csv", case.first, delimiter=",")
    np.savetxt("panorama.csv", case.second, delimiter=",")
    facts = command(
        "locate image.csv panorama.csv --panorama 7200 1200 --camera 1600 1200 60 --json --picture place.png"
    )
    assert facts["azimuth"] == pytest.approx(359, abs=0.2)
    assert "distance ratio 1.000" in command("locate panorama.csv panorama.csv --picture place.png")


def test_info_and_the_options_that_every_command_has(command):
    assert command("info --json")["devices"]["cpu"]["backend"] == "Numba"
    for name in (registered.callback.__name__ for registered in app.registered_commands):
        assert {"--json", "--device"} <= set(command(f"{name} --help").split())
