"""hopmatch minimize"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from hopmatch.cli.common import PICTURE_SUFFIXES, DeviceOption, JsonOption, PictureOption, report, timed, working
from hopmatch.cli.inputs import contents
from hopmatch.io.energies import EnergyFormat, read_energy_and_format
from hopmatch.io.files import check_outputs
from hopmatch.io.tables import write_table
from hopmatch.solvers import loop
from hopmatch.solvers.annealing import Annealing
from hopmatch.solvers.hopfield import Hopfield
from hopmatch.solvers.mean_field import MeanField

_SOLVERS = {"annealing": Annealing(), "hopfield": Hopfield(), "meanfield": MeanField()}
_SITES = {
    "qaplib": "rows of a quadratic assignment (QAPLIB)",
    "dd": "rows of a graph matching (.dd)",
    "gset": "nodes of a max-cut (Gset)",
    "qubo": "variables of a QUBO",
}


def minimize(
    file: Annotated[Path, typer.Argument(help="QAPLIB (.dat), graph matching (.dd), Gset or a QUBO.")],
    out: Annotated[Path | None, typer.Option("--out", "-o", help="Write the state to this .csv file.")] = None,
    solver: Annotated[Literal["annealing", "hopfield", "meanfield"], typer.Option(help="The dynamics.")] = "annealing",
    time_limit: Annotated[float | None, typer.Option(help="Seconds to search for.")] = None,
    seed: Annotated[int, typer.Option(help="Decides ties and random moves.")] = 0,
    format: Annotated[EnergyFormat | None, typer.Option(help="Of the file. Left out, it is recognised.")] = None,
    picture: PictureOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Minimise the energy in a file. Rows and columns count from 0.

    For Gset, the energy is minus the cut. The state of a QUBO is given as 0 and 1.
    """
    check_outputs([(out, [".csv"]), (picture, PICTURE_SUFFIXES)], [file])
    with working("Minimising"):
        energy, format = read_energy_and_format(file, format, device)
        solution, seconds = timed(
            lambda: loop.minimize(energy, _SOLVERS[solver], seed=seed, time_limit=time_limit, trace=bool(picture))
        )
    state = solution.state.clip(0) if format == "qubo" else solution.state
    if out:
        write_table(out, ["site", "state"], enumerate(state.tolist()))
    if picture and solution.trace:
        from hopmatch.plot.convergence import convergence_picture
        from hopmatch.plot.figures import save

        save(convergence_picture(solution.trace), picture)
    lines = [f"Energy {solution.energy:.12g} after {seconds:.2f} s"]
    if solution.converged and solver != "meanfield":
        lines[0] += ", a local minimum"
    if not out:
        lines.append(" ".join(map(str, state)))
    facts = {"energy": solution.energy, "converged": solution.converged, "seconds": seconds, "state": state}
    report(as_json, facts, "\n".join(lines), [contents(file, _SITES[format], len(state)) | {"format": format}])
