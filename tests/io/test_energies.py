from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import dok_array

import hopmatch as hm

FILES = {
    "a.dat": "2\n\n1 2\n3\n 4 5 6\n7 8\n",
    "a.dd": "c made by hand\np 2 3 3 2\na 2 0 0 -1\na 0 1 2 -2.5\na 1 1 0 -9\ne 2 0 -8\ne 1 2 -99\n",
    "G0": "3 3\n1 2 1\n2 3 2\n3 1 -4\n",
    "a.qubo": "c by qbsolv\np qubo 0 3 3 2\n0 0 4\n1 1 2\n2 2 3\n0 1 -7\n1 2 -2\n",
}
QUBO = "3 5\n1 1 4\n2 2 2\n3 3 3\n1 2 -7\n2 3 -2\n"
TERMS = {(0, 0): 4, (1, 1): 2, (2, 2): 3, (0, 1): -7, (1, 2): -2}


def read(folder, name, text, format=None):
    (folder / name).write_text(text, "utf-8", newline="")
    return hm.read_energy(folder / name, format=format)


@pytest.mark.parametrize("dress", [str, lambda text: "\ufeff" + text.replace("\n", " \r\n").replace(" ", "\t").upper()])
def test_each_format_by_hand(tmp_path, dress):
    qap, matching, cut, qubo = (read(tmp_path, name, dress(text)) for name, text in FILES.items())
    assert qap([1, 0]) == 1 * 8 + 2 * 7 + 3 * 6 + 4 * 5
    assert [matching(state) for state in ([0, 2], [-1, 0], [-1, -1], [1, -1])] == [-11.5, -9, 0, float("inf")]
    assert hm.minimize(matching).state.tolist() == [0, 2]
    assert [cut(state) for state in ([1, 1, 1], [1, -1, 1], [1, 1, -1])] == [0, -3, 2]
    assert qubo([1, 1, -1]) == 4 + 2 - 7


@pytest.mark.parametrize("size", [2, 3, 6])
def test_qaplib_with_its_optimum_is_not_gset(tmp_path, size):
    flow, distance = np.random.default_rng(0).integers(0, 9, (2, size, size))
    np.savetxt(tmp_path / "nug.txt", np.r_[flow, distance], "%d", header=f"{size} 6", comments="")
    assert hm.read_energy(tmp_path / "nug.txt")(np.arange(size)) == (flow * distance).sum()


def test_what_fits_two_formats_is_refused(tmp_path):
    with pytest.raises(ValueError, match="--format gset or --format qubo"):
        read(tmp_path, "a.txt", QUBO)
    assert read(tmp_path, "a.txt", QUBO, "gset")([1, -1, 1]) == 9
    with pytest.raises(ValueError, match="--format qaplib or --format gset"):
        read(tmp_path, "a.txt", "3 6\n" + "1 2 3\n" * 6)
    with pytest.raises(ValueError, match="must be one of"):
        read(tmp_path, "a.txt", QUBO, "ising")


def test_every_form_of_a_qubo_has_its_values(tmp_path):
    keyed = dok_array((3, 3))
    for pair, value in TERMS.items():
        keyed[pair] = value
    named = hm.BinaryEnergy.from_qubo({("zyx"[j], "zyx"[i]): value for (i, j), value in TERMS.items()})
    assert named.variables == ["z", "y", "x"]
    energies = [read(tmp_path, "a.txt", QUBO, "qubo"), read(tmp_path, "a.qubo", QUBO), named]
    energies += map(hm.BinaryEnergy.from_qubo, [dict(reversed(TERMS.items())), keyed])
    for energy, x in product(energies, product((0, 1), repeat=3)):
        assert energy(2 * np.array(x) - 1) == sum(value * x[i] * x[j] for (i, j), value in TERMS.items())


def test_whole_numbers_are_indices_even_with_gaps():
    energy = hm.BinaryEnergy.from_qubo({(3, 3): -1, (1, 1): 1, (1, 3): 1, (3, 1): 1})
    assert hm.minimize(energy).state[[1, 3]].tolist() == [-1, 1]
    assert energy([1, 1, 1, 1]) == 2


@pytest.mark.parametrize(
    ("terms", "error"),
    [
        ({"ab": 1}, ValueError),
        ({(0, 1, 2): 1}, ValueError),
        ({(0, 1): np.nan}, ValueError),
        ({(0, 10**15): 1}, MemoryError),
    ],
)
def test_a_bad_dict_is_refused(terms, error):
    with pytest.raises(error, match=r"pairs|NaN|strings"):
        hm.BinaryEnergy.from_qubo(terms)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("a.dat", "3", "x", "line 4 .*'x'"),
        ("a.dat", "7 8", "7", "line 1 promises two 2 x 2"),
        ("a.dat", "2\n\n", "99999999999\n", "line 1 promises"),
        ("a.dd", "p 2 3", "p 9999999 9999999", "line 2 .*limit"),
        ("a.dd", "a 0 1 2", "a 0 1 3", "line 4 names"),
        ("a.dd", "a 0 1 2", "a 2 1 2", "line 4 repeats"),
        ("a.dd", "e 1 2", "e 1 7", "line 7 names"),
        ("a.dd", "e 1 2 -99", "", "line 2 promises 3 assignments and 2 edges"),
        ("a.dd", "-2.5", "nan", "line 4"),
        ("G0", "2 3 2", "2 0 2", "line 3 names a node"),
        ("G0", "2 3 2", "2 3", "line 3 should have 3"),
        ("G0", "3 3", "1e12 3", "line 1 .*limit"),
    ],
)
def test_a_malformed_file_is_refused_with_its_line(tmp_path, name, old, new, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, name, FILES[name].replace(old, new, 1))


@settings(max_examples=300)
@given(st.sampled_from(list(FILES)), st.integers(0, 80), st.integers(0, 3), st.text("0129 -.\nape", max_size=3))
def test_damaged_files_are_read_or_refused_by_line(tmp_path_factory, name, at, cut, inserted):
    try:
        energy = read(tmp_path_factory.getbasetemp(), name, FILES[name][:at] + inserted + FILES[name][at + cut :])
    except ValueError as error:
        assert "line" in str(error)  # noqa: PT017
    else:
        assert hm.minimize(energy, hm.Hopfield()).converged
