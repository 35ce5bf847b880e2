"""Totals, footnotes and headings in a training table."""

from pathlib import Path

import pytest

import gmmnet
from gmmnet.tasks.training import Training

FIT = "fit t.csv --components 1 --no-tune -o m.gmmnet"
ROWS = [f"{'ab'[row % 2]},{row},{row % 3 + 0.5}" for row in range(12)]  # x sums to 66, and z to 18


@pytest.fixture(autouse=True, params=[1, 1000])
def _rows_in_a_batch(request, monkeypatch):
    whole = Training._batches

    def cut(training, columns):
        return (part for batch in whole(training, columns) for part in batch.split(request.param))

    monkeypatch.setattr(Training, "_batches", cut)


def write(rows):
    Path("t.csv").write_text("\n".join(["y,x,z", *rows]))


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([*ROWS, ",,", "Source: a survey,,"], "--target y", "row 15: 'Source: a survey' stands alone"),
        ([*ROWS[:6], "Site 2,,", *ROWS[6:]], "--target y", "row 8: no row labelled 'Site 2'"),
        ([*ROWS, "Mean,5.5,1.5", "SD,3.6,0.9"], "--target y", "row 14: 'Mean' looks like a row of totals"),
        ([*ROWS, ",66,18"], "--target y", "row 14: its cells are the sums"),
        ([*ROWS, "Summe,66,"], "--target y", "row 14: its cells are the sums"),
        ([*ROWS, "Total,66,18"], "--ignore y", "row 14: its cells are the sums"),
    ],
)
def test_a_remark_is_refused_by_its_row(command, rows, options, message):
    write(rows)
    assert message in command(f"{FIT} {options}", status=2).err


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("Mean,,,", "row 14: 'Mean' looks like a row of totals"),
        ("Source: a survey,,,", "row 14: 'Source: a survey' stands alone"),
        (",,,Site 2", "row 14: no row labelled 'Site 2'"),
        ("colour,size,shape,y", "row 14: it repeats the header"),
    ],
)
def test_a_remark_is_refused_in_a_table_of_text(command, last, message):
    Path("t.csv").write_text("colour,size,shape,y\n" + "red,big,flat,a\nblue,big,round,b\n" * 6 + last)
    assert message in command(f"{FIT} --target y", status=2).err


@pytest.mark.parametrize(
    ("rows", "classes"),
    [
        (["a,,", *ROWS, "b,,"], ["a", "b"]),
        (["mean,1,2", *ROWS, "rare,66,17"], ["a", "b", "mean", "rare"]),
        ([*(f"a,{sign},{sign}" for sign in [1, -1] * 6), "a,1,1", "a,1,1"], ["a"]),
        (["a,1,1", *["a,0,0"] * 12, "a,1,1"], ["a"]),
    ],
    ids=["blank rows of a class", "rare classes", "signs that cancel", "mostly zeros"],
)
def test_data_that_resembles_a_remark_is_fitted(command, rows, classes):
    write(rows)
    command(f"{FIT} --target y")
    model = gmmnet.load("m.gmmnet")
    assert (model.classes.tolist(), model.metadata["fit"]["rows"]) == (classes, len(rows))
