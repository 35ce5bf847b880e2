"""`impute` gives back the kind of table that it was given, and touches only the blank cells."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from gmmnet import Mixture

pytestmark = pytest.mark.filterwarnings("error")


def shop(levels):
    """A size near 0 goes with the first level, and one near 100 with the second."""
    shares = np.full((2, len(levels)), 1e-12)
    shares[0, 0] = shares[1, 1] = 1
    return Mixture.of(
        weights=[0.5, 0.5],
        means=[[0.5], [100.5]],
        covariances=[[1], [1]],
        columns=["kind", "size"],
        described={"levels": [{"column": 0, "values": levels}], "warps": [], "marked": []},
        log_levels=np.log(shares),
    )


WORDS, PLAIN = shop(["low", "high", None]), Mixture([1], [[1, 2]], [[[1, 0.5], [0.5, 1]]])
KINDS, SIZES = ["low", None, "new", None], [None, 100, 1, 0]
FILLED = {"kind": ["low", "high", "new", "low"], "size": pytest.approx([0.5, 100, 1, 0])}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_array_keeps_its_precision_and_is_not_changed(dtype):
    X = np.array([[np.nan, 4], [0.1, 0.2], [np.nan, np.nan]], dtype)
    filled = PLAIN.impute(X)
    assert filled.dtype == dtype
    assert_allclose(filled, [[2, 4], X[1], [1, 2]], rtol=1e-15)
    assert np.isnan(X).sum() == 3
    assert not np.shares_memory(PLAIN.impute(X[1:2]), X)


@pytest.mark.parametrize("X", [[[None, 4]], np.ma.masked_equal([[-1, 4]], -1)])
def test_a_list_or_a_masked_array_becomes_an_array(X):
    assert type(PLAIN.impute(X)) is np.ndarray
    assert_allclose(PLAIN.impute(X), [[2, 4]])


@pytest.mark.slow
def test_a_tensor_stays_a_tensor():
    torch = pytest.importorskip("torch")
    X = torch.tensor([[np.nan, 4]])
    assert torch.equal(PLAIN.impute(X), torch.tensor([[2.0, 4]]))
    assert_allclose(PLAIN.explain(X).expected, [[2, 2]])


@pytest.mark.parametrize("text", [object, "string", "category", pd.ArrowDtype(pa.string())], ids=str)
@pytest.mark.parametrize("number", ["float32", "float64", "Int64", "int64[pyarrow]", object], ids=str)
def test_a_pandas_frame_keeps_its_index_its_order_and_its_other_columns(text, number):
    frame = pd.DataFrame({"size": pd.Series(SIZES, dtype=number), "id": ["007", None, "b", "c"]})
    frame = frame.assign(kind=pd.Series(KINDS, dtype=text)).set_axis([9, 9, 3, 1])
    before, filled = frame.copy(), WORDS.impute(frame)
    assert filled[["kind", "size"]].to_dict("list") == FILLED
    assert list(filled) == ["size", "id", "kind"]
    assert filled["id"].equals(frame["id"])
    assert filled["kind"].dtype.name == frame["kind"].dtype.name
    assert (filled["size"].dtype == "float32") == (number == "float32")
    assert frame.equals(before)


@pytest.mark.parametrize("text", [pl.String, pl.Categorical, pl.Enum(["new", "low"])], ids=str)
@pytest.mark.parametrize("number", [pl.Float32, pl.Int64], ids=str)
def test_a_polars_frame_stays_one(text, number):
    frame = pl.DataFrame({"size": SIZES, "id": [1, None, 3, 4], "kind": KINDS}).cast(
        {"size": number, "kind": text}
    )
    filled = WORDS.impute(frame)
    assert filled.select("kind", "size").to_dict(as_series=False) == FILLED
    assert filled["id"].equals(frame["id"])
    assert filled["kind"].dtype.base_type() == frame["kind"].dtype.base_type()
    assert_allclose(WORDS.explain(frame).expected[:, 0], [0, 1, 0, 0])
    assert frame.null_count().sum_horizontal().item() == 4


def test_an_arrow_table_stays_one():
    assert WORDS.impute(pa.table({"kind": KINDS, "size": SIZES})).to_pydict() == FILLED


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("blank", [None, np.nan])
def test_a_column_with_nothing_in_it_takes_the_type_that_it_needs(frame, blank):
    assert list(WORDS.impute(frame({"kind": [blank], "size": [99]}))["kind"]) == ["high"]
    assert list(WORDS.impute(frame({"kind": ["high"], "size": [blank]}))["size"]) == pytest.approx([100.5])


def test_a_frame_made_from_an_array_is_matched_by_position():
    assert_allclose(PLAIN.impute(pd.DataFrame([[np.nan, 4.0]])), [[2, 4]])


def test_rows_of_text_get_levels_and_rows_of_codes_get_codes():
    rows = [*zip(KINDS, SIZES, strict=True)]
    assert dict(zip(FILLED, WORDS.impute(rows).T.tolist(), strict=True)) == FILLED
    assert_allclose(WORDS.impute(WORDS.encode(rows)), [[0, 0.5], [1, 100], [0, 1], [0, 0]])


def test_levels_that_are_numbers_are_not_taken_for_codes():
    model, X = shop([30, 10]), np.array([[np.nan, 100], [30, np.nan], [-1, 0]])
    assert_allclose(model.impute(X), [[10, 100], [30, 0.5], [-1, 0]])
    assert_allclose(model.impute(model.encode(X)), [[1, 100], [0, 0.5], [0, 0]])
    filled = model.impute(pd.DataFrame({"kind": pd.array([None, 30], "Int64"), "size": [100, 0]}))
    assert (filled["kind"].tolist(), filled["kind"].dtype) == ([10, 30], "Int64")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_level_is_written_as_the_column_writes_it(frame):
    filled = shop(["FALSE", "TRUE"]).impute(frame({"kind": [True, None, False], "size": [100, 100, 0]}))
    assert list(filled["kind"]) == [True, True, False]


def test_a_mark_is_blank_unless_it_was_a_level_in_training():
    rows = [["None", 0], ["?", 0], [" ", 100]]
    assert shop(["low", "high", "None"]).impute(rows)[:, 0].tolist() == ["None", "low", "high"]
