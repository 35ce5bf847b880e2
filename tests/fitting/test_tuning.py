"""Tuning lowers the log-loss and leaves a sound mixture of the same family."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import reference
from fitting_tables import FAMILIES, blanked, class_weights, fit, log_loss, skewed_classes
from gmmnet import Mixture
from gmmnet.fitting.engine import Engine
from gmmnet.fitting.likelihood.statistics import Gaussians
from gmmnet.fitting.table.batches import Batch
from gmmnet.fitting.tuning.frames import FRAMES
from gmmnet.fitting.tuning.tempering import Tempering
from gmmnet.fitting.tuning.tilt import tilt_to_rows, tilt_towards
from gmmnet.fitting.validation.folds import Fold
from gmmnet.fitting.validation.losses import HeldOutLoss
from samples import random_mixture


def as_mixture(components):
    gaussians = Gaussians.of(components.with_priors(None))
    labels = np.repeat(np.arange(len(components.class_bounds) - 1), np.diff(components.class_bounds))
    return Mixture(gaussians.weights, gaussians.means, gaussians.covariances, labels)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("blank_share", [0, 0.15])
@pytest.mark.slow
def test_tuning_helps_on_fresh_rows_and_keeps_the_family_and_the_priors(family, blank_share):
    X, y = skewed_classes(0, rows=4000)
    X = blanked(X, blank_share)
    tuned, plain = (
        fit(X[:1000], y[:1000], covariance_type=family, n_components=2, tune=tune).mixture
        for tune in (True, False)
    )
    assert log_loss(tuned, X[1000:], y[1000:]) < 0.97 * log_loss(plain, X[1000:], y[1000:])
    assert (tuned.covariance_type, tuned.covariances.shape) == (family, plain.covariances.shape)
    assert family != "spherical" or (tuned.covariances == tuned.covariances[:, :1]).all()
    assert np.linalg.cond(reference.full_covariances(tuned)).max() < 1e5
    np.testing.assert_allclose(class_weights(tuned), np.bincount(y[:1000]) / 1000)


@pytest.mark.parametrize(
    "priors", [[0.7, 0.2, 0.1], pytest.param({2: 0.1, 0: 0.7, 1: 0.2}, marks=pytest.mark.slow)]
)
def test_given_priors_hold_and_shift_the_odds_by_bayes_rule(priors):
    X, y = skewed_classes(1)
    learnt, given = fit(X, y, n_components=2).mixture, fit(X, y, n_components=2, priors=priors).mixture
    np.testing.assert_allclose(class_weights(given), [0.7, 0.2, 0.1])
    shift = np.log([0.7, 0.2, 0.1] / (np.bincount(y) / len(y)))
    np.testing.assert_allclose(given.log_joint(X), learnt.log_joint(X) + shift, atol=1e-9)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_tilt_moves_the_class_weights_and_no_probability(family):
    mixture = random_mixture(2, family=family)
    priors = softmax(np.log(class_weights(mixture)) + np.array([0.5, 0, -0.5]))
    tilted = as_mixture(tilt_towards(mixture.components, priors))
    X = mixture.sample(50, 0)[0]
    before, after = (softmax(reference.log_joint(model, X), axis=1) for model in (mixture, tilted))
    np.testing.assert_allclose(after, before, atol=1e-10)
    np.testing.assert_allclose(class_weights(tilted), priors, rtol=0.05)


@pytest.mark.parametrize("family", ["full", "tied", "diag"])
def test_the_likeliest_tilt_has_the_rows_moments_and_moves_no_probability(family):
    mixture = random_mixture(2, family=family)
    X = 0.7 * mixture.sample(2000, 0)[0] + 0.5
    tilted = as_mixture(tilt_to_rows(mixture.components, X, np.ones(len(X))))
    before, after = (softmax(reference.log_joint(model, X), axis=1) for model in (mixture, tilted))
    np.testing.assert_allclose(after, before, atol=1e-8)
    drawn = tilted.sample(20_000, 0)[0]
    np.testing.assert_allclose((drawn.mean(axis=0) - X.mean(axis=0)) / X.std(axis=0), 0, atol=0.15)
    np.testing.assert_allclose(drawn.std(axis=0), X.std(axis=0), rtol=0.15)


@pytest.mark.parametrize("family", ["full", "tied", "diag"])
@pytest.mark.parametrize("blank_share", [0, 0.3])
@pytest.mark.parametrize("compiled", [False, True])
def test_the_gradient_matches_finite_differences_of_the_reference(family, blank_share, compiled):
    arithmetic = Engine(compiled, None).descent
    mixture = random_mixture(3, family=family)
    X, y = mixture.sample(40, 0)
    X = blanked(X, blank_share).astype(np.float32)

    def new_frame():
        return FRAMES[family](mixture.components, arithmetic)

    def loss_after(step):
        moved = new_frame()
        moved.move(step.astype(np.float32))
        joint = reference.log_joint(as_mixture(moved.components()), X)
        return np.mean(logsumexp(joint, axis=1) - joint[np.arange(40), y])

    frame = new_frame()
    scores, owners = frame.scores(X), mixture.components.owners
    own = np.where(owners[:, None] == y, scores, -np.inf)
    gradient = frame.moments(((softmax(scores, axis=0) - softmax(own, axis=0)) / 40).astype(np.float32))
    movable = np.prod(frame.layout(np.ones(X.shape[1]))[1:], axis=0)
    for seed in range(3):
        step = np.random.default_rng(seed).normal(size=gradient.shape) * movable
        frame.restrict(step)
        step *= 2e-3 / np.abs(step).max()
        # The kernel drops slopes below a thousandth of a row's, so a sum that cancels keeps their error.
        change, terms = (loss_after(-step) - loss_after(step)) / 2, gradient * step
        assert change == pytest.approx(terms.sum(), abs=2e-3 * np.abs(terms).sum())


@pytest.mark.parametrize("blank_share", [0, 0.3])
def test_the_loss_promised_for_a_temperature_is_the_tempered_mixtures_own(blank_share):
    mixture = random_mixture(4)
    X, y = mixture.sample(300, 0)
    batch, priors = Batch(blanked(X, blank_share), y, np.ones(300)), class_weights(mixture)
    judge = HeldOutLoss.of(
        [Fold(batch, batch, np.ones(300))], Engine(compiled=False, n_jobs=1), of_labels=True
    )
    too_sure = Tempering(4.0, tilts=False)
    model = too_sure.apply(mixture.components)
    sharpness, loss = judge.best_sharpness([model], priors)
    mended = replace(too_sure, sharpness=sharpness).apply(model)
    assert sharpness == pytest.approx(1 / 4, rel=0.3)
    assert loss == pytest.approx(judge.mean_loss([mended]), abs=1e-5)
    assert loss == pytest.approx(log_loss(as_mixture(mended), batch.rows, y), abs=0.01)
