"""Seeded random tables, written by Python's csv module and read back, and the other way round."""

import csv
import io
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gmmnet import RefusalError
from gmmnet.tables import coded_column, csv_header, csv_rows
from table_forms import FORMS, npy

AWKWARD = ["a", "007", "NA", "1.10", "é", "a,b", "a;b", 'say "hi"', '"', "two\nlines", '","', "=1+1", "a\tb"]


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("seed", range(60))
def test_random_tables_read_back_exactly(read, seed):
    rng = np.random.default_rng(seed)
    count, width = rng.integers(1, 60), rng.integers(1, 7)
    numbers = rng.normal(size=(count, width)) * 10.0 ** rng.integers(-20, 20, width)
    numbers[1:][rng.random((count - 1, width)) < 0.1] = np.nan
    labels = rng.choice(AWKWARD, count).tolist()
    names, place, mark = (
        [f"x {index}" for index in range(width)],
        rng.integers(width + 1),
        rng.choice([*".,"]),
    )
    writer = csv.writer(
        text := io.StringIO(),
        delimiter=str(rng.choice([*",;\t"])),
        quoting=int(rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        lineterminator=str(rng.choice(["\n", "\r\n"])),
    )
    writer.writerows([["A title"], []][: rng.integers(3)])
    writer.writerow([*names[:place], "kind", *names[place:]])
    for row, label in zip(numbers, labels, strict=True):
        cells = [rng.choice(["", "NA", "?"]) if np.isnan(x) else str(x).replace(".", mark) for x in row]
        writer.writerows([[*cells[:place], label, *cells[place:]], []][: 1 + (rng.random() < 0.1)])
    found = read(text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])), "kind")
    assert (found[0], found[2]) == (names, labels)
    assert_array_equal(found[1], numbers)


DAMAGEABLE = {
    name: FORMS[name] for name in ("all quoted", "Windows-1252", "UTF-16", "gzip", "Parquet", "xlsx")
}


@pytest.mark.parametrize("form", [*DAMAGEABLE, "npy"])
def test_damage_gives_a_table_or_a_refusal_and_never_a_crash(read, form):
    content = DAMAGEABLE.get(form) or npy(np.ones((8, 3)))
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(80):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[rng.integers(len(damaged), size=2)] = rng.integers(256, size=2)
        refused += 1
        with suppress(RefusalError):
            read(
                damaged[: rng.choice([len(damaged), rng.integers(len(damaged))])].tobytes(),
                "kind" * (form != "npy"),
            )
            refused -= 1
    assert refused > 0


def written(columns):
    return list(csv.reader(io.StringIO(csv_rows(columns).decode(), newline="")))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_written_floats_read_back_exactly(dtype):
    values = np.frombuffer(np.random.default_rng(0).bytes(80_000), dtype)
    values = np.append(values[np.isfinite(values)], dtype([0, 1, -np.inf]))
    assert_array_equal(np.array([float(cell) for (cell,) in written([values])], dtype), values)


@pytest.mark.parametrize(
    "text", ["=1+1", "+SUM(A1)", "-2+3", "@cmd", " =1", "\t=1", "\rx", '=A("b","c")', "-inf"]
)
def test_formulas_are_written_as_text(text):
    assert written([np.array([text]), coded_column([text], np.array([0]))]) == [[f"'{text}"] * 2]
    assert next(csv.reader(io.StringIO(csv_header([text]).decode(), newline=""))) == [f"'{text}"]


@pytest.mark.parametrize(
    "text", ["-1", "+1.5e3", "+/-", "-", "++", "<script>", '*/"\\', "a;=1", *AWKWARD[:-2]]
)
def test_other_text_is_written_as_it_is(text):
    assert written([np.array([text]), np.array([True])]) == [[text, "true"]]


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("cell", ["nAn", "nan(1)", "0x10", "1_0", "1d3"])
def test_a_word_far_down_a_plain_table_is_no_number(read, cell):
    with pytest.raises(RefusalError, match="row 202, column 'b'"):
        read("a,b\n" + "1.5,2.5\n" * 200 + f"1.5,{cell}\n")


@pytest.mark.usefixtures("small_pieces")
def test_an_empty_line_far_down_a_plain_table_is_no_row(read):
    rows = read("a,b\n" + "1.5,NA\n" * 200 + "\n" + "NA,NA\n" + "?,2.5\n" * 200)[1]
    assert_array_equal(rows, [[1.5, np.nan]] * 200 + [[np.nan] * 2] + [[np.nan, 2.5]] * 200)
