"""Every command as a whole process, on a small and a large input. For stereo, assignment and verifying, the peer is a
script that does the same with OpenCV or SciPy. For the others it is a bare `import torch`, which all commands include.
"""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import imageio.v3 as iio
import numpy as np

import hopmatch as hm
from benchmarks.harness.model import Case, Settings
from benchmarks.harness.processes import process, python
from benchmarks.problems import energies, points, poses, putative, regions, stereo

_OPENCV = """import cv2, sys
left, right = map(cv2.imread, ["left.png", "right.png"])
matcher = cv2.StereoSGBM.create(0, int(sys.argv[1]), 3, 216, 864, 1, 63, 10, 100, 2, cv2.STEREO_SGBM_MODE_SGBM_3WAY)
cv2.imwrite("out.pfm", matcher.compute(left, right).astype("f4") / 16)"""
_SCIPY = """import numpy, scipy.optimize
numpy.savetxt("out.csv", numpy.c_[scipy.optimize.linear_sum_assignment(numpy.loadtxt("costs.csv", delimiter=","))])"""

_MAGSAC = """import cv2, numpy
first, second = numpy.hsplit(numpy.loadtxt("matches.csv", delimiter=","), 2)
numpy.savetxt("out.csv", cv2.findHomography(first, second, cv2.USAC_MAGSAC, 3, None, 100_000, 0.999)[1], "%d")"""


def checks(device: str) -> Iterator[tuple[str, bool]]:
    facts = json.loads(python("-m", "hopmatch", "info", "--json", "--device", device))
    yield "the command line runs this clone", facts["versions"]["hopmatch"] == hm.__version__


def cases(settings: Settings) -> Iterator[Case]:
    for size, scale in {"small": 1, "large": 12}.items():
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for line, script in _inputs(folder, scale):
                command = "-m", "hopmatch", *line.split(), "--device"
                contenders = [
                    process(f"hopmatch, {device}", "ours", *command, device, folder=folder)
                    for device in settings.devices
                ]
                contenders.append(process("import torch", "peer", "-c", "import torch"))
                contenders += [process("OpenCV or SciPy", "peer", "-c", *script, folder=folder)] if script else []
                yield Case(f"hopmatch {line.split()[0]}", size, contenders)


def _inputs(folder: Path, scale: int) -> Iterator[tuple[str, list[str]]]:
    """Write the files of each command, and give its line with the peer's script and arguments, if there is one."""

    def tables(**arrays: Any) -> None:
        for name, values in arrays.items():
            np.savetxt(folder / f"{name}.csv", values, "%.8g", ",")

    scene = stereo.generated(101 * scale, 167 * scale, 16 * scale)
    random = np.random.default_rng(0)
    iio.imwrite(folder / "left.png", scene.left)
    iio.imwrite(folder / "right.png", scene.right)
    yield f"stereo left.png right.png -o out.pfm -d 0 {16 * scale - 1}", [_OPENCV, str(16 * scale)]
    tables(costs=random.random((11 * scale**2, 13 * scale**2)))
    yield "assign costs.csv -o out.csv", [_SCIPY]

    case = regions.generated("mosaic", 27 * scale, 0)
    for name, side in {"scene": case.scene, "model": case.model}.items():
        shapes = [{"type": "Polygon", "coordinates": [ring.tolist() for ring in rings]} for rings in side.outlines]
        (folder / f"{name}.geojson").write_text(json.dumps({"type": "GeometryCollection", "geometries": shapes}))
    yield from ((f"{command} scene.geojson model.geojson", []) for command in ("surfaces", "recognize", "components"))

    cloud = points.clustered(31 * scale**2, 0)
    patch = points.patch(random.random((301 * scale**2, 2)), 0)
    shot = poses.generated(11 + 8 * scale, 0)
    tables(a=cloud.first, b=cloud.second, query=patch.first, map=patch.second)
    tables(model=shot.model, seen=shot.image, k=shot.intrinsics)
    yield "points a.csv b.csv --noise 1", []
    matches = putative.generated("plane", 201 * scale**2, 0.2, 0)
    tables(matches=np.c_[matches.first, matches.second])
    yield "verify matches.csv -o out.csv", [_MAGSAC]
    yield f"locate query.csv map.csv --noise {patch.noise}", []
    yield "pose model.csv seen.csv -k k.csv", []
    yield f"minimize {energies.generated_qap(folder, 9 * scale).name}", []
