"""The options and the output of the commands that pair two sets in space."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from hopmatch._arrays import Floats
from hopmatch.cli.common import describe_transform, report
from hopmatch.cli.names import PairNames, pairs_of
from hopmatch.io.tables import GEOMETRY, Table, read_table, write_table
from hopmatch.spatial.match import Match
from hopmatch.spatial.motions import MotionName
from hopmatch.spatial.transform import Transform

MotionOption = Annotated[
    MotionName, typer.Option(help="The kind of transform. auto takes the simplest that explains the pairs.")
]
PriorOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A table with a homogeneous matrix, first to second, that is about right."),
]
AlignedOption = Annotated[bool, typer.Option("--aligned", help="Both have about the same coordinates already.")]
MirrorOption = Annotated[
    bool, typer.Option("--allow-mirror", help="Accept a mirror image, as between a map and an image.")
]
ConfidenceOption = Annotated[bool, typer.Option("--confidence", help="Add each pair's confidence to the .csv file.")]

_ADVICE = {
    "mirror image": "Pass --allow-mirror to accept it.",
    "ambiguous": "Another answer fits about as well. If you know roughly where it lies, pass --prior or --aligned.",
}


def read_prior(path: Path | None, aligned: bool, axes: int) -> tuple[Floats | None, Table | None]:
    """The matrix that --prior or --aligned gives for points with so many axes, if any, and its table."""
    if path and aligned:
        raise ValueError("--aligned says that the prior is the identity. Pass either it or --prior.")
    matrix = np.eye(axes + 1)
    if path is None:
        return (matrix if aligned else None), None
    table = read_table(path, GEOMETRY)
    given = table.values
    if given.shape not in ((axes, axes + 1), (axes + 1, axes + 1)):
        raise ValueError(
            f"{path} must hold a homogeneous matrix of {axes + 1} x {axes + 1} numbers, or its first {axes} rows, "
            f"but has the shape {given.shape}."
        )
    matrix[: len(given)] = given
    if not np.isfinite(matrix).all() or np.linalg.slogdet(matrix).sign == 0:
        raise ValueError(f"The matrix in {path} must be finite and invertible.")
    return matrix, table


def motion_facts(transform: Transform, motion: str | None) -> dict[str, Any]:
    """The JSON of a motion. Whatever it is, "transform" can be applied to points."""
    if motion == "epipolar":
        return {"motion": motion, "transform": transform._linear_part, "fundamental": transform.matrix}
    return {"motion": motion, "transform": transform.matrix}


def describe_motion(transform: Transform, motion: str | None, names: tuple[str, str]) -> str:
    """A line on the motion between two sets with these names."""
    return f"{names[0].capitalize()} to {names[1]}: {describe_transform(transform, motion)}"


def advice(verdict: str) -> list[str]:
    """A line with the option that helps after this verdict, if one does."""
    return [_ADVICE[verdict]] if verdict in _ADVICE else []


@dataclass
class MatchReport:
    """What is printed about a match. A command may add to it.

    Attributes:
        names: Of the two sets.
        items: The names that the files give to the paired items.
        facts: The JSON.
        summary: The first lines of the text.
        details: The rest, which is left out if the pairs go to a file.
    """

    names: tuple[str, str]
    items: PairNames
    facts: dict[str, Any]
    summary: list[str]
    details: list[str] = field(default_factory=list)

    @staticmethod
    def of(
        match: Match,
        first: Sequence[int],
        second: Sequence[int],
        names: tuple[str, str],
        item_names: Sequence[Sequence[str]] = ((), ()),
    ) -> "MatchReport":
        """For a match between items with the ids `first` and `second`, which index any `item_names`."""
        places = pairs_of(match.assignment.tolist())
        pairs = [(first[row], second[column]) for row, column in places]
        confidences = match.confidence.tolist()
        confidence = [round(confidences[row], 4) for row, _ in places]
        items = PairNames(pairs, dict(zip(names, item_names, strict=True)))
        facts = {
            "found": match.found,
            "verdict": match.verdict,
            "similarity": match.similarity,
            "evidence": match.evidence,
            **motion_facts(match.transform, match.motion),
            "pairs": pairs,
            **items.facts(),
            "confidence": confidence,
        }

        measures = f"similarity {match.similarity:.3f}"
        if not math.isnan(match.evidence):
            measures += f", evidence {match.evidence:.1f}"
        summary = [f"{len(pairs)} pairs among {len(first)} and {len(second)}, {measures}: {match.verdict}"]
        if pairs:
            summary.append(describe_motion(match.transform, match.motion, names))
        summary += advice(match.verdict)
        details = [f"{items.text(at)} (confidence {value:.2f})" for at, value in enumerate(confidence)]
        return MatchReport(names, items, facts, summary, details)

    def give(self, as_json: bool, out: Path | None, with_confidence: bool, read: list[dict[str, Any]]) -> None:
        """Print it and what was `read`, and write the pairs to `out`."""
        if out:
            header = list(self.names)
            rows = self.facts["pairs"]
            if with_confidence:
                header.append("confidence")
                rows = [(*pair, value) for pair, value in zip(rows, self.facts["confidence"], strict=True)]
            named = [(*row, *self.items.cells(at)) for at, row in enumerate(rows)]
            write_table(out, header + self.items.header, named)
        report(as_json, self.facts, "\n".join(self.summary if out else self.summary + self.details), read)
