"""hopmatch surfaces"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from hopmatch.cli.common import PICTURE_SUFFIXES, DeviceOption, JsonOption, PairsOption, PictureOption, working
from hopmatch.cli.inputs import contents, table_contents
from hopmatch.cli.matches import (
    AlignedOption,
    ConfidenceOption,
    MatchReport,
    MirrorOption,
    MotionOption,
    PriorOption,
    read_prior,
)
from hopmatch.io.files import check_outputs
from hopmatch.io.regions import read_regions
from hopmatch.surfaces.match import match_surfaces
from hopmatch.surfaces.result import SurfaceMatch


def surfaces(
    scene: Annotated[Path, typer.Argument(help="A label image or a GeoJSON file.")],
    model: Annotated[Path, typer.Argument(help="Another.")],
    out: PairsOption = None,
    images: Annotated[
        tuple[Path, Path] | None,
        typer.Option(metavar="SCENE MODEL", help="The pictures that were segmented. Their colours help to match."),
    ] = None,
    motion: MotionOption = "auto",
    prior: PriorOption = None,
    aligned: AlignedOption = False,
    allow_mirror: MirrorOption = False,
    preset: Annotated[
        Literal["default", "classic"], typer.Option(help="classic is the published network.")
    ] = "default",
    confidence: ConfidenceOption = False,
    picture: PictureOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Pair the regions of a scene with those of a model, at any scale, rotation and slant.

    Regions are named by their labels, or by the places of their GeoJSON features, counted from 0. A region that is
    several in the model is reported as a split, and one that is several in the scene as a merge.
    """
    pictures = images or (None, None)
    check_outputs([(out, [".csv"]), (picture, PICTURE_SUFFIXES)], [scene, model, prior, *pictures])
    near, prior_table = read_prior(prior, aligned, 2)
    first = read_regions(scene, pictures[0])
    second = read_regions(model, pictures[1])
    with working("Matching"):
        match = match_surfaces(
            first, second, preset, motion=motion, prior=near, allow_mirror=allow_mirror, device=device
        )
        result = _report(match, first.ids.tolist(), second.ids.tolist())
    if picture:
        from hopmatch.plot.figures import save
        from hopmatch.plot.surfaces import pairs_picture

        save(pairs_picture(first, second, match), picture)
    read = [contents(scene, "regions", len(first.ids)), contents(model, "regions", len(second.ids))]
    result.give(as_json, out, confidence, read + table_contents(prior_table))


def _report(match: SurfaceMatch, scene: list[int], model: list[int]) -> MatchReport:
    """With the splits and merges, named by the regions' ids."""
    result = MatchReport.of(match, scene, model, ("scene", "model"))
    splits = {scene[whole]: [model[part] for part in parts] for whole, parts in match.splits.items()}
    merges = {model[whole]: [scene[part] for part in parts] for whole, parts in match.merges.items()}
    result.facts["splits"] = [{"scene": whole, "model": parts} for whole, parts in splits.items()]
    result.facts["merges"] = [{"scene": parts, "model": whole} for whole, parts in merges.items()]
    if splits or merges:
        result.summary.append(f"Split in the model: {len(splits)}. Merged in the model: {len(merges)}.")
    result.details += [f"Split: {whole} into {', '.join(map(str, parts))}" for whole, parts in splits.items()]
    result.details += [f"Merged: {', '.join(map(str, parts))} into {whole}" for whole, parts in merges.items()]
    return result
