"""What the search chooses, what a user can fix, and what neither may depend on."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from fitting_tables import MAXIMUM_LIKELIHOOD, blanked, fit, skewed_classes
from gmmnet import RefusalError
from gmmnet.covariance import FAMILIES
from gmmnet.fitting.description import describe
from gmmnet.fitting.likelihood.statistics import Prior, Statistics
from gmmnet.fitting.prepare.order import canonical
from gmmnet.fitting.settings import Settings
from gmmnet.fitting.table.batches import Batch
from gmmnet.fitting.validation.folds import split

THREE_BUMPS = np.random.default_rng(0).normal(size=900) + np.repeat([-10, 10, 0], 300)
BUMP_CLASSES = np.repeat([0, 0, 1], 300)


def test_each_class_can_have_its_own_count():
    mixture = fit(THREE_BUMPS, BUMP_CLASSES, n_components={0: 2, 1: 1}, **MAXIMUM_LIKELIHOOD).mixture
    assert mixture.labels.tolist() == [0, 0, 1]
    np.testing.assert_allclose(np.sort(mixture.means[:, 0]), [-10, 0, 10], atol=0.2)


def test_the_search_finds_the_bumps():
    assert len(fit(THREE_BUMPS).mixture.weights) == 3
    assert fit(THREE_BUMPS, BUMP_CLASSES).mixture.metadata["fit"]["components"] == [2, 1]


def test_classes_of_very_different_widths_are_not_swamped_by_the_pooled_prior():
    classes = np.arange(1200) % 3
    rows = np.random.default_rng(0).normal(size=(1200, 6)) * np.array([0.01, 0.1, 10])[classes, None]
    mixture = fit(rows[:600], classes[:600]).mixture
    assert (mixture.predict(rows[600:]) != classes[600:]).mean() < 0.02


@pytest.mark.parametrize("n_components", ["auto", 5])
def test_the_cap_holds(n_components):
    assert len(fit(THREE_BUMPS, n_components=n_components, max_components=2).mixture.weights) == 2


def test_a_given_count_may_pass_the_searchs_own_ceiling():
    assert len(fit(THREE_BUMPS, n_components=40).mixture.weights) == 40


@pytest.mark.slow
def test_defaults_beat_a_linear_model_on_digits():
    X, y = load_digits(return_X_y=True)
    ours, peer = (
        fit(X[::3], y[::3], max_components=2).mixture,
        LinearDiscriminantAnalysis().fit(X[::3], y[::3]),
    )
    assert np.mean(ours.predict(X[1::3]) != y[1::3]) < 0.6 * (1 - peer.score(X[1::3], y[1::3]))


def test_a_weight_of_three_is_three_copies_even_with_search_and_tuning():
    X, y = skewed_classes(1, rows=150)
    X, weights = blanked(X, 0.05), np.random.default_rng(1).integers(1, 4, 150)
    copies = np.random.default_rng(2).permutation(np.repeat(np.arange(150), weights))
    np.testing.assert_array_equal(
        fit(X, y, weights).mixture.log_joint(X), fit(X[copies], y[copies]).mixture.log_joint(X)
    )


@pytest.mark.parametrize(
    ("scales", "shifts", "weight"), [([1e-6, 1e6, 1, 37], 0, 1), (1, 1e6, 1), (1, 0, 1e-4)]
)
@pytest.mark.slow
def test_units_change_no_label(scales, shifts, weight):
    X, y = skewed_classes(2)
    X = X.round(1)  # a grid of values has ties, which rounding must not break
    moved = X * scales + shifts
    plain, other = fit(X, y).mixture, fit(moved, y, np.full(len(y), weight)).mixture
    np.testing.assert_allclose(other.predict_proba(moved), plain.predict_proba(X), atol=0.01)
    np.testing.assert_array_equal(other.outlier(moved), plain.outlier(X))


def test_the_seed_alone_decides_the_fit():
    X, y = skewed_classes(3)
    first, again, other = (
        fit(X, y, n_components=3, random_state=seed, n_jobs=jobs) for seed, jobs in [(5, 1), (5, 2), (6, 1)]
    )
    np.testing.assert_array_equal(first.mixture.means, again.mixture.means)
    assert not np.array_equal(first.mixture.means, other.mixture.means)


def test_folds_keep_groups_together_and_every_class_in_training():
    groups = np.arange(120) // 10
    classes = np.where(groups == 0, 2, np.arange(120) % 2)  # class 2 lives in one group
    batch = canonical(Batch(np.arange(120.0)[:, None], classes, np.ones(120), groups))
    folds = split(batch, seed=0, wanted=5)
    for fold in folds:
        assert not set(fold.training.rows[:, 0] // 10) & set(fold.held_out.rows[:, 0] // 10)
        assert set(fold.training.classes) == {0, 1, 2}
    assert sorted(np.concatenate([fold.held_out.rows[:, 0] for fold in folds])) == list(range(10, 120))


def test_groups_stop_the_search_from_learning_each_group_by_heart():
    rng = np.random.default_rng(4)
    groups = np.repeat(np.arange(20), 20)
    X, y = rng.normal(size=(20, 3))[groups] + 0.05 * rng.normal(size=(400, 3)), groups % 2
    strangers = rng.normal(size=(500, 3))
    assert fit(X, y).mixture.predict_proba(strangers).max(axis=1).mean() > 0.9
    assert fit(X, y, groups=groups).mixture.predict_proba(strangers).max(axis=1).mean() < 0.75


def test_the_cut_of_a_standard_normal_is_near_its_one_percent_points():
    mixture = fit(np.random.default_rng(5).normal(size=20_000)).mixture
    assert mixture.outlier([[0], [2.4], [-2.4], [2.75], [-3]]).tolist() == [False, False, False, True, True]


@pytest.mark.parametrize("settings", [{}, {"tune": False}, {"priors": [0.9, 0.05, 0.05]}])
@pytest.mark.parametrize("blank_share", [0, 0.1])
@pytest.mark.slow
def test_a_classifier_flags_fresh_rows_at_about_the_asked_rate(settings, blank_share):
    X, y = skewed_classes(6, rows=6000)
    X = blanked(X * [1, 1e3, 1e-2, 1], blank_share)
    mixture = fit(X[:1000], y[:1000], contamination=0.05, max_components=4, **settings).mixture
    assert 0.03 < mixture.outlier(X[1000:]).mean() < 0.07


@pytest.mark.parametrize("wild", [9999, -1e9])
def test_one_wild_row_does_not_set_the_threshold(wild):
    X = np.append(np.random.default_rng(5).normal(size=99), wild)
    mixture = fit(X, n_components=1, shrinkage=0).mixture
    assert mixture.outlier([[0], [2 * wild]]).tolist() == [False, True]
    assert mixture.outlier_threshold > -100


def test_one_row_may_outweigh_all_the_others():
    y = np.arange(150) % 3
    X = np.random.default_rng(0).normal(size=(150, 3)) + 3 * y[:, None]
    mixture = fit(X, y, weights=np.append(1e9, np.ones(149)), n_components=1).mixture
    assert mixture.predict(X[:3]).tolist() == [0, 1, 2]


@pytest.mark.parametrize("seed", range(4))
def test_a_sphere_stays_exactly_round(seed):
    X = np.random.default_rng(seed).normal(size=(21, 5))
    variances = fit(X, np.arange(21) % 7, covariance_type="spherical", n_components=1).mixture.covariances
    assert (variances == variances[:, :1]).all()


def test_no_contamination_means_no_threshold():
    assert fit(THREE_BUMPS, contamination=None).mixture.outlier_threshold is None


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("n_components", value) for value in (0, 1.5, True, "many", {0: 0})],
        *[("priors", value) for value in ([0.5, 0.6], [1, 0], "equal", [[0.5, 0.5]])],
        *[("shrinkage", value) for value in (-1, np.nan, None)],
        *[("contamination", value) for value in (0, 0.9)],
        ("covariance_type", "round"),
        ("max_components", 0),
        ("tune", "yes"),
        ("max_iter", 0),
        ("tol", -1),
        ("random_state", -1),
        ("n_jobs", 0),
    ],
)
def test_bad_settings_are_refused_by_name(name, value):
    with pytest.raises(RefusalError, match=name):
        Settings(**{name: value})


@pytest.mark.parametrize(
    "settings", [{"n_components": {7: 2}}, {"priors": {0: 1.0}}, {"priors": [0.2, 0.3, 0.5]}]
)
def test_settings_that_do_not_match_the_classes_are_refused(settings):
    with pytest.raises(RefusalError, match=next(iter(settings))):
        fit(THREE_BUMPS, BUMP_CLASSES, **settings)


def test_the_description_says_what_was_chosen_and_why():
    X, y = skewed_classes(7)
    y[:3], X[5, 0] = -1, np.nan
    text = " ".join(describe(fit(np.insert(X, 2, 1, axis=1), y, shrinkage=2).mixture.metadata))
    for phrase in (
        "400 rows",
        "3 unlabelled rows",
        "1 missing cell",
        "no label: 2",
        "by cross-validation",
        "as given",
        "Tuned",
    ):
        assert phrase in text


@pytest.mark.parametrize("metadata", [{}, {"fit": None}, {"fit": "by hand"}, {"fit": {"rows": "ten"}}])
def test_foreign_metadata_has_no_description(metadata):
    assert describe(metadata) == []


def test_kinship_pulls_a_component_towards_its_own_class():
    mass, variances = np.array([1.0, 3.0, 4.0]), np.array([[2.0], [6.0], [1.0]])
    statistics = Statistics(
        FAMILIES["diag"], mass, np.zeros((3, 1)), mass[:, None] * variances, np.array([0, 2, 3])
    )
    # Pooled over all, the variance is 3, and within the classes 5 and 1. So the targets are 4, 4 and 2.
    covariances = statistics.maximise(Prior(strength=1, isotropy=0, kinship=0.5)).covariances
    np.testing.assert_allclose(covariances.ravel(), [(2 + 4) / 2, (18 + 4) / 4, (4 + 2) / 5])


def test_clusters_that_share_their_classs_shape_are_pooled_within_it():
    rng = np.random.default_rng(0)
    clusters, classes = np.arange(240) // 2 % 8, np.arange(240) % 2
    deviations = np.where(np.arange(10) % 2 == classes[:, None], 1.0, 0.5)
    rows = 6 * rng.normal(size=(8, 10))[clusters] + deviations * rng.normal(size=(240, 10))
    mixture = fit(rows, classes, n_components=8).mixture
    assert mixture.metadata["fit"]["kinship"] == 0.5
    assert "Each class's own covariance" in " ".join(describe(mixture.metadata))
    assert fit(rows, classes, n_components=8, covariance_type="tied").mixture.metadata["fit"]["kinship"] == 0
