"""Tables as people save them give the clean table's values."""

import io
import os
import sys

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from gmmnet.tables import open_table
from table_forms import CLEAN, FORMS, LABELS, NAMES, NUMBERS, npy, parquet, workbook


@pytest.mark.parametrize("expected", [(), ["kind"]], ids=["unaided", "target known"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_holds_the_same_table(read, form, expected):
    names, rows, labels = read(FORMS[form], "kind", expected=expected)
    assert (names, labels) == (NAMES, LABELS)
    assert_array_equal(rows, NUMBERS)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("form", FORMS)
def test_batches_may_end_anywhere(read, form):
    _, rows, labels = read(FORMS[form], "kind")
    assert labels == LABELS
    assert_array_equal(rows, NUMBERS)


@pytest.mark.parametrize("form", ["clean", "gzip", "UTF-16", "Parquet", "xlsx", "npy with fields"])
def test_standard_input_can_be_passed_over_twice(monkeypatch, form):
    reading, writing = os.pipe()
    os.write(writing, FORMS[form])
    os.close(writing)
    with io.TextIOWrapper(open(reading, "rb")) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        with open_table("-") as table:
            for _ in range(2):
                assert_array_equal(np.concatenate([batch.rows for batch in table.batches(NAMES)]), NUMBERS)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f8", ">f8", "<f4", "<f2", "<i2", "u1", "?"])
def test_npy_matrices_of_any_type_and_order(read, dtype, order):
    stored = np.random.default_rng(0).integers(0, 50, (700, 800)).astype(dtype, order=order)
    _, rows, _ = read(npy(stored))
    assert_array_equal(rows, stored)
    assert rows.dtype == (np.float32 if dtype in ("<f4", "<f2") else np.float64)
    assert rows.flags.c_contiguous


def test_parquet_types_that_hold_numbers(read):
    columns = {
        "whole": pa.array([2**60, None]),
        "flag": [True, None],
        "money": pa.array(["1.10", None]).cast(pa.decimal128(5, 2)),
        "typed": [" 1.5", "NA"],
        "nothing": [None, None],
        "class": [3.0, float("nan")],
    }
    _, rows, labels = read(parquet(columns), "class")
    assert_array_equal(rows, [[2**60, 1, 1.1, 1.5, np.nan], [np.nan] * 5])
    assert labels == ["3", None]


@pytest.mark.parametrize(
    ("text", "names", "values"),
    [
        ("x\n1\n2\n", ["x"], [[1], [2]]),
        ("x\n7,5\n2,25\n", ["x"], [[7.5], [2.25]]),
        ("x,y\n1,2", ["x", "y"], [[1, 2]]),
        ("x,y\n,\nNA,?\n1,2\n", ["x", "y"], [[np.nan, np.nan], [1, 2]]),
        ("x,y\nTrue,1\nFALSE,2\n,3\n", ["x", "y"], [[1, 1], [0, 2], [np.nan, 3]]),
        ("x\ty\n1\t234\n", ["x", "y"], [[1, 234]]),
        ("x\ty\n", ["x", "y"], np.empty((0, 2))),
        ("x,y\n", ["x", "y"], np.empty((0, 2))),
        ("x,,z\n1,2,3\n4,5,6\n", ["x", "column2", "z"], [[1, 2, 3], [4, 5, 6]]),
        ('"x\n(cm)",y\n1,2\n', ["x\n(cm)", "y"], [[1, 2]]),
        ("x;y\n1,234;0,5\n", ["x", "y"], [[1.234, 0.5]]),
        ("x;y\n1.234;2.345\n", ["x", "y"], [[1.234, 2.345]]),
        ("1.5,2\n3,4\n", ["column1", "column2"], [[1.5, 2], [3, 4]]),
        ("NA,?\n1.5,2\n3,4\n", ["column1", "column2"], [[np.nan, np.nan], [1.5, 2], [3, 4]]),
        ("0,1\n3.5,4\n5,6\n", ["0", "1"], [[3.5, 4], [5, 6]]),
        (",0,1\n0,3.5,4\n1,5,6\n", ["0", "1"], [[3.5, 4], [5, 6]]),
        ("400,410,y\n3,4,0\n5,6,1\n", ["400", "410", "y"], [[3, 4, 0], [5, 6, 1]]),
        ("4,5,6,7,9\n3,1,4,1,5\n", list("45679"), [[3, 1, 4, 1, 5]]),
    ],
)
def test_small_layouts(read, text, names, values):
    found, rows, _ = read(text)
    assert found == names
    assert_array_equal(rows, values)


def test_expected_names_find_a_header_of_numbers(read):
    assert read("410,400\n1,2\n3,4\n", expected=["400", "410"])[0] == ["410", "400"]


def test_a_header_of_wavelengths_beside_the_target(read):
    assert read("400,410,kind\n1,2,a\n3,4,b\n", "kind", expected=["kind"])[0] == ["400", "410"]


@pytest.mark.parametrize("last", ["1.6;0", "1,6;0"])
def test_a_fraction_after_many_whole_numbers_is_kept(read, last):
    assert read("x;y\n" + "1;2\n" * 50_000 + last)[1][-1, 0] == 1.6


@pytest.mark.parametrize("mark", ",.")
def test_a_given_decimal_mark_settles_an_ambiguous_table(read, mark):
    assert read(f"x;y\n1{mark}234;1\n850;2\n", decimal_mark=mark)[1][0, 0] == 1.234


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(read, encoding):
    assert read(("x,kind\n" + "1,a\n" * 500 + "2,€\n").encode(encoding), "kind")[2][-1] == "€"


@pytest.mark.parametrize("label", ["€", "Зате", "µm", "澜败", "👩\u200d💻", '5" pipe', '*/"\\', "?", "#1"])
def test_labels_stay_as_typed(read, label):
    assert read(f"x,kind\n1,{label}\n2,\n", "kind")[2] == [label, None]


def test_a_row_with_only_an_id_is_a_row(tmp_path):
    (path := tmp_path / "t.csv").write_text("id,x\na,1\nb,\n,\nc,3\n")
    with open_table(path) as table:
        (batch,) = table.batches(["x"])
    assert_array_equal(batch.rows[:, 0], [1, np.nan, 3])
    assert batch.row_numbers.tolist() == [2, 3, 5]


def test_a_sheet_shows_whole_numbers_without_a_point(read):
    content = workbook(first=[["x", "kind"], [1, 7], [2, 1.5]], second=[["x", "kind"], [3, True]])
    assert read(content, "kind")[2] == ["7", "1.5"]
    assert read(content, "kind", sheet="Second")[2] == ["TRUE"]


def test_columns_match_in_any_order_case_and_spacing(tmp_path):
    (path := tmp_path / "t.csv").write_text(CLEAN, "utf-8")
    with open_table(path) as table:
        assert table.match(["GRÖSSE", "Petal_Width"], 2) == ["Größe", "petal width"]
        assert table.match(None, 3, skip=["kind"]) == NAMES


def test_names_that_differ_only_in_case_stay_apart(tmp_path):
    (path := tmp_path / "t.csv").write_text("A,a\n1,2\n")
    with open_table(path) as table:
        assert table.match(["a", "A"], 2) == ["a", "A"]
