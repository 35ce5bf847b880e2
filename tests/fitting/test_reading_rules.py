"""What a fit makes of text, amounts, IDs and dates, and how a model then reads a raw row in Python."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gmmnet
from gmmnet import MixtureClassifier, MixtureDensity, RefusalError
from gmmnet.columns.words import fingerprint

ROWS = 300
RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=ROWS)
X = RNG.normal(Y, 1)
PRICES = RNG.lognormal(7 + Y, 0.5).round(2)
KIND = RNG.integers(4, size=ROWS)


def classifier(frame, y=Y, **settings):
    return MixtureClassifier(1, tune=False, random_state=0, **settings).fit(frame, y)


def with_column(cells, **settings):
    frame = pd.DataFrame({"x": X, "c": cells})
    return classifier(frame, **settings).mixture_, frame


@pytest.fixture(scope="module")
def private():
    """One-off notes, which lean to class 1, and addresses of three rows each."""
    is_noted = np.random.default_rng(1).random(ROWS) < 0.1 + 0.5 * Y
    notes = np.where(is_noted, [f"call Ms Private{row}" for row in range(ROWS)], "none")
    frame = pd.DataFrame(
        {"x": X, "note": notes, "email": [f"u{row // 3}@Private.example" for row in range(ROWS)]}
    )
    return classifier(frame), frame


def test_no_pickle_holds_a_rare_value_or_its_fingerprint(private):
    estimator, frame = private
    assert estimator.mixture_.levels == {"note": ["none"]}
    content = pickle.dumps([estimator, gmmnet.compile(estimator)])
    assert b"Private" not in content
    assert not any(np.float64(fingerprint(note)).tobytes() in content for note in set(frame.note) - {"none"})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "dtype"), [("m.gmmnet", None), ("m.onnx", None), ("m.h", None), ("m.h", "int8")]
)
def test_no_export_holds_a_rare_value(private, name, dtype, tmp_path):
    write = gmmnet.save if name.endswith(".gmmnet") else gmmnet.export
    write(gmmnet.compile(private[0], **({"dtype": dtype} if dtype else {})), tmp_path / name)
    assert b"Private" not in (tmp_path / name).read_bytes()


def test_a_new_value_moves_the_label_as_the_rare_ones_did(private):
    estimator, frame = private
    noted = (frame.note != "none").groupby(Y).mean()
    new, usual = estimator.mixture_.log_joint([{"x": None, "note": note} for note in ("never seen", "none")])
    odds = np.log(noted[1] / noted[0]) - np.log((1 - noted[1]) / (1 - noted[0]))
    assert np.diff(new - usual)[0] == pytest.approx(odds, rel=0.15)
    assert estimator.outlier(frame).mean() < 0.04


def test_a_fit_with_rare_values_goes_on(private):
    estimator, frame = private
    resumed = pickle.loads(pickle.dumps(estimator)).partial_fit(frame[:30], Y[:30])
    assert resumed.mixture_.levels == {"note": ["none"]}
    assert np.abs(resumed.predict_proba(frame) - estimator.predict_proba(frame)).mean() < 0.05


def test_a_short_table_keeps_no_text_of_a_single_row():
    frame = pd.DataFrame({"x": X[:40], "diagnosis": ["flu", "cold"] * 19 + ["flu", "kuru"]})
    assert classifier(frame, Y[:40]).mixture_.levels == {"diagnosis": ["cold", "flu"]}


@pytest.mark.parametrize("rare", [[], ["icmp"] * 2, ["icmp"] * 6])
def test_a_new_value_is_no_more_ordinary_than_the_rarest_level(rare, caplog):
    frame = pd.DataFrame({"x": X, "proto": [*rare, *np.array(["tcp", "udp"])[Y[len(rare) :]]]})
    density = MixtureDensity(1, contamination=0.03, random_state=0).fit(frame)
    rows = [{"x": 0.5, "proto": proto} for proto in ("tcp", "icmp", "NEVER")]
    with caplog.at_level("INFO", "gmmnet"):
        scores = density.score_samples(rows)
    assert scores[2] <= scores[1] < scores[0]
    assert density.outlier(rows)[[0, 2]].tolist() == [False, True]
    assert "'NEVER'" in caplog.text


def test_without_rare_values_a_new_one_favours_no_class():
    mixture, _ = with_column(np.array(["no", "yes"])[Y ^ (KIND == 0)])
    new, no, yes = mixture.log_joint([{"x": 0.3, "c": cell} for cell in ("Yes", "no", "yes")])
    assert np.diff(new) == pytest.approx(np.diff(np.logaddexp(no, yes)))


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        ([1, 2], ["01", "2.00"]),
        (["01", "02", "X"], [1, 2.0]),
        ([0.1, 0.7], np.float32([0.1, 0.7])),
        (np.float32([0.1, 0.7]), ["0.1", "0,7"]),
        ([False, True], [0, 1]),
        ([0, 1], ["FALSE", True]),
        ([b"east", b"west"], ["east", "west"]),
        (["+ve", "-ve"], ["'+ve", "'-ve"]),
        (["3.1", "3.10"], [3.1, "3.10"]),
        ([9100000000000000001, 9100000000000000002], ["9100000000000000001", 9100000000000000002]),
        (["2024-03-01", "2024-04-01"], [pd.Timestamp("2024-03-01"), datetime.date(2024, 4, 1)]),
    ],
    ids=str,
)
def test_a_level_is_found_however_it_is_spelt(fitted, given):
    mixture, _ = with_column(np.array(fitted)[KIND % len(fitted)], categorical=["c"], contamination=None)
    assert len(mixture.levels["c"]) == len(fitted)
    frame = pd.DataFrame({"x": 0.0, "c": given})
    for rows in (frame, pd.concat([frame] * 20), frame.to_dict("records")):
        assert mixture.encode(rows)[:2, 1].tolist() == [0, 1]


FORMS = ["${:,.2f}", "{:.2f}%", "CHF {:.2f}", "{:.2f} kg", "₹{:.2f}", "R$ {:.2f}", "Rs. {:.2f}", "€{:.2f}K"]


@pytest.mark.parametrize("form", [*FORMS, "{:.2f}GB", "{:.2f}+", '"{:.2f}"', "{:,.2f}", "{:.2f}"])
def test_amounts_are_numbers(form):
    mixture, frame = with_column([*map(form.format, PRICES)], contamination=None)
    assert_array_equal(pickle.loads(pickle.dumps(mixture)).encode(frame)[:, 1], PRICES)
    assert mixture.encode([{"x": "NA", "c": 12}, {"x": "1", "c": form.format(3)}])[:, 1].tolist() == [12, 3]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["($1,200)", "$850", "-$3", "0"], [-1200, 850, -3, 0]),
        (["1.234,50 €", "1.200 €", "7 €", None], [1234.5, 1200, 7, np.nan]),
        (["$1.459", "$1.5", "$2", "$1,23,456.00"], [1.459, 1.5, 2, 123456]),
        (["1 year", "2 years", "10 Years", "n/a"], [1, 2, 10, np.nan]),
    ],
)
def test_marks_and_signs_are_read_by_the_columns_own_habit(cells, values):
    mixture, frame = with_column(np.array(cells)[KIND], contamination=None)
    assert_array_equal(mixture.header.columns.rules[1].of_python(frame.c.to_numpy()), np.array(values)[KIND])


@pytest.mark.parametrize(
    ("odd", "message"),
    [("€5.00", "'€5.00' is in '€', but the column is in '\\$'"), ("Free", "'Free' is not a number")],
)
def test_mixed_units_are_refused_by_name(odd, message):
    with pytest.raises(RefusalError, match=f"Column 'c'.*{message}"):
        with_column(np.where(np.arange(ROWS) % 7 == 6, odd, [f"${price}" for price in PRICES]))


@pytest.mark.parametrize(
    "values",
    [
        ["1.2.10", "1.2.11", "1.3.10", "1.3.11"],
        ["1-1-10", "10-26-26", "17-17-17", "14-35-14"],
        ["2024-01-05", "2024-02-05", "2024-03-05", "2024-04-05"],
        ["10 thru 19", "20 thru 29", "30 thru 39", "iPhone 13 128"],
        ["0", "1", "2", "3+"],
        ["02134", "10001", "60601", "94110"],
        ["1st", "2nd", "3rd", "4th"],
        ["A1", "A2", "A3", "A4"],
    ],
    ids=lambda values: values[0],
)
def test_a_few_values_that_keep_coming_back_are_levels(values):
    assert with_column(np.array(values)[KIND], contamination=None)[0].levels == {"c": sorted(values)}


MONTHS = pd.period_range("2020-01", periods=24, freq="M")[RNG.integers(24, size=ROWS)]
DATE_FORMS = ["%Y-%m", "%b-%y", "%B %Y", "%m/%Y", "%d%b%Y", "%A, %B %d, %Y", "%Y年%m月%d日", "%d.%m.%y"]


@pytest.mark.parametrize(
    "cells",
    [
        *(MONTHS.strftime(form) for form in DATE_FORMS),
        MONTHS,
        np.repeat(["Jan-2018", "Feb-2018"], ROWS // 2),
        RNG.permutation(2 * ROWS)[:ROWS],
        5000.0 + 10 * np.arange(ROWS),
    ],
    ids=lambda cells: str(cells[0]),
)
def test_what_later_rows_will_not_repeat_is_left_out(cells):
    assert with_column(cells, contamination=None)[0].columns == ("x",)


@pytest.mark.parametrize("cells", [np.arange(ROWS) % 24, PRICES.round(), np.sort(PRICES * 100).round()])
def test_whole_measurements_are_kept(cells):
    assert with_column(cells, contamination=None)[0].columns == ("x", "c")


def test_an_array_may_still_hold_the_id_that_was_left_out():
    order = np.argsort(Y, kind="stable")
    estimator = classifier(np.c_[np.arange(ROWS), X[order]], Y[order])
    later = np.c_[5000 + np.arange(ROWS), X]
    expected = classifier(X[:, None]).predict_proba(X[:, None])
    for model in (estimator, estimator.mixture_, gmmnet.compile(estimator, dtype="float64")):
        assert_allclose(model.predict_proba(later), expected, atol=1e-6)
    assert_allclose(estimator.mixture_.impute(np.array([[7, np.nan]])), [[7, X.mean()]], atol=0.05)


def test_a_column_of_one_value_whose_blanks_tell_the_class_is_not_called_constant():
    frame = pd.DataFrame({"kind": np.array([*"abcd"])[KIND], "x": X, "due": np.where(Y, 0, np.nan), "one": 1})
    record = classifier(frame).mixture_.metadata["fit"]
    assert (record["constant_columns"], record["informative_blanks"]) == (["one"], ["due"])


def test_a_fractional_target_is_no_regression():
    with pytest.raises(RefusalError, match="does not do regression"):
        classifier(X[:, None], PRICES)


@pytest.fixture(scope="module")
def typed():
    frame = pd.DataFrame(
        {
            "price": [f"${price:,.2f}" for price in PRICES],
            "count": np.minimum(RNG.poisson(0.4 + 2 * Y), 5),
            "member": Y == 1,
            "wait": pd.to_timedelta(60 + X.round(1), "s"),
            "plan": np.array(["solo", "duo"])[KIND % 2],
        }
    ).convert_dtypes()
    frame = frame.mask(np.random.default_rng(2).random(frame.shape) < 0.1)
    return classifier(frame), frame


def test_every_container_gives_the_same_row(typed):
    estimator, frame = typed
    mixture, expected = estimator.mixture_, estimator.mixture_.encode(frame)
    assert_array_equal(expected[:, 3], frame.wait.dt.total_seconds())
    for rows in (frame[:9], frame[:50]):
        polars = pl.from_pandas(rows)
        for form in (
            rows[rows.columns[::-1]],
            rows.to_numpy(),
            rows.to_dict("records"),
            polars,
            polars.to_dicts(),
        ):
            assert_array_equal(mixture.encode(form), expected[: len(rows)])
    row = frame.to_dict("records")[3]
    for model in (estimator, mixture, gmmnet.compile(mixture, blanks=4)):
        assert_allclose(model.predict_proba(row), mixture.predict_proba(frame)[3:4], atol=1e-5)


def test_an_array_that_holds_pandas_na_is_fitted_as_its_frame_is(typed):
    frame = typed[1]
    for columns in (frame.columns, ["count", "member"]):
        found, expected = (
            classifier(rows).predict_proba(rows) for rows in (frame[columns].to_numpy(), frame[columns])
        )
        assert_allclose(found, expected, atol=1e-9)


def test_a_dict_must_have_the_models_names(typed):
    with pytest.raises(RefusalError, match="lacks these columns of the model: 'count', 'member'"):
        typed[0].predict({"price": 3, "Count": 1, "wait": 60, "plan": "duo"})


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_impute_gives_values_that_each_column_can_have(typed, library):
    mixture, frame = typed[0].mixture_, library(typed[1])
    filled = mixture.impute(frame)
    assert list(filled.dtypes) == list(frame.dtypes)
    before, after = mixture.encode(frame), mixture.encode(filled)
    assert_array_equal(after[:, :4][~np.isnan(before[:, :4])], before[:, :4][~np.isnan(before[:, :4])])
    assert set(after[:, 1]) <= set(range(6))
    assert set(after[:, 2]) == set(after[:, 4]) == {0, 1}
    assert PRICES.min() <= after[:, 0].min() <= after[:, 0].max() <= PRICES.max()


def test_impute_gives_a_dict_for_a_dict(typed):
    row = {"price": "$9,000.00", "count": 4, "member": None, "wait": 61, "plan": "", "id": 7}
    filled = typed[0].mixture_.impute(row)
    assert filled == row | {"member": 1, "plan": filled["plan"]}
    assert filled["plan"] in ("solo", "duo")
