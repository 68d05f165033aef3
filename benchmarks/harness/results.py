"""The results of a run, their summary, and their comparison with an older run."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

from benchmarks.harness.model import Row
from hopmatch.io.files import reading, replacing

Table = list[list[str]]  # The first row is the header.
_TIME_NOISE = 1.15  # Two runs on one quiet machine differ by about this much.
_QUALITY_NOISE = 0.02
_SUCCESSES = "right %", "solved %", "reached %", "first %", "recall"  # Qualities in percent.


@dataclass
class Results:
    machine: dict[str, Any]
    command: str
    checks: list[dict[str, Any]] = field(default_factory=list)  # Each has suite, device, name and passed.
    rows: list[Row] = field(default_factory=list)
    complete: bool = False

    def save(self, path: Path) -> None:
        with replacing(path) as partial:
            partial.write_text(json.dumps(asdict(self), indent=1), "utf-8")

    @staticmethod
    def load(path: Path) -> "Results":
        with reading(path, "the results of a benchmark run"):
            stored = json.loads(path.read_bytes())
            return Results(**stored | {"rows": [Row(**row) for row in stored["rows"]]})


def grouped(rows: Iterable[Row], key: Callable[[Row], Any]) -> dict[Any, list[Row]]:
    """The rows by key, in order of appearance."""
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def solves(row: Row) -> bool:
    """Whether it ran and, where its quality counts successes, had them at least half of the time."""
    shares = (row.quality.get(metric) for metric in _SUCCESSES)
    return bool(row.median) and all(share is None or share >= 50 for share in shares)


def fastest_peer(row: Row, rows: list[Row]) -> Row | None:
    """Of those among `rows` that solve the case of `row`."""
    peers = [other for other in rows if other.role == "peer" and other.key[:3] == row.key[:3] and solves(other)]
    return min(peers, key=lambda peer: peer.median or 0, default=None)


def lead(row: Row, rows: list[Row]) -> float | None:
    """How many times faster `row` is than its `fastest_peer`. There is none unless both solve the case."""
    peer = fastest_peer(row, rows)
    return peer.median / row.median if peer and peer.median and row.median and solves(row) else None


def summary(rows: list[Row], roles: Iterable[str] = ("ours", "peer", "stage")) -> Table:
    """A line per contender of one group: the geometric mean of its times and leads, and its mean quality."""
    table = [["", "time", "speed-up", "quality"]]
    cases = len({row.case for row in rows})
    for name, members in grouped((row for row in rows if row.role in roles), lambda row: row.contender).items():
        timed = [row for row in members if row.median]
        if not timed:
            table.append([name, "", "", str(members[0].problem)])
            continue
        leads = [ratio for row in timed if row.role == "ours" and (ratio := lead(row, rows))]
        speed = f"{geometric_mean(leads):.2f}x" if leads else ""
        speed += f" ({min(leads):.2f} to {max(leads):.2f})" if len(leads) > 1 else ""
        means = {
            metric: [value for row in timed if (value := row.quality.get(metric)) is not None]
            for metric in timed[0].quality
        }
        quality = describe({metric: fmean(values) if values else None for metric, values in means.items()})
        name += f" ({len(timed)} of {cases} cases)" if len(timed) < cases else ""
        table.append([name, duration(geometric_mean(row.median or 0 for row in timed)), speed, quality])
    return table


def gaps(rows: list[Row], count: int) -> Table:
    """The cases in which hopmatch is furthest behind, or least ahead, each with its slowest interface or device."""
    table = []
    for case in grouped((row for row in rows if row.median), lambda row: row.key[:3]).values():
        slowest = max((row for row in case if row.role == "ours"), key=lambda row: row.median or 0, default=None)
        if slowest and (peer := fastest_peer(slowest, case)):
            ratio = lead(slowest, case) or 0  # A case that only the peer solves is the worst gap of all.
            times = [duration(slowest.median), peer.contender, duration(peer.median)]
            outcome = f"{ratio:.3f}x" if ratio else "not solved"
            table.append((ratio, [slowest.group, slowest.case, slowest.contender, *times, outcome]))
    header = ["group", "case", "contender", "time", "peer", "its time", "speed-up"]
    return [header, *(line for _, line in sorted(table)[:count])]


def changes(old: Results, new: Results) -> Table:
    """What differs by more than noise: times whose quartiles lie well apart, quality, and whether a contender ran."""
    before = {row.key: row for row in old.rows}
    lines = [
        [row.group, row.case, row.contender, change]
        for row in new.rows
        if row.key in before
        for change in _changes(before[row.key], row)
    ]
    return [["group", "case", "contender", "change"], *lines]


def _changes(old: Row, new: Row) -> Iterator[str]:
    if not (old.median and old.quartiles and new.median and new.quartiles):
        if bool(old.problem) != bool(new.problem):
            yield f"{old.problem or 'ran'} -> {new.problem or 'ran'}"
        return
    slower = new.quartiles[0] > old.quartiles[1] * _TIME_NOISE
    if slower or old.quartiles[0] > new.quartiles[1] * _TIME_NOISE:
        yield f"{'slower' if slower else 'faster'}: {duration(old.median)} -> {duration(new.median)}"
    for metric, value in new.quality.items():
        was = old.quality.get(metric)
        is_time = metric.endswith("ms")
        if (
            was is not None
            and value is not None
            and not is_time
            and abs(value - was) > _QUALITY_NOISE * abs(was) + 1e-6
        ):
            yield f"{metric}: {was:.4g} -> {value:.4g}"


def describe(quality: dict[str, float | None]) -> str:
    return ", ".join(f"{metric} {number(value)}" for metric, value in quality.items())


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{round(value, 4) + 0:.3g}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit, factor = ("s", 1) if seconds >= 0.9995 else ("ms", 1e3) if seconds >= 0.9995e-3 else ("us", 1e6)
    return f"{seconds * factor:.3g} {unit}"


def as_markdown(table: Table) -> str:
    """Aligned, so that it reads in a terminal and can go into the docs."""
    widths = [max(3, *(len(line[column]) for line in table)) for column in range(len(table[0]))]
    lines = [table[0], ["-" * width for width in widths], *table[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
