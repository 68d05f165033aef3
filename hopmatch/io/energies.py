"""Energies from the files of public benchmarks: QAPLIB, graph matching (.dd), Gset and QUBO."""

import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NoReturn

import numpy as np
from numpy.typing import NDArray

from hopmatch._arrays import Device
from hopmatch.energies.binary import BinaryEnergy
from hopmatch.energies.matching.energy import MatchingEnergy
from hopmatch.io.files import reading

MOST_NEURONS = 50_000_000
Lines = dict[int, str]  # By their numbers, without the empty ones and the comments.
EnergyFormat = Literal["qaplib", "dd", "gset", "qubo"]

_BY_SUFFIX: dict[str, EnergyFormat] = {".dat": "qaplib", ".dd": "dd", ".qubo": "qubo"}


def read_energy(
    path: str | os.PathLike[str], *, format: EnergyFormat | None = None, device: Device = None
) -> MatchingEnergy | BinaryEnergy:
    """Read the energy in a QAPLIB, graph matching (.dd), Gset or QUBO file.

    Args:
        path: The file.
        format: "qaplib", "dd", "gset" or "qubo". Left out, the suffix .dat, .dd or .qubo tells, or else the content.
        device: Where to compute.

    Returns:
        A `MatchingEnergy`, or a `BinaryEnergy`: minus the weight of the cut for Gset, and x.Q.x for a QUBO.

    Raises:
        ValueError: If the file is malformed, or fits two formats and `format` is left out.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "pair.txt")
        ...     _ = path.write_text("2 2\\n1 1 4\\n1 2 -7")
        ...     float(hm.read_energy(path, format="qubo")([1, 1]))
        -3.0
    """
    return read_energy_and_format(Path(path), format, device)[0]


def read_energy_and_format(
    path: Path, format: EnergyFormat | None, device: Device
) -> tuple[MatchingEnergy | BinaryEnergy, EnergyFormat]:
    """As `read_energy`, with the format that was read."""
    readers: dict[str, Callable[[Lines, Device], MatchingEnergy | BinaryEnergy]]
    readers = {"qaplib": _read_qaplib, "dd": _read_dd, "gset": _read_gset, "qubo": _read_qubo}
    if format is not None and format not in readers:
        raise ValueError(f"`format` must be one of {', '.join(readers)}, got {format!r}.")
    with reading(path, "a QAPLIB, .dd, Gset or QUBO file"):
        text = path.read_text("utf-8-sig", "replace").lower()
        if "\0" in text:
            raise ValueError("it is not UTF-8 text")
        numbered = enumerate(text.split("\n"), 1)
        lines = {number: line for number, raw in numbered if (line := raw.strip(" \t\x1a")) and line[0] not in "#%c"}
        if not lines:
            raise ValueError("it holds no data")
        format = format or _BY_SUFFIX.get(path.suffix.lower())
        fitting = [format] if format else _fitting_formats(lines)
        if len(fitting) == 1:
            return readers[fitting[0]](lines, device), fitting[0]
    raise ValueError(
        f"{path} fits the formats {' and '.join(fitting)} by line {next(iter(lines))} and its entries. "
        f"Pass --format {' or --format '.join(fitting)}, or `format` in Python."
    )


def _fitting_formats(lines: Lines) -> list[EnergyFormat]:
    """Those whose counts agree with the header, or else the nearest, whose reader will name the fault."""
    header, *rows = map(str.split, lines.values())
    if header[0].startswith("p"):
        return ["qubo" if "qubo" in header else "dd"]
    if len(header) != 2:
        return ["qaplib"]
    size, count = _numbers({next(iter(lines)): " ".join(header)}, 2)[0]
    triples = [row for row in rows if len(row) == 3]
    has_diagonal = any(first == second for first, second, _ in triples)  # A loop is never cut, so graphs have none.
    sparse: list[EnergyFormat] = ["gset", "qubo"] if has_diagonal else ["gset"]
    is_sparse = len(triples) == len(rows) == count
    if sum(map(len, rows)) == 2 * size**2:
        has_nodes = is_sparse and all(end.isdecimal() and 1 <= int(end) <= size for row in rows for end in row[:2])
        return ["qaplib", *sparse] if has_nodes else ["qaplib"]
    if is_sparse:
        return sparse
    return ["gset" if 2 * len(triples) >= len(rows) else "qaplib"]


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


def _entries(lines: Lines, first: int, nodes: int, count: int, base: int) -> tuple[NDArray[Any], ...]:
    """The rows, columns and values of the lines `i j value`, whose nodes count from `base`."""
    values = _numbers(lines, 3, 2)
    if len(values) != count:
        _fail(first, f"promises {count} entries, but {len(values)} follow")
    i, j = _within(lines, values[:, :2], base, nodes + base, "a node").T - base
    return i, j, values[:, 2]


def _read_gset(lines: Lines, device: Device) -> BinaryEnergy:
    from scipy.sparse import coo_array

    first, (nodes, count) = _header(lines, 2)
    i, j, weights = _entries(lines, first, nodes, count, 1)
    # The weight of a cut is sum w (1 - s_i s_j) / 2. The diagonal carries its constant part.
    entries = np.r_[-weights, weights], (np.r_[i, i], np.r_[j, i])
    return BinaryEnergy(coo_array(entries, (nodes, nodes)), device=device)


def _read_qubo(lines: Lines, device: Device) -> BinaryEnergy:
    """As Gset, or as qbsolv's, which has `p qubo topology variables diagonals couplers` and counts from 0."""
    from scipy.sparse import coo_array

    first = next(iter(lines))
    is_qbsolv = lines[first].split()[:2] == ["p", "qubo"]
    if is_qbsolv:
        lines[first] = " ".join(lines[first].split()[3:])
    _, (size, *counts) = _header(lines, 3 if is_qbsolv else 2)
    i, j, values = _entries(lines, first, size, sum(counts), 0 if is_qbsolv else 1)
    return BinaryEnergy.from_qubo(coo_array((values, (i, j)), (size, size)), device=device)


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
