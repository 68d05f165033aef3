"""The host does not wait for a GPU, and Ctrl-C does not wait for a solve."""

import signal
import threading
import time

import numpy as np
import pytest
import torch

import hopmatch as hm


@pytest.mark.cuda
@pytest.mark.parametrize(
    "options",
    [
        {"unmatched_cost": 0.3},
        {"unmatched_cost": 10**30},
        {"unmatched_cost": np.float32(0.3)},
        {"unmatched_cost": torch.tensor(0.3)},
        {"rows": 3},
        {"columns": np.int32(2)},
        {"rows": 3, "columns": 4, "unmatched_cost": 1, "maximize": True},
        {"rows": torch.tensor([1, 5])},
        {"columns": torch.tensor([4, 2])},
    ],
)
def test_without_strict_no_number_makes_the_host_wait(options):
    cost = torch.rand((2, 5, 4), generator=torch.Generator().manual_seed(0))
    expected = hm.linear_assignment(cost, **options)
    cost = cost.cuda()
    options = {name: value.cuda() if np.ndim(value) else value for name, value in options.items()}
    hm.linear_assignment(cost, strict=False, **options)  # Compiling may wait.
    torch.cuda.set_sync_debug_mode("error")
    try:
        found = hm.linear_assignment(cost, strict=False, **options)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.equal(found.assignment.cpu(), expected.assignment)


@pytest.mark.parametrize(("batch", "size", "huge"), [((), 3000, False), ((600,), 200, False), ((), 2000, True)])
@pytest.mark.usefixtures("ctrl_c_raises")
def test_an_interrupt_ends_a_hard_solve(batch, size, huge):
    """Each would take seconds of processor time, which unlike the clock does not depend on the machine's load."""
    cost = np.tile(np.outer(np.arange(size), np.arange(size)).astype(np.float32), (*batch, 1, 1))
    if huge:
        cost[0], cost[1] = 1e30, 2e30
        cost[2:] += np.where(np.arange(size) % 2, 0, 1e-20).astype(np.float32)
    for warm_up in cost[..., :3, :3].copy(), cost[None, ..., :3, :3]:
        hm.linear_assignment(warm_up, device="cpu")
    interrupted_at = []

    def interrupt():
        interrupted_at.append(time.process_time())
        signal.raise_signal(signal.SIGINT)

    timer = threading.Timer(0.1, interrupt)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            hm.linear_assignment(cost, device="cpu")
    finally:
        timer.cancel()
    time.sleep(0.05)
    assert time.process_time() - interrupted_at[0] < 0.4 * torch.get_num_threads()
    assert not any("interruptible" in thread.name for thread in threading.enumerate())
