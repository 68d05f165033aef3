"""hopmatch pose"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import torch
import typer

from hopmatch._arrays import Floats
from hopmatch.cli.common import PICTURE_SUFFIXES, DeviceOption, JsonOption, PairsOption, PictureOption, report, working
from hopmatch.cli.inputs import (
    ColumnsOption,
    DecimalOption,
    HeaderOption,
    IndexOption,
    contents,
    read_point_sets,
    table_contents,
)
from hopmatch.cli.names import PairNames, pairs_of
from hopmatch.cli.stereo_cameras import FisheyeOption, Views
from hopmatch.io.calibrations.read import read_camera
from hopmatch.io.files import check_outputs
from hopmatch.io.tables import GEOMETRY, Layout, read_table, write_table
from hopmatch.pose.match import PoseMatch, match_pose
from hopmatch.pose.prior import PosePrior
from hopmatch.spatial.motions.camera import project


def pose(
    model: Annotated[Path, typer.Argument(help="A table with the columns x, y and z, or a PLY file.")],
    points: Annotated[Path, typer.Argument(help="The detections, in pixels, with the columns x and y.")],
    intrinsics: Annotated[Path, typer.Option("--intrinsics", "-k", help="A calibration file, or a table that is K.")],
    camera_number: Annotated[int | None, typer.Option("--camera", help="Its number, in a file of several.")] = None,
    views: Annotated[Views | None, typer.Option(help="What the detections are from. raw, except for KITTI.")] = None,
    fisheye: FisheyeOption = None,
    also: Annotated[list[Path] | None, typer.Option(help="A further model, tried on what is left. Repeatable.")] = None,
    noise: Annotated[float, typer.Option(help="The detections' standard deviation, in pixels.")] = 1.0,
    prior: Annotated[
        tuple[Path, float, float] | None,
        typer.Option(metavar="POSE DEGREES DISTANCE", help="The first model's 3 x 4 pose [R | t], and its deviations."),
    ] = None,
    preset: Annotated[Literal["default", "classic"], typer.Option(help="classic is the published method.")] = "default",
    out: PairsOption = None,
    picture: PictureOption = None,
    columns: ColumnsOption = None,
    header: HeaderOption = None,
    index: IndexOption = None,
    decimal: DecimalOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find a model's pose, x ~ K (R X + t), from detections whose correspondence is unknown. Points count from 0."""
    files = [model, *(also or [])]
    check_outputs([(out, [".csv"]), (picture, PICTURE_SUFFIXES)], [*files, points, intrinsics, prior and prior[0]])
    sets = read_point_sets([*files, points], Layout(header, index, decimal), columns)
    *models, detections = (point_set.places for point_set in sets)
    read = table_contents(*(point_set.table for point_set in sets))
    is_rectified = None if views is None else views == "rectified"
    calibrated = read_camera(intrinsics, camera_number, fisheye, is_rectified)
    image = calibrated.undistort(detections)
    camera = calibrated.matrix
    read.append(contents(intrinsics, "intrinsics", *camera.shape))
    priors: list[PosePrior | None] = [None] * len(models)
    if prior:
        table = read_table(prior[0], GEOMETRY)
        known = table.values
        read += table_contents(table)
        if known.shape not in ((3, 4), (4, 4)):
            raise ValueError(f"{prior[0]} must hold the 3 x 4 matrix [R | t], but has the shape {known.shape}.")
        priors[0] = PosePrior(known[:3, :3], known[:3, 3], *prior[1:])
    with working("Searching"):
        matches = match_pose(models, image, camera, noise, prior=priors, preset=preset, device=device)
    if out:
        assignments = [match.assignment.tolist() for match in matches]
        _write_pairs(out, assignments, [point_set.table.rows for point_set in sets])
    if picture:
        _draw(matches, models, image, camera, picture)

    lines = []
    facts = []
    for path, match in zip(files, matches, strict=True):
        lines.append(f"{path}: {match.verdict}, {match.inliers} inliers, evidence {match.evidence:.1f}")
        for candidate in match.candidates:
            matrix = np.c_[candidate.rotation, candidate.translation]
            lines.append(np.array2string(matrix, precision=6, suppress_small=True))
            # Far from the origin, it cannot be recovered from the rounded matrix.
            centre = -candidate.rotation.T @ candidate.translation
            lines.append("Camera at " + ", ".join(f"{value:.10g}" for value in centre))
        candidates = [vars(candidate) for candidate in match.candidates]
        facts.append({"model": path, "found": match.found, "verdict": match.verdict, "candidates": candidates})
    report(as_json, {"models": facts}, "\n".join(lines), read)


def _draw(matches: Sequence[PoseMatch], models: list[Floats], image: Floats, camera: Floats, picture: Path) -> None:
    """Every model as its pose projects it, over the detections."""
    from hopmatch.plot.figures import save
    from hopmatch.plot.points import overlay

    projected = []
    for match, model in zip(matches, models, strict=True):
        poses = torch.tensor(np.c_[match.rotation, match.translation])[None]
        pixels = project(torch.tensor(model).double(), poses, torch.tensor(camera).double())
        projected.append(pixels[0].numpy())
    assignment = np.concatenate([match.assignment for match in matches])
    title = ", ".join(match.verdict for match in matches)
    figure = overlay(np.concatenate(projected), image, assignment, ("model", "detections"), title)
    figure.axes[0].invert_yaxis()
    save(figure, picture)


def _write_pairs(out: Path, assignments: list[list[int]], names: list[Sequence[str]]) -> None:
    """With the `names` of each model's points and, last, of the detections."""
    *models, detections = names
    if any(models):
        models = [given or [""] * len(assignment) for given, assignment in zip(models, assignments, strict=True)]
    rows: list[Sequence[int | str]] = []
    for model, assignment in enumerate(assignments):
        pairs = pairs_of(assignment)
        named = PairNames(pairs, {"point": models[model], "detection": detections})
        rows += [[model, *pair, *named.cells(at)] for at, pair in enumerate(pairs)]
    write_table(out, ["model", "point", "detection", *named.header], rows)
