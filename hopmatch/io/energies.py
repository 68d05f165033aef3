"""Energies from the files of public benchmarks: QAPLIB, graph matching (.dd) and Gset."""

import os
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from hopmatch._arrays import Device
from hopmatch.energies.binary import BinaryEnergy
from hopmatch.energies.matching import MatchingEnergy
from hopmatch.io.files import reading

MOST_NEURONS = 50_000_000
Lines = dict[int, str]  # By their numbers, without the empty ones and the comments.


def read_energy(path: str | os.PathLike[str], *, device: Device = None) -> MatchingEnergy | BinaryEnergy:
    """Read QAPLIB (.dat), graph matching (.dd) or Gset. Where the suffix does not tell, the first line does.

    A Gset graph gives a BinaryEnergy whose value is minus the weight of the cut.
    """
    path = Path(path)
    with reading(path, "a QAPLIB, .dd or Gset file"):
        numbered = enumerate(path.read_text("utf-8-sig", "replace").lower().split("\n"), 1)
        lines = {number: line for number, raw in numbered if (line := raw.strip(" \t\x1a")) and line[0] not in "#%c"}
        if not lines:
            raise ValueError("it holds no data")
        first, suffix = next(iter(lines.values())), path.suffix.lower()
        if suffix == ".dd" or first[0] == "p":
            return _read_dd(lines, device)
        return (
            _read_gset(lines, device) if suffix != ".dat" and len(first.split()) == 2 else _read_qaplib(lines, device)
        )


def _fail(number: int, problem: str) -> NoReturn:
    raise ValueError(f"line {number} {problem}")


def _numbers(lines: Lines, count: int | None, whole: int = 0) -> NDArray[np.float64]:
    """A row of `count` numbers per line, of which the first `whole` are whole. Without a `count`, all in a row."""
    if not lines:
        return np.empty((0, count or 1))
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # NumPy warns of lines with no numbers.
        values = np.loadtxt(list(lines.values()) if count else [" ".join(lines.values())], comments=None, ndmin=2)
        is_complete = not count or values.shape == (len(lines), count)
        if is_complete and np.isfinite(values).all() and not (values[:, :whole] % 1).any():
            return values if count else values.ravel()
    if len(lines) > 1:  # Halving finds the first bad line.
        numbered = list(lines.items())
        for half in numbered[: len(lines) // 2], numbered[len(lines) // 2 :]:
            _numbers(dict(half), count, whole)
    number, line = next(iter(lines.items()))
    wanted = f"{count or 'only'} finite numbers" + f", the first {whole} of them whole" * bool(whole)
    _fail(number, f"should have {wanted}, and has {line[:40]!r}")


def _within(lines: Lines, values: NDArray[Any], low: int, ends: Any, what: str) -> NDArray[np.int64]:
    for at in np.flatnonzero(((values < low) | (values >= ends)).any(1))[:1]:
        _fail(list(lines)[at], f"names {what} that the header does not allow")
    return values.astype(np.int64)


def _header(lines: Lines, count: int) -> tuple[int, list[int]]:
    number = next(iter(lines))
    sizes = [int(size) for size in _numbers({number: lines.pop(number).removeprefix("p")}, count, count)[0]]
    if min(sizes) < 0 or sizes[0] * (sizes[1] if count == 4 else 1) > MOST_NEURONS:
        _fail(number, f"promises the sizes {sizes}, outside the limit of {MOST_NEURONS:,} neurons")
    return number, sizes


def _read_qaplib(lines: Lines, device: Device) -> MatchingEnergy:
    first, values = next(iter(lines)), _numbers(lines, None)
    if not len(values):
        _fail(first, "should begin with the size")
    size, beside = int(values[0]), len(lines[first].split()) - 1
    if size < 1 or size != values[0]:
        _fail(first, "should begin with the size, a whole number above 0")
    # Some copies note the best known value beside the size.
    values = values[1 + beside * (len(values) == 1 + beside + 2 * size**2) :]
    if len(values) != 2 * size**2:
        _fail(
            first, f"promises two {size} x {size} matrices, but {len(values)} numbers follow, up to line {max(lines)}"
        )
    return MatchingEnergy.from_qap(*values.reshape(2, size, size), device=device)


def _read_gset(lines: Lines, device: Device) -> BinaryEnergy:
    from scipy.sparse import coo_array

    first, (nodes, count) = _header(lines, 2)
    values = _numbers(lines, 3, 2)
    if len(values) != count:
        _fail(first, f"promises {count} edges, but {len(values)} follow")
    i, j = _within(lines, values[:, :2], 1, nodes + 1, "a node").T - 1
    # The weight of a cut is sum w (1 - s_i s_j) / 2. The diagonal carries its constant part.
    entries = np.r_[-values[:, 2], values[:, 2]], (np.r_[i, i], np.r_[j, i])
    return BinaryEnergy(coo_array(entries, (nodes, nodes)), device=device)


def _read_dd(lines: Lines, device: Device) -> MatchingEnergy:
    if next(iter(lines.values()))[0] != "p":
        _fail(next(iter(lines)), "should be the header: p rows columns assignments edges")
    first, (rows, columns, *counts) = _header(lines, 4)
    for number in (number for number, line in lines.items() if line[0] not in "aein"):  # i and n lines are geometry.
        _fail(number, "should begin with a, e or c")
    neurons, edges = ({number: line[1:] for number, line in lines.items() if line[0] == kind} for kind in "ae")
    assignments, terms = _numbers(neurons, 4, 3), _numbers(edges, 3, 2)
    if [len(neurons), len(edges)] != counts:
        _fail(
            first, f"promises {counts[0]} assignments and {counts[1]} edges, but {len(neurons)} and {len(edges)} follow"
        )
    ids, i, k = _within(neurons, assignments[:, :3], 0, (counts[0], rows, columns), "an id, row or column").T
    for keys in ids, i * columns + k:
        for at in np.setdiff1d(range(len(keys)), np.unique(keys, return_index=True)[1])[:1]:
            _fail(list(neurons)[at], "repeats an earlier assignment or its id")
    unary, places = np.full((rows, columns), np.inf), np.empty((len(ids), 2), np.int64)
    unary[i, k], places[ids] = assignments[:, 3], np.stack([i, k], 1)
    pairs = places[_within(edges, terms[:, :2], 0, len(ids), "an assignment")].reshape(-1, 4)
    return MatchingEnergy.from_pairs(unary, pairs, terms[:, 2], row_null=0.0, device=device)
