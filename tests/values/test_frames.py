"""Data frames whose columns are not typed or named as plain numbers and text."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from gmmnet import RefusalError
from gmmnet.columns import Columns

BLANK_Y = {
    "pandas None": pd.DataFrame({"y": [None, None], "x": [1, 2]}),
    "pandas NA": pd.DataFrame({"y": [pd.NA, pd.NA], "x": [1, 2]}, index=[7, 3]),
    "polars CSV": pl.read_csv(b"y,x\n,1\n,2\n"),
    "Arrow": pa.table({"y": [None, None], "x": [1, 2]}),
}


@pytest.mark.parametrize("frame", BLANK_Y.values(), ids=BLANK_Y)
def test_a_column_of_only_empty_cells_is_missing(frame):
    assert_array_equal(Columns(2, ("x", "y")).rows(frame), [[1, np.nan], [2, np.nan]])


def test_empty_cells_among_objects_are_missing():
    frame = pd.DataFrame({"x": [1.5, pd.NA, None], "y": pd.array([True, None, False])})
    assert_array_equal(Columns(2, None).rows(frame), [[1.5, 1], [np.nan, np.nan], [np.nan, 0]])


@pytest.mark.parametrize("more", [{}, {"label": ["a"]}])
def test_names_that_pandas_holds_as_numbers_are_matched(more):
    frame = pd.DataFrame({500: [2.0], 400: [1.0]} | more)
    assert_array_equal(Columns(2, ("400", "500")).rows(frame), [[1, 2]])


def test_numbered_columns_are_otherwise_positions():
    assert_array_equal(Columns(2, ("y", "x")).rows(pd.DataFrame([[1, 2]])), [[1, 2]])


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"x": [1, 2], "y": [1.5, "tall"]}), "Column 'y'.*tall"),
        (pd.DataFrame({"x": [1, 2], "y": [None, "7 kg"]}), "Column 'y' of X, row 1 .*'7 kg'"),
        (pd.DataFrame([[1, 2, 3]], columns=["x", "y", "y"]), "repeats"),
    ],
)
def test_faulty_columns_are_refused(frame, message):
    with pytest.raises(RefusalError, match=message):
        Columns(2, ("x", "y")).rows(frame)
