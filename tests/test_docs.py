"""The manual's examples run, and its reference matches the code."""

import glob
import inspect
import json
import re
import shlex
import shutil
from operator import attrgetter
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
from distributed import LocalCluster

import hopmatch as hm
from benchmarks.problems import energies, points, poses, regions, rigs, satellites, stereo
from hopmatch.cli import main

ROOT = Path(__file__).parents[1]
PAGES = {page: page.read_text("utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(text, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))


@pytest.mark.parametrize("page", [page for page in PAGES if "```python" in PAGES[page]], ids=attrgetter("name"))
def test_python_examples_run_in_order(page, files, tmp_path, monkeypatch):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    exec(compile(blocks(PAGES[page], "python"), page.name, "exec"), {})


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A folder with every file that the commands in the manual name."""
    folder, scene = tmp_path_factory.mktemp("manual"), stereo.generated(60, 160, 20)
    labels = np.zeros((90, 90), np.uint8)
    for label, (y, x, side) in enumerate([(5, 5, 20), (8, 50, 9), (40, 30, 14), (70, 8, 6), (55, 62, 25)], 1):
        labels[y : y + side, x : x + side + label] = label
    (folder / "views").mkdir()
    images = dict.fromkeys(["left.png", "left.tif", "im0.png"], scene.left)
    images |= dict.fromkeys(["right.png", "right.tif", "im1.png"], scene.right)
    images |= dict.fromkeys(["scene.tif", "scene.png", "object.png", "views/one.png", "views/two.png"], labels)
    for name, image in images.items():
        iio.imwrite(folder / name, image)

    cloud, shot, sky = points.clustered(30, 0), poses.generated(15, 0), points.skyline(40, 0)
    tables = {"costs": np.eye(3), "a": cloud.first, "b": cloud.second, "query": cloud.first[:9], "map": cloud.first}
    tables |= {"model": shot.model, "detections": shot.image, "image": sky.first, "panorama": sky.second}
    for name, table in tables.items():
        np.savetxt(folder / f"{name}.csv", table, delimiter=",")
    matches = np.c_[cloud.first, cloud.first + 20]
    np.savetxt(folder / "matches.csv", matches, delimiter=",", header="x1,y1,x2,y2", comments="")
    np.savetxt(folder / "K.txt", shot.intrinsics)

    outlines = regions.generated("mosaic", 9, 0).model.outlines
    shapes = [{"type": "Polygon", "coordinates": [rings[0].tolist()]} for rings in outlines]
    (folder / "model.geojson").write_text(json.dumps(shapes))
    (folder / "chair.json").write_text(json.dumps({"components": {"seat": {"shape": "rectangle"}}}))
    (folder / "table.toml").write_text('[components]\ntop = {shape = "circle"}')
    (folder / "calib.txt").write_text("cam0=[90 0 80; 0 90 30; 0 0 1]\nbaseline=0.2\ndoffs=1")
    rig = rigs.Rig()
    rig.write_views(folder, ("cam0.png", "cam1.png"))
    rig.write_views(folder, ("cam0/0.png", "cam1/0.png"))
    for name, text in {"cam0": rig.euroc(0), "cam1": rig.euroc(1), "camchain": rig.kalibr()}.items():
        (folder / f"{name}.yaml").write_text(text)
    satellites.write_pair(folder, satellites.Landscape())
    energies.generated_qap(folder, 50).rename(folder / "tai50a.dat")
    return folder


@pytest.mark.parametrize("line", re.findall(r"^hopmatch (.*)", blocks("".join(PAGES.values()), "sh"), re.MULTILINE))
def test_commands_run(line, files, monkeypatch, request):
    monkeypatch.chdir(files)
    if "tcp://" in line:
        cluster = LocalCluster(n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None)
        request.addfinalizer(cluster.close)
        line = re.sub(r"tcp://\S+", cluster.scheduler_address, line)
    words = [path for word in shlex.split(line) for path in (glob.glob(word) if "*" in word else [word])]
    with pytest.raises(SystemExit) as ended:
        main(words)
    assert not ended.value.code
    assert all(Path(name).stat().st_size for name in re.findall(r" (?:-o|--picture|--depth|--cloud) (\S+)", line))


def test_the_reference_has_every_public_name_as_it_is():
    text = PAGES[ROOT / "docs/api.md"]
    assert not set(hm.__all__) - set(re.findall(r"`(\w+)", text))
    for name, listed in re.findall(r"`([\w.]+)(\(.*?\))`", text.partition("## ")[2]):
        parameters = inspect.signature(attrgetter(name)(hm)).parameters.values()
        plain = [parameter.replace(annotation=parameter.empty) for parameter in parameters if parameter.name != "self"]
        assert listed == str(inspect.Signature(plain)).replace("<factory>", "{}"), name
    for name, listed in re.findall(r"\| `(\w+)` \|(.*)", text.partition("## Results")[2]):
        kind = getattr(hm, name)
        assert not set(re.findall(r"`(\w+)`", listed)) - {*dir(kind), *kind.__dataclass_fields__}, name


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
            linked = (page.parent / target).resolve() if target else page
            assert linked.exists(), (page.name, target)
            headings = re.findall(r"^#+ (.*)", PAGES.get(linked, ""), re.MULTILINE)
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
