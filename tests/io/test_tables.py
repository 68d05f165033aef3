import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hopmatch.io.tables import read_table


def read(tmp_path, text):
    (tmp_path / "table.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_table(tmp_path / "table.csv")


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2\n1000,4\n",
        "\ufeff1,5;-2\r\n1000;4\r\n",
        "sep=;\nCosts of 2024;;\n;;\nA;B;\n1,5;-2;\n;;\n1.000;4;\n",
        "# made by hand\n  1.5   -2\n 1e3\t4".replace("\t", "  "),
        'a,b\n"1,5",\u22122\n"1000",4',
        ',0,1\n0,1.5,-2\n1,"1,000",4\n',
        "name\tX\tY\nr1\t1.5\t-2\nr2\t1000\t4\n",
        '"x","y"\n"one",1.5,-2\n"two",1000,4',
        "1.5, -2\r1000, +4\r",
        ",,\n,1.5,-2\n,1000,4",
        "id,a,b,Total\np,1.5,-2,-0.5\nq,1000,4,1004\nTotal,1001.5,2,1003.5",
        "1,5;-2\n1 000;4",
        "1,5 -2\n1000 4",
        "Größe\n1.5|-2\n1000|4".encode("cp1252"),
    ],
)
def test_every_form_reads_like_the_clean_one(tmp_path, text):
    assert read(tmp_path, text).values.tolist() == [[1.5, -2], [1000, 4]]


def test_names_and_infinity(tmp_path):
    assert read(tmp_path, "# y,x\n1,2").names == ["y", "x"]
    table = read(tmp_path, "Title\nID; Y ;X\n7;Inf;2\n8;3;-inf")
    assert (table.names, table.values.tolist()) == (["y", "x"], [[np.inf, 2], [3, -np.inf]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n3,x\n5,6", "line 2 has 'x'"),
        ("#DIV/0!,2\n3,4", "line 1 has '#DIV"),
        ("1,2\n3,n/a", "line 2 has 'n/a'"),
        ("1,x\n3,4\n5,6", "line 1 has 'x'"),
        ("1,2,3\n4,,6\n7,8,9", "line 2 has an empty cell"),
        ("1,2,3\n\n4,5\n7,8,9", "line 3 has 2 cells"),
        ("1.234;5\n6;7", "thousands or a fraction"),
        ("1.5;2,5\n6;7", "written like the others"),
        ("a,b\n", "no numbers"),
        ("", "no numbers"),
        ("1,2".encode("utf-16"), "UTF-8"),
    ],
)
def test_what_is_unclear_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


@settings(max_examples=150)
@given(st.integers(1, 5), st.integers(2, 5), st.integers(0, 99), st.sampled_from([",", ";", "\t", " "]), st.booleans())
def test_random_tables_round_trip(tmp_path_factory, rows, columns, seed, separator, commas):
    values = np.random.default_rng(seed).normal(0, 300, (rows, columns)).round(seed % 3)
    cells = [
        [f"{value:g}".replace(".", "," if commas and separator != "," else ".") for value in row] for row in values
    ]
    assert np.array_equal(read(tmp_path_factory.getbasetemp(), "\n".join(map(separator.join, cells))).values, values)
