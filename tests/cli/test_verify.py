from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks.problems import points

RIGHT = list(range(40))


def save(name, values, header=""):
    np.savetxt(name, values, "%.6f", ",", header=header, comments="")


def matches(axes=2):
    """Of 150, the first 40 are right."""
    first, second = np.random.default_rng(0).uniform(0, 500, (2, 150, axes))
    second[:40] = first[:40] + 20
    return np.c_[first, second]


@pytest.mark.parametrize("axes", [2, 3])
def test_verify_writes_every_row_and_a_picture(command, axes):
    save("matches.csv", matches(axes))
    facts = command("verify matches.csv -o inliers.csv --picture inliers.png --json")
    assert facts["found"]
    assert facts["inliers"] == RIGHT
    assert np.allclose(np.array(facts["transform"])[:-1, -1], 20, atol=1e-3)
    written = np.genfromtxt("inliers.csv", delimiter=",", names=True)
    assert written["row"].tolist() == list(range(150))
    assert np.flatnonzero(written["inlier"]).tolist() == RIGHT
    assert written["confidence"].tolist() == facts["confidence"] + [0] * 110
    assert min(Image.open("inliers.png").size) > 300
    assert "40 inliers among 150 matches" in command("verify matches.csv")


def test_columns_go_by_their_names(command):
    save("matches.csv", np.c_[np.ones(150), matches()[:, ::-1], np.zeros(150)], "score,Y2,x_2,y1 (px),X 1,right")
    facts = command("verify matches.csv --json")
    assert facts["inliers"] == RIGHT
    assert np.allclose(np.array(facts["transform"])[:2, 2], 20)


@pytest.mark.parametrize(
    ("width", "header", "message"),
    [
        (5, "", "exactly four or six"),
        (4, "x0,y0,x1,y1", "no column of numbers named x2"),
        (5, "x1,y1,z1,x2,y2", "no column of numbers named z2"),
        (5, "x1,y1,x2,y2,X1", "two columns named x1"),
    ],
)
def test_unclear_columns_are_refused(command, width, header, message):
    save("matches.csv", matches(3)[:, :width], header)
    assert message in command("verify matches.csv", fails=True)


def test_a_missing_coordinate_is_named(command):
    values = matches()
    values[7, 3] = np.nan
    save("matches.csv", values)
    assert "matches.csv has NaN or infinity in row 7" in command("verify matches.csv", fails=True)


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("rows", [slice(1), slice(3), [0] * 9, slice(40, None)], ids=str)
def test_too_few_or_wrong_matches_are_an_answer(command, axes, rows):
    save("matches.csv", matches(axes)[rows])
    facts = command("verify matches.csv -o inliers.csv --picture inliers.svg --json")
    assert (facts["verdict"], facts["inliers"]) == ("not beyond chance", [])


def test_the_options_reach_the_matcher(command):
    values = matches()
    values[0, 2] += 1.5
    values[40:100, 2:] = values[40:100, :2] + 300
    save("matches.csv", values)
    assert command("verify matches.csv --json")["inliers"] == list(range(40, 100))
    assert command("verify matches.csv --motion affine --json")["motion"] == "affine"
    save("prior.csv", [[1, 0, 18], [0, 1, 21]])
    assert command("verify matches.csv --prior prior.csv --json")["inliers"] == RIGHT
    assert command("verify matches.csv --prior prior.csv --noise 0.1 --json")["inliers"] == RIGHT[1:]
    assert "either" in command("verify matches.csv --prior prior.csv --aligned", fails=True)
    save("mirrored.csv", matches() * (1, 1, 1, -1))
    assert command("verify mirrored.csv --allow-mirror --json")["inliers"] == RIGHT


def test_locate_measures_the_noise_and_takes_a_mirror_and_a_prior(command):
    case = points.patch(np.random.default_rng(0).random((300, 2)), 0)
    truth = [[row, column] for row, column in enumerate(case.truth.tolist()) if column >= 0]
    save("map.csv", case.second)
    save("query.csv", case.first)
    save("mirrored.csv", case.first * (1, -1))
    facts = command("locate query.csv map.csv --json")
    assert (facts["motion"], facts["pairs"]) == ("similarity", truth)
    assert command("locate mirrored.csv map.csv --allow-mirror --json")["pairs"] == truth
    save("prior.csv", facts["transform"])
    assert command("locate query.csv map.csv --prior prior.csv --motion affine --json")["motion"] == "affine"
    line = "locate query.csv map.csv --panorama 7200 1200 --camera 1600 1200 60 --allow-mirror"
    assert "are for maps" in command(line, fails=True)


def test_points_with_descriptors_may_be_many(command):
    table = np.random.default_rng(0).uniform(0, 1000, (7000, 18))
    header = ",".join(["x", "y", *(f"d{at}" for at in range(16))])
    save("a.csv", table, header)
    save("b.csv", table[::-1] + np.eye(18)[0], header)
    assert "7000 pairs" in command("points a.csv b.csv --descriptors -o pairs.csv")
    assert Path("pairs.csv").read_text().splitlines()[1] == "0,6999"
    assert "--descriptors" in command("points a.csv b.csv", fails=True)
    save("bare.csv", table[:9, :2])
    assert "bare.csv has 0" in command("points a.csv bare.csv --descriptors", fails=True)
