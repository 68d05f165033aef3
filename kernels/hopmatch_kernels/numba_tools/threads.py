"""One thread pool for all kernels.

Numba's `parallel=True` is not safe after a fork or under concurrent callers, so kernels are serial. Several threads
run the same kernel, and each draws item numbers from a shared queue until none is left. What an item computes never
depends on who draws it, so results do not depend on the thread count.
"""

import os
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any

import numpy as np
import torch
from numba import types

from hopmatch_kernels.numba_tools.compiling import kernel

_NANOSECONDS_PER_THREAD = 30_000  # Handing a job over takes about as long, so smaller shares do not pay.
_PATIENCE = 600  # Times that a thread gives way before it sleeps: a few tenths of a millisecond.
_give_way = types.ExternalFunction("sched_yield", types.int32())
_CAN_GIVE_WAY = hasattr(os, "sched_yield")


def run_parallel(function: Any, items: int, nanoseconds: float, *args: Any) -> None:
    """Run the kernel `function(queue, *args)` on as many of torch's threads as work of about `nanoseconds` can use."""
    queue = np.array([0, items], np.int64)
    threads = int(min(torch.get_num_threads(), items, nanoseconds // _NANOSECONDS_PER_THREAD))
    if threads < 2:
        function(queue, *args)
        return
    jobs = _pool.hand_out(threads - 1, function, (queue, *args))
    try:
        function(queue, *args)
    finally:
        queue[0] = items  # After an interrupt, the others stop at their next item.
        for job in jobs:
            job.join()


class _Job:
    """One helper's part in a call. Whoever takes the lock first decides whether it runs at all."""

    def __init__(self, function: Any, args: tuple[Any, ...]) -> None:
        self.call: Any = function, args
        self.lock, self.done, self.errors = Lock(), np.zeros(1, np.int64), list[BaseException]()

    def run(self) -> None:
        if self.lock.acquire(blocking=False):
            try:
                self.call[0](*self.call[1])
            except BaseException as error:
                self.errors.append(error)
            self.lock.release()

    def join(self) -> None:
        if not self.lock.acquire(blocking=False):
            _watch(self.done, 0, self.done[:0])
            self.lock.acquire()
        self.call = None  # The helper keeps the job while it waits for the next, and must not keep its arrays.
        for error in self.errors:
            raise error


class _Pool:
    """Waking a thread that sleeps can take longer than a kernel, so helpers stay awake for a moment after each job."""

    def __init__(self) -> None:
        self.jobs, self.helpers, self.bell = SimpleQueue[_Job](), 0, np.zeros(1, np.int64)

    def hand_out(self, count: int, function: Any, args: tuple[Any, ...]) -> list[_Job]:
        while self.helpers < count:
            _watch(self.bell, -1, self.bell[:0])  # Loads the kernel here, so that no helper is loading it at exit.
            self.helpers += 1
            Thread(target=self._serve, name="hopmatch", daemon=True).start()
        jobs = [_Job(function, args) for _ in range(count)]
        for job in jobs:
            self.jobs.put(job)
        self.bell[0] += 1
        return jobs

    def _serve(self) -> None:
        while True:
            job = self.jobs.get()
            job.run()
            rung = self.bell[0]
            _watch(self.bell, rung if self.jobs.empty() else -1, job.done)


@kernel
def _spin(cell: Any, value: int, flags: Any) -> None:
    for at in range(len(flags)):
        flags[at] = 1
    for _ in range(_PATIENCE):
        if cell[0] != value:
            break
        _give_way()
    for _ in range(20 * len(flags)):  # The caller is about to let go of the GIL. Asking sooner would mean sleeping.
        _give_way()


def _watch(cell: Any, value: int, flags: Any) -> None:
    """Let go of the GIL, raise `flags`, and wait a moment for `cell` to differ from `value`."""
    if _CAN_GIVE_WAY:
        _spin(cell, value, flags)


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Pool.__init__(_pool))
