"""hopmatch components"""

from pathlib import Path
from typing import Annotated

import typer

from hopmatch.cli.common import DeviceOption, JsonOption, report, working
from hopmatch.cli.inputs import contents
from hopmatch.components.match import match_components
from hopmatch.io.nets import read_net

_FIELDS = "pairs", "belief", "disbelief", "certainty", "belief_table", "disbelief_table", "certainty_table"


def components(
    found: Annotated[Path, typer.Argument(metavar="OBJECT", help="A net in JSON or TOML, a label image, or GeoJSON.")],
    models: Annotated[list[Path], typer.Argument(metavar="MODEL...", help="One or more of the same kinds.")],
    tolerance: Annotated[float, typer.Option(help="Relative dimensions agree within this share.")] = 0.25,
    directions: Annotated[
        bool, typer.Option(help="Derive above, below, left of and right of. Not for objects that may be turned.")
    ] = True,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Rank models of an object by the belief in their components, and explain the best one's pairs."""
    paths = [found, *models]
    with working("Matching"):
        nets = [read_net(path, directions=directions) for path in paths]
        ranked = match_components(nets[0], nets[1:], tolerance=tolerance, device=device)
    lines = [
        f"{match.model.name}: certainty {match.certainty:.2f} "
        f"(belief {match.belief:.2f}, disbelief {match.disbelief:.2f})"
        for match in ranked
    ]
    facts = [
        {"model": match.model.name, "file": models[match.index], "explanation": match.explain()}
        | {name: getattr(match, name) for name in _FIELDS}
        for match in ranked
    ]
    lines += ["", f"Against {ranked[0].model.name}:", ranked[0].explain()]
    read = [contents(path, "components", len(net.components)) for path, net in zip(paths, nets, strict=True)]
    report(as_json, {"ranking": facts}, "\n".join(lines), read)
