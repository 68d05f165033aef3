"""Each tool's files, written from one known rig, and the commands that read them."""

import json
import shlex
import sys
from pathlib import Path

import cv2
import imageio.v3 as iio
import numpy as np
import pytest

import hopmatch as hm
from benchmarks.problems import rigs
from hopmatch.cli import main
from hopmatch.io.frames import read_frames
from hopmatch.io.images import read_disparity

SCENE = rigs.Rig()
FISHEYE = rigs.Rig(fisheye=True)
K1, D1, K2, D2, R, T, SIZE = SCENE.cameras
R1, R2, P1, P2, Q = cv2.stereoRectify(K1, D1, K2, D2, SIZE, R, T, alpha=0)[:5]
LENSES = {"M1": K1, "D1": D1, "M2": K2, "D2": D2}
RECTIFICATION = {"R1": R1, "R2": R2, "P1": P1, "P2": P2, "Q": Q}
RECTIFIED = [
    cv2.remap(view, *cv2.initUndistortRectifyMap(*camera, SIZE, cv2.CV_32FC1), cv2.INTER_LINEAR)
    for view, camera in zip(SCENE.views, [(K1, D1, R1, P1), (K2, D2, R2, P2)], strict=True)
]


@pytest.fixture(autouse=True)
def _in_a_folder_with_views(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SCENE.write_views(tmp_path)


@pytest.fixture
def run(capsys):
    """Gives a command's facts, or its error if it `fails`."""

    def command(line, fails=False):
        with pytest.raises(SystemExit) as ended:
            main([*shlex.split(line), "--json"])
        output = capsys.readouterr()
        assert bool(ended.value.code) == fails, (ended.value.code, output.err)
        return f"{ended.value.code} {output.err}" if fails else json.loads(output.out)

    return command


def write(name, text, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


def stored(name, **fields):
    storage = cv2.FileStorage(name, cv2.FILE_STORAGE_WRITE)
    storage.writeComment("The matrix Q follows from these data: 1, 2, 3")
    for key, value in fields.items():
        storage.write(key, value)
    storage.release()
    return name


def ros(side, is_message=False, cameras=((K1, D1, R1, P1), (K2, D2, R2, P2))):
    values = [np.ravel(field).tolist() for field in cameras[side]]
    if is_message:
        lines = [f"{name}: {field}" for name, field in zip("KDRP", values, strict=True)]
        lines += ["height: 240", "width: 320", "binning_x: 0", "roi:", "  height: 0", "  width: 0", "---"]
    else:
        names = "camera_matrix", "distortion_coefficients", "rectification_matrix", "projection_matrix"
        lines = [f"{name}:\n  rows: 1\n  data: {field}" for name, field in zip(names, values, strict=True)]
        lines += ["image_width: 320", "image_height: 240"]
    return write(f"ros{side}.yaml", "\n".join(["distortion_model: plumb_bob", *lines]))


def kitti():
    """The colour pair is the rig. The grey pair has twice its baseline. Rectified views are smaller."""
    lines = ["calib_time: 09-Jan-2012 13:57:47"]
    for number, (k, d, turn, p) in enumerate([(K1, D1, R1, P1), (K2, D2, R2, P2)] * 2):
        factor = 1 if number > 1 else 2
        fields = {"S": SIZE, "K": k, "D": d, "R": R if number % 2 else np.eye(3), "T": T * (number % 2) * factor}
        fields |= {"S_rect": (300, 220), "R_rect": turn, "P_rect": p * [1, 1, 1, factor]}
        lines += [f"{name}_0{number}: " + " ".join(f"{x:e}" for x in np.ravel(field)) for name, field in fields.items()]
    return write("calib_cam_to_cam.txt", "\n".join(lines))


def in_numpy():
    np.savez("rig.npz", mtxL=K1, distL=D1, mtxR=K2, distR=D2, R=R, T=T)
    return "rig.npz"


def cloud(name="cloud.ply"):
    body = Path(name).read_bytes().split(b"end_header\n", 1)[1]
    return np.frombuffer(body, [("place", "<f4", 3), ("colour", "u1", 3)])


def assert_is_the_wall(points):
    points = points[np.isfinite(points[..., 2])]
    assert len(points) > 0.6 * np.prod(SIZE)
    assert np.median(rigs.off_the_wall(points)) < 0.006
    assert np.quantile(rigs.off_the_wall(points), 0.99) < 0.04


IN_THE_RAW_FRAME = {
    "yaml": lambda: stored("rig.yml", **LENSES, R=R, T=T),
    "xml": lambda: stored("rig.xml", **LENSES, R=R, T=T, image_width=320, image_height=240),
    "json": lambda: stored("rig.json", cameraMatrix1=K1, distCoeffs1=D1, cameraMatrix2=K2, distCoeffs2=D2, R=R, T=T),
    "two": lambda: [stored("out.yml", R=cv2.Rodrigues(R)[0], T=T), stored("in.xml", **LENSES)],
    "npz": in_numpy,
    "euroc": lambda: [write(f"cam{side}.yaml", SCENE.euroc(side)) for side in (0, 1)],
    "kalibr": lambda: write("camchain.yaml", SCENE.kalibr()),
}
IN_THE_RECTIFIED_FRAME = {
    "opencv": lambda: [stored("in.yml", **LENSES), stored("out.yml", R=R, T=T, **RECTIFICATION)],
    "ros": lambda: [ros(0), ros(1)],
    "ros message": lambda: [ros(0, True), ros(1, True)],
    "kitti": kitti,
}


@pytest.mark.parametrize("files", IN_THE_RAW_FRAME.values(), ids=IN_THE_RAW_FRAME)
def test_raw_calibrations(files):
    rig = hm.read_rig(files())
    assert_is_the_wall(rig.points(hm.match_stereo(*rig.rectify(*SCENE.views), (8, 47))))


@pytest.mark.parametrize("files", IN_THE_RECTIFIED_FRAME.values(), ids=IN_THE_RECTIFIED_FRAME)
def test_a_files_own_rectification_is_kept(files):
    rig = hm.read_rig(files(), SIZE)
    np.testing.assert_allclose(rig.matrix, Q, rtol=1e-5)
    for view, expected in zip(rig.rectify(*SCENE.views), RECTIFIED, strict=True):
        assert abs(view - expected[: view.shape[0], : view.shape[1]])[2:-2, 2:-2].max() < 2.5  # OpenCV rounds twice.


def test_a_q_beside_the_lenses_is_kept_too():
    rig = hm.read_rig(stored("rig.yml", **LENSES, R=R, T=T, Q=Q))
    np.testing.assert_array_equal(rig.matrix, Q)
    assert_is_the_wall(rig.points(hm.match_stereo(*rig.rectify(*SCENE.views))) @ R1)


def test_ros_files_of_cameras_above_each_other():
    scene = rigs.Rig(centre=(0.01, 0.2, 0))
    r1, r2, p1, p2 = cv2.stereoRectify(K1, D1, K2, D2, SIZE, *scene.cameras[4:6])[:4]
    rig = hm.read_rig([ros(side, cameras=[(K1, D1, r1, p1), (K2, D2, r2, p2)]) for side in (0, 1)])
    assert_is_the_wall(rig.points(hm.match_stereo(*rig.rectify(*scene.views))))


def test_fisheyes_are_stated_or_asked_about():
    expected = hm.StereoRig.from_cameras(*FISHEYE.cameras, fisheye=True).rectify(*FISHEYE.views)
    fields = dict(zip(["K1", "D1", "K2", "D2", "R", "T", "size"], FISHEYE.cameras, strict=True))
    with pytest.raises(ValueError, match="look like a fisheye's"):
        hm.read_rig(stored("bare.yml", **fields))
    for rig in (
        hm.read_rig("bare.yml", fisheye=True),
        hm.read_rig(stored("said.yml", **fields, distortion_model="fisheye")),
        hm.read_rig(write("camchain.yaml", FISHEYE.kalibr())),
    ):
        np.testing.assert_allclose(rig.rectify(*FISHEYE.views), expected, atol=0.01)
    with pytest.warns(hm.StereoWarning, match="may be a fisheye's"):
        hm.read_rig(stored("four.yml", **LENSES | {"D1": D1[:4]}, R=R, T=T))


def test_kittis_pairs_and_sizes():
    assert hm.read_rig(kitti(), cameras=(0, 1)).matrix[3, 2] == pytest.approx(Q[3, 2] / 2)
    small = [view[:220, :300] for view in RECTIFIED]
    assert hm.read_rig(kitti(), (300, 220)).rectify(*small)[0] is small[0]
    with pytest.raises(ValueError, match="320 x 240 or 300 x 220, and these are 640 x 480"):
        hm.read_rig(kitti(), (640, 480))
    lines = [f"P{number}: " + " ".join(map(str, p.ravel())) for number, p in enumerate([P1, P2, P1, P2])]
    np.testing.assert_allclose(hm.read_rig(write("calib.txt", "\n".join(lines))).matrix, Q)


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
def test_a_q_needs_no_opencv_and_ignores_comments(suffix, monkeypatch):
    name = stored(f"rig{suffix}", other=np.ones((4, 4)), Q=Q, image_width=320, image_height=240)
    monkeypatch.setitem(sys.modules, "cv2", None)
    np.testing.assert_allclose(hm.read_rig(name, SIZE).matrix, Q)
    with pytest.raises(ValueError, match="images of 320 x 240, and these are 640 x 480"):
        hm.read_rig(name, (640, 480))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("files", [kitti, *map(IN_THE_RAW_FRAME.get, ["yaml", "xml", "json", "kalibr"])])
def test_files_as_windows_saves_them(files, encoding):
    name = files()
    text = Path(name).read_text().replace("follows", "résulte").replace("\n", "\r\n")
    np.testing.assert_array_equal(hm.read_rig(write("RIG.TXT", text, encoding)).matrix, hm.read_rig(name).matrix)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (lambda: write("cam0.yaml", SCENE.euroc(0)), "one camera"),
        (lambda: [write("cam0.yaml", SCENE.euroc(0))] * 2, "baseline is 0"),
        (lambda: stored("in.yml", **LENSES), "file with R and T"),
        (lambda: stored("out.yml", R=R, T=T), "file with M1"),
        (lambda: write("chain.yaml", SCENE.kalibr().replace("_coeffs", "s")), "no distortion_coeffs"),
        (lambda: write("chain.yaml", SCENE.kalibr().replace("pinhole", "omni")), "'omni' is not supported"),
        (lambda: write("chain.yaml", SCENE.kalibr().replace("radtan", "fov")), "'fov' is not supported"),
        (lambda: write("chain.yaml", SCENE.kalibr()[:-9]), r"line \d+ is not YAML"),
        (lambda: write("calib.txt", "cam0=[9 0 6; 0 9 4; 0 0 1]\nbaseline=0,2\ndoffs=0"), "'0,2' where a number"),
        (lambda: write("other.yaml", "rate: 20"), "is not a calibration of"),
        (lambda: [write("chain.yaml", SCENE.kalibr()), ros(1)], "Give it alone"),
        (lambda: "left.png", "not text"),
        (lambda: [], "one file or two"),
    ],
)
def test_bad_files_name_their_cause(files, message):
    with pytest.raises(ValueError, match=message):
        hm.read_rig(files())


def test_a_file_without_a_size_is_refused_for_shrunk_images():
    with pytest.raises(ValueError, match="far from the middle"):
        hm.read_rig(IN_THE_RAW_FRAME["yaml"]()).rectify(*(view[::2, ::2] for view in SCENE.views))


def test_raw_files_to_a_measured_cloud(run):
    line = f"stereo left.png right.png --calibration {IN_THE_RAW_FRAME['kalibr']()} --cloud cloud.ply"
    facts = run(f"{line} --valid valid.png --confidence confidence.tif --left-view view.png --depth depth.npy")
    assert_is_the_wall(cloud()["place"])
    valid = iio.imread("valid.png") > 0
    kept = valid & (iio.imread("confidence.tif") >= 0.5)
    assert facts["points"] == len(cloud()) == kept.sum()
    np.testing.assert_array_equal(cloud()["place"][:, 2], np.load("depth.npy")[kept])
    np.testing.assert_array_equal(cloud()["colour"][:, 0], iio.imread("view.png")[kept])
    assert np.corrcoef(rigs.brightness(cloud()["place"]), cloud()["colour"][:, 0])[0, 1] > 0.9
    assert run(f"{line} --min-confidence 0")["points"] == valid.sum() < run(f"{line} --dense-cloud")["points"]
    assert run(f"{line} --scale 1000")["depths"] == pytest.approx(np.multiply(facts["depths"], 1000))
    assert "from 0 to 1" in run(f"{line} --min-confidence 50", fails=True)
    assert "states no rectification" in run(f"{line} --views rectified", fails=True)


@pytest.mark.parametrize("views", ["raw", "rectified"])
@pytest.mark.parametrize("tool", ["ros", "opencv"])
def test_raw_and_rectified_views_are_told_apart(run, tool, views):
    for name, view in zip(["left.png", "right.png"], SCENE.views if views == "raw" else RECTIFIED, strict=True):
        iio.imwrite(name, view)
    files = " ".join(f"--calibration {name}" for name in IN_THE_RECTIFIED_FRAME[tool]())
    assert run(f"stereo left.png right.png {files} --cloud cloud.ply")["views"] == views
    assert_is_the_wall(cloud()["place"] @ R1)


def test_grey_images_choose_kittis_grey_pair(run):
    facts = run(f"stereo left.png right.png --calibration {kitti()} -o map.npy")
    assert (facts["views"], facts["width"]) == ("raw", 300)
    assert facts["q"][3][2] == pytest.approx(Q[3, 2] / 2)


def test_a_scene_behind_the_cameras_is_mended_or_an_error(run):
    iio.imwrite("left.png", RECTIFIED[0])
    iio.imwrite("right.png", RECTIFIED[1])
    run(f"stereo left.png right.png --calibration {stored('q.yml', Q=Q * [[1], [1], [1], [-1]])} --cloud cloud.ply")
    assert_is_the_wall(cloud()["place"] @ R1)
    line = f"stereo right.png left.png --calibration {stored('q.yml', Q=Q)} --cloud other.ply"
    assert "probably swapped" in run(line, fails=True)
    assert not Path("other.ply").exists()


def test_swapped_raw_views_are_an_error(run):
    scene = rigs.Rig(turn=(0.1, 0, 0.1))
    scene.write_views(Path())
    line = f"stereo right.png left.png --calibration {write('chain.yaml', scene.kalibr())} --cloud cloud.ply"
    assert "The views are swapped" in run(line, fails=True)


def test_a_lens_under_an_unknown_name_is_reported():
    with pytest.warns(hm.StereoWarning, match="No distortion was found for M2"):
        hm.read_rig(stored("rig.yml", M1=K1, D1=D1, M2=K2, kc2=D2, R=R, T=T))


def test_folders_of_frames(run):
    for name in "9", "10", "11":
        SCENE.write_views(Path(), (f"cam0/{name}.png", f"cam1/{name}.png"))
    Path("cam1/11.png").unlink()
    options = f"--calibration {IN_THE_RAW_FRAME['kalibr']()} -d 8 47"
    run(f"stereo left.png right.png {options} -o one.pfm")
    facts = run(f"stereo cam0 cam1 {options} -o maps --cloud 'clouds/at-{{name}}.ply'")
    assert [frame["name"] for frame in facts["frames"]] == ["9", "10"]
    assert "no partner" in facts["warnings"][0]
    np.testing.assert_array_equal(read_disparity(Path("maps/10.pfm")), read_disparity(Path("one.pfm")))
    assert_is_the_wall(cloud("clouds/at-9.ply")["place"])

    assert "cannot hold many frames" in run(f"stereo cam0 cam1 {options} --cloud cloud.ply", fails=True)
    assert "also an input" in run(f"stereo cam0 cam1 {options} -o 'cam0/{{name}}.png'", fails=True)
    assert "two of a kind" in run(f"stereo cam0 right.png {options} -o maps", fails=True)
    Path("cam0/9.png").write_bytes(b"cut short")
    assert "1 of 2 frames failed" in run(f"stereo cam0 cam1 {options} --cloud again", fails=True)
    assert [path.name for path in Path("again").iterdir()] == ["10.ply"]


def test_frames_pair_by_number_or_by_line():
    for name in "l_1", "l_2", "l_3", "r_2", "r_3", "r_4":
        Path(f"{name}.PNG").touch()
    frames, _ = read_frames(Path("l_*"), Path("r_*"))
    assert [(frame.left.stem, frame.right.stem) for frame in frames] == [("l_2", "r_2"), ("l_3", "r_3")]
    lists = write("a.txt", "# Left\r\nl_3.PNG\r\n\r\nl_1.PNG\r\n", "utf-16"), write("b.txt", '"r_2.PNG"\nr_4.PNG')
    frames, notes = read_frames(*map(Path, lists))
    assert [(frame.name, frame.right.stem) for frame in frames] == [("l_3", "r_2"), ("l_1", "r_4")]
    assert not notes


@pytest.mark.parametrize(
    ("file", "options", "camera"),
    [
        (IN_THE_RAW_FRAME["yaml"], "--camera 1", (K2, D2)),
        (lambda: ros(0), "", (K1, D1)),
        (lambda: stored("camera.yml", camera_matrix=K1, distortion_coefficients=D1), "", (K1, D1)),
        (lambda: ros(1), "--views rectified", (P2[:, :3], None)),
        (lambda: stored("q.yml", Q=Q), "", (P1[:, :3], None)),
        (kitti, "", (P1[:, :3], None)),
    ],
)
def test_pose_reads_the_same_files(run, file, options, camera):
    model = np.random.default_rng(0).uniform(-1, 1, (14, 3))
    shift = np.array([0.2, -0.1, 2.8])
    np.save("model.npy", model)
    np.save("seen.npy", cv2.projectPoints(model, np.array([0.1, 0.2, 0.3]), shift, *camera)[0][::-1, 0])
    facts = run(f"pose model.npy seen.npy --intrinsics {file()} --noise 0.2 {options}")["models"][0]
    np.testing.assert_allclose(facts["candidates"][0]["translation"], shift, atol=1e-3)
