import numpy as np
import pytest

import reference
from gmmnet import Mixture
from gmmnet.report.projection import most_telling_plane
from samples import random_mixture


def cosine(first, second):
    return abs(first @ second) / np.linalg.norm(first) / np.linalg.norm(second)


def test_two_classes_of_one_shape_are_seen_along_fishers_discriminant():
    mixture = random_mixture(0, columns=8, components=2, classes=2, family="tied")
    fisher = np.linalg.solve(mixture.covariances[0], mixture.means[1] - mixture.means[0])
    assert cosine(most_telling_plane(mixture).directions[:, 0], fisher) == pytest.approx(1)


def test_classes_with_one_mean_are_seen_where_their_spreads_differ():
    variances = np.ones((2, 6))
    variances[1, [3, 5]] = 30, 10
    plane = most_telling_plane(Mixture([0.5, 0.5], np.zeros((2, 6)), variances, [0, 1]))
    assert plane.followed == (3, 5)


def test_a_chequerboard_is_seen_although_its_class_means_agree():
    means = np.zeros((4, 7))
    means[:, [2, 4]] = [[3, 3], [-3, -3], [3, -3], [-3, 3]]
    plane = most_telling_plane(Mixture(np.full(4, 0.25), means, np.ones((4, 7)), [0, 0, 1, 1]))
    assert np.delete(plane.directions, [2, 4], axis=0) == pytest.approx(0, abs=1e-9)


def test_a_very_wide_model_is_searched_where_its_means_differ():
    means = np.zeros((3, 5000))
    means[1, 4321], means[2, 1234] = 9, 5
    plane = most_telling_plane(Mixture(np.full(3, 1 / 3), means, np.ones((3, 5000)), [0, 1, 2]))
    assert set(plane.followed) == {1234, 4321}


@pytest.mark.parametrize("classes", [1, 3])
def test_the_picture_does_not_depend_on_units(classes):
    mixture = random_mixture(1, columns=5, classes=classes)
    scale = np.array([1e-30, 1e-3, 1, 1e8, 1e30])
    covariances = mixture.covariances * np.outer(scale, scale)
    rescaled = Mixture(mixture.weights, (mixture.means + 100) * scale, covariances, mixture.labels)
    X, _ = mixture.sample(50, 0)
    expected = most_telling_plane(mixture).project(X)
    assert most_telling_plane(rescaled).project((X + 100) * scale) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("family", ["full", "diag", "tied"])
def test_axes_are_uncorrelated_standard_deviations(family):
    mixture = random_mixture(2, columns=6, family=family)
    plane = most_telling_plane(mixture)
    covariances = plane.directions.T @ reference.full_covariances(mixture) @ plane.directions
    means = plane.project(mixture.means)
    assert plane.project_covariances(mixture) == pytest.approx(covariances)
    total = np.tensordot(mixture.weights, covariances + means[:, :, None] * means[:, None, :], 1)
    assert total == pytest.approx(np.eye(2))
