"""hopmatch assign"""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from hopmatch.assignment.linear import Status, linear_assignment
from hopmatch.cli.common import DeviceOption, JsonOption, PairsOption, report, working
from hopmatch.cli.inputs import DecimalOption, HeaderOption, IndexOption, table_contents
from hopmatch.cli.names import PairNames
from hopmatch.io.files import check_outputs
from hopmatch.io.tables import Layout, read_table, write_table


def assign(
    costs: Annotated[Path, typer.Argument(help="A CSV matrix, or a .npy matrix or batch. inf forbids a pair.")],
    out: PairsOption = None,
    maximize: Annotated[bool, typer.Option("--maximize", help="Seek the greatest total. -inf then forbids.")] = False,
    unmatched_cost: Annotated[float | None, typer.Option(help="Let any row stay unmatched at this cost.")] = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="Give the largest partial matching where costs are infeasible or NaN.")
    ] = False,
    header: HeaderOption = None,
    index: IndexOption = None,
    decimal: DecimalOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give each row a different column at the least total cost. Rows and columns count from 0."""
    check_outputs([(out, [".csv"])], [costs])
    with working("Solving"):
        table = read_table(costs, Layout(header, index, decimal))
        cost = table.values
        try:
            found = linear_assignment(
                cost, maximize=maximize, unmatched_cost=unmatched_cost, strict=not partial, device=device
            )
        except ValueError as error:
            raise ValueError(f"{costs}: {str(error).replace('strict=False', '--partial')}") from error
    # Each pair is its batch indices, row and column.
    pairs = [(*row, int(column)) for row, column in np.ndenumerate(found.assignment) if column >= 0]
    values = [cost[pair].item() for pair in pairs]
    # pandas' header 0, 1, 2 only repeats the indices.
    columns = () if list(table.columns) == list(map(str, range(len(table.columns)))) else table.columns
    names = PairNames([pair[-2:] for pair in pairs], {"row": table.rows, "column": columns})
    if out:
        batch_axes = [f"axis{axis}" for axis in range(cost.ndim - 2)]
        rows = [[*pair, values[at], *names.cells(at)] for at, pair in enumerate(pairs)]
        write_table(out, [*batch_axes, "row", "column", "cost", *names.header], rows)
    status = np.array([kind.name.lower() for kind in Status])[found.status]
    lines = [f"{len(pairs)} pairs, total {found.cost.sum():.12g}: {', '.join(np.unique(status))}"]
    if not out:
        for at, pair in enumerate(pairs):
            lines.append(" ".join([*map(str, pair[:-2]), names.text(at), f"({values[at]:.12g})"]))
    facts = {"assignment": found.assignment, "cost": found.cost, "status": status} | names.facts()
    report(as_json, facts, "\n".join(lines), table_contents(table))
