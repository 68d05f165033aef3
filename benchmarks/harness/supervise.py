"""Measures in a second process, so that a contender that hangs, crashes or eats the memory costs only its own row."""

import multiprocessing
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from benchmarks.harness.machine import resident
from benchmarks.harness.measure import measure
from benchmarks.harness.model import Row, Settings

CaseKey = tuple[str, str, str]  # Suite, group and case.
_POLL = 0.1


def supervise(modules: list[str], settings: Settings) -> Iterator[CaseKey | list[Row]]:
    """Run the suites in these modules. Yields each case's key as it begins, and its rows when it is done."""
    context = multiprocessing.get_context("spawn")
    done: set[CaseKey] = set()
    failed: dict[CaseKey, dict[str, str]] = {}
    while modules:
        # Who is running, and since when. Shared memory, because a message would wake this process during a timing.
        running = context.RawArray("c", 256)
        since = context.RawValue("d", 0)
        receiver, sender = context.Pipe(duplex=False)
        worker = context.Process(target=_work, args=(modules, settings, done, failed, sender, running, since))
        worker.start()
        sender.close()
        case = None
        try:
            while not (problem := _exceeded(worker.pid, since.value, settings)):
                if not receiver.poll(_POLL):
                    continue
                message = receiver.recv()
                if message is None:
                    modules = modules[1:]
                elif isinstance(message, tuple):
                    case = message
                    yield message
                else:
                    done.add(message[0].key[:3])
                    yield message
        except EOFError:
            worker.join()
            problem = f"failed: the process ended with code {worker.exitcode}"
        finally:
            worker.kill()
            worker.join()
        if modules and case and since.value:
            failed.setdefault(case, {})[running.value.decode(errors="ignore")] = problem
        elif modules:
            yield [Row(_suite(modules[0]), "the rest of the suite", "", "hopmatch", "ours", "cpu", problem=problem)]
            modules = modules[1:]


def _exceeded(process: int | None, since: float, settings: Settings) -> str:
    if since and time.time() - since > settings.time_limit:
        return f"out of time: over {settings.time_limit:g} s"
    if (resident(process or 0) or 0) > settings.memory_limit:
        return f"out of memory: over {settings.memory_limit / 1e9:.1f} GB"
    return ""


def _suite(module: str) -> str:
    return module.rpartition(".")[2]


def _work(
    modules: list[str], settings: Settings, done: set[CaseKey], failed: dict[CaseKey, dict[str, str]], sender: Any,
    running: Any, since: Any,
) -> None:  # fmt: skip
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The supervisor ends this process.

    @contextmanager
    def watch(contender: str) -> Iterator[None]:
        running.value = contender.encode()[:255]
        since.value = time.time()
        try:
            yield
        finally:
            since.value = 0

    for module in modules:
        for case in import_module(module).cases(settings):
            if (key := (_suite(module), case.group, case.name)) not in done:
                sender.send(key)
                sender.send(measure(key[0], case, failed.get(key, {}), watch, 0.15 if settings.quick else 0.4))
        sender.send(None)
