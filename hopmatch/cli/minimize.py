"""hopmatch minimize"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from hopmatch.cli.common import PICTURE_SUFFIXES, DeviceOption, JsonOption, PictureOption, report, timed, working
from hopmatch.io.energies import read_energy
from hopmatch.io.files import check_outputs
from hopmatch.io.tables import write_table
from hopmatch.solvers import loop
from hopmatch.solvers.annealing import Annealing
from hopmatch.solvers.hopfield import Hopfield
from hopmatch.solvers.mean_field import MeanField

_SOLVERS = {"annealing": Annealing(), "hopfield": Hopfield(), "meanfield": MeanField()}


def minimize(
    file: Annotated[Path, typer.Argument(help="QAPLIB (.dat), graph matching (.dd) or Gset.")],
    out: Annotated[Path | None, typer.Option("--out", "-o", help="Write the state to this .csv file.")] = None,
    solver: Annotated[Literal["annealing", "hopfield", "meanfield"], typer.Option(help="The dynamics.")] = "annealing",
    time_limit: Annotated[float | None, typer.Option(help="Seconds to search for.")] = None,
    seed: Annotated[int, typer.Option(help="Decides ties and random moves.")] = 0,
    picture: PictureOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Minimise the energy in a file. For Gset, the energy is minus the cut. Rows and columns count from 0."""
    check_outputs([(out, [".csv"]), (picture, PICTURE_SUFFIXES)], [file])
    with working("Minimising"):
        energy = read_energy(file, device=device)
        solution, seconds = timed(
            lambda: loop.minimize(energy, _SOLVERS[solver], seed=seed, time_limit=time_limit, trace=bool(picture))
        )
    if out:
        write_table(out, ["site", "state"], enumerate(solution.state.tolist()))
    if picture and solution.trace:
        from hopmatch.plot.convergence import convergence_picture
        from hopmatch.plot.figures import save

        save(convergence_picture(solution.trace), picture)
    lines = [
        f"Energy {solution.energy:.12g} after {seconds:.2f} s"
        + ", a local minimum" * bool(solution.converged and solver != "meanfield")
    ]
    lines += [" ".join(map(str, solution.state))] * (not out)
    facts = {"energy": solution.energy, "converged": solution.converged, "seconds": seconds, "state": solution.state}
    report(as_json, facts, "\n".join(lines))
