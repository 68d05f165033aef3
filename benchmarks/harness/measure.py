"""Times the contenders of one case side by side."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness.machine import start_memory_gauge, timed
from benchmarks.harness.model import Call, Case, Contender, Row

Watch = Callable[[str], AbstractContextManager[None]]  # Tells the supervisor whose code is running.
_ROUNDS = 15
_SHORT = 0.05  # Seconds. A shorter call runs once untimed before each timing, to outlast the last contender's threads.
_LONG = 5.0  # Seconds. Warming up makes no difference to a longer call, so its first one counts.


def measure(suite: str, case: Case, failed: dict[str, str], watch: Watch, budget: float) -> list[Row]:
    """Warm each contender up, then time them in turns, each for about `budget` seconds. `failed` ones do not run."""
    entries = [_Entry(suite, case, contender, failed.get(contender.name), watch) for contender in case.contenders]
    for entry in entries:
        entry.warm_up()
    for turn in range(max(_ROUNDS, case.seeds)):
        for entry in entries:
            spent = sum(entry.times)
            if (
                len(entry.scores) < case.seeds
                or spent < budget
                or (turn < 3 and spent < _LONG and entry.row.role != "stage")
            ):
                entry.repeat()
    return [entry.finish() for entry in entries]


class _Entry:
    def __init__(self, suite: str, case: Case, contender: Contender, problem: str | None, watch: Watch) -> None:
        self.contender = contender
        self.seeds = case.seeds
        self.watch = watch
        self.row = Row(suite, case.group, case.name, contender.name, contender.role, contender.device, case.size)
        self.row.target = case.target
        self.row.traffic = contender.traffic
        self.row.problem = problem
        self.times: list[float] = []
        self.scores: list[dict[str, float]] = []
        self.call: Call

    def warm_up(self) -> None:
        if self.row.problem:
            return
        with self._guarded():
            self.call = self.contender.prepare()
            result, self.row.first_call, self.row.memory = self._gauged()
            if self.row.first_call < _LONG or self.row.role == "ours":  # Ours may have been compiling.
                del result
                result, seconds, self.row.memory = self._gauged()
            else:
                seconds = self.row.first_call
            if seconds >= 10 * _SHORT:
                self._record(result, seconds)
            if self.contender.transfer:
                copies = partial(self.contender.transfer, result)
                self.row.transfer = min(timed(copies, self.row.device)[1] for _ in range(3))

    def repeat(self) -> None:
        if self.row.problem:
            return
        with self._guarded():
            call = partial(self.call, len(self.times) % self.seeds)
            if not self.times or self.times[-1] < _SHORT:
                if (timing := timed(call, self.row.device))[1] >= _SHORT:
                    return self._record(*timing)
                del timing
            self._record(*timed(call, self.row.device))

    def finish(self) -> Row:
        if not self.row.problem:
            low, self.row.median, high = np.quantile(self.times, [0.25, 0.5, 0.75]).tolist()
            self.row.quartiles = low, high
            self.row.repeats = len(self.times)
            for name in self.scores[0]:
                known = [score[name] for score in self.scores if np.isfinite(score[name])]
                self.row.quality[name] = float(np.mean(known)) if known else None
        return self.row

    def _gauged(self) -> tuple[Any, float, float | None]:
        peak = start_memory_gauge(self.row.device)
        return *timed(partial(self.call, 0), self.row.device), peak()

    def _record(self, result: Any, seconds: float) -> None:
        if not self.times and self.contender.curve:
            self.row.curve = self.contender.curve(result)
        if len(self.scores) < self.seeds:
            self.scores.append(self.contender.score(result, len(self.scores)) if self.contender.score else {})
        self.times.append(seconds)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self.watch(self.contender.name):
                yield
        except ModuleNotFoundError as error:
            self.row.problem = f"skipped: {error.name} is not installed"
        except Exception as error:
            self.row.problem = f"failed: {type(error).__name__}: {str(error)[:200]}"
