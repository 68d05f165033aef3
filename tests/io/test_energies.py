import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hopmatch as hm

FILES = {
    "a.dat": "2\n\n1 2\n3\n 4 5 6\n7 8\n",
    "a.dd": "c made by hand\np 2 3 3 2\na 2 0 0 -1\na 0 1 2 -2.5\na 1 1 0 -9\ne 2 0 -8\ne 1 2 -99\n",
    "G0": "3 3\n1 2 1\n2 3 2\n3 1 -4\n",
}


def read(folder, name, text):
    (folder / name).write_text(text, "utf-8", newline="")
    return hm.read_energy(folder / name)


@pytest.mark.parametrize("dress", [str, lambda text: "\ufeff" + text.replace("\n", " \r\n").replace(" ", "\t").upper()])
def test_each_format_by_hand(tmp_path, dress):
    qap, matching, cut = (read(tmp_path, name, dress(text)) for name, text in FILES.items())
    assert qap([1, 0]) == 1 * 8 + 2 * 7 + 3 * 6 + 4 * 5
    assert [matching(state) for state in ([0, 2], [-1, 0], [-1, -1], [1, -1])] == [-11.5, -9, 0, float("inf")]
    assert hm.minimize(matching).state.tolist() == [0, 2]
    assert [cut(state) for state in ([1, 1, 1], [1, -1, 1], [1, 1, -1])] == [0, -3, 2]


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
