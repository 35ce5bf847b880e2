"""Outlier flags, judged on fresh rows from the distribution that was fitted."""

import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import load_digits
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gmmnet
from gmmnet import MixtureClassifier, MixtureDensity, RefusalError


def shifted_classes(rng, count, width):
    classes = np.arange(count) % 3
    return rng.normal(size=(count, width)) + 2 * np.eye(width)[0] * classes[:, None], classes


def wide_and_narrow(rng, count):
    """A rare class that is twenty times as wide as the others."""
    classes = rng.choice(3, count, p=[0.45, 0.45, 0.1])
    rows = rng.normal(size=(count, 4)) * np.array([1, 1, 20])[classes, None]
    return rows + np.array([0, 2, 100])[classes, None], classes


def with_anomalies(rng):
    """The last 30 of 1,200 rows are a tight cluster of their own."""
    ordinary = rng.normal(size=(1170, 6)) + 6 * rng.integers(0, 2, (1170, 1))
    return np.vstack([ordinary, rng.normal([5, -5, 5, -5, 0, 0], 0.5, (30, 6))])


@pytest.fixture(scope="module")
def uneven():
    return MixtureClassifier(max_components=2).fit(*wide_and_narrow(np.random.default_rng(0), 1500))


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    return MixtureClassifier(max_components=2).fit(X[::2], y[::2]), X, y


def test_counts_are_flagged_from_the_tail_of_their_distribution():
    density = MixtureDensity(contamination=0.05).fit(np.random.default_rng(0).poisson(2, (3000, 1)))
    counts = np.arange(30)
    flagged = density.outlier(counts[:, None])
    assert flagged[7:].all()
    assert 0.016 < stats.poisson.pmf(counts, 2) @ flagged < 0.053


def test_no_component_is_narrower_than_its_columns_were_recorded():
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.integers(18, 70, 900), rng.poisson(1, 900), rng.integers(0, 2, 900)])
    density = MixtureDensity(max_components=8).fit(rows)
    assert np.diagonal(density.mixture_.covariances, axis1=1, axis2=2).min() >= 1 / 12
    assert density.outlier(np.column_stack([np.full(900, 120), rows[:, 1:]])).all()


def test_no_shrinkage_is_still_maximum_likelihood():
    rows = np.random.default_rng(0).poisson(2, (200, 3))
    fitted = MixtureDensity(1, shrinkage=0).fit(rows).mixture_
    np.testing.assert_allclose(fitted.covariances[0], np.cov(rows.T, bias=True), atol=1e-12)


def test_a_wide_class_is_not_flagged_for_being_wide(uneven):
    rows, classes = wide_and_narrow(np.random.default_rng(1), 20_000)
    flagged = uneven.outlier(rows)
    assert 0.003 < flagged.mean() < 0.025
    assert max(flagged[classes == index].mean() for index in range(3)) < 0.04
    rows[:, 1] = np.nan
    assert max(uneven.outlier(rows)[classes == index].mean() for index in range(3)) < 0.04


def test_the_single_threshold_still_flags_the_asked_share_of_log_densities(uneven):
    rows, _ = wide_and_narrow(np.random.default_rng(1), 20_000)
    assert 0.003 < (uneven.score_samples(rows) < uneven.mixture_.outlier_threshold).mean() < 0.025


def test_class_thresholds_and_the_fit_before_tuning_survive_a_file_and_a_pickle(uneven, tmp_path):
    mixture, rows = uneven.mixture_, wide_and_narrow(np.random.default_rng(2), 2000)[0] * 1.5
    gmmnet.save(mixture, tmp_path / "m.gmmnet")
    assert (mixture.outlier(rows) != (mixture.score_samples(rows) < mixture.outlier_threshold)).any()
    for copy in gmmnet.load(tmp_path / "m.gmmnet"), pickle.loads(pickle.dumps(mixture)):
        np.testing.assert_array_equal(copy.outlier(rows), mixture.outlier(rows))
        np.testing.assert_array_equal(copy.sample(5, 0)[0], mixture.sample(5, 0)[0])


def test_class_thresholds_and_samples_follow_a_scaler_back():
    rows, classes = wide_and_narrow(np.random.default_rng(0), 600)
    pipeline = make_pipeline(StandardScaler(), MixtureClassifier(1)).fit(rows, classes)
    mixture, (scaler, classifier) = gmmnet.from_sklearn(pipeline), pipeline
    np.testing.assert_array_equal(
        mixture.outlier(1.5 * rows), classifier.outlier(scaler.transform(1.5 * rows))
    )
    np.testing.assert_allclose(mixture.sample(9, 0)[0], scaler.inverse_transform(classifier.sample(9, 0)[0]))


@pytest.mark.parametrize("kind", ["exact", "sigmoid", "deep-relu"])
def test_no_networks_floor_hides_an_outlier(uneven, kind):
    rows = wide_and_narrow(np.random.default_rng(2), 2000)[0] * np.geomspace(0.5, 30, 2000)[:, None]
    mixture = uneven.mixture_
    margins = (mixture.log_joint(rows) - mixture.header.class_thresholds).max(axis=1)
    clear = (np.abs(margins) > 0.06) & ~mixture.header.blanking.wild_rows(rows)  # a wild cell flags a row
    np.testing.assert_array_equal(gmmnet.compile(mixture, kind).outlier(rows)[clear], margins[clear] < 0)


@pytest.mark.parametrize("count", [30, 100])
def test_a_small_table_flags_few_fresh_rows_and_a_far_one(count):
    rng = np.random.default_rng(0)
    density = MixtureDensity(max_components=2).fit(rng.normal(size=(count, 10)))
    assert density.outlier(rng.normal(size=(4000, 10))).mean() < 0.05
    assert density.outlier(np.full((1, 10), 6))


def test_five_rows_a_class_flag_few_fresh_rows():
    rng = np.random.default_rng(0)
    centres, scales = rng.normal(size=(10, 60)), np.geomspace(0.2, 2, 60)
    rows, classes = centres[np.arange(1050) % 10] + scales * rng.normal(size=(1050, 60)), np.arange(1050) % 10
    assert MixtureClassifier().fit(rows[:50], classes[:50]).outlier(rows[50:]).mean() < 0.05


def test_one_row_a_class_flags_nothing_says_so_and_is_not_sure(caplog):
    rows, classes = shifted_classes(np.random.default_rng(0), 300, 4)
    classifier = MixtureClassifier().fit(rows[:3], classes[:3])
    assert "flags no row" in caplog.text
    assert not classifier.outlier(100 * rows).any()
    assert not gmmnet.compile(classifier).outlier(rows).any()
    assert np.median(classifier.predict_proba(rows).max(axis=1)) < 0.95


@pytest.mark.parametrize("noise", [0, 0.001, 0.2])
def test_repeated_measurements_are_held_out_together_and_announced(noise, caplog):
    rng = np.random.default_rng(0)
    rows, classes = shifted_classes(rng, 150, 8)
    repeated = rows.repeat(10, 0) + noise * rng.normal(size=(1500, 8))
    classifier = MixtureClassifier(max_components=8).fit(repeated, classes.repeat(10))
    fresh, truth = shifted_classes(rng, 3000, 8)
    assert "groups" in caplog.text
    assert classifier.outlier(fresh).mean() < 0.05
    assert classifier.score(fresh, truth) > 0.7  # the best possible is 0.79


@pytest.mark.parametrize("width", [1, 2, 5])
def test_dense_rows_and_narrow_clusters_are_not_taken_for_repeats(width, caplog):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(900, width))
    MixtureDensity(1).fit(rows)
    MixtureDensity(1).fit(rows + 1000 * rng.integers(0, 3, (900, 1)))
    assert "groups" not in caplog.text


@pytest.mark.parametrize("estimator", [MixtureDensity(max_components=4), MixtureClassifier(1, tune=False)])
def test_heavy_tails_are_not_all_outliers(estimator):
    rng = np.random.default_rng(0)
    rows, classes = rng.lognormal(0, 3, (4500, 8)), np.arange(4500) % 2
    rows[:, 0] = rng.normal(3 * classes)
    assert estimator.fit(rows[:1500], classes[:1500]).outlier(rows[1500:]).mean() < 0.03


def test_a_tuned_classifier_draws_rows_like_its_training_rows(digits):
    classifier, X, _ = digits
    drawn = classifier.sample(2000)[0]
    assert classifier.mixture_.metadata["fit"]["tuning"]
    assert classifier.outlier(drawn).mean() < 0.1
    assert drawn.var(axis=0).sum() == pytest.approx(X.var(axis=0).sum(), rel=0.15)


def test_one_more_row_after_a_fit_does_not_raise_the_false_alarms(digits):
    classifier, X, y = digits
    resumed = pickle.loads(pickle.dumps(classifier)).partial_fit(X[:1], y[:1])
    assert resumed.outlier(X[1::2]).mean() < 0.04
    assert resumed.outlier(np.random.default_rng(0).permuted(X[1::2], axis=1)).mean() > 0.95


@pytest.mark.parametrize("family", ["full", "tied", "diag", "spherical"])
def test_a_contaminated_fit_finds_the_anomalies_in_its_own_table(family):
    density = MixtureDensity(contamination=0.025, contaminated=True, covariance_type=family)
    verdicts = density.fit_predict(with_anomalies(np.random.default_rng(0)))
    assert np.flatnonzero(verdicts < 0).tolist() == list(range(1170, 1200))
    assert density.mixture_.covariance_type == family


def test_a_contaminated_fit_takes_blanks_text_absurd_cells_and_chunks():
    rng = np.random.default_rng(0)
    rows = with_anomalies(rng)
    rows[rng.random(rows.shape) < 0.03] = np.nan
    rows[0, 2] = 1e15
    table = np.column_stack([rows.astype(object), rng.choice(["a", "b"], 1200)])
    for X in rows, table:
        density = MixtureDensity(contamination=31 / 1200, contaminated=True)
        flagged = density.partial_fit(X[:600]).partial_fit(X[600:]).outlier(X)
        assert flagged[0]
        assert flagged[1170:].sum() >= 27


def test_an_ordinary_fit_of_such_a_table_suggests_it(caplog):
    MixtureDensity(3, contamination=0.025).fit_predict(
        with_anomalies(np.random.default_rng(0))[-150:].repeat(2, 0)
    )
    assert "contaminated=True" in caplog.text


def test_contaminated_must_be_true_or_false():
    with pytest.raises(RefusalError, match="contaminated must be True or False"):
        MixtureDensity(contaminated=0.1).fit([[0.0], [1.0]])
