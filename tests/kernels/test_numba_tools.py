import numpy as np
import pytest
import torch
from numba import njit

from hopmatch_kernels import openmp
from hopmatch_kernels.numba_tools import draw, empty, run_parallel, threads
from hopmatch_kernels.numba_tools import vector as v


@njit
def shifted(source, target, read, write):
    v.store_clipped(target, write, v.load_padded(source, read, 16, 99))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_vectors_at_the_ends_of_arrays_touch_nothing_outside(dtype):
    for size in 0, 1, 15, 16, 40:
        for read, write in (-1000, 0), (-3, 0), (0, -5), (size - 2, 0), (0, size - 3), (2**40, 0), (0, size):
            memory = np.arange(100, 200, dtype=dtype), np.zeros(100, dtype)
            shifted(memory[0][20 : 20 + size], memory[1][20 : 20 + size], read, write)
            expected = np.zeros(100, dtype)
            for lane in range(max(0, -write), min(16, size - write)):
                expected[20 + write + lane] = 120 + read + lane if 0 <= read + lane < size else 99
            assert np.array_equal(memory[1], expected)


def test_bounds_checking_covers_both_ends_of_a_load():
    checked = njit(boundscheck=True)(lambda array, index: v.lowest(v.load(array, index, 16)))
    assert checked(np.arange(20.0), 4) == 4
    for index in -1, 5:
        with pytest.raises(IndexError):
            checked(np.arange(20.0), index)


def test_decay_is_the_exponential():
    out, x = np.empty(16), np.linspace(0, 32, 16)
    njit(lambda x, out: v.store(out, 0, v.decay(v.load(x, 0, 16))))(x, out)
    assert np.allclose(out, np.exp(-x), rtol=1e-11, atol=0)


def test_memory_is_reused_only_after_its_last_view_is_gone():
    view = empty((300, 1001), np.int16)[5:, 3]
    address = view.ctypes.data
    assert not np.shares_memory(view, empty((300, 1001), np.int16))
    del view
    again = [empty((300, 1001), np.int16) for _ in range(2)]
    assert address in [array[5:, 3].ctypes.data for array in again]


@njit(nogil=True, boundscheck=True)
def count_draws(queue, counts, _):
    for item in draw(queue):
        counts[item] += 1


@pytest.mark.parametrize("runtime", [openmp.RUNTIME, None], ids=["team", "pool"])
def test_threads_draw_each_item_once_and_pass_errors_on(runtime, monkeypatch):
    monkeypatch.setattr(openmp, "RUNTIME", runtime)
    monkeypatch.setattr(threads, "is_busy", lambda: False)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    counts = np.zeros(200_000, int)
    run_parallel(count_draws, len(counts), 1e9, counts, (counts, 1.5, True))
    assert (counts == 1).all()
    with pytest.raises(IndexError):
        run_parallel(count_draws, len(counts) + 9, 1e9, counts, (counts, 1.5, True))
