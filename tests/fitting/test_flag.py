"""The outlier flag on tables that are not clean and independent, and moving it after the fit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gmmnet
from gmmnet import MixtureClassifier, MixtureDensity, RefusalError

slow = pytest.mark.slow


def is_about_one_percent(flags):
    return 0.003 < np.mean(flags) < 0.03


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=slow) for seed in (1, 2))])
def test_one_odd_row_is_flagged_and_is_no_component_s_mean(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(400, 4)).round(3)
    rows[3] = (rng.choice([-1, 1], 4) * rng.uniform(6, 10, 4)).round(3)
    density = MixtureDensity(random_state=0).fit(rows)
    assert np.abs(density.mixture_.means - rows[3]).max(axis=1).min() > 1
    assert density.outlier(rows[3:4])
    assert is_about_one_percent(density.outlier(rng.normal(size=(5000, 4))))


@pytest.mark.parametrize(("count", "far"), [(2000, 10), (1000, 12)])
def test_a_few_far_rows_in_the_fitted_table_are_found(count, far):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(count, 5))
    rows[:far] = 8 + 0.5 * rng.normal(size=(far, 5))
    density = MixtureDensity(random_state=0)
    assert (density.fit_predict(rows)[:far] == -1).all()
    assert is_about_one_percent(density.outlier(rng.normal(size=(5000, 5))))


def test_a_small_far_group_that_is_more_than_a_few_rows_is_ordinary():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2000, 3)) + 15 * (np.arange(2000) % 20 == 0)[:, None]
    assert MixtureDensity(max_components=4).fit(rows[:1000]).outlier(rows[1000::20]).mean() < 0.3


def test_a_few_rows_between_far_groups_get_no_component(caplog):
    rows = np.random.default_rng(0).normal(size=(1000, 3))
    rows[8:] += 20 * (-1) ** np.arange(992)[:, None]
    assert (MixtureDensity(max_components=4).fit_predict(rows)[:8] == -1).all()
    assert "leaves them out as anomalies" in caplog.text


@pytest.mark.parametrize("noise", [0.2, pytest.param(0.3, marks=slow), 0.5])
def test_noisy_repeats_do_not_make_fresh_rows_outliers(noise):
    rng = np.random.default_rng(0)
    rows = np.repeat(rng.normal(size=(100, 6)), 5, axis=0) + noise * rng.normal(size=(500, 6))
    density = MixtureDensity(random_state=0).fit(rows)
    assert is_about_one_percent(density.outlier(rng.normal(size=(5000, 6)) * np.hypot(1, noise)))


@slow
def test_noisy_repeats_do_not_flatter_a_classifier(caplog):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(100, 6))
    labels = centres[:, 0] + rng.normal(size=100) > 0
    rows = centres.repeat(5, axis=0) + 0.2 * rng.normal(size=(500, 6))
    classifier = MixtureClassifier(random_state=0).fit(rows, labels.repeat(5))
    assert "groups" in caplog.text
    assert is_about_one_percent(classifier.outlier(rng.normal(size=(5000, 6)) * np.hypot(1, 0.2)))


@slow
@pytest.mark.parametrize("count", [60, 120])
def test_small_warped_fits_flag_the_asked_share(count):
    def table(rows, seed):
        rng = np.random.default_rng(seed)
        numbers = pd.DataFrame(rng.lognormal(size=(rows, 4)), columns=list("abcd"))
        return numbers.assign(t=rng.choice(list("xyz"), rows))

    fits = [MixtureDensity(random_state=0).fit(table(count, seed)) for seed in range(8)]
    assert 0.003 < np.mean([fit.outlier(table(2000, 100)) for fit in fits]) < 0.018


def test_one_odd_group_does_not_set_the_threshold(caplog):
    rng, people = np.random.default_rng(0), np.arange(28 * 150) // 150
    rows = rng.normal(size=(len(people), 6)) + 0.3 * rng.normal(size=(28, 6))[people]
    rows[:60] *= 8  # a loose sensor
    density = MixtureDensity(max_components=3).fit(rows[:1200], groups=people[:1200])
    assert "leaves out 1 of the groups" in caplog.text
    assert is_about_one_percent(density.outlier(rows[1200:]))
    assert density.outlier(rows[1200:] + 3).mean() > 0.9


def test_two_groups_with_heavy_tails_do_not_hide_a_dead_sensor():
    rng, people = np.random.default_rng(0), np.arange(20 * 200) // 200
    rows = 4 + rng.normal(size=(len(people), 6))
    rows[:400:8] += 2 * rng.normal(size=(50, 6))
    density = MixtureDensity(1).fit(rows[:1400], groups=people[:1400])
    assert is_about_one_percent(density.outlier(rows[1400:]))
    assert density.outlier(rows[1400:] * [1, 1, 1, 1, 0, 0]).mean() > 0.9


def test_a_pairing_of_words_that_never_occurs_is_flagged():
    rng = np.random.default_rng(0)
    pairs = np.array([["FR", "EUR"], ["JP", "JPY"], ["US", "USD"]])[rng.integers(3, size=300)]
    rows = np.column_stack([pairs, rng.choice(["web", "shop"], 300)])
    density = MixtureDensity().fit(rows)
    assert not density.outlier(rows).any()
    assert density.outlier(np.array([["FR", "JPY", "web"], ["US", "EUR", "shop"]])).all()


@pytest.fixture(scope="module")
def two_classes():
    rng, labels = np.random.default_rng(0), np.arange(11_000) % 2
    rows = rng.normal(size=(11_000, 3)) * (1 + 4 * labels[:, None]) + 9 * labels[:, None]
    return rows[:1000], labels[:1000], rows[1000:]


@pytest.mark.parametrize("estimator", [MixtureDensity(2), MixtureClassifier(1, tune=False)])
def test_a_moved_flag_is_the_one_that_a_new_fit_would_set(estimator, two_classes, tmp_path):
    rows, labels, fresh = two_classes
    mixture = estimator.set_params(contamination=0.01).fit(rows, labels).mixture_
    gmmnet.save(mixture, tmp_path / "m.gmmnet")
    refitted = estimator.set_params(contamination=0.05).fit(rows, labels).outlier(fresh)
    assert refitted.mean() == pytest.approx(0.05, abs=0.02)
    copies = gmmnet.load(tmp_path / "m.gmmnet"), pickle.loads(pickle.dumps(mixture)), gmmnet.compile(mixture)
    for model in copies:
        moved = model.with_contamination(0.3).with_contamination(0.05)
        np.testing.assert_array_equal(moved.outlier(fresh), refitted)
    assert mixture.with_contamination(0.17).outlier(fresh).mean() == pytest.approx(0.17, abs=0.03)
    np.testing.assert_array_equal(mixture.with_contamination(0.17).log_joint(fresh), mixture.log_joint(fresh))


def test_a_moved_flag_follows_a_scaler_back_and_counts_a_contaminated_table_s_own_rows(two_classes):
    rows = 100 * two_classes[0]
    pipeline = make_pipeline(StandardScaler(), MixtureDensity(contaminated=True)).fit(rows)
    assert gmmnet.from_sklearn(pipeline).with_contamination(0.07).outlier(rows).sum() == 70


def test_a_flag_that_cannot_be_moved_is_refused_by_name(two_classes):
    mixture = MixtureDensity(1).fit(two_classes[0]).mixture_
    for share in (0, 0.6, np.nan, "some"):
        with pytest.raises(RefusalError, match="contamination"):
            mixture.with_contamination(share)
    with pytest.raises(RefusalError, match="built by hand"):
        gmmnet.Mixture([1.0], [[0.0]], [[1.0]], outlier_threshold=-4).with_contamination(0.05)
    with pytest.raises(RefusalError, match="relu network cannot score as low"):
        gmmnet.compile(mixture, "relu").with_contamination(0.001)
    with pytest.raises(RefusalError, match="a value for each share"):
        mixture.replace(threshold_curve={"shares": [0.1, 0.2], "overall": [0]})
