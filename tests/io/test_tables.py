import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hopmatch.io.tables import GEOMETRY, Layout, read_table, write_table

COSTS = [[14, 11, 13], [12, 10, 15], [13, 12, 12]]
FRAME = pd.DataFrame(COSTS, columns=["paint", "weld", "pack"])
WORKERS = ["Al", "Bo", "Cy"]


def read(tmp_path, text, **layout):
    (tmp_path / "table.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_table(tmp_path / "table.csv", Layout(**layout))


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
    assert read(tmp_path, "# y,x\n1,2").columns == ["y", "x"]
    table = read(tmp_path, "Title\nID; Y ;X\n7;Inf;2\n8;3;-inf")
    assert (table.columns, table.values.tolist()) == (["Y", "X"], [[np.inf, 2], [3, -np.inf]])
    assert (table.rows, table.left_out) == (["7", "8"], ["line 1 ('Title')", "column 1 ('ID')"])


@pytest.mark.parametrize("sep", [",", ";", "\t", "|"])
@pytest.mark.parametrize(
    ("frame", "index", "names"),
    [
        (FRAME, False, ()),
        (FRAME, True, ()),
        (pd.DataFrame(COSTS), True, ()),
        (pd.DataFrame(COSTS, WORKERS), True, WORKERS),
        (FRAME.rename_axis("Unnamed: 0"), True, ()),
        (FRAME.set_axis(pd.Index([7, 3, 9], name="worker_id")), True, ["7", "3", "9"]),
        (FRAME.assign(name=WORKERS), True, WORKERS),
        (FRAME.assign(note=["", "late", ""]), False, ()),
        (FRAME.set_axis(["Job 1", "Job 2", "Job 3"]), True, ["Job 1", "Job 2", "Job 3"]),
        (FRAME.set_axis(["a, b", 'c "d"', "e\nf"]), True, ["a, b", 'c "d', "e f"]),
        (FRAME.add_suffix("\n(h)"), False, ()),
    ],
)
def test_what_pandas_writes(tmp_path, frame, index, names, sep):
    table = read(tmp_path, frame.to_csv(sep=sep, index=index))
    assert (table.values.tolist(), table.rows) == (COSTS, names)


@pytest.mark.parametrize(
    ("text", "option"),
    [
        (pd.DataFrame(COSTS).to_csv(index=False), "header"),
        (pd.DataFrame(COSTS, columns=[2021, 2022, 2023]).to_csv(index=False), "header"),
        (FRAME.to_csv(header=False), "index"),
        (pd.DataFrame(COSTS).rename_axis("worker").to_csv(), "index"),
        (FRAME.set_axis(pd.Index([1, 2, 3], name="worker")).to_csv(), "index"),
        (FRAME.set_axis(pd.Index([101, 205, 317], name="worker")).to_csv(), "index"),
        (FRAME.set_axis([0.5, 1.5, 2.5]).to_csv(), "index"),
    ],
)
def test_two_readings_are_named_and_the_option_decides(tmp_path, text, option):
    with pytest.raises(ValueError, match=f"--{option}.*--no-{option}"):
        read(tmp_path, text)
    assert read(tmp_path, text, **{f"has_{option}": True}).values.tolist() == COSTS
    assert read(tmp_path, text, **{f"has_{option}": False}).values.size == 12


def test_the_decimal_mark_decides(tmp_path):
    assert read(tmp_path, "1.234;5\n6;7", decimal=".").values[0, 0] == 1.234
    assert read(tmp_path, "1.234;5\n6;7", decimal=",").values[0, 0] == 1234


@pytest.mark.parametrize("rows", [[[1, 2, 3], [2, 4, 6], [3, 6, 9]], [[1, 2, 3], [4, 5, 6]], [[1, 2], [3, 4], [5, 6]]])
def test_small_regular_tables_are_data(tmp_path, rows):
    assert read(tmp_path, pd.DataFrame(rows).to_csv(header=False, index=False)).values.tolist() == rows


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("header", [True, False])
def test_a_transform_needs_no_option(tmp_path, header, index):
    turn = [[0, -1, 5], [1, 0, 7]]
    pd.DataFrame(turn).to_csv(tmp_path / "turn.csv", header=header, index=index and header)
    assert read_table(tmp_path / "turn.csv", GEOMETRY).values.tolist() == turn


@pytest.mark.parametrize(("fault", "message"), [("1,2,3,4", "has 4 cells"), ("1,,3", "has an empty"), ("a,b,c", "has")])
def test_a_fault_deep_in_a_long_table_is_found(tmp_path, fault, message):
    lines = ["7,2.5,1"] * 1000
    lines[776] = fault
    with pytest.raises(ValueError, match=f"line 777 {message}"):
        read(tmp_path, "\n".join(lines))


def test_written_names_stay_text(tmp_path):
    names = ["=1+1", "+A1", "-x", "@a", "007", "1-2", "1E5", "Zoë, 2", "101"]
    write_table(tmp_path / "out.csv", ["cost", "name"], [(-1.5, name) for name in names])
    written = pd.read_csv(tmp_path / "out.csv")
    assert written["name"].tolist() == ["'" + name for name in names[:-2]] + names[-2:]
    assert (written["cost"] == -1.5).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n3,x\n5,6", "line 2 has 'x'"),
        ("#DIV/0!,2\n3,4", "line 1 has '#DIV"),
        ("1,2\n3,n/a", "line 2 has 'n/a'"),
        ("1,x\n3,4\n5,6", r"line 1 \(1, x\) may be a header"),
        ("1,2,3\n4,,6\n7,8,9", "line 2 has an empty cell"),
        ("1,2,3\n\n4,5\n7,8,9", "line 3 has an empty cell in column 3"),
        ("Al,,11,\nBo,12,10,15\nCy,13,12,12", "line 1 has an empty cell"),
        ("who,a,b,c\nAl,,,\nBo,12,10,15\nCy,13,12,12", "line 2 has an empty cell"),
        ("who,a,b,c\nAl,n/a,n/a,n/a\nBo,12,10,15\nCy,13,12,12", "line 2 has 'n/a'"),
        ("Al,x,x,11\nBo,12,10,15\nCy,13,12,12", "line 1"),
        (FRAME.assign(paint=["$14", "$12", "$13"]).to_csv(index=False), r"line 2 has '\$14'"),
        (FRAME.assign(pack=["13 km", "15 km", "12 km"]).to_csv(index=False), "line 2 has '13 km'"),
        (FRAME.assign(weld=["1%", "2%", "3%"]).to_csv(header=False, index=False), "line 1 has '1%'"),
        (str(np.array(COSTS)), r"line 1 has '\[\[14'"),
        (str(np.array(COSTS) / 2), "line"),
        (repr(np.array(COSTS)), "line 1"),
        ('"1,234","5,678"\n"2,345","6,789"', "--decimal"),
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
    text = "\n".join(map(separator.join, cells))
    assert np.array_equal(read(tmp_path_factory.getbasetemp(), text, has_header=False, has_index=False).values, values)
