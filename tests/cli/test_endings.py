"""How a command ends when memory runs out or it is interrupted."""

from pathlib import Path

import numba
import numpy as np
import pytest
import torch

from hopmatch.cli import assign, main

TOO_MUCH = 2**60  # Bytes, which no address space holds.


def fail(error, cause=None):
    raise error from cause


@pytest.fixture
def solving(command, monkeypatch):
    """Runs a command whose solver is `work`, and gives its exit code."""
    Path("costs.csv").write_text("1,2\n3,4\n")

    def run(work):
        monkeypatch.setattr(assign, "linear_assignment", lambda *_, **__: work())
        with pytest.raises(SystemExit) as ended:
            main(["assign", "costs.csv"])
        return ended.value.code

    return run


ALLOCATIONS = {
    "torch": lambda: torch.empty(TOO_MUCH, dtype=torch.uint8),
    "numpy": lambda: np.empty(TOO_MUCH, np.uint8),
    "numba": lambda: numba.njit(lambda size: np.empty(size, np.uint8))(TOO_MUCH),
    "python": lambda: bytearray(TOO_MUCH),
    "wrapped": lambda: fail(ValueError("unreadable"), RuntimeError("std::bad_alloc")),
}


@pytest.mark.parametrize("library", ALLOCATIONS)
def test_a_failed_allocation_is_one_line_with_a_remedy(solving, library):
    assert solving(ALLOCATIONS[library]).startswith("Error: The memory ran out. Close other programs")


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        RuntimeError("CUDA error: out of memory\nCompile with"),
        RuntimeError("Triton Error [CUDA]: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_a_full_gpu_suggests_the_cpu(solving, error):
    assert "--device cpu" in solving(lambda: fail(error))


def test_our_own_refusal_keeps_its_remedy(solving):
    assert solving(lambda: fail(MemoryError("Narrow the range."))) == "Error: Narrow the range."


def test_a_bug_keeps_its_traceback(solving):
    with pytest.raises(RuntimeError, match="must match the size"):
        solving(lambda: torch.ones(2) + torch.ones(3))


def test_ctrl_c_inside_a_compiled_function_ends_quietly(solving):
    assert solving(lambda: fail(SystemError("returned a result with an exception set"), KeyboardInterrupt())) == 130
