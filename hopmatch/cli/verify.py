"""hopmatch verify"""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from hopmatch.cli.common import PICTURE_SUFFIXES, DeviceOption, JsonOption, PictureOption, report, working
from hopmatch.cli.inputs import DecimalOption, HeaderOption, IndexOption, table_contents
from hopmatch.cli.matches import (
    AlignedOption,
    MirrorOption,
    MotionOption,
    PriorOption,
    advice,
    describe_motion,
    motion_facts,
    read_prior,
)
from hopmatch.cli.names import PairNames
from hopmatch.io.files import check_outputs
from hopmatch.io.points import read_matches
from hopmatch.io.tables import Layout, write_table
from hopmatch.points.verify import verify_matches


def verify(
    matches: Annotated[
        Path, typer.Argument(help="A table with the columns x1, y1, x2, y2 and, in space, z1 and z2. A match a row.")
    ],
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", help="Write each row's number, 1 or 0 for an inlier, and confidence to this .csv."),
    ] = None,
    noise: Annotated[
        float | None,
        typer.Option(help="The standard deviation of a right match, in the units of x2. Left out, it is measured."),
    ] = None,
    motion: MotionOption = "auto",
    prior: PriorOption = None,
    aligned: AlignedOption = False,
    allow_mirror: MirrorOption = False,
    picture: PictureOption = None,
    header: HeaderOption = None,
    index: IndexOption = None,
    decimal: DecimalOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Keep the putative matches that one motion explains. Rows count from 0, below any header."""
    check_outputs([(out, [".csv"]), (picture, PICTURE_SUFFIXES)], [matches, prior])
    table = read_matches(matches, Layout(header, index, decimal))
    first, second = np.hsplit(table.values, 2)
    near, prior_table = read_prior(prior, aligned, first.shape[1])
    with working("Verifying"):
        verified = verify_matches(first, second, noise, motion, prior=near, allow_mirror=allow_mirror, device=device)
        confidence = [round(value, 4) for value in verified.confidence.tolist()]
    inliers = np.flatnonzero(verified.inliers).tolist()
    headline = (
        f"{len(inliers)} inliers among {len(first)} matches, evidence {verified.evidence:.1f}: {verified.verdict}"
    )

    if out:
        written = {"row": range(len(first)), "inlier": verified.inliers.astype(int).tolist(), "confidence": confidence}
        if table.rows:
            written["row_name"] = table.rows
        write_table(out, list(written), zip(*written.values(), strict=True))
    if picture:
        from hopmatch.plot.figures import save
        from hopmatch.plot.matches import registered, side_by_side

        title = headline + (f", {verified.motion}" if inliers else "")
        if first.shape[1] == 2:
            save(side_by_side(first, second, verified.inliers, title), picture)
        else:
            save(registered(verified.transform(first), second, verified.inliers, title), picture)

    facts: dict[str, Any] = {"found": verified.found, "verdict": verified.verdict, "evidence": verified.evidence}
    facts |= motion_facts(verified.transform, verified.motion)
    facts |= {"matches": len(first), "inliers": inliers, "confidence": [confidence[row] for row in inliers]}
    if table.rows:
        facts["names"] = [table.rows[row] for row in inliers]
    lines = [headline]
    if inliers:
        lines.append(describe_motion(verified.transform, verified.motion, ("first", "second")))
        lines.append("Fundamental matrix:" if verified.motion == "epipolar" else "Matrix:")
        lines += ["".join(f"{value:17.9g}" for value in row) for row in verified.transform.matrix.tolist()]
    lines += advice(verified.verdict)
    if inliers and not out:
        names = PairNames([(row,) for row in inliers], {"row": table.rows})
        lines.append("Inliers: " + " ".join(names.text(at) for at in range(len(inliers))))
    report(as_json, facts, "\n".join(lines), table_contents(table, prior_table))
