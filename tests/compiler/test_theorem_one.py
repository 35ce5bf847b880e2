"""Theorem 1 for other activations, its assumptions, and its lemmas."""

import numpy as np
import pytest
from scipy.special import expit, ndtr
from scipy.stats import chi2, norm

import gmmnet
import reference
from definition_one import probes, standard_normal, violations
from gmmnet.compiler.staircase import LOGISTIC
from gmmnet.theory.assumptions import check_assumptions
from gmmnet.theory.lemmas import (
    classification_error_bound,
    gaussian_tail_bound,
    mixture_log_threshold,
    relative_l2_error,
)
from gmmnet.theory.theorem_one import staircase_network
from samples import random_mixture


def lopsided_step(z):
    """The Gumbel distribution function: 1 − σ(z) is not σ(−z)."""
    return np.exp(-np.exp(-z))


@pytest.mark.parametrize(
    ("activation", "expected"),
    [
        ("sigmoid", (True, True, True)),
        (ndtr, (True, True, True)),
        (lopsided_step, (True, True, True)),
        ("tanh", (True, True, False)),
        ("softplus", (True, True, False)),
        ("square", (True, True, False)),
        (lambda z: 0.5 + np.arctan(z) / np.pi, (True, True, False)),
        ("cos", (True, False, False)),
        ("relu", (False, False, False)),
        ("identity", (False, False, False)),
        ("step", (False, False, True)),
        (lambda z: np.clip(z + 0.5, 0, 1), (False, False, True)),
        (lambda z: z * np.nan, (False, False, False)),
    ],
)
def test_assumptions_of_known_activations(activation, expected):
    found = check_assumptions(activation)
    assert (found.curvature, found.monotonicity, found.decay) == expected
    assert len(found.failures) == expected.count(False)


@pytest.mark.parametrize("steepness", [0.5, 1, 4])
def test_constants_of_the_logistic_function(steepness):
    found = check_assumptions(lambda z: expit(steepness * z))
    assert found.tau == pytest.approx(-np.arccosh(2) / steepness, abs=0.002)
    assert found.eta == pytest.approx(steepness, rel=0.01)
    value = expit(steepness * found.tau)
    assert found.second_derivative == pytest.approx(
        steepness**2 * value * (1 - value) * (1 - 2 * value), 1e-7
    )
    near = expit(steepness * (found.tau + np.linspace(-1, 1) * found.radius))
    largest = steepness**3 * np.abs(near * (1 - near) * (1 - 6 * near + 6 * near**2)).max()
    assert largest <= found.third_derivative <= 2 * largest


@pytest.mark.parametrize("activation", ["sigmoid", ndtr, lopsided_step, lambda z: (1 + np.tanh(z / 4)) / 2])
def test_theorem_one_holds_for_a_callers_activation(activation):
    mixture = random_mixture(0, 2, 2, 2)
    network = staircase_network(mixture, activation, delta=0.5)
    rows = probes(mixture, network, 10)
    assert network.certificate.rounding == "estimated"
    assert (network.scores(rows) >= 0).all()
    assert not violations(
        network.certificate, network.log_joint(rows), reference.log_joint(mixture, rows)
    ).any()


@pytest.mark.parametrize(
    ("activation", "message"),
    [
        ("tanh", "Assumption 3"),
        ("relu", "Assumption 1"),
        ("swish", "one of"),
        (float, "NumPy"),
        (np.sum, "NumPy"),
    ],
)
def test_an_activation_outside_the_theorem_is_refused(activation, message):
    with pytest.raises(gmmnet.RefusalError, match=message):
        staircase_network(standard_normal(2), activation)


def test_the_staircase_has_the_papers_size():
    columns, delta, q = 2, 0.1, 0.01
    log_threshold = -columns / 2 * np.log(32 * np.pi) + 4 * np.log(q) - np.log((1 + delta) / (1 - delta))
    radius_squared = -np.log(2 * np.pi) - log_threshold - np.log(delta / (2 * (1 + delta)))
    network = gmmnet.compile(standard_normal(columns), "staircase", delta, q)
    assert network.certificate.log_threshold == pytest.approx(log_threshold)
    assert network.hidden_units == (4, np.ceil(4 * radius_squared / np.log(1 + delta / 4 / 40)))


@pytest.mark.parametrize("columns", [8, pytest.param(64, marks=pytest.mark.slow)])
def test_the_staircase_holds_at_its_defaults_on_a_plain_gaussian(columns):
    mixture = standard_normal(columns)
    network = gmmnet.compile(mixture, "staircase")
    edge = np.sqrt(-2 * network.certificate.log_threshold - columns * np.log(2 * np.pi))
    directions = np.eye(columns)[0], np.full(columns, columns**-0.5)  # a pair errs most on the first
    rows = np.vstack([np.outer([0, 0.3, 0.999, 1.01, 2, 1e6], edge * each) for each in directions])
    assert network.certificate.rounding == "bounded"
    assert not violations(
        network.certificate, network.log_joint(rows), reference.log_joint(mixture, rows)
    ).any()


def test_the_logistic_functions_fourth_derivative_is_within_its_stated_bound():
    s = expit(np.linspace(-30, 30, 60_001))
    assert np.abs(s * (1 - s) * (1 - 2 * s) * (1 - 12 * s + 12 * s**2)).max() < LOGISTIC.fourth_derivative


def test_lemma_2_matches_its_closed_form():
    mixture = gmmnet.Mixture([0.5, 0.5], [[-1.0], [1.0]], [[1.0], [1.0]], [0, 1])
    width = np.log(1.1 / 0.9)
    bound = classification_error_bound(mixture, 0.1, 0.01, np.log(0.5 * norm.pdf(2.5)) - width)
    assert bound.near_ties == pytest.approx(norm.sf(1 - width / 2), abs=4 * bound.standard_error)
    assert bound.under_rival_threshold == pytest.approx(2 * norm.sf(2.5), abs=0.002)
    assert bound.total == bound.near_ties + 0.01 + bound.under_rival_threshold


def test_lemma_2_covers_the_failure_of_a_threshold_for_each_class():
    mixture = gmmnet.Mixture([0.5, 0.5], np.zeros((2, 16)), [np.ones(16), np.full(16, 9.0)], [0, 1])
    thresholds = reference.log_joint(mixture, np.zeros((1, 16)))[0] - chi2.isf(0.01, 16) / 2
    rows, labels = mixture.sample(5000, 1)
    error = np.mean(np.maximum(reference.log_joint(mixture, rows), thresholds).argmax(axis=1) != labels)
    assert 0.45 < error <= classification_error_bound(mixture, 0.1, 0.01, thresholds).total + 0.02
    assert classification_error_bound(mixture, 0.1, 0.01, thresholds.min()).total < 0.03


def test_lemma_4_bounds_a_networks_squared_error():
    mixture = standard_normal(3)
    rows, _ = mixture.sample(5000, 0)
    truth = np.exp(reference.log_joint(mixture, rows))
    found = np.exp(gmmnet.compile(mixture, "relu", 0.2, 0.05).log_joint(rows))
    assert relative_l2_error(0.2, 0.05) == pytest.approx(0.04 + 1.44 * 0.05 / 0.95)
    assert 0 < np.mean((found - truth) ** 2) <= relative_l2_error(0.2, 0.05) * np.mean(truth**2)


@pytest.mark.parametrize("columns", [1, 2, 8, 64])
@pytest.mark.parametrize("variance", [1e-4, 1, 50])
def test_lemmas_14_and_15_bound_the_true_tail(columns, variance):
    peak = -columns / 2 * np.log(2 * np.pi * variance)
    for depth in (0.1, 3, columns, 5 * columns + 30):
        assert chi2.sf(2 * depth, columns) <= gaussian_tail_bound(peak - depth, columns, variance) <= 1
    threshold = mixture_log_threshold(0.01, columns, variance)
    assert gaussian_tail_bound(threshold, columns, variance) == pytest.approx(0.01)
    # Of seven equal Gaussians far apart, each has a seventh of the density.
    threshold = mixture_log_threshold(0.01, columns, variance, 7)
    assert gaussian_tail_bound(threshold + np.log(7), columns, variance) == pytest.approx(0.01)


@pytest.mark.parametrize(
    "call",
    [
        lambda: relative_l2_error(0.1, 1),
        lambda: gaussian_tail_bound(-3, 0, 1),
        lambda: gaussian_tail_bound(np.nan, 2, 1),
        lambda: mixture_log_threshold(0.1, 2, -1),
        lambda: mixture_log_threshold(0.1, 2, 1, 1.5),
        lambda: classification_error_bound(standard_normal(1), 0.1, 0.1, [-1, -2]),
    ],
)
def test_lemmas_refuse_bad_arguments(call):
    with pytest.raises(gmmnet.RefusalError):
        call()
