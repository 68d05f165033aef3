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
    with working("Matching"):
        net, *others = (read_net(path, directions=directions) for path in [found, *models])
        ranked = match_components(net, others, tolerance=tolerance, device=device)
    lines = [
        f"{own.model.name}: certainty {own.certainty:.2f} (belief {own.belief:.2f}, disbelief {own.disbelief:.2f})"
        for own in ranked
    ]
    facts = [
        {"model": match.model.name, "file": models[match.index], "explanation": match.explain()}
        | {name: getattr(match, name) for name in _FIELDS}
        for match in ranked
    ]
    lines += ["", f"Against {ranked[0].model.name}:", ranked[0].explain()]
    nets = zip([found, *models], [net, *others], strict=True)
    read = [contents(path, "components", len(own.components)) for path, own in nets]
    report(as_json, {"ranking": facts}, "\n".join(lines), read)
