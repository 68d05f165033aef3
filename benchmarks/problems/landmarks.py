"""A few landmarks on two views of an object, or on two objects of a kind."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.problems.regions import similarity
from hopmatch.scores import partners

Array = NDArray[Any]

_GAPS = 50, 70, 90  # Between the frames of the house.
_FRAME_STEP = 10


@dataclass(frozen=True, eq=False)
class Case:
    """The first set as it was and at a random turn and scale, the second, and (n,) the true partners or -1."""

    upright: Array
    turned: Array
    second: Array
    truth: Array

    @staticmethod
    def of(first: Array, second: Array, random: np.random.Generator) -> "Case":
        """From rows (landmark, x, y), in which an outlier's landmark is -1."""
        first, second = random.permutation(first), random.permutation(second)
        truth = np.where(first[:, 0] >= 0, partners(first[:, 0], second[:, 0]), -1)
        return Case(first[:, 1:], similarity(random)(first[:, 1:]), second[:, 1:], truth)


def cars(path: Path, outliers: int) -> list[Case]:
    """From a table of pair, side, landmark, x and y, with up to so many of its outliers a side."""
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    random = np.random.default_rng(0)

    def marks(pair: float, side: int) -> Array:
        rows = table[(table[:, 0] == pair) & (table[:, 1] == side), 2:]
        return np.r_[rows[rows[:, 0] >= 0], random.permutation(rows[rows[:, 0] < 0])[:outliers]]

    return [Case.of(marks(pair, 1), marks(pair, 2), random) for pair in np.unique(table[:, 0])]


def houses(path: Path) -> list[Case]:
    """Frames that are far apart, from a table of frame, landmark, x and y."""
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    random = np.random.default_rng(0)
    frames = [table[table[:, 0] == frame, 1:] for frame in np.unique(table[:, 0])]
    starts = [(start, gap) for gap in _GAPS for start in range(0, len(frames) - gap, _FRAME_STEP)]
    return [Case.of(frames[start], frames[start + gap], random) for start, gap in starts]


def bent(count: int, seed: int) -> Case:
    """Landmarks in an oblong, which are stretched, gently bent and noisy in the second set."""
    random = np.random.default_rng(seed)
    first = random.uniform(0, 1, (count, 2)) * (300, 150)
    bend = 6 * np.sin(first[:, ::-1] / 70 + random.uniform(0, 2 * np.pi, 2))
    second = random.normal(first * random.uniform(0.85, 1.15, 2) + bend, 1)
    return Case.of(np.c_[np.arange(count), first], np.c_[np.arange(count), second], random)
