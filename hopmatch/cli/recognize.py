"""hopmatch recognize"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from hopmatch.cli.common import (
    PICTURE_SUFFIXES,
    DeviceOption,
    JsonOption,
    PictureOption,
    describe_transform,
    report,
    working,
)
from hopmatch.cli.inputs import contents
from hopmatch.cli.matches import MirrorOption, MotionOption
from hopmatch.io.files import check_outputs
from hopmatch.io.regions import read_regions
from hopmatch.surfaces.recognize import recognize as recognize_views


def recognize(
    scene: Annotated[Path, typer.Argument(help="A label image or a GeoJSON file.")],
    views: Annotated[list[Path], typer.Argument(help="The stored views, of the same kinds.")],
    top: Annotated[int, typer.Option(min=1, help="How many views to list.")] = 5,
    motion: MotionOption = "auto",
    allow_mirror: MirrorOption = False,
    preset: Annotated[Literal["default", "classic"], typer.Option(help="classic is the published method.")] = "default",
    picture: PictureOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Rank stored views by how well they explain a scene, and pair the best one's regions and vertices."""
    check_outputs([(picture, PICTURE_SUFFIXES)], [scene, *views])
    with working("Matching"):
        regions = read_regions(scene)
        stored = [read_regions(view) for view in views]
        ranked = recognize_views(
            regions, stored, preset=preset, motion=motion, allow_mirror=allow_mirror, device=device
        )
        best = ranked[0]
        is_reported = ranked.found or preset == "classic"
        vertices = best.vertices if is_reported else []
    if picture:
        from hopmatch.plot.figures import save
        from hopmatch.plot.surfaces import pairs_picture

        save(pairs_picture(regions, stored[best.index], best.match), picture)
    ranking = [
        {"view": views[view.index], "evidence": view.evidence, "similarity": view.similarity, "coverage": view.coverage}
        for view in ranked[:top]
    ]
    pairs = [
        {"scene": regions.ids[pair.scene], "view": stored[best.index].ids[pair.model], "vertices": pair.pairs}
        for pair in vertices
    ]
    chosen = best.match.motion if is_reported else None
    lines = ["No view matches."]
    if is_reported:
        heading = "Recognised" if ranked.found else "Not checked. The most similar is"
        lines = [f"{heading} {views[best.index]}: {describe_transform(best.transform, chosen)}"]
    scores = "similarity {similarity:.2f}"
    if preset == "default":
        scores = "evidence {evidence:.1f}, " + scores
    lines += [f"  {row['view']}: {scores.format(**row)}" for row in ranking]
    lines += [f"{pair['scene']} -> {pair['view']}, with {len(pair['vertices'])} vertices" for pair in pairs]
    read = [contents(scene, "regions", len(regions))]
    read += [contents(path, "regions", len(view)) for path, view in zip(views, stored, strict=True)]
    facts = {"found": ranked.found, "motion": chosen, "ranking": ranking, "pairs": pairs}
    report(as_json, facts, "\n".join(lines), read)
