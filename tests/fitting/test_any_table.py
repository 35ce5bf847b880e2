"""Fits of tables as they really are: with text, skew, wild cells and uneven classes."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.integrate import trapezoid

from gmmnet import MixtureClassifier, MixtureDensity, RefusalError

QUICK = {"n_components": 1, "tune": False}
SHARES = np.array([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]])  # of the colours, in each class
COLOURS = np.array(["blue", "green", "red"])


def table(count, seed=0):
    rng = np.random.default_rng(seed)
    classes = rng.integers(0, 2, count)
    colours = COLOURS[(SHARES.cumsum(axis=1)[classes] < rng.random((count, 1))).sum(axis=1)]
    return pd.DataFrame(
        {"income": rng.lognormal(2 * classes), "colour": colours, "age": rng.normal(size=count)}
    ), classes


def bayes_probabilities(frame):
    """Of class 1, from the distribution that `table` draws from."""
    shares = SHARES[:, np.searchsorted(COLOURS, frame["colour"].to_numpy(str))]
    return 1 / (1 + shares[0] / shares[1] * np.exp(2 - 2 * np.log(frame["income"].to_numpy())))


def three_classes(rng, count, noise="normal"):
    classes = np.arange(count) % 3
    offsets = rng.normal(size=(count, 6)) if noise == "normal" else rng.standard_cauchy((count, 6))
    return offsets + 3 * np.eye(6)[classes], classes


@pytest.fixture(scope="module")
def fitted():
    return MixtureClassifier(max_components=3).fit(*table(1000))


def test_text_and_skew_give_nearly_the_bayes_classifier(fitted):
    frame, _ = table(2000, seed=1)
    assert fitted.mixture_.levels == {"colour": COLOURS.tolist()}
    assert np.abs(fitted.predict_proba(frame)[:, 1] - bayes_probabilities(frame)).mean() < 0.05


def test_a_far_value_is_an_outlier_through_the_warp(fitted):
    rows = pd.DataFrame({"income": [3.0, 1e5], "colour": "red", "age": 0.0})
    assert fitted.outlier(rows).tolist() == [False, True]


def test_samples_have_the_tables_shares_and_quantiles(fitted):
    rows, classes = fitted.sample(20_000)
    assert np.mean(rows[classes == 1, 1] == 2) == pytest.approx(0.7, abs=0.06)
    assert np.log(np.median(rows[classes == 1, 0])) == pytest.approx(2, abs=0.2)


def test_a_fitted_warped_density_integrates_to_one():
    density = MixtureDensity(2, warp=True).fit(np.random.default_rng(0).lognormal(size=(300, 1)))
    points = np.linspace(-60, 120, 400_001)
    assert trapezoid(np.exp(density.score_samples(points[:, None])), points) == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.astype({"colour": "category"}),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: pl.from_pandas(frame),
        lambda frame: frame.to_numpy(object),
        lambda frame: frame[["age", "colour", "income"]],
    ],
    ids=["category", "arrow", "polars", "objects", "reordered"],
)
def test_every_container_gives_the_same_fit(convert):
    frame, classes = table(200)
    expected = MixtureClassifier(**QUICK).fit(frame, classes).predict_proba(frame)
    found = MixtureClassifier(**QUICK).fit(convert(frame), classes).predict_proba(convert(frame))
    np.testing.assert_allclose(found, expected, atol=1e-10)


def test_chunks_give_the_same_fit_and_a_finished_fit_goes_on():
    frame, classes = table(400)
    whole, chunked = MixtureClassifier(**QUICK).fit(frame, classes), MixtureClassifier(**QUICK)
    for part in np.array_split(np.argsort(frame["colour"].to_numpy(str)), 3):
        chunked.partial_fit(frame.iloc[part], classes[part])
    np.testing.assert_allclose(chunked.predict_proba(frame), whole.predict_proba(frame), atol=1e-10)
    whole.partial_fit(frame.assign(colour="pink")[:20], classes[:20])
    assert whole.mixture_.levels == {"colour": ["blue", "green", "pink", "red"]}
    assert np.abs(whole.predict_proba(frame)[:, 1] - bayes_probabilities(frame)).mean() < 0.08


def test_text_alone_without_shrinkage_is_naive_bayes():
    frame, classes = table(300)
    found = MixtureClassifier(**QUICK, shrinkage=0).fit(frame[["colour"]], classes)
    expected = pd.Series(classes).groupby(frame["colour"]).transform("mean")
    np.testing.assert_allclose(found.predict_proba(frame[["colour"]])[:, 1], expected, atol=1e-4)


def test_rare_values_are_the_other_level_and_a_blank_is_a_level():
    frame, classes = table(600)
    frame.loc[:3, "colour"] = ["teal", "plum", None, None]
    mixture = MixtureClassifier(**QUICK).fit(frame, classes).mixture_
    assert mixture.levels["colour"] == [*COLOURS, None]
    assert mixture.encode(frame[:3])[:, 1].tolist() == [-1, -1, 3]


def test_names_and_dates_are_left_out_in_one_notice(caplog):
    frame, classes = table(200)
    frame = frame.assign(name=[f"n{row}" for row in range(200)], day=pd.date_range("2020", periods=200))
    classifier = MixtureClassifier(**QUICK).fit(frame, classes)
    assert classifier.mixture_.columns == ("income", "colour", "age")
    assert sum("'name', 'day'" in message for message in caplog.messages) == 1
    assert classifier.score(frame, classes) > 0.8
    with pytest.raises(RefusalError, match="every column holds names"):
        MixtureClassifier(**QUICK).fit(frame[["name", "day"]], classes)


def test_being_blank_counts_where_it_tells_the_class():
    frame, classes = table(400)
    frame.loc[(classes == 1) & (np.arange(400) % 2 == 0), "age"] = np.nan
    row = pd.DataFrame({"income": [np.e], "colour": ["green"], "age": [np.nan]})
    assert MixtureClassifier(**QUICK).fit(frame, classes).predict_proba(row)[0, 1] > 0.95


def test_an_all_numeric_table_is_warped_only_on_request(caplog):
    frame, classes = table(400)
    caplog.set_level("INFO", "gmmnet")
    plain = MixtureClassifier(**QUICK).fit(frame[["income"]], classes).mixture_
    np.testing.assert_allclose(plain.means[:, 0], frame["income"].groupby(classes).mean())
    assert "warp=True" in caplog.text


def test_wild_cells_spoil_nothing_and_are_named(caplog):
    rng = np.random.default_rng(0)
    (rows, classes), fresh = three_classes(rng, 600), three_classes(rng, 3000)
    rows[rng.random(rows.shape) < 0.01] = -9999
    assert MixtureClassifier(max_components=2).fit(rows, classes).score(*fresh) > 0.955  # at best 0.97
    assert "their columns: -9999." in caplog.text


@pytest.mark.slow
def test_cauchy_noise_is_classified_far_better_than_by_chance():
    rng = np.random.default_rng(0)
    classifier = MixtureClassifier().fit(*three_classes(rng, 3000, "cauchy"))
    assert classifier.score(*three_classes(rng, 10_000, "cauchy")) > 0.7


def test_a_fit_of_noise_says_that_it_is_no_better_than_the_priors(caplog):
    rng = np.random.default_rng(0)
    MixtureClassifier(1).fit(rng.normal(size=(300, 3)), rng.integers(0, 2, 300))
    assert "no better than the class priors" in caplog.text


def test_the_order_of_the_columns_changes_no_probability():
    rng = np.random.default_rng(0)
    rows, classes = three_classes(rng, 150)
    rows = rows @ rng.normal(size=(6, 6))
    forwards, backwards = (
        MixtureClassifier(2).fit(X, classes).predict_proba(X) for X in (rows, rows[:, ::-1])
    )
    np.testing.assert_allclose(forwards, backwards, atol=1e-9)


def test_a_column_that_sums_two_others_may_be_rounded_later():
    rng = np.random.default_rng(0)
    rows, classes = three_classes(rng, 2600)
    rows = np.column_stack([rows, rows[:, 0] + rows[:, 1]])
    classifier = MixtureClassifier(1).fit(rows[:600], classes[:600])
    assert classifier.outlier(rows[600:].round(3)).mean() < 0.03
    assert classifier.score(rows[600:].round(3), classes[600:]) > 0.95


def test_balanced_priors_put_the_boundary_midway():
    rng = np.random.default_rng(0)
    classes = (np.arange(1000) < 100).astype(int)
    classifier = MixtureClassifier(1, priors="balanced").fit(rng.normal(2 * classes)[:, None], classes)
    assert classifier.predict_proba([[1.0]])[0, 1] == pytest.approx(0.5, abs=0.1)
