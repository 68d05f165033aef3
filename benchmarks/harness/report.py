"""One self-contained page for a run."""

from collections.abc import Iterator
from html import escape

from benchmarks.harness import charts
from benchmarks.harness.model import Row
from benchmarks.harness.results import Results, Table, duration, gaps, grouped, lead, number, summary

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1180px; margin: 2em auto; padding: 0 1em; color: #1c1c1c }
h2 { border-bottom: 2px solid #ddd; margin-top: 2em } h3 { margin: 1.6em 0 .4em } summary { cursor: pointer }
div { overflow-x: auto } table { border-collapse: collapse; margin: .5em 0; font-size: 14px }
th, td { padding: 2px 10px; text-align: left; border-bottom: 1px solid #e6e6e6; font-variant-numeric: tabular-nums }
th { background: #f3f3f3 } .win { background: #dcf3df } .loss { background: #fbdcdc } .note { color: #5a5a5a }
svg { max-width: 100%; height: auto; display: block }
"""
_WORST = 40
_METHOD = (
    "Times are medians of warm calls, taken in turns with the peers. The speed-up is against the fastest peer that "
    "solves the case, and there is none unless hopmatch solves it too. Green is a win and red a loss. "
    "Summaries give geometric means of times and plain means of quality. "
    "The first call, transfers and peak memory are measured apart and are not in the times. "
    "x floor is the time over what the bytes that the method must move would take at the measured bandwidth."
)


def render(results: Results, about: dict[str, str], changed: Table | None) -> str:
    """`about` holds each suite's description, and `changed` the comparison with an older run."""
    head = '<!doctype html><html lang="en"><meta charset="utf-8"><title>hopmatch benchmarks</title>'
    return "\n".join([head, f"<style>{_STYLE}</style>", *_body(results, about, changed), "</html>"])


def _body(results: Results, about: dict[str, str], changed: Table | None) -> Iterator[str]:
    machine = results.machine
    wrong = [check for check in results.checks if not check["passed"]]
    yield "<h1>hopmatch benchmarks</h1>"
    if not results.complete:
        yield '<p class="loss">This run did not finish. It shows what was measured until then.</p>'
    facts = [
        ["command", results.command],
        *([name, str(machine[name])] for name in ("date", "commit", "system", "threads")),
    ]
    for name, device in machine["devices"].items():
        facts.append([name, f"{device['name']}; copies at {device['bandwidth'] / 1e9:.0f} GB/s"])
    yield _table([["this run", ""], *facts, ["versions", ", ".join(map(" ".join, machine["versions"].items()))]])
    verdict = f"{len(results.checks) - len(wrong)} of {len(results.checks)} checks of correctness passed"
    checks = [[check["device"], check["name"], "passed" if check["passed"] else "failed"] for check in results.checks]
    yield f'<details{" open" * bool(wrong)}><summary class="{"loss" if wrong else "win"}">{verdict}</summary>'
    yield _table([["device", "check", "result"], *checks]) + f'</details><p class="note">{_METHOD}</p>'
    if changed is not None:
        yield "<h2>Changes beyond noise</h2>" + (_table(changed) if changed[1:] else "<p>None.</p>")
    if (worst := gaps(results.rows, _WORST))[1:]:
        yield f"<details><summary>The cases with the least speed-up</summary>{_table(worst)}</details>"
    for suite, rows in grouped(results.rows, lambda row: row.suite).items():
        yield f'<h2>{escape(suite)}</h2><p class="note">{escape(about.get(suite, ""))}</p>'
        for group, members in grouped(rows, lambda row: row.group).items():
            yield f"<h3>{escape(group)}</h3>"
            yield from _group(members, results)


def _group(rows: list[Row], results: Results) -> Iterator[str]:
    yield _table(summary(rows))
    if rows[0].size is not None:
        yield charts.sweep(rows, rows[0].group.rpartition(" by ")[2])
        yield from (f"<p>{escape(line)}</p>" for line in overtaking(rows))
    for case in grouped(rows, lambda row: row.case).values():
        if any(row.curve for row in case):
            yield charts.convergence(case)

    metrics = list(dict.fromkeys(metric for row in rows for metric in row.quality))
    table = [
        [
            "case",
            "contender",
            "time",
            "quartiles",
            "speed-up",
            *metrics,
            "first call",
            "transfers",
            "peak MB",
            "x floor",
        ]
    ]
    for row in rows:
        ratio = lead(row, rows)
        bandwidth = results.machine["devices"][row.device]["bandwidth"]
        table.append([
            row.case, row.contender, row.problem or duration(row.median),
            " to ".join(map(duration, row.quartiles or ())), f"{ratio:.2f}x" if ratio and row.role == "ours" else "",
            *(number(row.quality[metric]) if metric in row.quality else "" for metric in metrics),
            duration(row.first_call), duration(row.transfer), "" if row.memory is None else f"{row.memory / 1e6:.1f}",
            f"{row.median * bandwidth / row.traffic:.1f}" if row.median and row.traffic else "",
        ])  # fmt: skip
    yield f"<details{' open' * (len(rows) <= 12)}><summary>Every case</summary>{_table(table)}</details>"


def overtaking(rows: list[Row]) -> Iterator[str]:
    """For each accelerator on a sweep: from which case on it is faster than hopmatch on the CPU, transfers included."""
    ours = grouped((row for row in rows if row.role == "ours" and row.median), lambda row: row.device)
    on_cpu = {row.case: row.median or 0 for row in ours.pop("cpu", [])}
    for device, members in ours.items():
        behind = [
            at for at, row in enumerate(members) if (row.median or 0) + (row.transfer or 0) >= on_cpu.get(row.case, 1e9)
        ]
        ahead = members[max(behind, default=-1) + 1 :]
        outcome = f"overtakes the CPU from {ahead[0].case} on" if ahead else "does not overtake the CPU on this sweep"
        yield f"With its transfers, {device} {outcome}."


def _table(table: Table) -> str:
    used = [column for column in range(len(table[0])) if any(line[column] for line in table[1:])]
    head = "".join(f"<th>{escape(table[0][column])}</th>" for column in used)
    lines = ("".join(_cell(table[0][column], line[column]) for column in used) for line in table[1:])
    return f"<div><table><tr>{head}</tr>{''.join(f'<tr>{line}</tr>' for line in lines)}</table></div>"


def _cell(heading: str, text: str) -> str:
    style = "loss" if text.startswith(("failed", "out of", "slower")) else "win" if text.startswith("faster") else ""
    if heading == "speed-up" and text:
        style = "win" if float(text.partition("x")[0]) >= 1 else "loss"
    return f'<td class="{style}">{escape(text)}</td>'
