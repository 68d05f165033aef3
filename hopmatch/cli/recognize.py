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
from hopmatch.io.files import check_outputs
from hopmatch.io.regions import read_regions
from hopmatch.surfaces.recognize import recognize as recognize_views


def recognize(
    scene: Annotated[Path, typer.Argument(help="A label image or a GeoJSON file.")],
    views: Annotated[list[Path], typer.Argument(help="The stored views, of the same kinds.")],
    top: Annotated[int, typer.Option(min=1, help="How many views to list.")] = 5,
    picture: PictureOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Rank stored views by how well they explain a scene, and pair the best one's regions and vertices."""
    check_outputs([(picture, PICTURE_SUFFIXES)], [scene, *views])
    with working("Matching"):
        regions, stored = read_regions(scene), [read_regions(view) for view in views]
        ranked = recognize_views(regions, stored, device=device)
        best, vertices = ranked[0], ranked[0].vertices if ranked.found else []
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
    lines = [
        f"Recognised {views[best.index]}: {describe_transform(best.transform)}" if ranked.found else "No view matches."
    ]
    lines += ["  {view}: evidence {evidence:.1f}, similarity {similarity:.2f}".format(**own) for own in ranking]
    lines += [f"{own['scene']} -> {own['view']}, with {len(own['vertices'])} vertices" for own in pairs]
    report(as_json, {"found": ranked.found, "ranking": ranking, "pairs": pairs}, "\n".join(lines))
