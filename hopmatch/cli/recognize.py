"""hopmatch recognize"""

from pathlib import Path
from typing import Annotated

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
    picture: PictureOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Rank stored views by how well they explain a scene, and pair the best one's regions and vertices."""
    check_outputs([(picture, PICTURE_SUFFIXES)], [scene, *views])
    with working("Matching"):
        regions = read_regions(scene)
        stored = [read_regions(view) for view in views]
        ranked = recognize_views(regions, stored, motion=motion, allow_mirror=allow_mirror, device=device)
        best = ranked[0]
        vertices = best.vertices if ranked.found else []
    if picture:
        from hopmatch.plot.figures import save
        from hopmatch.plot.surfaces import pairs_picture

        save(pairs_picture(regions, stored[best.index], best.match), picture)
    ranking = [
        {"view": views[own.index], "evidence": own.evidence, "similarity": own.similarity, "coverage": own.coverage}
        for own in ranked[:top]
    ]
    pairs = [
        {"scene": regions.ids[own.scene], "view": stored[best.index].ids[own.model], "vertices": own.pairs}
        for own in vertices
    ]
    chosen = best.match.motion if ranked.found else None
    lines = ["No view matches."]
    if ranked.found:
        lines = [f"Recognised {views[best.index]}: {describe_transform(best.transform, chosen)}"]
    lines += ["  {view}: evidence {evidence:.1f}, similarity {similarity:.2f}".format(**own) for own in ranking]
    lines += [f"{own['scene']} -> {own['view']}, with {len(own['vertices'])} vertices" for own in pairs]
    report(as_json, {"found": ranked.found, "motion": chosen, "ranking": ranking, "pairs": pairs}, "\n".join(lines))
