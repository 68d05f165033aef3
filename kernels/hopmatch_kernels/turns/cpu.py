"""Each lane is a column. The turns t and -t share their products."""

import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.numba_tools import Array, draw, empty, helper, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import WORDS
from hopmatch_kernels.turns import COSINES, HARMONICS, SINES, TURNS


def correlate(rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
    batch, count = rows.shape[:2]
    score = empty((batch, 2, count, columns.shape[4]), np.float32)
    turn = empty(score.shape, np.uint8)
    items = batch * -(-columns.shape[4] // WORDS)
    run_parallel(_correlate, items, 10 * score.size, rows.numpy(), columns.numpy(), score, turn)
    return torch.from_numpy(score), torch.from_numpy(turn)


@kernel
def _correlate(queue: Array, rows: Array, columns: Array, score: Array, turn: Array) -> None:
    batch, _, _, rings, count = columns.shape
    lines = columns.reshape(batch, -1, count)
    block = v.aligned_bytes(HARMONICS * 2 * rings * WORDS * 4).view(np.float32)
    terms = v.aligned_bytes(4 * HARMONICS * WORDS * 4).view(np.float32)
    for item in draw(queue):
        b, first = divmod(item, -(-count // WORDS))
        first *= WORDS
        for line in range(lines.shape[1]):
            v.store(block, line * WORDS, v.load_padded(lines[b, line], first, WORDS, 0))
        _correlate_block(rows[b], block, terms, first, score[b], turn[b])


@helper
def _correlate_block(rows: Array, block: Array, terms: Array, first: int, score: Array, turn: Array) -> None:
    for i in range(len(rows)):
        _sum_over_rings(rows[i], block, terms)
        for side in range(2):
            best = v.splat(np.float32(-np.inf), WORDS)
            best_turn = v.splat(np.int32(0), WORDS)
            for t in range(TURNS // 2 + 1):
                even = odd = v.splat(np.float32(0), WORDS)
                for harmonic in range(HARMONICS):
                    even += v.load(terms, (4 * harmonic + 2 * side) * WORDS, WORDS) * COSINES[t, harmonic]
                    odd += v.load(terms, (4 * harmonic + 2 * side + 1) * WORDS, WORDS) * SINES[t, harmonic]
                value = even + v.distance(odd, 0)
                better_way = v.where(odd < 0, v.splat(np.int32(-t % TURNS), WORDS), t)
                best_turn = v.where(value > best, better_way, best_turn)
                best = v.maximum(value, best)
            v.store_clipped(score[side, i], first, best)
            v.store_clipped(turn[side, i], first, v.cast(best_turn, np.uint8))


@helper
def _sum_over_rings(row: Array, block: Array, terms: Array) -> None:
    """For each harmonic, the factors of the cosine and the sine: as it is, and then mirrored."""
    rings = row.shape[2]
    for harmonic in range(HARMONICS):
        cc = cs = sc = ss = v.splat(np.float32(0), WORDS)
        for ring in range(rings):
            cosine = v.load(block, (2 * harmonic * rings + ring) * WORDS, WORDS)
            sine = v.load(block, ((2 * harmonic + 1) * rings + ring) * WORDS, WORDS)
            cc += cosine * row[harmonic, 0, ring]
            cs += sine * row[harmonic, 0, ring]
            sc += cosine * row[harmonic, 1, ring]
            ss += sine * row[harmonic, 1, ring]
        at = 4 * harmonic * WORDS
        v.store(terms, at, cc + ss)
        v.store(terms, at + WORDS, sc - cs)
        v.store(terms, at + 2 * WORDS, cc - ss)
        v.store(terms, at + 3 * WORDS, 0 - sc - cs)
