"""What cannot be read with certainty is refused by file, row, column and remedy."""

import datetime
import gzip
import io
import tracemalloc
import zipfile

import numpy as np
import pytest

from gmmnet import RefusalError
from gmmnet.tables import open_table, workbook
from gmmnet.tables.limits import MAX_ROW_CHARACTERS
from table_forms import CLEAN, FORMS, npy, parquet
from table_forms import workbook as xlsx

GOOD = "1.5,2\n" * 30


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('x,y\n"1,234",1\n', r"row 2, column 'x': '1,234' is ambiguous.*--decimal comma"),
        ("x;y\n1;2\n3;1,234\n", r"row 3, column 'y': '1,234' is ambiguous"),
        ("x;y\n850;2\n1.200;3\n", r"row 3, column 'x': '1.200' is ambiguous.*--decimal point"),
        ('x,y\n0.5,"1,234"\n', r"row 2, column 'y': '1,234' is ambiguous.*--decimal"),
        ("x;y\n0.5;1.234,5\n", r"row 2, column 'y'.*one decimal mark"),
        ("x;y\n0,5;1,5\n2.5;1\n", r"row 3, column 'x': '2.5'.*one decimal mark"),
        ("id,y\nA17,1\nA18,2\n", r"row 2, column 'id': 'A17' is not a number"),
        ("x,day\n1,2024-01-02\n", r"row 2, column 'day': '2024-01-02' is not a number"),
        ("x,y\n" + GOOD + "1,true\n", r"row 32, column 'y': 'true' is not a number"),
        ("x,y\n1 2,3\n", r"row 2, column 'x': '1 2' is more than one number"),
        ("x,y\n1,0x1F\n", r"row 2, column 'y': '0x1F' is not a number"),
        ("x,y\ncm,kg\n" + GOOD, r"row 2, column 'x': 'cm' is not a number"),
        ("x,y\nabout 3,oops\n" + GOOD, r"row 2, column 'x': 'about 3' is not a number"),
        ("Title\n\nx,y\n" + GOOD + "\n1,#DIV/0!\n", r"row 35, column 'y': '#DIV/0!'"),
        ("x,y\n" + GOOD + "x,y\n" + GOOD, r"row 32, column 'x': 'x' is not a number"),
        ("x,y\n" + GOOD + "1,-inf\n", r"row 32, column 'y': the value is infinite"),
        ("x,y\n1e999,2\n", r"row 2, column 'x': the value is infinite"),
        ("x,y\n" + GOOD + "1,2,3\n", r"row 32: the table has 2 columns, but this row has 3"),
        ("x,y\n" + GOOD + "1", r"row 32: .* this row has 1"),
        ("x,y\n12,5,1\n13,25,2\n", r"row 2: .* this row has 3"),
        ("x,y\n" + GOOD + '1,"2\n' + GOOD, r"row 32: a cell opens with a quotation mark"),
        ("x,x\n1,2\n", r"columns 1 and 2 are both called 'x'"),
        ("", "is empty"),
        (" \n,,\n", "is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "Save it as CSV"),
        ("x,y\n1,2\n".encode("utf-16-le"), "Save it as CSV in UTF-8"),
        (FORMS["gzip"][:-20], "damaged or cut short"),
        (FORMS["Parquet"][:-20], "damaged Parquet file"),
        (FORMS["xlsx"][:-200], "cannot be read as a workbook"),
        (xlsx(s=[[], ["x", "day"], [1, datetime.date(2024, 1, 2)]]), r"row 3, column 'day': '2024-01-02"),
        (parquet({"day": [datetime.date(2024, 1, 2)]}), r"row 1, column 'day': '2024-01-02' is not"),
        (parquet({"vector": [["a", "b"]]}), r"column 'vector': it holds list"),
        (npy(np.ones((2, 2, 2))), r"shape \(2, 2, 2\)"),
        (npy(np.array([{}], object)), "type object"),
        (npy(np.ones((9, 2)))[:-1], "cut short"),
        (npy(np.array([[1, 2], [3, np.inf]])), r"row 2, column 'column2': the value is infinite"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_refusals_name_the_place(read, content, message):
    with pytest.raises(RefusalError, match=rf"table\.dat.*{message}"):
        read(content)


def test_a_stray_word_a_million_rows_down(read):
    with pytest.raises(RefusalError, match=r"row 1000002, column 'y': 'oops' is not a number"):
        read("x,y\n" + "1.5,2\n" * 1_000_000 + "3,oops\n" + GOOD)


@pytest.mark.usefixtures("small_pieces")
def test_a_change_of_encoding_is_refused(read):
    with pytest.raises(RefusalError, match="row 203: the text changes its encoding"):
        read("x,kind\n1,é\n".encode() + b"1,a\n" * 200 + "2,é\n3,a\n".encode("cp1252"), "kind")


@pytest.mark.parametrize("weight", ["-1", "", "inf"])
def test_weights_are_finite_and_not_negative(tmp_path, weight):
    (path := tmp_path / "t.csv").write_text(f"x,w\n1,0\n2,{weight}\n")
    with open_table(path) as table, pytest.raises(RefusalError, match=r"row 3, column 'w'.*not a weight"):
        list(table.batches(["x"], weight="w"))


def test_wrong_and_missing_columns_are_named(tmp_path):
    (path := tmp_path / "t.csv").write_text(CLEAN, "utf-8")
    with open_table(path) as table:
        with pytest.raises(RefusalError, match=r"no column 'knid' \(--target\). Did you mean 'kind'"):
            table.find("knid", "--target")
        with pytest.raises(RefusalError, match="lacks these columns of the model: 'depth', 'mass'"):
            table.match(["depth", "length", "mass"], 3)
        with pytest.raises(RefusalError, match="lacks these columns of the model: 'LENGTH'"):
            table.match(["length", "LENGTH"], 2)
        with pytest.raises(RefusalError, match="4 columns for the model's 2"):
            table.match(None, 2)


@pytest.mark.parametrize(
    ("start", "filler", "message"),
    [
        (b"", b"7", "row 1: the line is longer than the limit"),
        (b"x,y\n1,2\n", b"7", "row 3: the line is longer than the limit"),
        (b'x,y\n1,2\n1,"', b"1.5,2.5" * 9 + b"\n", "row 3: a cell opens with a quotation mark"),
        (b"", b"\n", "is empty"),
    ],
)
def test_a_huge_packed_file_is_refused_in_little_memory(read, start, filler, message):
    member = gzip.compress(filler * (MAX_ROW_CHARACTERS // len(filler)), 1)
    content = gzip.compress(start) + member * 250
    tracemalloc.start()
    try:
        with pytest.raises(RefusalError, match=message):
            read(content)
        assert tracemalloc.get_traced_memory()[1] < 25 * MAX_ROW_CHARACTERS
    finally:
        tracemalloc.stop()


def test_too_many_columns(read):
    with pytest.raises(RefusalError, match=r"columns in .* past the limit"):
        read(("1," * 40_000 + "\n") * 2)


def test_a_long_label(read):
    with pytest.raises(RefusalError, match="row 3, column 'kind': the label is longer than the limit"):
        read("x,kind\n1,a\n2," + "b" * 1001, "kind")


def test_a_workbook_is_measured_before_it_is_unpacked(read, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_WORKBOOK_BYTES", 10**6)
    with zipfile.ZipFile(content := io.BytesIO(FORMS["xlsx"]), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", " " * 10**6)
    with pytest.raises(RefusalError, match=r"unpacked bytes in .* past the limit"):
        read(content.getvalue())
