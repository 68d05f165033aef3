"""Commands say what they read, give the files' own names, and ask where a file has two readings."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from plyfile import PlyData, PlyElement

import hopmatch as hm
from benchmarks.problems import poses
from hopmatch.cli import main

COSTS = [[14, 11, 13], [12, 10, 15], [13, 12, 12]]
PLACES = np.random.default_rng(0).uniform(0, 500, (30, 3))
NAMES = [f"s{row}" for row in range(30)]
REVERSED = [[row, 29 - row] for row in range(30)]


def save_ply(name, frame, **options):
    PlyData([PlyElement.describe(frame.to_records(index=False), "vertex")], **options).write(name)


def test_assign_asks_about_pandas_header(command):
    pd.DataFrame(COSTS).to_csv("costs.csv", index=False)
    assert "(--header) or data (--no-header)" in command("assign costs.csv", fails=True)
    assert command("assign costs.csv --header --json")["cost"] == 35
    assert command("assign costs.csv --no-header --json")["cost"] == 22


def test_assign_gives_names_and_says_what_it_read(command, capsys):
    frame = pd.DataFrame(COSTS, pd.Index(["=Al", "Bo", "Cy"], name="worker"), ["paint", "weld", "pack"])
    Path("costs.csv").write_text("Week 12\n" + frame.to_csv())
    with pytest.raises(SystemExit):
        main(["assign", "costs.csv"])
    output = capsys.readouterr()
    assert "0 [=Al] -> 1 [weld] (11)" in output.out
    assert (
        "Read costs.csv: 3 x 3 numbers in the columns paint, weld, pack. "
        "Left out: line 1 ('Week 12'), column 1 ('worker')."
    ) in output.err
    facts = command("assign costs.csv -o pairs.csv --json")
    assert facts["names"] == [["=Al", "weld"], ["Bo", "paint"], ["Cy", "pack"]]
    assert facts["read"][0]["shape"] == [3, 3]
    assert Path("pairs.csv").read_text().splitlines()[:2] == [
        "row,column,cost,row_name,column_name",
        "0,1,11.0,'=Al,weld",
    ]


@pytest.mark.parametrize("name", ["points", "locate"])
def test_labels_of_regionprops_are_names(command, name):
    frame = pd.DataFrame({"label": range(1, 31), "centroid-0": PLACES[:, 0], "centroid-1": PLACES[:, 1]})
    frame.to_csv("a.csv", index=False)
    frame[::-1].assign(area=9).to_csv("b.csv", index=False)
    facts = command(f"{name} a.csv b.csv -o pairs.csv --json")
    assert facts["pairs"] == REVERSED
    assert facts["names"] == [[str(label)] * 2 for label in range(1, 31)]
    assert pd.read_csv("pairs.csv").iloc[0].tolist() == [0, 29, 1, 1]


def test_an_option_leaves_a_clear_file_alone(command):
    pd.DataFrame(PLACES[:, :2]).to_csv("a.csv", index=False)
    np.savetxt("b.csv", PLACES[::-1, :2])
    assert "--header" in command("points a.csv b.csv", fails=True)
    assert command("points a.csv b.csv --header --json")["pairs"] == REVERSED


def test_a_third_column_is_not_taken_for_a_coordinate(command):
    pd.DataFrame(PLACES, columns=["cx", "cy", "score"]).to_csv("a.csv", index=False)
    pd.DataFrame(PLACES[::-1, :2], columns=["x", "y"]).to_csv("b.csv")
    assert "--columns" in command("points a.csv b.csv", fails=True)
    assert command("points a.csv b.csv --columns cx,CY --json")["pairs"] == REVERSED
    assert "No file has" in command("points b.csv b.csv --columns p,q", fails=True)
    assert "two or three" in command("points b.csv b.csv --columns x,x", fails=True)


@pytest.mark.parametrize("options", [{"text": True}, {"byte_order": ">"}], ids=str)
def test_points_takes_ply(command, options):
    save_ply("a.PLY", pd.DataFrame(PLACES[:, ::-1], columns=["z", "y", "x"]).assign(nx=0.5), **options)
    hm.write_cloud("b.ply", PLACES[None, ::-1], np.zeros((1, 30), np.uint8))
    facts = command("points a.PLY b.ply --json")
    assert (facts["pairs"], facts["read"][0]["left_out"]) == (REVERSED, ["property 'nx'"])
    assert "--columns x,y" in command("locate a.PLY b.ply", fails=True)
    assert command("locate a.PLY b.ply --columns x,y --json")["pairs"] == REVERSED
    Path("a.PLY").write_bytes(Path("a.PLY").read_bytes()[:-200])
    assert "a.PLY cannot be read as a PLY" in command("points a.PLY b.ply", fails=True)


def test_without_plyfile_the_remedy_is_named(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "plyfile", None)
    assert "hopmatch[ply]" in command("points a.ply b.ply", fails=True)


def test_pose_takes_a_ply_model_and_names_the_detections(command):
    case = poses.generated(20, 0)
    save_ply("model.ply", pd.DataFrame(case.model, columns=["x", "y", "z"]))
    pd.DataFrame(case.image, columns=["x", "y"]).rename(index="d{}".format).to_csv("seen.csv")
    pd.DataFrame(case.intrinsics).to_csv("K.csv", index=False)
    facts = command("pose model.ply seen.csv -k K.csv -o pairs.csv --json")
    assert case.degrees_off(np.array(facts["models"][0]["candidates"][0]["rotation"])) < 1
    pairs = pd.read_csv("pairs.csv")
    assert pairs["detection_name"].tolist() == [f"d{row}" for row in pairs["detection"]]


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}], ids=str)
def test_verify_ignores_gaps_in_other_columns(command, style):
    frame = pd.DataFrame(np.c_[PLACES[:, :2], PLACES[:, :2] + 20], NAMES, ["x1", "y1", "x2", "y2"])
    frame.insert(2, "score", [np.nan, 0.5] * 15)
    frame.assign(right=[np.nan, np.nan, 1] * 10).to_csv("matches.csv", **style)
    facts = command("verify matches.csv -o inliers.csv --json")
    assert (facts["inliers"], facts["names"]) == (list(range(30)), NAMES)
    assert pd.read_csv("inliers.csv")["row_name"].tolist() == NAMES


def test_minimize_asks_about_a_qubo(command):
    Path("q.txt").write_text("3 5\n1 1 4\n2 2 2\n3 3 3\n1 2 -7\n2 3 -2\n")
    assert "--format qubo" in command("minimize q.txt", fails=True)
    facts = command("minimize q.txt --format qubo --json")
    assert (facts["energy"], facts["state"], facts["read"][0]["format"]) == (-1, [1, 1, 0], "qubo")


def test_stereo_says_what_it_read(command, capsys):
    texture = np.random.default_rng(0).integers(0, 256, (24, 44), np.uint8)
    for side, view in ("left", texture[:, :40]), ("right", texture[:, 4:]):
        Path(side).mkdir()
        np.save(f"{side}/0.npy", view)
    Path("calib.txt").write_text("cam0=[500 0 20; 0 500 12; 0 0 1]\nbaseline=0.1\ndoffs=0")
    options = "-d 0 8 --calibration calib.txt"

    with pytest.raises(SystemExit):
        main(f"stereo left/0.npy right/0.npy -o map.pfm {options}".split())
    said = [line for line in capsys.readouterr().err.splitlines() if line.startswith("Read")]
    assert said == [
        f"Read {Path('left/0.npy')}: 40 x 24 pixels.",
        f"Read {Path('right/0.npy')}: 40 x 24 pixels.",
        "Read calib.txt: a calibration.",
    ]
    facts = command(f"stereo left right -o maps {options} --json")
    assert [(read["kind"], read["shape"]) for read in facts["read"]] == [("frames", [1])] * 2 + [("calibration", [])]
    assert facts["frames"][0]["read"][1]["shape"] == [40, 24]
