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

MOST_NEURONS = 50_000_000  # 400 MB for one table of them. A header alone can promise more.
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
        FileNotFoundError: If there is no such file.
        ValueError: If the file is malformed, or fits two formats and `format` is left out.

    Example:
        >>> import hopmatch as hm, pathlib, tempfile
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
        lines = _data_lines(text)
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


def _data_lines(text: str) -> Lines:
    stripped = (line.strip(" \t\x1a") for line in text.split("\n"))  # DOS ends a file with \x1a.
    return {number: line for number, line in enumerate(stripped, 1) if line and line[0] not in "#%c"}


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
        rows = list(lines.values()) if count else [" ".join(lines.values())]
        values = np.loadtxt(rows, comments=None, ndmin=2)
        is_complete = not count or values.shape == (len(lines), count)
        if is_complete and np.isfinite(values).all() and not (values[:, :whole] % 1).any():
            return values if count else values.ravel()
    if len(lines) > 1:  # Halving finds the first bad line.
        numbered = list(lines.items())
        for half in numbered[: len(lines) // 2], numbered[len(lines) // 2 :]:
            _numbers(dict(half), count, whole)
    number, line = next(iter(lines.items()))
    wanted = f"{count or 'only'} finite numbers"
    if whole:
        wanted += f", the first {whole} of them whole"
    _fail(number, f"should have {wanted}, and has {line[:40]!r}")


def _within(lines: Lines, values: NDArray[Any], low: int, ends: Any, what: str) -> NDArray[np.int64]:
    """The `values`, a row for each line, as indices from `low` up to but not including `ends`."""
    is_outside = ((values < low) | (values >= ends)).any(1)
    if is_outside.any():
        _fail(list(lines)[is_outside.argmax()], f"names {what} that the header does not allow")
    return values.astype(np.int64)


def _header(lines: Lines, count: int) -> tuple[int, list[int]]:
    """Take the first line out of `lines`, and give its number and its `count` sizes."""
    number = next(iter(lines))
    header = {number: lines.pop(number).removeprefix("p")}
    sizes = [int(size) for size in _numbers(header, count, whole=count)[0]]
    neurons = sizes[0] * sizes[1] if count == 4 else sizes[0]  # Only .dd has four: rows and columns come first.
    if min(sizes) < 0 or neurons > MOST_NEURONS:
        _fail(number, f"promises the sizes {sizes}, outside the limit of {MOST_NEURONS:,} neurons")
    return number, sizes


def _read_qaplib(lines: Lines, device: Device) -> MatchingEnergy:
    first = next(iter(lines))
    values = _numbers(lines, None)
    if not len(values):
        _fail(first, "should begin with the size")
    size = int(values[0])
    if size < 1 or size != values[0]:
        _fail(first, "should begin with the size, a whole number above 0")
    on_first_line = len(lines[first].split())
    has_note = len(values) == on_first_line + 2 * size**2  # Some copies note the best known value beside the size.
    values = values[on_first_line:] if has_note else values[1:]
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
    values = np.r_[-weights, weights]
    rows = np.r_[i, i]
    columns = np.r_[j, i]
    return BinaryEnergy(coo_array((values, (rows, columns)), (nodes, nodes)), device=device)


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
    first, (rows, columns, neuron_count, edge_count) = _header(lines, 4)
    for number, line in lines.items():
        if line[0] not in "aein":  # i and n lines are geometry.
            _fail(number, "should begin with a, e or c")
    neuron_lines = {number: line[1:] for number, line in lines.items() if line[0] == "a"}
    edge_lines = {number: line[1:] for number, line in lines.items() if line[0] == "e"}
    neurons = _numbers(neuron_lines, 4, whole=3)  # Id, row, column and cost.
    edges = _numbers(edge_lines, 3, whole=2)  # Two ids and a cost.
    if (len(neurons), len(edges)) != (neuron_count, edge_count):
        promised = f"{neuron_count} assignments and {edge_count} edges"
        _fail(first, f"promises {promised}, but {len(neurons)} and {len(edges)} follow")

    ids, i, k = _within(neuron_lines, neurons[:, :3], 0, (neuron_count, rows, columns), "an id, row or column").T
    _refuse_repeats(neuron_lines, ids)
    _refuse_repeats(neuron_lines, i * columns + k)
    unary = np.full((rows, columns), np.inf)
    unary[i, k] = neurons[:, 3]
    places = np.empty((neuron_count, 2), np.int64)
    places[ids] = np.stack([i, k], 1)
    ends = _within(edge_lines, edges[:, :2], 0, neuron_count, "an assignment")
    return MatchingEnergy.from_pairs(unary, places[ends].reshape(-1, 4), edges[:, 2], row_null=0.0, device=device)


def _refuse_repeats(lines: Lines, keys: NDArray[np.int64]) -> None:
    _, firsts = np.unique(keys, return_index=True)
    repeats = np.setdiff1d(np.arange(len(keys)), firsts)
    if len(repeats):
        _fail(list(lines)[repeats[0]], "repeats an earlier assignment or its id")
