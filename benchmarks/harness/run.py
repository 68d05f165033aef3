"""A whole run: check, measure, report."""

import sys
import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from benchmarks.harness import machine, report
from benchmarks.harness.model import Settings
from benchmarks.harness.results import Results, as_markdown, changes, grouped, summary
from benchmarks.harness.supervise import supervise
from hopmatch.io.files import replacing


def run(modules: list[str], settings: Settings, out: Path, old: Results | None, command: str) -> int:
    """Run the suites in `modules` and write to `out`. Returns the exit code."""
    started = time.perf_counter()
    suites = {module.rpartition(".")[2]: import_module(module) for module in modules}
    results = Results(machine.describe(settings.devices), command)
    code = 0

    def progress(suite: str, text: str) -> None:
        place = f"{list(suites).index(suite) + 1}/{len(suites)}"
        print(f"[{time.perf_counter() - started:4.0f} s] {place} {suite}: {text}", file=sys.stderr, flush=True)

    try:
        for suite, module in suites.items():
            for device in settings.devices:
                progress(suite, f"checking {device}")
                for name, passed in _outcomes(module.checks(device)):
                    results.checks.append({"suite": suite, "device": device, "name": name, "passed": passed})
        if all(check["passed"] for check in results.checks):
            for event in supervise(modules, settings):
                if isinstance(event, tuple):
                    progress(event[0], f"{event[1]}, {event[2]}")
                else:
                    results.rows += event
                    results.save(out / "results.json")
            results.complete = True
    except KeyboardInterrupt:
        print("Interrupted. What was measured is kept.", file=sys.stderr)
        code = 130

    results.save(out / "results.json")
    changed = changes(old, results) if old else None
    with replacing(out / "report.html") as partial:
        about = {suite: module.__doc__ or "" for suite, module in suites.items()}
        partial.write_text(report.render(results, about, changed), "utf-8")
    print(f"Wrote {out / 'results.json'} and {out / 'report.html'}")
    if changed:
        print(f"\n{as_markdown(changed)}" if changed[1:] else "\nNothing changed beyond noise.")
    table = [["", "contender", "time", "speed-up", "quality"]]
    for group, rows in grouped(results.rows, lambda row: row.group).items():
        table += [["" if at else group, *line] for at, line in enumerate(summary(rows, ("ours", "peer"))[1:])]
    faults = [f"{check['device']}: {check['name']}" for check in results.checks if not check["passed"]]
    faults += [f"{row.group}, {row.case}: {row.problem}" for row in results.rows if row.role == "ours" and row.problem]
    print(
        "",
        as_markdown(table) if results.rows else "Nothing was timed.",
        *(f"WRONG {fault}" for fault in faults),
        sep="\n",
    )
    return code or int(bool(faults))


def _outcomes(checks: Iterator[tuple[str, bool]]) -> Iterator[tuple[str, bool]]:
    try:
        yield from ((name, bool(passed)) for name, passed in checks)
    except Exception as error:
        yield f"a check raised {type(error).__name__}: {error}", False
