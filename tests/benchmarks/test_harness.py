import json
import textwrap

import pytest

from benchmarks.harness import run as running
from benchmarks.harness.model import Row, Settings
from benchmarks.harness.report import overtaking
from benchmarks.harness.results import Results, changes, gaps, lead, summary

SUITE = """
import os, time
import numpy as np
from benchmarks.harness.model import Case, Contender, ready

def checks(device):
    yield "one is one", {correct}

def cases(settings):
    ours = Contender("ours", "ours", ready(lambda seed: seed), lambda result, seed: dict(seed=result))
    yield Case("fine <b>", "first", [ours, Contender("slow", "peer", ready(lambda _: time.sleep(0.002)))], seeds=5)
    yield Case("rough", "second", [
        ours,
        Contender("missing", "peer", lambda: __import__("not_a_package")),
        Contender("raises", "peer", ready(lambda _: 1 / 0)),
        Contender("hangs", "peer", ready(lambda _: time.sleep(600))),
        Contender("crashes", "peer", ready(lambda _: os._exit(7))),
        Contender("greedy", "peer", ready(lambda _: (np.ones(2**28), time.sleep(600)))),
    ])
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(name, correct=True, memory=1.5e9):
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(SUITE).format(correct=correct))
        monkeypatch.syspath_prepend(tmp_path)
        code = running.run([name], Settings(True, ("cpu",), None, 4, memory), tmp_path, None, "command")
        return code, Results.load(tmp_path / "results.json"), (tmp_path / "report.html").read_text("utf-8")

    return run


def test_peers_that_misbehave_are_rows(run, capsys):
    code, results, page = run("rough_suite")
    problems = {row.contender: row.problem for row in results.rows if row.case == "second"}
    assert (code, results.complete, problems.pop("ours")) == (0, True, None)
    expected = (
        "skipped: not_a_package",
        "failed: ZeroDivisionError",
        "out of time",
        "failed: the process",
        "out of memory",
    )
    assert [problem[: len(start)] for problem, start in zip(problems.values(), expected, strict=True)] == list(expected)
    assert results.rows[0].quality == {"seed": 2}
    assert results.rows[0].median < 0.002 <= results.rows[1].quartiles[0]
    assert "fine &lt;b&gt;" in page
    assert "src=" not in page
    assert capsys.readouterr().out.splitlines()[-1].startswith("|")


def test_a_wrong_answer_stops_the_run_before_any_timing(run):
    code, results, page = run("wrong_suite", correct=False)
    assert (code, results.rows) == (1, [])
    assert "0 of 1 checks" in page


def test_an_interrupted_run_keeps_what_it_has(run, monkeypatch):
    def interrupted(modules, settings):
        yield [row("a", 1)]
        raise KeyboardInterrupt

    monkeypatch.setattr(running, "supervise", interrupted)
    code, results, page = run("cut_suite")
    assert (code, results.complete, len(results.rows)) == (130, False, 1)
    assert "did not finish" in page


def row(case, median, role="ours", device="cpu", **more):
    return Row(
        "s", "g", case, f"{role} {device}", role, device, median=median, quartiles=(median * 0.9, median * 1.1), **more
    )


def test_comparison_ignores_noise():
    old = Results({}, "", rows=[row("same", 1), row("slower", 1), row("worse", 1, quality={"bad-2": 5})])
    new = Results(
        {}, "", rows=[row("same", 1.2), row("slower", 2), row("worse", 1, quality={"bad-2": 6}), row("new", 1)]
    )
    assert [line[3] for line in changes(old, new)[1:]] == ["slower: 1 s -> 2 s", "bad-2: 5 -> 6"]


def test_the_summary_shows_losses():
    rows = [row("a", 1), row("a", 8, "peer"), row("b", 2), row("b", 1, "peer")]
    assert summary(rows)[1][2] == "2.00x (0.50 to 8.00)"
    assert [(line[1], line[-1]) for line in gaps(rows, 5)[1:]] == [("b", "0.500x"), ("a", "8.000x")]


def test_a_gpu_overtakes_only_with_its_transfers():
    rows = [row(case, time) for case, time in [("s", 1), ("m", 4), ("l", 16)]]
    rows += [row(case, 2, device="cuda", transfer=3) for case in "sml"]
    assert list(overtaking(rows)) == ["With its transfers, cuda overtakes the CPU from l on."]


def test_results_of_another_kind_are_refused(tmp_path):
    (tmp_path / "old.json").write_text(json.dumps([1]))
    with pytest.raises(ValueError, match=r"old\.json cannot be read"):
        Results.load(tmp_path / "old.json")


def test_a_speed_up_counts_only_where_both_solve_the_job():
    def row(name, role, seconds, right):
        return Row("suite", "group", "case", name, role, "cpu", median=seconds, quality={"right %": right})

    ours, lost = row("ours", "ours", 1, 100), row("ours", "ours", 1, 0)
    quick_and_wrong, slow_and_right = row("one", "peer", 0.1, 20), row("two", "peer", 3, 90)
    assert lead(ours, [quick_and_wrong, slow_and_right]) == 3
    assert lead(ours, [quick_and_wrong]) is None
    assert lead(lost, [slow_and_right]) is None
    assert gaps([lost, slow_and_right], 1)[1][-1] == "not solved"
